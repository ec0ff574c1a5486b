//! Merging the versions of each key: sorted Arrow streams in, one stream out.
//!
//! [`windows`] cuts sorted runs so that all versions of a key arrive together. A [`Merger`] sorts
//! a window's keys and picks or folds each key's versions. The result, [`Merged`], only points at
//! rows, so a caller that needs no order filters its batches and never interleaves them.

mod aggregate;
mod arrays;
mod changelog;
mod collections;
mod comparer;
mod fold;
mod keys;
mod layout;
mod memory;
mod merged;
mod merger;
mod order;
mod steps;
#[cfg(test)]
mod tests;
mod totals;
mod windows;

use arrow::array::RecordBatch;
use futures::stream::BoxStream;
use headwater_base::Result;

pub use self::arrays::{columns_at, filter_rows, map_children, positions_in, row_converter};
pub use self::changelog::{changed_rows, changelog};
pub use self::comparer::RowComparer;
pub use self::keys::{Key, KeyEncoder, Keys, gallop};
pub use self::layout::{Layout, SEQUENCE_NUMBER_ID, VALUE_KIND_ID, Versions, system_fields};
pub use self::memory::{
    batch_bytes, bytes_by_row, is_unbounded, pieces, release_spare, release_unused, row_bytes,
    widest_row_bytes,
};
pub use self::merged::{Merged, interleave_rows};
pub use self::merger::{COMBINED, Merger};
pub use self::order::key_order;
pub use self::totals::{Reach, Total};
pub use self::windows::{SortedRun, windows};

/// The rows in a batch that the engine builds.
pub const BATCH_ROWS: usize = 8192;

pub type BatchStream = BoxStream<'static, Result<RecordBatch>>;

//! Work on more rows than fit in memory: budgets, spill files and an external sort.
//!
//! Nothing here waits for memory or fails for the lack of it. Work holds what its [`Budget`] allows,
//! and puts the rest in a [`Spill`]. Batches are bounded by their bytes as well as their rows.

mod budget;
mod feed;
mod gather;
mod machine;
mod sort;
mod spill;

use arrow::array::RecordBatch;
use datafusion::error::Result;
use futures::stream::BoxStream;

pub use self::budget::{Budget, without_limit};
pub use self::feed::Feed;
pub use self::gather::{Gatherer, gathered};
pub use self::machine::{default_memory_limit, partitions_within};
pub use self::sort::{Sorter, merge_sorted, sort_batches};
pub use self::spill::{Spill, Spool, Stored, replay};

/// Batches with DataFusion's errors, which pass through as they are.
pub type Batches = BoxStream<'static, Result<RecordBatch>>;

//! A split in, batches out: data files, schema evolution, deletion vectors and merge on read.

mod candidates;
mod cast;
mod data_file;
mod decoding;
mod evolve;
mod file_format;
mod index;
mod int96;
mod lookup;
mod meeting;
mod orc;
mod orc_zone;
mod pages;
mod parquet;
mod retyped;
mod row_groups;
mod row_ids;
mod runs;
mod struct_nulls;
mod table_read;
mod vectors;
mod zones;

use datafusion::physical_plan::metrics::Count;

use self::cast::can_cast;
pub use self::data_file::{DataFile, FileRead};
pub use self::decoding::{map_leaf_values, map_leaves};
pub use self::evolve::{conform, conform_exactly, has_nan, with_canonical_nans};
pub use self::file_format::check_format;
pub use self::index::{IndexMetrics, IndexSearch, Payload};
pub use self::lookup::{Hits, Lookup};
pub use self::meeting::{check_totals, meet, merger_of_totals, reach_of};
pub use self::retyped::Retyped;
pub use self::row_groups::batch_rows_of;
pub use self::row_ids::{RowIds, row_id_fields, row_ids};
pub use self::struct_nulls::{hides_nulls, with_nulls_handed_down};
pub use self::table_read::TableRead;
pub use self::vectors::{deletion_vector, load_vector};

/// Positions of rows in one data file.
pub type Rows = roaring::RoaringBitmap;

/// What reading did, for `EXPLAIN ANALYZE`.
#[derive(Debug, Clone, Default)]
pub struct ReadMetrics {
    pub files_opened: Count,
    pub bytes_read: Count,
    pub row_groups_pruned: Count,
    /// Rows in the other row groups that page statistics ruled out.
    pub page_rows_pruned: Count,
    pub rows_decoded: Count,
    pub rows_merged: Count,
    pub runs_spilled: Count,
    pub index: IndexMetrics,
}

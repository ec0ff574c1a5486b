//! A split in, batches out: data files, schema evolution, deletion vectors and merge on read.

mod candidates;
mod cast;
mod count;
mod data_file;
mod evolve;
mod format;
mod index;
mod lookup;
mod meeting;
mod metrics;
mod one_key;
mod replaced;
mod retyped;
mod row_ids;
mod runs;
mod struct_nulls;
mod table_read;
mod vectors;

use self::cast::can_cast;
pub use self::cast::convert;
pub use self::count::count_rows;
pub use self::data_file::{DataFile, FileRead};
pub use self::evolve::{conform, conform_exactly, has_nan, project, with_canonical_nans};
pub use self::format::{batch_rows_of, format_of, map_leaf_values, map_leaves};
pub use self::index::{IndexSearch, Payload};
pub use self::lookup::{Hits, Lookup};
pub use self::meeting::{check_totals, meet, merger_of_totals, reach_of};
pub use self::metrics::{IndexMetrics, ReadMetrics};
pub use self::one_key::read_key;
pub use self::retyped::Retyped;
pub use self::row_ids::{RowIds, row_id_fields, row_ids};
pub use self::struct_nulls::{hides_nulls, with_nulls_handed_down};
pub use self::table_read::TableRead;
pub use self::vectors::{deletion_vector, load_vector};

/// Positions of rows in one data file.
pub type Rows = roaring::RoaringBitmap;

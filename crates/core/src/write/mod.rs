//! Batches in, file changes out: routing, sorting, compaction, vectors and index payloads.
//!
//! Nothing here commits. New files go to a [`Destination`], whose staging deletes them unless
//! a commit takes them.

mod bucket_writer;
mod buckets;
mod check;
pub mod compact;
mod constraints;
mod destination;
mod file_stats;
mod int96;
mod parquet_schema;
mod parquet_writer;
mod payloads;
mod rolling_writer;
mod row_check;
mod sort;
mod table_write;
mod vectors;

pub use self::check::{check_column, check_columns, round_down};
pub use self::constraints::Constraints;
pub use self::destination::Destination;
pub use self::payloads::update_payloads;
pub use self::rolling_writer::{FileRole, RollingWriter, rewrite_files};
pub use self::row_check::RowCheck;
pub use self::table_write::TableWrite;
pub use self::vectors::{DeletedRows, update_vectors};

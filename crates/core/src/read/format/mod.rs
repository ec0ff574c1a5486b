//! The formats that data files come in. A file's name ends with its format.

mod decoding;
mod file_format;
mod orc;
mod parquet;

use std::sync::Arc;

use futures::future::BoxFuture;
use headwater_base::{Error, Result};
use headwater_spec::{DataFileMeta, TableSchema};

pub use self::decoding::{has_any, map_leaf_values, map_leaves};
pub use self::file_format::{FileFormat, Zone};
pub use self::parquet::batch_rows_of;
use crate::storage::{Cache, Location};

/// Reads the footer of a file that was written in this schema.
type Open = for<'a> fn(
    &'a Arc<Cache>,
    &'a Location,
    &'a DataFileMeta,
    &'a TableSchema,
) -> BoxFuture<'a, Result<Arc<dyn FileFormat>>>;

/// How a data file of this name is opened, or an error if it cannot be.
pub fn format_of(name: &str) -> Result<Open> {
    match name.rsplit('.').next().unwrap_or_default() {
        "parquet" => {
            Ok(|cache, file, meta, _| Box::pin(parquet::open(cache, file, meta.file_size)))
        }
        "orc" => Ok(|cache, file, meta, written| Box::pin(orc::open(cache, file, meta, written))),
        other => Err(Error::unsupported(format!(
            "{name}: {other} data files are not supported, only Parquet and ORC"
        ))),
    }
}

//! The files that describe a table: schemas, options, snapshots and manifests, and where they lie.

mod avro;
mod consumer_store;
mod container;
mod files;
#[cfg(test)]
mod fuzz;
mod indexes;
mod manifest;
mod manifest_blocks;
mod manifest_store;
mod named_files;
mod notices;
pub mod offsets;
pub mod options;
mod partition_path;
mod paths;
mod payloads;
mod schema;
mod schema_store;
pub mod sealed;
mod snapshot;
mod snapshot_store;
mod stats;
mod tag_store;

pub use self::consumer_store::{Consumer, ConsumerStore};
pub use self::files::{Bucket, BucketChange, BucketId, Changes, Files};
pub use self::indexes::IndexDefinition;
pub use self::manifest::{
    DataFileMeta, DeletionVectorMeta, FileKind, FileSource, IndexFileMeta, IndexManifestEntry,
    ManifestEntry, ManifestFileMeta,
};
pub use self::manifest_store::{Draft, ManifestStore};
pub use self::named_files::Named;
pub use self::notices::Notices;
pub use self::options::Options;
pub use self::partition_path::stored_text;
pub use self::paths::{ExternalPaths, TablePaths, file_in};
pub use self::payloads::Sources;
pub use self::schema::{BucketMode, TableSchema};
pub use self::schema_store::{SchemaStore, Schemas};
pub use self::snapshot::{CommitKind, Snapshot};
pub use self::snapshot_store::{Latest, SnapshotStore};
pub use self::stats::{ColumnStats, SimpleStats};
pub use self::tag_store::{Tag, TagStore};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::storage::{Location, Tagged};

/// Decodes the JSON that was read from `file`.
pub fn from_json<T: DeserializeOwned>(file: &Location, bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|cause| match cause.to_string() {
        // serde flattens our refusal of a type into text; that file is not damaged.
        text if text.contains("is not supported") => Error::unsupported(text).context(file),
        text => Error::corrupt(file, text),
    })
}

pub fn to_json(value: &impl Serialize) -> Result<bytes::Bytes> {
    serde_json::to_vec_pretty(value).map(Into::into).map_err(Error::internal)
}

/// The numbers of the files named `<prefix><number>` in a folder, ascending.
async fn numbered_files(folder: &Location, prefix: &str) -> Result<Vec<i64>> {
    let files = folder.list().await?.files;
    let numbers = files.iter().filter_map(|f| f.location.name().strip_prefix(prefix)?.parse().ok());
    Ok(itertools::Itertools::sorted(numbers).collect())
}

/// The highest-numbered `<prefix><number>` among some files, and its tag.
fn highest(named: Vec<Tagged>, prefix: &str) -> Option<(i64, Option<String>)> {
    let numbered = |file: Tagged| Some((file.name.strip_prefix(prefix)?.parse().ok()?, file.tag));
    named.into_iter().filter_map(numbered).max_by_key(|(number, _)| *number)
}

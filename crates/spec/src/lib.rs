//! Paimon's format as types and bytes. Nothing here does I/O, or knows DataFusion.
//!
//! This crate is an internal of [`headwater`](https://docs.rs/headwater), and promises nothing.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]
#![cfg_attr(not(test), warn(clippy::disallowed_methods))]

pub mod btree;
mod checks;
pub mod checksums;
pub mod deletion_vector;
mod file_id;
#[cfg(test)]
mod fuzz;
mod json;
pub mod manifest;
mod operation;
pub mod options;
mod partition_path;
mod row;
mod schema;
pub mod sealed;
mod slices;
mod snapshot;
#[cfg(test)]
mod tests;
mod types;
pub mod varint;
mod view;

pub use self::file_id::FileId;
pub use self::json::{from_json, to_json};
pub use self::manifest::{
    Bucket, BucketChange, BucketId, Changes, ColumnStats, DataFileMeta, DeletionVectorMeta,
    FileKind, FileSource, Files, IndexFileMeta, IndexManifestEntry, ManifestEntry,
    ManifestFileMeta, SimpleStats, Sources,
};
pub use self::operation::Operation;
pub use self::options::Options;
pub use self::partition_path::{PartitionNames, stored_text};
pub use self::row::{BinaryRow, Datum, RowKind, hash};
pub use self::schema::*;
pub use self::slices::{bytes_at, slice_at};
pub use self::snapshot::{CommitKind, ListRef, Snapshot};
pub use self::types::{
    DataField, DataType, TypeKind, arrow_schema, batch_of, map_type, output_schema, unit_digits,
};
pub use self::view::{ViewColumn, ViewSchema};

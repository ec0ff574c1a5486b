//! Manifests: their records, their Avro files, and the live files that they add up to.

pub mod avro;
mod blocks;
mod container;
mod entries;
mod files;
mod payloads;
mod record;
mod stats;

pub use self::blocks::{ManifestBlocks, partition_stats};
pub use self::container::BLOCK_RECORDS;
pub use self::entries::*;
pub use self::files::{Bucket, BucketChange, BucketId, Changes, Files};
pub use self::payloads::Sources;
pub use self::stats::{ColumnStats, SimpleStats};

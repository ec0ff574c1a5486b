//! The records of manifest lists, manifests and index manifests.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::record::{Timestamp, record};
use crate::checks::well_formed;
use crate::{BinaryRow, ColumnStats, DataField, FileId, SimpleStats, TableSchema, hash};

/// Declares an enum that Avro stores as an `int`.
macro_rules! numbered {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $number:literal),* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(try_from = "i32", into = "i32")]
        pub enum $name { $($variant = $number),* }

        impl From<$name> for i32 {
            fn from(value: $name) -> i32 {
                value as i32
            }
        }

        impl TryFrom<i32> for $name {
            type Error = String;

            fn try_from(number: i32) -> Result<Self, String> {
                match number {
                    $($number => Ok(Self::$variant),)*
                    _ => Err(format!("{number} is no {}", stringify!($name))),
                }
            }
        }
    };
}

numbered!(
    /// Whether an entry adds its file or removes it.
    FileKind { Add = 0, Delete = 1 }
);
numbered!(
    /// Whether a file came from a write or a compaction. Only the latter are indexed.
    FileSource { Append = 0, Compact = 1 }
);

record! {
    /// A row of a manifest list: one manifest, with bounds over its entries.
    pub struct ManifestFileMeta {
        pub version: i32 = "_VERSION",
        pub file_name: String = "_FILE_NAME",
        pub file_size: u64 = "_FILE_SIZE",
        pub num_added_files: i64 = "_NUM_ADDED_FILES",
        pub num_deleted_files: i64 = "_NUM_DELETED_FILES",
        pub partition_stats: SimpleStats = "_PARTITION_STATS",
        pub schema_id: i64 = "_SCHEMA_ID",
        pub min_bucket: Option<i32> = "_MIN_BUCKET",
        pub max_bucket: Option<i32> = "_MAX_BUCKET",
        pub min_level: Option<i32> = "_MIN_LEVEL",
        pub max_level: Option<i32> = "_MAX_LEVEL",
        pub min_row_id: Option<i64> = "_MIN_ROW_ID",
        pub max_row_id: Option<i64> = "_MAX_ROW_ID",
    }
}

impl ManifestFileMeta {
    pub const VERSION: i32 = 2;

    pub fn num_entries(&self) -> i64 {
        self.num_added_files.saturating_add(self.num_deleted_files)
    }
}

record! {
    /// A row of a manifest: a data file added to a bucket or removed from it.
    pub struct ManifestEntry {
        pub version: i32 = "_VERSION",
        pub kind: FileKind = "_KIND" as i32,
        pub partition: BinaryRow = "_PARTITION",
        pub bucket: i32 = "_BUCKET",
        pub total_buckets: i32 = "_TOTAL_BUCKETS",
        pub file: Arc<DataFileMeta> = "_FILE" as DataFileMeta,
    }
}

impl ManifestEntry {
    pub const VERSION: i32 = 2;
}

record! {
    /// A data or changelog file.
    pub struct DataFileMeta {
        pub file_name: String = "_FILE_NAME",
        pub file_size: u64 = "_FILE_SIZE",
        pub row_count: i64 = "_ROW_COUNT",
        pub min_key: BinaryRow = "_MIN_KEY",
        pub max_key: BinaryRow = "_MAX_KEY",
        pub key_stats: SimpleStats = "_KEY_STATS",
        pub value_stats: SimpleStats = "_VALUE_STATS",
        pub min_sequence_number: i64 = "_MIN_SEQUENCE_NUMBER",
        pub max_sequence_number: i64 = "_MAX_SEQUENCE_NUMBER",
        pub schema_id: i64 = "_SCHEMA_ID",
        pub level: i32 = "_LEVEL",
        #[serde(default)]
        pub extra_files: Vec<String> = "_EXTRA_FILES",
        /// The writer's local wall clock, as if it were UTC.
        pub creation_time: Option<i64> = "_CREATION_TIME" as Option<Timestamp>,
        pub delete_row_count: Option<i64> = "_DELETE_ROW_COUNT",
        #[serde(default, with = "serde_bytes")]
        pub embedded_index: Option<Vec<u8>> = "_EMBEDDED_FILE_INDEX",
        pub file_source: Option<FileSource> = "_FILE_SOURCE" as Option<i32>,
        /// The columns that `value_stats` covers. `None` means all of them.
        pub value_stats_cols: Option<Vec<String>> = "_VALUE_STATS_COLS",
        pub external_path: Option<String> = "_EXTERNAL_PATH",
        pub first_row_id: Option<i64> = "_FIRST_ROW_ID",
        pub write_cols: Option<Vec<String>> = "_WRITE_COLS",
    }
}

impl DataFileMeta {
    /// What tells the file apart in its bucket. An upgrade to another level makes it a new one.
    pub fn identity(&self) -> (i32, &str, &[String], Option<&[u8]>, Option<&str>) {
        let (index, path) = (self.embedded_index.as_deref(), self.external_path.as_deref());
        (self.level, &self.file_name, &self.extra_files, index, path)
    }

    /// When the file was written, if that was in this machine's time zone.
    pub fn created_millis(&self) -> Option<i64> {
        let wall_clock = chrono::DateTime::from_timestamp_millis(self.creation_time?)?.naive_utc();
        Some(wall_clock.and_local_timezone(chrono::Local).latest()?.timestamp_millis())
    }

    /// Whether `headwater` wrote it, in a release after 0.1.0.
    pub fn is_ours(&self) -> bool {
        FileId::parse(&self.file_name).is_some()
    }

    /// Old writers did not count their delete rows.
    pub fn may_have_deletes(&self) -> bool {
        self.delete_row_count != Some(0)
    }

    /// What is known of `field`'s values, given the schema that the file was written in.
    pub fn column_stats(&self, written: &TableSchema, field: &DataField) -> ColumnStats {
        let Some(position) = written.fields.iter().position(|old| old.id == field.id) else {
            return ColumnStats { null_count: Some(self.row_count), ..ColumnStats::default() };
        };
        let old = &written.fields[position];
        let index = match &self.value_stats_cols {
            Some(names) => names.iter().position(|name| *name == old.name),
            None => Some(position),
        };
        let stats = index.map(|index| self.value_stats.column(index, old.kind()));
        stats.filter(|_| old.kind().keeps_values_as(field.kind())).unwrap_or_default()
    }
}

/// A row of an index manifest.
#[derive(Debug, Clone, PartialEq)]
pub struct IndexManifestEntry {
    pub partition: BinaryRow,
    pub bucket: i32,
    pub file: Arc<IndexFileMeta>,
}

/// A file of deletion vectors, a hash index or an index payload.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct IndexFileMeta {
    pub index_type: String,
    pub file_name: String,
    pub file_size: u64,
    pub row_count: i64,
    pub deletion_vectors: Vec<DeletionVectorMeta>,
    pub external_path: Option<String>,
    pub global_index: Option<GlobalIndexMeta>,
}

impl IndexFileMeta {
    pub const HASH: &str = "HASH";
    pub const DELETION_VECTORS: &str = "DELETION_VECTORS";

    /// The hashes in the content of this hash index. If it is ours, its name has its checksum.
    pub fn decode_hashes(&self, content: &[u8]) -> headwater_base::Result<Vec<i32>> {
        let hashes = hash::decode_index(content, self.row_count)?;
        let is_intact = |(_, checksum)| checksum == u64::from(crc32fast::hash(content));
        well_formed(FileId::parse(&self.file_name).is_none_or(is_intact), "it fails its checksum")?;
        Ok(hashes)
    }
}

record! {
    /// Where an index file holds one data file's deletion vector.
    pub struct DeletionVectorMeta {
        pub data_file: String = "f0",
        pub offset: i32 = "f1",
        pub length: i32 = "f2",
        pub cardinality: Option<i64> = "_CARDINALITY",
    }
}

record! {
    /// What an index payload covers.
    pub struct GlobalIndexMeta {
        pub row_range_start: i64 = "_ROW_RANGE_START",
        pub row_range_end: i64 = "_ROW_RANGE_END",
        pub index_field_id: i32 = "_INDEX_FIELD_ID",
        pub extra_field_ids: Option<Vec<i32>> = "_EXTRA_FIELD_IDS",
        #[serde(default, with = "serde_bytes")]
        pub index_meta: Option<Vec<u8>> = "_INDEX_META",
        #[serde(default, with = "serde_bytes")]
        pub source_meta: Option<Vec<u8>> = "_SOURCE_META",
    }
}

record! {
    /// An [`IndexManifestEntry`] as Avro stores it, with the file's fields inline.
    pub struct IndexRecord {
        version: i32 = "_VERSION",
        pub kind: FileKind = "_KIND" as i32,
        partition: BinaryRow = "_PARTITION",
        bucket: i32 = "_BUCKET",
        index_type: String = "_INDEX_TYPE",
        file_name: String = "_FILE_NAME",
        file_size: u64 = "_FILE_SIZE",
        row_count: i64 = "_ROW_COUNT",
        // The misspelling is Java's.
        deletion_vectors: Option<Vec<Option<DeletionVectorMeta>>> = "_DELETIONS_VECTORS_RANGES",
        external_path: Option<String> = "_EXTERNAL_PATH",
        global_index: Option<GlobalIndexMeta> = "_GLOBAL_INDEX",
    }
}

impl From<IndexRecord> for IndexManifestEntry {
    fn from(record: IndexRecord) -> Self {
        let file = IndexFileMeta {
            index_type: record.index_type,
            file_name: record.file_name,
            file_size: record.file_size,
            row_count: record.row_count,
            deletion_vectors: record.deletion_vectors.into_iter().flatten().flatten().collect(),
            external_path: record.external_path,
            global_index: record.global_index,
        };
        Self { partition: record.partition, bucket: record.bucket, file: Arc::new(file) }
    }
}

impl From<&IndexManifestEntry> for IndexRecord {
    fn from(entry: &IndexManifestEntry) -> Self {
        let file = IndexFileMeta::clone(&entry.file);
        let has_vectors = file.index_type == IndexFileMeta::DELETION_VECTORS;
        Self {
            version: 1,
            kind: FileKind::Add,
            partition: entry.partition.clone(),
            bucket: entry.bucket,
            index_type: file.index_type,
            file_name: file.file_name,
            file_size: file.file_size,
            row_count: file.row_count,
            deletion_vectors: has_vectors
                .then(|| file.deletion_vectors.into_iter().map(Some).collect()),
            external_path: file.external_path,
            global_index: file.global_index,
        }
    }
}

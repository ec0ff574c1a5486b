//! The records of manifest lists, manifests and index manifests. `avro.rs` has their schemas.

use std::sync::Arc;

use headwater_base::Error;
use serde::{Deserialize, Serialize};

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

/// A row of a manifest list: one manifest, with bounds over its entries.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ManifestFileMeta {
    #[serde(rename = "_VERSION")]
    pub version: i32,
    #[serde(rename = "_FILE_NAME")]
    pub file_name: String,
    #[serde(rename = "_FILE_SIZE")]
    pub file_size: u64,
    #[serde(rename = "_NUM_ADDED_FILES")]
    pub num_added_files: i64,
    #[serde(rename = "_NUM_DELETED_FILES")]
    pub num_deleted_files: i64,
    #[serde(rename = "_PARTITION_STATS")]
    pub partition_stats: SimpleStats,
    #[serde(rename = "_SCHEMA_ID")]
    pub schema_id: i64,
    #[serde(rename = "_MIN_BUCKET", default)]
    pub min_bucket: Option<i32>,
    #[serde(rename = "_MAX_BUCKET", default)]
    pub max_bucket: Option<i32>,
    #[serde(rename = "_MIN_LEVEL", default)]
    pub min_level: Option<i32>,
    #[serde(rename = "_MAX_LEVEL", default)]
    pub max_level: Option<i32>,
    #[serde(rename = "_MIN_ROW_ID", default)]
    pub min_row_id: Option<i64>,
    #[serde(rename = "_MAX_ROW_ID", default)]
    pub max_row_id: Option<i64>,
}

impl ManifestFileMeta {
    pub const VERSION: i32 = 2;

    pub fn num_entries(&self) -> i64 {
        self.num_added_files.saturating_add(self.num_deleted_files)
    }
}

/// A row of a manifest: a data file added to a bucket or removed from it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ManifestEntry {
    #[serde(rename = "_VERSION")]
    pub version: i32,
    #[serde(rename = "_KIND")]
    pub kind: FileKind,
    #[serde(rename = "_PARTITION")]
    pub partition: BinaryRow,
    #[serde(rename = "_BUCKET")]
    pub bucket: i32,
    #[serde(rename = "_TOTAL_BUCKETS")]
    pub total_buckets: i32,
    #[serde(rename = "_FILE")]
    pub file: Arc<DataFileMeta>,
}

impl ManifestEntry {
    pub const VERSION: i32 = 2;
}

/// A data or changelog file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DataFileMeta {
    #[serde(rename = "_FILE_NAME")]
    pub file_name: String,
    #[serde(rename = "_FILE_SIZE")]
    pub file_size: u64,
    #[serde(rename = "_ROW_COUNT")]
    pub row_count: i64,
    #[serde(rename = "_MIN_KEY")]
    pub min_key: BinaryRow,
    #[serde(rename = "_MAX_KEY")]
    pub max_key: BinaryRow,
    #[serde(rename = "_KEY_STATS")]
    pub key_stats: SimpleStats,
    #[serde(rename = "_VALUE_STATS")]
    pub value_stats: SimpleStats,
    #[serde(rename = "_MIN_SEQUENCE_NUMBER")]
    pub min_sequence_number: i64,
    #[serde(rename = "_MAX_SEQUENCE_NUMBER")]
    pub max_sequence_number: i64,
    #[serde(rename = "_SCHEMA_ID")]
    pub schema_id: i64,
    #[serde(rename = "_LEVEL")]
    pub level: i32,
    #[serde(rename = "_EXTRA_FILES", default)]
    pub extra_files: Vec<String>,
    /// The writer's local wall clock, as if it were UTC.
    #[serde(rename = "_CREATION_TIME", default)]
    pub creation_time: Option<i64>,
    #[serde(rename = "_DELETE_ROW_COUNT", default)]
    pub delete_row_count: Option<i64>,
    #[serde(rename = "_EMBEDDED_FILE_INDEX", default, with = "serde_bytes")]
    pub embedded_index: Option<Vec<u8>>,
    #[serde(rename = "_FILE_SOURCE", default)]
    pub file_source: Option<FileSource>,
    /// The columns that `value_stats` covers. `None` means all of them.
    #[serde(rename = "_VALUE_STATS_COLS", default)]
    pub value_stats_cols: Option<Vec<String>>,
    #[serde(rename = "_EXTERNAL_PATH", default)]
    pub external_path: Option<String>,
    #[serde(rename = "_FIRST_ROW_ID", default)]
    pub first_row_id: Option<i64>,
    #[serde(rename = "_WRITE_COLS", default)]
    pub write_cols: Option<Vec<String>>,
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
        match FileId::parse(&self.file_name) {
            Some((_, checksum)) if checksum != u64::from(crc32fast::hash(content)) => {
                Err(Error::malformed("it fails its checksum"))
            }
            _ => Ok(hashes),
        }
    }
}

/// Where an index file holds one data file's deletion vector.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DeletionVectorMeta {
    #[serde(rename = "f0")]
    pub data_file: String,
    #[serde(rename = "f1")]
    pub offset: i32,
    #[serde(rename = "f2")]
    pub length: i32,
    #[serde(rename = "_CARDINALITY", default)]
    pub cardinality: Option<i64>,
}

/// What an index payload covers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GlobalIndexMeta {
    #[serde(rename = "_ROW_RANGE_START")]
    pub row_range_start: i64,
    #[serde(rename = "_ROW_RANGE_END")]
    pub row_range_end: i64,
    #[serde(rename = "_INDEX_FIELD_ID")]
    pub index_field_id: i32,
    #[serde(rename = "_EXTRA_FIELD_IDS", default)]
    pub extra_field_ids: Option<Vec<i32>>,
    #[serde(rename = "_INDEX_META", default, with = "serde_bytes")]
    pub index_meta: Option<Vec<u8>>,
    #[serde(rename = "_SOURCE_META", default, with = "serde_bytes")]
    pub source_meta: Option<Vec<u8>>,
}

/// An [`IndexManifestEntry`] as Avro stores it, with the file's fields inline.
#[derive(Serialize, Deserialize)]
pub struct IndexRecord {
    #[serde(rename = "_VERSION")]
    version: i32,
    #[serde(rename = "_KIND")]
    pub kind: FileKind,
    #[serde(rename = "_PARTITION")]
    partition: BinaryRow,
    #[serde(rename = "_BUCKET")]
    bucket: i32,
    #[serde(rename = "_INDEX_TYPE")]
    index_type: String,
    #[serde(rename = "_FILE_NAME")]
    file_name: String,
    #[serde(rename = "_FILE_SIZE")]
    file_size: u64,
    #[serde(rename = "_ROW_COUNT")]
    row_count: i64,
    // The misspelling is Java's.
    #[serde(rename = "_DELETIONS_VECTORS_RANGES", default)]
    deletion_vectors: Option<Vec<Option<DeletionVectorMeta>>>,
    #[serde(rename = "_EXTERNAL_PATH", default)]
    external_path: Option<String>,
    #[serde(rename = "_GLOBAL_INDEX", default)]
    global_index: Option<GlobalIndexMeta>,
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

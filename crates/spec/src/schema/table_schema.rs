//! One version of a table's columns, keys and options.

use arrow::datatypes::SchemaRef;
use headwater_base::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::options::{MergeEngine, Size};
use crate::types::index_of;
use crate::{DataField, Options, output_schema};

/// The content of a `schema-<id>` file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TableSchema {
    #[serde(default)]
    pub version: i32,
    pub id: i64,
    pub fields: Vec<DataField>,
    pub highest_field_id: i32,
    pub partition_keys: Vec<String>,
    pub primary_keys: Vec<String>,
    pub options: Options,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
    #[serde(default)]
    pub time_millis: i64,
}

/// How rows are spread over buckets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BucketMode {
    /// By the hash of the bucket key, over this many buckets.
    Fixed(i32),
    /// By a hash index, which opens buckets as keys arrive.
    Dynamic,
    /// Dynamic, with keys that may move between partitions.
    CrossPartition,
    /// Rows wait in bucket -2 until a compaction places them.
    Postpone,
    /// An append table with everything in bucket 0.
    Unaware,
}

impl TableSchema {
    pub const VERSION: i32 = 3;

    /// The first schema of a table. It numbers the fields, and makes key columns NOT NULL.
    pub fn first(
        fields: Vec<DataField>,
        partition_keys: Vec<String>,
        primary_keys: Vec<String>,
        options: Options,
    ) -> Self {
        let mut schema = Self {
            version: Self::VERSION,
            id: 0,
            fields: Vec::new(),
            highest_field_id: -1,
            partition_keys,
            primary_keys,
            options,
            comment: None,
            time_millis: 0,
        };
        for mut field in fields {
            schema.assign_ids(&mut field);
            field.data_type.nullable &= !schema.primary_keys.contains(&field.name);
            schema.fields.push(field);
        }
        schema
    }

    /// Gives a new field, and the fields nested in it, ids that were never used.
    pub fn assign_ids(&mut self, field: &mut DataField) {
        let mut assign = |field: &mut DataField| {
            self.highest_field_id += 1;
            field.id = self.highest_field_id;
        };
        assign(field);
        field.data_type.kind.for_each_field(&mut assign);
    }

    /// Spells out the defaults of older versions, and checks that the keys are columns.
    pub fn upgraded(mut self) -> Result<Self> {
        for (last_version, key, default) in [(1, "bucket", "1"), (2, "file.format", "orc")] {
            if self.version <= last_version && self.options.get(key).is_none() {
                self.options.set(key, default);
            }
        }
        self.version = Self::VERSION;
        for key in self.partition_keys.iter().chain(&self.primary_keys) {
            self.position(key).map_err(Error::malformed)?;
        }
        Ok(self)
    }

    pub fn has_primary_key(&self) -> bool {
        !self.primary_keys.is_empty()
    }

    /// The position of a column, or an error that lists the columns.
    pub fn position(&self, name: &str) -> Result<usize> {
        index_of(&self.fields, name)
    }

    pub fn fields_named(&self, names: &[String]) -> Result<Vec<DataField>> {
        names.iter().map(|name| Ok(self.fields[self.position(name)?].clone())).collect()
    }

    pub fn field_by_id(&self, id: i32) -> Option<&DataField> {
        self.fields.iter().find(|field| field.id == id)
    }

    pub fn partition_fields(&self) -> Result<Vec<DataField>> {
        self.fields_named(&self.partition_keys)
    }

    /// The trimmed key, by which files are sorted: the primary key less the partition columns.
    pub fn key_fields(&self) -> Result<Vec<DataField>> {
        let mut fields = self.fields_named(&self.primary_keys)?;
        fields.retain(|field| !self.partition_keys.contains(&field.name));
        Ok(fields)
    }

    pub fn bucket_key_fields(&self) -> Result<Vec<DataField>> {
        match self.options.bucket_key()?.0 {
            names if names.is_empty() => self.key_fields(),
            names => self.fields_named(&names),
        }
    }

    pub fn bucket_mode(&self) -> Result<BucketMode> {
        let within_partition =
            self.partition_keys.iter().all(|key| self.primary_keys.contains(key));
        Ok(match (self.options.bucket()?, self.has_primary_key()) {
            (buckets @ 1.., _) => BucketMode::Fixed(buckets),
            (-1, false) => BucketMode::Unaware,
            (-1, true) if within_partition => BucketMode::Dynamic,
            (-1, true) => BucketMode::CrossPartition,
            (-2, true) => BucketMode::Postpone,
            (other, _) => {
                return Err(Error::invalid(format!(
                    "option 'bucket' cannot be '{other}': use a number above 0, or -1 to let the \
                     table decide"
                )));
            }
        })
    }

    /// Whether every key has at most one live row above level 0, so that files need no merge.
    pub fn has_independent_levels(&self) -> Result<bool> {
        Ok(self.has_primary_key()
            && (self.options.deletion_vectors()?
                || self.options.merge_engine()? == MergeEngine::FirstRow))
    }

    /// Whether Java's queries leave out level 0, whose rows then appear only once they are compacted.
    /// Ours leave out only what other engines have put there.
    pub fn hides_level_0(&self) -> Result<bool> {
        let merge_on_read =
            self.options.deletion_vectors()? && self.options.deletion_vectors_merge_on_read()?;
        Ok(self.has_independent_levels()? && !merge_on_read)
    }

    pub fn target_file_size(&self) -> Result<u64> {
        let default = Size(if self.has_primary_key() { 128 << 20 } else { 256 << 20 });
        Ok(self.options.target_file_size()?.unwrap_or(default).0)
    }

    /// Files below this size are worth rewriting together.
    pub fn small_file_size(&self) -> Result<u64> {
        Ok((self.target_file_size()? as f64 * self.options.small_file_ratio()?.0) as u64)
    }

    /// The columns as queries see them.
    pub fn to_arrow(&self) -> SchemaRef {
        output_schema(&self.fields)
    }
}

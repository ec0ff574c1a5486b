//! One end of a comparison: which of a version's files count, and in which schema they merge.

use std::sync::Arc;

use futures::StreamExt;
use headwater_base::Result;
use headwater_spec::options::MergeEngine;
use headwater_spec::{Bucket, DataField, TableSchema, changed_merge_option};

use crate::merge::BatchStream;
use crate::read::project;
use crate::scan::{Predicate, SplitFile};
use crate::table::Table;

/// The options that decide what the versions of a key merge to, by the start of their names.
const MERGE_OPTIONS: [&str; 9] = [
    "aggregation.",
    "deduplicate.",
    "deletion-vectors.",
    "fields.",
    "first-row.",
    "ignore-delete",
    "merge-engine",
    "partial-update.",
    "sequence.",
];

#[derive(Debug, Clone)]
pub struct View {
    /// In the schema of the changes, unless that would give other rows than the version had.
    pub table: Table,
    /// Whether `table` is in the schema of the changes.
    pub is_direct: bool,
    /// Files below this level do not count yet.
    pub lowest_level: i32,
    /// Whether those that we wrote count all the same.
    pub has_own_writes: bool,
}

impl View {
    pub fn new(version: &Table, shown: &Arc<TableSchema>, lowest_level: i32) -> Result<Self> {
        let is_direct = version.snapshot().is_none() || merges_alike(version.schema(), shown)?;
        let table = if is_direct { version.in_schema(Arc::clone(shown)) } else { version.clone() };
        Ok(Self { table, is_direct, lowest_level, has_own_writes: false })
    }

    /// The rows that a query of the version returns.
    pub fn as_queried(version: &Table, shown: &Arc<TableSchema>) -> Result<Self> {
        let hides = version.schema().hides_level_0()?;
        Ok(Self { has_own_writes: hides, ..Self::new(version, shown, hides.into())? })
    }

    /// Whether a file that counts in one counts in the other.
    pub fn counts_like(&self, other: &Self) -> bool {
        (self.lowest_level, self.has_own_writes) == (other.lowest_level, other.has_own_writes)
    }

    pub fn files(&self, bucket: &Bucket) -> Vec<SplitFile> {
        let mut files = SplitFile::all(bucket);
        files.retain(|file| {
            file.meta.level >= self.lowest_level || self.has_own_writes && file.meta.is_ours()
        });
        files
    }

    /// What is left of a predicate over the columns of the changes.
    pub fn predicate(&self, predicate: &Predicate) -> Predicate {
        if self.is_direct { predicate.clone() } else { Predicate::TRUE }
    }

    /// The columns to read for those of the changes that are `wanted`.
    pub fn fields(&self, wanted: &[DataField]) -> Vec<DataField> {
        let schema = self.table.schema();
        wanted.iter().filter_map(|field| schema.field_by_id(field.id)).cloned().collect()
    }

    /// Brings batches of the columns `read` to the columns `wanted`, by field id.
    pub fn show(
        &self,
        batches: BatchStream,
        read: &[DataField],
        wanted: &[DataField],
    ) -> BatchStream {
        if self.is_direct {
            return batches;
        }
        let (read, wanted) = (read.to_vec(), wanted.to_vec());
        batches.map(move |batch| project(&batch?, &read, &wanted)).boxed()
    }
}

/// Whether the same files merge to the same rows in both schemas.
pub fn merges_alike(old: &TableSchema, new: &TableSchema) -> Result<bool> {
    if old.id == new.id || !new.has_primary_key() {
        return Ok(true);
    }
    fn merge_options(schema: &TableSchema) -> impl Iterator<Item = (&str, &str)> {
        schema.options.iter().filter(|(key, _)| MERGE_OPTIONS.iter().any(|p| key.starts_with(p)))
    }
    let is_retyped =
        |field: &DataField| new.field_by_id(field.id).is_some_and(|now| now.kind() != field.kind());
    // A sum or a maximum may come out otherwise in another type, and so may an order.
    let merges_by_value = !new.options.sequence_field()?.0.is_empty()
        || matches!(
            new.options.merge_engine()?,
            MergeEngine::Aggregation | MergeEngine::PartialUpdate
        );
    Ok(merge_options(old).eq(merge_options(new))
        && changed_merge_option(old, new)?.is_none()
        && !(merges_by_value && old.fields.iter().any(is_retyped)))
}

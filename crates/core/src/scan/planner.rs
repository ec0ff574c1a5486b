//! Plans a scan: prunes partitions, buckets and files, and groups what is left into splits.

use std::sync::Arc;

use futures::future::BoxFuture;
use headwater_base::Result;
use headwater_spec::options::MergeEngine;
use headwater_spec::{Bucket, BucketId, ColumnStats, DataFileMeta, SimpleStats, TableSchema};
use itertools::Itertools;

use super::{
    KeyedFile, Predicate, ScanFilter, Split, SplitFile, has_unmarked_levels, keyed_files, sections,
    sorted_runs,
};
use crate::table::Table;

/// Whether a scan reads rows that another engine has left in level 0, where queries leave them out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Level0 {
    AsQueries,
    /// What DML sees: every committed row.
    Always,
}

#[derive(Debug, Default)]
pub struct ScanPlan {
    pub splits: Vec<Split>,
    /// The buckets that the splits come from, with all their files.
    pub buckets: Vec<(BucketId, Arc<Bucket>)>,
    pub pruning: Pruning,
}

/// How many of each thing are read, and how many were considered.
#[derive(Debug, Default, Clone, Copy, derive_more::Display)]
#[display(
    "partitions={}/{}, buckets={}/{}, files={}/{}",
    partitions.0, partitions.1, buckets.0, buckets.1, files.0, files.1
)]
pub struct Pruning {
    pub partitions: (usize, usize),
    pub buckets: (usize, usize),
    pub files: (usize, usize),
}

impl ScanPlan {
    /// Drops the splits after those that are sure to hold `rows` rows.
    pub fn limit(&mut self, rows: usize) {
        let mut sure = 0;
        self.splits.retain(|split| {
            let is_needed = sure < rows;
            sure += split.exact_rows().unwrap_or(0).max(0) as usize;
            is_needed
        });
        self.pruning.files.0 = self.splits.iter().flat_map(Split::files).count();
    }
}

pub fn plan_scan<'a>(
    table: &'a Table,
    filter: &'a ScanFilter,
    level_0: Level0,
) -> BoxFuture<'a, Result<ScanPlan>> {
    Box::pin(async move {
        table.check_readable()?;
        let schema = table.schema();
        let partition_fields = schema.partition_fields()?;
        let wanted = |stats: &SimpleStats| filter.may_match_partitions(&partition_fields, stats);
        let wants_all = filter.predicate.on(&partition_fields).is_true();
        let files = match (table.own_files(), table.snapshot()) {
            (Some(files), _) => Arc::clone(files),
            (None, None) => return Ok(ScanPlan::default()),
            (None, Some(snapshot)) if wants_all => table.manifests().files(snapshot).await?,
            (None, Some(snapshot)) => {
                table.manifests().files_where(snapshot, Some(&wanted)).await?
            }
        };
        let buckets = filter.buckets(schema, &files)?;

        // Files need not hold their partition columns, so those have no say from here on.
        let predicate =
            filter.predicate.only(&|id| partition_fields.iter().all(|field| field.id != id));
        let skip_level_0 = level_0 == Level0::AsQueries && schema.hides_level_0()?;
        let mut splits = Vec::new();
        // Postponed rows, in bucket -2, are not visible until they are placed.
        for (id, bucket) in buckets.iter().filter(|(id, _)| id.bucket >= 0) {
            splits.extend(plan_bucket(table, id, bucket, &predicate, skip_level_0).await?);
        }
        let partitions = buckets.iter().map(|(id, _)| &id.partition).dedup().count();
        let pruning = Pruning {
            partitions: (partitions, files.num_partitions()),
            buckets: (buckets.len(), files.num_buckets()),
            files: (splits.iter().flat_map(Split::files).count(), files.num_files()),
        };
        let buckets =
            buckets.into_iter().map(|(id, bucket)| (id.clone(), Arc::clone(bucket))).collect();
        Ok(ScanPlan { splits, buckets, pruning })
    })
}

/// The splits of one bucket.
pub async fn plan_bucket(
    table: &Table,
    id: &BucketId,
    bucket: &Bucket,
    predicate: &Predicate,
    skip_level_0: bool,
) -> Result<Vec<Split>> {
    let schema = table.schema();
    let values_may_match = |meta: &DataFileMeta, written: &TableSchema| {
        predicate.may_match(meta.row_count, &|id| match schema.field_by_id(id) {
            Some(field) => meta.column_stats(written, field),
            None => ColumnStats::default(),
        })
    };
    let mut files = SplitFile::all(bucket);
    files.retain(|file| file.live_rows() != Some(0));
    let mut splits = Vec::new();
    if !schema.has_primary_key() {
        files.sort_by_key(|file| file.meta.min_sequence_number);
        for file in files {
            if values_may_match(&file.meta, &*table.schemas().get(file.meta.schema_id).await?) {
                splits.push(Split::raw(id, file));
            }
        }
        return Ok(splits);
    }

    let key = schema.key_fields()?;
    let mut files = keyed_files(table, files).await?;
    // Rows that were visible when they were written stay so, and ours are from their commit on.
    let waits = |f: &KeyedFile| {
        f.file.meta.level == 0
            && !f.file.meta.is_ours()
            && f.written.hides_level_0().unwrap_or(true)
    };
    files.retain(|file| !(skip_level_0 && waits(file)));
    files.retain(|f| predicate.may_match(f.file.meta.row_count, &|id| f.key_stats(&key, id)));
    let independent_levels = schema.has_independent_levels()?;
    let picks_one_version =
        matches!(schema.options.merge_engine()?, MergeEngine::Deduplicate | MergeEngine::FirstRow);
    let may_match = |file: &KeyedFile| values_may_match(&file.file.meta, &file.written);
    for section in sections(files) {
        let is_independent = independent_levels
            && section.iter().all(|file| file.file.meta.level > 0)
            && !has_unmarked_levels(&section);
        if is_independent || section.len() == 1 {
            // No other file has a live version of these keys, so values can prune file by file.
            splits.extend(section.into_iter().filter(may_match).map(|file| {
                let needs_merge = file.file.meta.may_have_deletes();
                Split { needs_merge, ..Split::raw(id, file.file) }
            }));
        } else if !picks_one_version || section.iter().any(may_match) {
            splits.push(Split::merged(id, sorted_runs(section)));
        }
    }
    Ok(splits)
}

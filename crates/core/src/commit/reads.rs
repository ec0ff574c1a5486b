//! Whether the commits between two versions changed a row that some scans could have read.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use headwater_base::Result;
use headwater_spec::{BucketChange, Changes, CommitKind, FileKind, Files, Operation, Snapshot};
use itertools::Itertools;

use crate::metadata::offsets::flushed_offset;
use crate::scan::{ScanFilter, plan_bucket};
use crate::table::Table;

/// The scans have also `seen` a realtime table's rows at these offsets, whose flush changes nothing.
pub async fn reads_are_stale(
    reads: &[ScanFilter],
    base: &Table,
    latest: &Table,
    seen: Option<Range<i64>>,
) -> Result<bool> {
    if reads.is_empty() || latest.is_at(base) {
        return Ok(false);
    }
    let (then, now) = (base.files().await?, latest.files().await?);
    // Unflushed rows leave the files as they were if they are flushed and then dropped.
    if seen.as_ref().is_none_or(Range::is_empty) && !buckets_differ(reads, base, &then, &now) {
        return Ok(false);
    }
    for id in (base.snapshot_id() + 1..=latest.snapshot_id()).rev() {
        // What has expired or was rolled back may have been anything.
        let Some(snapshot) = base.snapshots().get(id).await? else { return Ok(true) };
        if snapshot.commit_kind.changes_rows()
            && !flushes_below(seen.as_ref().map(|seen| seen.end), &snapshot)?
            && !adds_other_keys(reads, latest, &snapshot).await?
        {
            return Ok(true);
        }
    }
    base.is_expired().await
}

fn flushes_below(offset: Option<i64>, snapshot: &Snapshot) -> Result<bool> {
    let is_flush = Operation::of(snapshot).is_some_and(|done| done.statement == Operation::FLUSH);
    match (offset, &snapshot.properties) {
        (Some(offset), Some(properties)) if is_flush => Ok(flushed_offset(properties)? <= offset),
        _ => Ok(false),
    }
}

/// Whether the files of any bucket that could have been read differ.
fn buckets_differ(reads: &[ScanFilter], table: &Table, then: &Files, now: &Files) -> bool {
    let changed: HashSet<_> = then.differences(now).collect();
    reads.iter().cartesian_product([then, now]).any(|(filter, files)| {
        // A condition that fails on a new partition will fail, and be reported, in the redo.
        let read = filter.buckets(table.schema(), files);
        read.map_or(true, |read| read.iter().any(|(id, _)| changed.contains(id)))
    })
}

/// Whether all that a commit did was to add files whose ranges of keys no scan reaches.
async fn adds_other_keys(reads: &[ScanFilter], table: &Table, snapshot: &Snapshot) -> Result<bool> {
    let (schema, store) = (table.schema(), table.manifests());
    if !schema.has_primary_key() || snapshot.commit_kind != CommitKind::Append {
        return Ok(false);
    }
    let mut changes = Changes::new();
    let entries = store.entries(&store.list(snapshot.delta()).await?).await?;
    for entry in entries.iter().flat_map(|entries| entries.iter()) {
        if entry.kind != FileKind::Add {
            return Ok(false);
        }
        let empty = || BucketChange::new(entry.total_buckets);
        changes.entry(entry.bucket_id()).or_insert_with(empty).added.push(Arc::clone(&entry.file));
    }
    let (mut added, key) = (Files::default(), schema.key_fields()?);
    added.apply(&changes);
    for filter in reads {
        let Ok(buckets) = filter.buckets(schema, &added) else { return Ok(false) };
        for (id, bucket) in buckets {
            if !plan_bucket(table, id, bucket, &filter.predicate.on(&key), false).await?.is_empty()
            {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

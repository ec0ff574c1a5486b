//! Finds the tags, branches and consumers that keep rows which the table no longer has.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::execution::memory_pool::MemoryReservation;
use futures::TryStreamExt;
use headwater_base::{ErrorKind, Result};
use headwater_spec::{BinaryRow, BucketId, DataFileMeta};
use itertools::Itertools;

use super::cleanup::{History, UsedFile, UsedFiles, files_beyond};
use crate::metadata::BASE_SUFFIX;
use crate::read::TableRead;
use crate::scan::{Predicate, plan_bucket};
use crate::table::Table;

/// Something that keeps deleted or replaced rows on the disk.
#[derive(Debug)]
pub struct Holder {
    /// `tag`, `branch` or `checkpoint`.
    pub kind: &'static str,
    pub name: String,
    /// How many of its files have such a row.
    pub files: usize,
}

/// What keeps a row that `table` once had, and does not have at its version. `is_clean` says
/// that this version's own files are known to have no such row.
pub async fn holders(table: &Table, is_clean: bool) -> Result<Vec<Holder>> {
    let mut failures = HashSet::new();
    loop {
        match find_holders(table, is_clean).await {
            // One that is deleted meanwhile takes its files along. Only damage fails alike twice.
            Err(e) if e.kind() == ErrorKind::Corrupt && failures.insert(e.to_string()) => {}
            found => return found,
        }
    }
}

async fn find_holders(table: &Table, is_clean: bool) -> Result<Vec<Holder>> {
    let anchor = table.snapshot().filter(|_| is_clean);
    let (own, others): (Vec<_>, Vec<_>) =
        History::load(table).await?.0.into_iter().partition(|b| b.name == table.name().branch);
    let Some(mut own) = own.into_iter().next() else { return Ok(Vec::new()) };
    own.snapshots.retain(|snapshot| snapshot.id <= table.snapshot_id());

    let mut suspects = Vec::new();
    for (name, tagged) in &own.tags {
        let files = files_beyond(table, anchor, std::slice::from_ref(tagged)).await?;
        suspects.push(("tag", name.clone(), files));
    }
    for consumer in table.consumers().list().await? {
        let unread = own.snapshots.partition_point(|s| s.id < consumer.value.next_snapshot);
        let files = files_beyond(table, anchor, &own.snapshots[unread..]).await?;
        let name = consumer.name.strip_suffix(BASE_SUFFIX).unwrap_or(&consumer.name);
        match suspects.iter_mut().find(|(kind, other, _)| *kind == "checkpoint" && other == name) {
            Some((.., held)) => held.extend(files),
            None => suspects.push(("checkpoint", name.to_owned(), files)),
        }
    }
    if !others.is_empty() {
        // What was only ever written to another branch is that branch's own affair.
        let ours = files_beyond(table, anchor, &own.all()).await?;
        for branch in others {
            let mut files = files_beyond(table, anchor, &branch.all()).await?;
            files.retain(|name, _| ours.contains_key(name));
            suspects.push(("branch", branch.name.unwrap_or_else(|| "main".into()), files));
        }
    }

    let stale = with_dead_rows(table, suspects.iter().map(|(.., files)| files).collect()).await?;
    let holder = |(kind, name, files): (_, _, UsedFiles)| {
        let files = files.keys().filter(|name| stale.contains(*name)).count();
        (files > 0).then_some(Holder { kind, name, files })
    };
    Ok(suspects.into_iter().filter_map(holder).collect())
}

/// The names of those data files that have a row which a query of `table` does not return.
async fn with_dead_rows(table: &Table, suspects: Vec<&UsedFiles>) -> Result<HashSet<String>> {
    let mut partitions = BTreeMap::<_, Vec<(&BucketId, &Arc<DataFileMeta>)>>::new();
    for (name, file) in suspects.into_iter().flatten().unique_by(|(name, _)| *name).collect_vec() {
        if let UsedFile::Data(id, meta) = file
            && meta.file_name == *name
        {
            partitions.entry(&id.partition).or_default().push((id, meta));
        }
    }
    let read = TableRead::new(table, &table.schema().fields);
    let mut stale = HashSet::new();
    for (partition, files) in partitions {
        let reservation = table.reservation("purge");
        let live = live_rows(table, partition, &reservation).await?;
        for (id, meta) in files {
            // No row outlives CREATE OR REPLACE.
            if meta.schema_id < table.schema().first_schema_id() {
                stale.insert(meta.file_name.clone());
                continue;
            }
            let mut batches = read.file(id, meta);
            while let Some(batch) = batches.try_next().await? {
                if row_hashes(&batch)?.iter().any(|hash| live.binary_search(hash).is_err()) {
                    stale.insert(meta.file_name.clone());
                    break;
                }
            }
        }
    }
    Ok(stale)
}

/// The sorted hashes of a partition's rows.
async fn live_rows(
    table: &Table,
    partition: &BinaryRow,
    reservation: &MemoryReservation,
) -> Result<Vec<u64>> {
    let (files, read) = (table.files().await?, TableRead::new(table, &table.schema().fields));
    let mut hashes = Vec::new();
    for (id, bucket) in files.partition(partition) {
        let mut batches =
            read.splits(plan_bucket(table, id, bucket, &Predicate::TRUE, false).await?);
        while let Some(batch) = batches.try_next().await? {
            reservation.try_grow(size_of::<u64>() * batch.num_rows())?;
            hashes.extend(row_hashes(&batch)?);
        }
    }
    hashes.sort_unstable();
    Ok(hashes)
}

fn row_hashes(batch: &RecordBatch) -> Result<Vec<u64>> {
    let mut hashes = vec![0; batch.num_rows()];
    create_hashes(batch.columns(), &RandomState::default(), &mut hashes)?;
    Ok(hashes)
}

//! `$history`, which `DESCRIBE HISTORY` shows: what each commit did, and who made it.

use std::sync::Arc;

use headwater_base::Result;
use headwater_core::read::count_rows;
use headwater_core::scan::ScanFilter;
use headwater_core::table::Table;
use headwater_spec::TypeKind::{self, BigInt};
use headwater_spec::{BucketChange, Changes, CommitKind, Files, Operation, Snapshot};

use super::definition::{SystemTable, system_table};
use super::history::snapshots;
use crate::provider::Report;

pub static HISTORY: SystemTable = system_table! {
    name: "history",
    rows: |table, _| snapshots(&table).await?.into_iter().rev(),
    columns: |snapshot| {
        let done = operation_of(&table, &snapshot).await?;
        let counts = done.as_ref().map(|done| (done.inserted, done.updated, done.deleted));
        let unchanged = (!snapshot.commit_kind.changes_rows()).then_some((0, 0, Some(0)));
        let counts = counts.or(unchanged);
        "snapshot_id": BigInt = snapshot.id,
        "commit_time": Report::TIME = snapshot.time_millis,
        "statement": TypeKind::STRING =
            done.as_ref().map_or(snapshot.commit_kind.as_str(), |done| &done.statement),
        "user_name": TypeKind::STRING =
            done.as_ref().map_or(Some(&snapshot.commit_user), |done| done.user.as_ref()),
        "rows_inserted": BigInt = counts.map(|(inserted, ..)| inserted),
        "rows_updated": BigInt = counts.map(|(_, updated, _)| updated),
        "rows_deleted": BigInt = counts.and_then(|(.., deleted)| deleted),
    }
};

async fn operation_of(table: &Table, snapshot: &Arc<Snapshot>) -> Result<Option<Operation>> {
    let Some(mut done) = Operation::of(snapshot) else { return Ok(None) };
    // Beside other statements, the files that went do not tell which rows did.
    if done.deleted.is_none() && !done.statement.contains(',') {
        let version = table.at(Some(Arc::clone(snapshot)));
        done.deleted =
            version.unless_expired(rows_dropped(&version, snapshot).await).await?.flatten();
    }
    Ok(Some(done))
}

/// An overwrite does not read the rows that it drops, so they are counted now, if they are still there.
async fn rows_dropped(version: &Table, snapshot: &Snapshot) -> Result<Option<u64>> {
    if snapshot.id == 1 || snapshot.commit_kind != CommitKind::Overwrite {
        return Ok(Some(0));
    }
    let Some(parent) = version.snapshots().get(snapshot.id - 1).await? else { return Ok(None) };
    let before = version.as_of(parent).await?;
    let (then, now) = (before.files().await?, version.files().await?);
    let whole = |id| {
        let bucket = then.bucket(id);
        let (added, added_index) = (bucket.files.clone(), bucket.index_files.clone());
        (
            Clone::clone(id),
            BucketChange { added, added_index, ..BucketChange::new(bucket.total_buckets) },
        )
    };
    let mut dropped = Files::default();
    dropped.apply(&then.differences(&now).map(whole).collect::<Changes>());
    let counted =
        count_rows(&before.with_files(dropped.into()), &ScanFilter::default(), true).await;
    Ok(before.unless_expired(counted).await?.flatten())
}

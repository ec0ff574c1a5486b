//! Erasure: takes deleted rows off the disk.

use headwater_base::Result;
use headwater_spec::{Changes, CommitKind};

use crate::commit::{Commit, Retry, inherited_properties, redo};
use crate::maintenance::cleanup::{
    Expired, Retention, Unfinished, expire_snapshots, find_orphans, finish_removals,
    remove_empty_partitions, remove_orphans,
};
use crate::maintenance::{
    CompactRequest, Eagerness, FlushedTable, Holder, compact, delete_automatic_tags, holders,
};
use crate::metadata::offsets::BucketOffsets;
use crate::scan::{Level0, ScanFilter, plan_scan};
use crate::storage::Staging;
use crate::table::Table;
use crate::transaction::write_offsets;

/// What a purge did or, in a dry run, would do.
#[derive(Debug)]
pub struct Purged {
    pub files_rewritten: usize,
    pub expired: Expired,
    pub holders: Vec<Holder>,
    /// Files that no metadata names, but which are too young to be told from a running write's.
    pub young_orphans: usize,
}

/// Rewrites the files that have dead rows, expires all earlier snapshots, and finds what is left.
pub async fn purge(table: &FlushedTable, dry_run: bool) -> Result<Purged> {
    table.check_writable()?;
    let mut table = Table::clone(table);
    let (files_rewritten, mut expired) = if dry_run {
        let snapshots = table.snapshots().ids().await?.len().saturating_sub(1);
        (files_to_rewrite(&table).await?, Expired { snapshots, files: 0 })
    } else {
        let compacted = compact(&table, &CompactRequest::new(Eagerness::Full)).await?;
        table = redo(compacted.table.latest().await?, rewrite_manifests).await?;
        table = redo(table, forget_dropped_partitions).await?;
        let of_tags = delete_automatic_tags(&table).await?;
        let mut expired = expire_snapshots(&table, &Retention::ONLY_LATEST).await?;
        expired.files += of_tags;
        expired.files += finish_removals(&table, Unfinished::Abandoned).await?;
        (compacted.files_removed(), expired)
    };
    let (orphans, cutoff) = (find_orphans(&table, i64::MAX).await?, orphan_cutoff(&table));
    let (old, young): (Vec<_>, Vec<_>) =
        orphans.into_iter().partition(|file| file.modified_millis <= cutoff);
    if !dry_run {
        if !old.is_empty() {
            expired.files += remove_orphans(&table, cutoff).await?.len();
        }
        remove_empty_partitions(&table).await?;
    }
    let holders = holders(&table, !dry_run).await?;
    Ok(Purged { files_rewritten, expired, holders, young_orphans: young.len() })
}

/// Commits the same files with no changelog and no entry of a removed file, whose key and column
/// bounds are values of its rows. It makes no snapshot if the latest is already so.
async fn rewrite_manifests(table: Table, retry: Retry) -> Result<Option<Table>> {
    let Some(snapshot) = table.snapshot() else { return Ok(Some(table)) };
    let manifests = table.manifests().manifests(snapshot).await?;
    if snapshot.changelog().is_none() && manifests.iter().all(|m| m.num_deleted_files == 0) {
        return Ok(Some(table));
    }
    let commit = Commit::new(&table, CommitKind::Compact, Changes::new());
    Ok(Commit { is_forced: true, ..commit }.run(&retry).await?.committed())
}

/// A realtime table's file of offsets has the values of every partition that was ever flushed to.
async fn forget_dropped_partitions(table: Table, retry: Retry) -> Result<Option<Table>> {
    let file = BucketOffsets::file(table.branch_root(), &inherited_properties(&table).await?)?;
    let mut offsets = BucketOffsets::load(file.as_ref()).await?;
    let files = table.files().await?;
    let live = files.iter().map(|(id, _)| table.paths().partition_spec(&id.partition));
    if file.is_none() || !offsets.keep_only(live.collect::<Result<_>>()?) {
        return Ok(Some(table));
    }
    let staging = Staging::new(table.storage());
    let properties = write_offsets(&table, &staging, &offsets).await?;
    let commit = Commit::new(&table, CommitKind::Compact, Changes::new());
    Ok(Commit { properties, stagings: vec![staging], ..commit }.run(&retry).await?.committed())
}

/// No write is taken to last for more than a day.
pub fn orphan_cutoff(table: &Table) -> i64 {
    table.storage().now_millis().saturating_sub(24 * 60 * 60 * 1000)
}

/// The live files that may have dead rows, which are those that a query cannot take as they are.
async fn files_to_rewrite(table: &Table) -> Result<usize> {
    let splits = plan_scan(table, &ScanFilter::default(), Level0::Always).await?.splits;
    let plain = splits.iter().filter(|split| !split.needs_merge).flat_map(|split| split.files());
    let clean = plain.filter(|file| file.deletions.is_none()).count();
    Ok(table.files().await?.num_files().saturating_sub(clean))
}

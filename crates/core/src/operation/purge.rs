//! Erasure: takes deleted rows off the disk.

use headwater_base::Result;
use headwater_spec::{Changes, CommitKind};

use super::transaction::write_offsets;
use super::{CompactRequest, compact};
use crate::commit::{Commit, Outcome, Retry, inherited_properties, rewrite_manifests};
use crate::maintenance::cleanup::{
    Expired, Retention, Unfinished, expire_snapshots, find_orphans, finish_removals,
    remove_empty_partitions, remove_orphans,
};
use crate::maintenance::{Eagerness, Holder, delete_automatic_tags, holders};
use crate::metadata::offsets::BucketOffsets;
use crate::scan::{Level0, ScanFilter, plan_scan};
use crate::storage::Staging;
use crate::table::{Catalog, Table};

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
pub async fn purge(catalog: &Catalog, table: &Table, dry_run: bool) -> Result<Purged> {
    table.check_writable()?;
    let mut table = table.clone();
    let (files_rewritten, mut expired) = if dry_run {
        let snapshots = table.snapshots().ids().await?.len().saturating_sub(1);
        (files_to_rewrite(&table).await?, Expired { snapshots, files: 0 })
    } else {
        let compacted = compact(&table, &CompactRequest::new(Eagerness::Full)).await?;
        table = forget_dropped_partitions(&rewrite_manifests(&compacted.table).await?).await?;
        let of_tags = delete_automatic_tags(&table).await?;
        let mut expired = expire_snapshots(&table, &Retention::ONLY_LATEST).await?;
        expired.files += of_tags;
        expired.files += finish_removals(&table, Unfinished::Abandoned).await?;
        (compacted.files_removed, expired)
    };
    let (orphans, cutoff) = (find_orphans(catalog, &table, i64::MAX).await?, orphan_cutoff(&table));
    let (old, young): (Vec<_>, Vec<_>) =
        orphans.into_iter().partition(|file| file.modified_millis <= cutoff);
    if !dry_run {
        if !old.is_empty() {
            expired.files += remove_orphans(catalog, &table, cutoff).await?.len();
        }
        remove_empty_partitions(&table).await?;
    }
    let holders = holders(&table, !dry_run).await?;
    Ok(Purged { files_rewritten, expired, holders, young_orphans: young.len() })
}

/// A realtime table's file of offsets has the values of every partition that was ever flushed to.
async fn forget_dropped_partitions(table: &Table) -> Result<Table> {
    let (mut table, mut retry) = (table.clone(), Retry::new(table));
    loop {
        let file = BucketOffsets::file(table.branch_root(), &inherited_properties(&table).await?)?;
        let mut offsets = BucketOffsets::load(file.as_ref()).await?;
        let files = table.files().await?;
        let live = files.iter().map(|(id, _)| table.paths().partition_spec(&id.partition));
        if file.is_none() || !offsets.keep_only(live.collect::<Result<_>>()?) {
            return Ok(table);
        }
        let staging = Staging::new(table.storage());
        let properties = write_offsets(&table, &staging, &offsets).await?;
        let commit = Commit::new(&table, CommitKind::Compact, Changes::new(), &staging);
        match (Commit { properties, ..commit }).run(&mut retry).await? {
            Outcome::Committed(committed) => return Ok(committed),
            Outcome::Conflicted(_, latest) => table = latest,
        }
        retry.pause().await?;
    }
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

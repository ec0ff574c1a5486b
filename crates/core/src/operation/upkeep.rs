//! What a writer does after its commit. The rows are already safe, so a failure here is a warning.

use std::collections::BTreeSet;

use headwater_base::{Error, Result};
use headwater_spec::{BucketId, Changes};

use super::compact::{CompactRequest, compact, compact_once};
use super::flush_if_here;
use crate::commit::Retry;
use crate::maintenance::cleanup::{
    Expired, Retention, expire_consumers, expire_if_due, expire_snapshots,
};
use crate::maintenance::{
    Eagerness, expire_partitions, expire_partitions_if_due, update_tags, update_tags_if_due,
};
use crate::table::Table;

/// Maintains the table as its options say, after `changes` were committed. Returns its latest version.
pub async fn after_commit(table: Table, changes: &Changes) -> Table {
    let warn = |error: &Error| {
        table.warn_of_maintenance("the write is committed, but maintenance failed", error)
    };
    let latest = compact_after_commit(&table, changes)
        .await
        .inspect_err(warn)
        .unwrap_or_else(|_| table.clone());
    // Also after a failed compaction, which may have failed for want of space.
    expire(&latest).await.inspect_err(warn).unwrap_or(latest)
}

/// The latest version, once other engines see all of our rows in it. They leave out level 0 where
/// the table has vectors or keeps first rows, and a writer may have died before it compacted its own.
pub async fn compact_own_level_0(table: &Table) -> Result<Table> {
    let latest = table.latest_with_files().await?;
    match latest.schema().hides_level_0()? && !latest.options().write_only()? {
        true => compact_written(&latest, &Changes::new()).await,
        false => Ok(latest),
    }
}

/// What [`maintain`] did.
#[derive(Debug)]
pub struct Maintained {
    pub files_compacted: usize,
    pub partitions_expired: usize,
    pub consumers_expired: usize,
    pub expired: Expired,
}

/// All the maintenance that the options call for, even if `write-only` keeps writers from it.
pub async fn maintain(table: &Table) -> Result<Maintained> {
    table.check_writable()?;
    let table = &flush_if_here(table).await?;
    let (table, partitions) = match table.options().partition_expiration_time()? {
        Some(_) => expire_partitions(table).await?,
        None => (table.clone(), Vec::new()),
    };
    let compacted = compact(&table, &CompactRequest::new(Eagerness::Unasked)).await?;
    let table = compacted.table;
    update_tags(&table).await?;
    // One call stands in for the maintenance of many commits, so the limit per commit does not apply.
    let retention = Retention { limit: i64::MAX, ..Retention::of(&table)? };
    Ok(Maintained {
        files_compacted: compacted.files_removed,
        partitions_expired: partitions.len(),
        consumers_expired: expire_consumers(&table).await?,
        expired: expire_snapshots(&table, &retention).await?,
    })
}

async fn expire(table: &Table) -> Result<Table> {
    if table.options().write_only()? {
        return Ok(table.clone());
    }
    let table = expire_partitions_if_due(table.clone()).await?;
    update_tags_if_due(&table).await?;
    expire_if_due(&table).await?;
    Ok(table)
}

async fn compact_after_commit(table: &Table, changes: &Changes) -> Result<Table> {
    if !table.options().write_only()? {
        return compact_written(table, changes).await;
    }
    let mut added = changes.values().flat_map(|change| &change.added);
    if table.schema().hides_level_0()? && added.any(|file| file.level == 0) {
        tracing::warn!(
            "table {0} is 'write-only': other engines see this write after CALL compact('{0}')",
            table.name()
        );
    }
    Ok(table.clone())
}

async fn compact_written(table: &Table, changes: &Changes) -> Result<Table> {
    let needs_lookup = table.schema().has_primary_key() && table.options().needs_lookup()?;
    let mut buckets: BTreeSet<BucketId> = changes.keys().cloned().collect();
    let committed = table.files().await?;
    if needs_lookup {
        // Also those that a writer left in level 0 when it crashed.
        let hidden = committed.iter().filter(|(_, bucket)| bucket.has_own_level_0());
        buckets.extend(hidden.map(|(id, _)| id.clone()));
    }
    let (mut table, mut retry) = (table.clone(), Retry::new(table));
    loop {
        let done = compact_once(&table, &buckets, &CompactRequest::new(Eagerness::Unasked)).await?;
        // Losing to another compaction is fine, unless rows up to ours still wait in level 0.
        let files = done.table.files().await?;
        let is_waiting = |id: &BucketId| {
            let (then, live) = (committed.bucket(id), files.bucket(id));
            then.files.iter().any(|file| file.level == 0 && live.files.contains(file))
        };
        buckets = done.conflicted.into_iter().filter(|id| needs_lookup && is_waiting(id)).collect();
        if buckets.is_empty() {
            return Ok(done.table);
        }
        retry.pause().await?;
        table = done.table.latest_with_files().await?;
    }
}

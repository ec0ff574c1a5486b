//! [`MaintenanceService`]: when compaction, flushes and expiry run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use futures::future::BoxFuture;
use headwater_base::{Error, Result};
use headwater_spec::{BucketId, Changes, Files};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::automatic_tags::{update_tags, update_tags_if_due};
use super::cleanup::{Expired, Retention, expire_consumers, expire_if_due, expire_snapshots};
use super::partition_expiry::{drop_expired_partitions, expire_partitions_if_due};
use super::{CompactRequest, Eagerness, compact, compact_buckets};
use crate::realtime::RealtimeFolder;
use crate::table::Table;

/// Writers tell it what they have done, and it does what the tables' options call for. Compaction
/// and expiry run before the writer goes on, and flushes in the background.
#[derive(Debug)]
pub struct MaintenanceService {
    pub(super) realtime: Arc<RealtimeFolder>,
    /// By log folder.
    pub(super) flushers: Mutex<BTreeMap<PathBuf, Flusher>>,
}

/// The task that flushes a table by size and age.
#[derive(Debug)]
pub(super) struct Flusher {
    pub task: SpawnedTask<()>,
    pub wake: Arc<Notify>,
    /// As it was when the task started, which knows of no later name or interval.
    pub table: Table,
}

/// What [`MaintenanceService::catch_up`] did.
#[derive(Debug)]
pub struct Maintained {
    pub files_compacted: usize,
    pub partitions_expired: usize,
    pub consumers_expired: usize,
    pub expired: Expired,
}

impl MaintenanceService {
    pub fn new(realtime: Arc<RealtimeFolder>) -> Self {
        Self { realtime, flushers: Mutex::default() }
    }

    /// Follows the commit of a write, and returns the latest version. The rows are already safe, so
    /// a failure is a warning.
    pub(crate) fn after_commit(
        &self,
        table: Table,
        changes: Option<Changes>,
    ) -> BoxFuture<'_, Table> {
        Box::pin(async move {
            let Some(changes) = changes else { return table };
            let warn = |error: &Error| {
                table.warn_of_maintenance("the write is committed, but maintenance failed", error);
            };
            let compacted = compact_after_commit(&table, &changes).await.inspect_err(warn);
            // Also after a failed compaction, which may have failed for want of space.
            let latest = compacted.unwrap_or_else(|_| table.clone());
            expire(&latest).await.inspect_err(warn).unwrap_or(latest)
        })
    }

    /// Makes way for a `MERGE`'s inserts, by the compaction that would some day drop the deletes
    /// that outrank them.
    pub(crate) async fn unblock(&self, table: &Table, buckets: BTreeSet<BucketId>) -> Result<()> {
        if table.options().write_only()? {
            return Err(table.context(Error::unsupported(format!(
                "MERGE inserts a key that was deleted with a higher 'sequence.field' or sequence \
                 group, and changed nothing: the table is 'write-only', so CALL compact('{}') first",
                table.name()
            ))));
        }
        let request = CompactRequest::new(Eagerness::Full);
        compact_buckets(table, buckets, &request, |_, _| false).await.map(drop)
    }

    /// The latest version, once other engines see all of our rows in it. They leave out level 0 where
    /// the table has vectors or keeps first rows, and a writer may have died before it compacted its own.
    pub async fn compact_own_level_0(&self, table: &Table) -> Result<Table> {
        let latest = table.latest_with_files().await?;
        match latest.schema().hides_level_0()? && !latest.options().write_only()? {
            true => compact_written(&latest, &Changes::new()).await,
            false => Ok(latest),
        }
    }

    /// All that the options call for, even if `write-only` keeps writers from it.
    pub async fn catch_up(&self, table: &Table) -> Result<Maintained> {
        table.check_writable()?;
        let table = &self.flush_if_here(table).await?;
        let (table, partitions) = match table.options().partition_expiration_time()? {
            Some(_) => drop_expired_partitions(table).await?,
            None => (table.clone(), Vec::new()),
        };
        let compacted = compact(&table, &CompactRequest::new(Eagerness::Unasked)).await?;
        let table = &compacted.table;
        update_tags(table).await?;
        // One call stands in for the maintenance of many commits, so the limit per commit does not apply.
        let retention = Retention { limit: i64::MAX, ..Retention::of(table)? };
        Ok(Maintained {
            files_compacted: compacted.files_removed(),
            partitions_expired: partitions.len(),
            consumers_expired: expire_consumers(table).await?,
            expired: expire_snapshots(table, &retention).await?,
        })
    }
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
    // Losing to another compaction is fine, unless rows up to ours still wait in level 0.
    let is_due = |files: &Files, id: &BucketId| {
        let (then, live) = (committed.bucket(id), files.bucket(id));
        needs_lookup && then.files.iter().any(|file| file.level == 0 && live.files.contains(file))
    };
    let request = CompactRequest::new(Eagerness::Unasked);
    Ok(compact_buckets(table, buckets, &request, is_due).await?.table)
}

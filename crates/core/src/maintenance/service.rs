//! [`MaintenanceService`]: when compaction, flushes and expiry run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use futures::future::BoxFuture;
use headwater_base::{Error, Result};
use headwater_spec::options::ChangelogProducer;
use headwater_spec::{BucketId, Changes, Files};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::automatic_tags::update_tags;
use super::background::{Worker, expire_if_neglected};
use super::backlog::Backlog;
use super::cleanup::{Expired, Retention, expire_consumers, expire_snapshots};
use super::compaction::{LOOKUP_PATIENCE_MILLIS, compact_in_background};
use super::partition_expiry::drop_expired_partitions;
use super::{CompactRequest, Eagerness, FlushedTable, TagCopies, compact, compact_buckets};
use crate::catalog::Work;
use crate::realtime::RealtimeFolder;
use crate::table::Table;
use crate::write::compact::Strategy;

pub(super) const FAILURE: &str = "the write is committed, but maintenance failed";

/// Writers tell it what they have done, and it does what the tables' options call for. All of that
/// runs in the background, except what other engines need in order to see a write.
#[derive(Debug)]
pub struct MaintenanceService {
    pub(super) realtime: Arc<RealtimeFolder>,
    /// By log folder.
    pub(super) flushers: Mutex<BTreeMap<PathBuf, Flusher>>,
    /// By the folder of a table's branch.
    pub(super) workers: Mutex<BTreeMap<String, Worker>>,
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
        Self { realtime, flushers: Mutex::default(), workers: Mutex::default() }
    }

    /// Follows the commit of a write, and returns the latest version. The rows are already safe, so
    /// a failure is a warning.
    pub(crate) fn after_commit<'a>(
        self: &'a Arc<Self>,
        table: Table,
        changes: Option<Changes>,
    ) -> BoxFuture<'a, Table> {
        Box::pin(async move {
            let Some(changes) = changes else { return table };
            let warn = |error: &Error| table.warn_of_maintenance(FAILURE, error);
            if table.options().write_only().unwrap_or(false) {
                warn_if_hidden(&table, &changes);
                return table;
            }
            let buckets: BTreeSet<_> = changes.into_keys().collect();
            let awaited = compact_before_return(&table, &buckets).await.inspect_err(warn);
            let latest = awaited.unwrap_or_else(|_| table.clone());
            let _ = expire_if_neglected(&latest, table.snapshot_id()).await.inspect_err(warn);
            if !latest.schema_store().is_unpublished() {
                self.schedule(&latest, buckets);
            }
            latest
        })
    }

    /// Follows the appearing of a table that was filled first.
    pub(crate) async fn after_create(self: &Arc<Self>, table: &Table) {
        if let (Ok(false), Ok(files)) = (table.options().write_only(), table.files().await) {
            self.schedule(table, files.iter().map(|(id, _)| id.clone()).collect());
        }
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
        let _turn = table.take_turn(Work::Merge, table.options().commit_timeout()?.0).await?;
        let request = CompactRequest::new(Eagerness::Full);
        compact_buckets(table, buckets, &request, |_, _| false).await.map(drop)
    }

    /// The latest version, once other engines see all of our rows in it. They leave out level 0 where
    /// the table has vectors or keeps first rows, and a writer may have died before it compacted its own.
    pub async fn compact_own_level_0(&self, table: &Table) -> Result<Table> {
        let latest = table.latest_with_files().await?;
        match latest.schema().hides_level_0()? && !latest.options().write_only()? {
            true => look_up(&latest, &BTreeSet::new()).await,
            false => Ok(latest),
        }
    }

    /// Brings the files that a rollback has left into the layout that the options now describe.
    pub async fn after_rewind(self: &Arc<Self>, flushed: FlushedTable) {
        let table = Table::clone(&flushed);
        drop(flushed);
        let mended = async {
            self.even_out(&table.latest().await?).await?;
            self.compact_own_level_0(&table).await
        };
        if let Err(error) = mended.await {
            let outcome = "it is rolled back, but other engines lack rows until the next write";
            table.warn_of_maintenance(outcome, &error);
        }
    }

    /// All that the options call for, even if `write-only` keeps writers from it.
    pub async fn catch_up(self: &Arc<Self>, table: &Table) -> Result<Maintained> {
        table.check_writable()?;
        self.flush_if_here(table).await?;
        self.wait_for_rounds(Some(table)).await;
        let table = &table.latest().await?;
        let (table, partitions) = match table.options().partition_expiration_time()? {
            Some(_) => drop_expired_partitions(table).await?,
            None => (table.clone(), Vec::new()),
        };
        let compacted = compact(&table, &CompactRequest::new(Eagerness::Unasked)).await?;
        let table = &self.rescale_or_advise(&compacted.table).await?.0;
        TagCopies::update(table).await?;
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

fn warn_if_hidden(table: &Table, changes: &Changes) {
    let mut added = changes.values().flat_map(|change| &change.added);
    if table.schema().hides_level_0().unwrap_or(false) && added.any(|file| file.level == 0) {
        tracing::warn!(
            "table {0} is 'write-only': other engines see this write after CALL compact('{0}')",
            table.name()
        );
    }
}

/// The compaction that a write waits for: what shows it to other engines, and what is overdue.
async fn compact_before_return(table: &Table, buckets: &BTreeSet<BucketId>) -> Result<Table> {
    let (options, mut latest) = (table.options(), table.clone());
    let patience = options.commit_timeout()?.0;
    if options.changelog_producer()? == ChangelogProducer::FullCompaction
        && !options.needs_lookup()?
    {
        return compact_in_background(table, buckets, patience).await;
    }
    let backlog = Backlog::of(table, &*table.files().await?, buckets)?;
    if backlog >= Backlog::Overdue {
        let patience = if backlog == Backlog::Critical { patience } else { 0 };
        table.metrics().record(|metrics| metrics.write_stalls += u64::from(patience > 0));
        let merged = compact_in_background(table, buckets, patience).await;
        // Its own rows must still be shown.
        latest = merged.inspect_err(|e| table.warn_of_maintenance(FAILURE, e)).unwrap_or(latest);
    }
    match table.schema().has_primary_key() && options.needs_lookup()? {
        true => look_up(&latest, buckets).await,
        false => Ok(latest),
    }
}

/// Moves the rows of these buckets out of level 0, and any that a writer left there when it crashed.
async fn look_up(table: &Table, written: &BTreeSet<BucketId>) -> Result<Table> {
    let committed = table.files().await?;
    let turn = table.take_turn(Work::Lookup, LOOKUP_PATIENCE_MILLIS).await?;
    let table = table.in_turn(turn.as_ref()).await?;
    let hidden = committed.iter().filter(|(_, bucket)| bucket.has_own_level_0());
    let buckets = written.iter().chain(hidden.map(|(id, _)| id)).cloned().collect();
    // Losing to another compaction is fine, unless rows up to ours still wait in level 0.
    let is_due = |files: &Files, id: &BucketId| {
        let (then, live) = (committed.bucket(id), files.bucket(id));
        then.files.iter().any(|file| file.level == 0 && live.files.contains(file))
    };
    let request =
        CompactRequest { strategy: Strategy::Lookup, ..CompactRequest::new(Eagerness::Unasked) };
    Ok(compact_buckets(&table, buckets, &request, is_due).await?.table)
}

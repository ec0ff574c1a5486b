//! [`MaintenanceService`]: when compaction, flushes and expiry run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use headwater_base::{Error, Result};
use headwater_spec::BucketId;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::automatic_tags::update_tags;
use super::cleanup::{Expired, Retention, expire_consumers, expire_snapshots};
use super::partition_expiry::drop_expired_partitions;
use super::{CompactRequest, Eagerness, FlushedTable, TagCopies, compact, compact_buckets};
use crate::catalog::Work;
use crate::realtime::RealtimeFolder;
use crate::table::Table;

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

/// The task that compacts, rescales and expires a table.
#[derive(Debug)]
pub(super) struct Worker {
    pub _task: SpawnedTask<()>,
    /// Closed when the task has ended, which it may do with its runtime.
    pub life: watch::Receiver<()>,
    /// The folder of the table, which its branches share.
    pub root: String,
    pub waiting: Option<Round>,
    /// Closed when the last round that was asked for has ended.
    pub last_round: watch::Receiver<()>,
}

/// The work that some commits call for.
#[derive(Debug)]
pub(super) struct Round {
    /// After the last of its commits.
    pub table: Table,
    pub buckets: BTreeSet<BucketId>,
    pub _until_the_end: watch::Sender<()>,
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
        self.maintain_files(table).await
    }

    /// The same, but for the flush.
    pub(super) async fn maintain_files(self: &Arc<Self>, table: &Table) -> Result<Maintained> {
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

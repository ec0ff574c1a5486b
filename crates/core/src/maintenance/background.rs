//! Compaction, rescaling and expiry behind the writers' backs.
//!
//! Each table has a task for as long as it has work. A *round* sees to all the commits since the
//! round before began, so a busy table gets fewer and larger compactions.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::{Arc, Weak};

use datafusion::common::runtime::SpawnedTask;
use futures::future::select;
use headwater_base::{ErrorKind, Result};
use headwater_spec::BucketId;
use tokio::sync::watch;

use super::automatic_tags::update_tags_if_due;
use super::backlog::Backlog;
use super::cleanup::expire_if_due;
use super::compaction::compact_in_background;
use super::partition_expiry::expire_partitions_if_due;
use super::service::{FAILURE, MaintenanceService, Round, Worker};
use crate::table::Table;

/// Another process that is compacting for longer than this leaves the rest to later writes.
const PATIENCE_MILLIS: i64 = 1000;
/// One commit in this many expires by itself, unless its process has been seen to last.
const EXPIRY_INTERVAL: i64 = 16;

/// This process has seen a table's expiry through.
struct HasExpired;

impl MaintenanceService {
    /// Has a round see to these buckets, which a commit has just written.
    pub(super) fn schedule(self: &Arc<Self>, table: &Table, mut buckets: BTreeSet<BucketId>) {
        let (name, mut workers) = (table.branch_root().to_string(), self.workers.lock());
        workers.retain(|_, worker| worker.life.has_changed().is_ok());
        let (alive, life) = watch::channel(());
        let (end, last_round) = watch::channel(());
        let worker = workers.entry(name.clone()).or_insert_with(|| Worker {
            _task: SpawnedTask::spawn(run(Arc::downgrade(self), name, alive)),
            life,
            root: table.root().to_string(),
            waiting: None,
            last_round: last_round.clone(),
        });
        let _until_the_end = match worker.waiting.take() {
            Some(earlier) => {
                buckets.extend(earlier.buckets);
                earlier._until_the_end
            }
            None => {
                worker.last_round = last_round;
                end
            }
        };
        worker.waiting = Some(Round { table: table.unlocked(), buckets, _until_the_end });
    }

    /// How many tables have a round that has not ended.
    pub fn tables_behind(&self) -> usize {
        self.workers.lock().values().filter(|worker| worker.life.has_changed().is_ok()).count()
    }

    /// Waits for the work that the commits so far have called for, on one table or on all. Returns
    /// whether there was any.
    pub async fn wait_for_rounds(&self, table: Option<&Table>) -> bool {
        let has_waited = self.wait_for_last_round(table).await;
        // A rescale is a commit, which calls for one more.
        if has_waited {
            self.wait_for_last_round(table).await;
        }
        has_waited
    }

    async fn wait_for_last_round(&self, table: Option<&Table>) -> bool {
        let wanted = table.map(|table| table.root().to_string());
        let rounds: Vec<_> = (self.workers.lock().values())
            .filter(|worker| wanted.as_ref().is_none_or(|root| worker.root == *root))
            .map(|worker| (worker.last_round.clone(), worker.life.clone()))
            .collect();
        let has_waited = !rounds.is_empty();
        for (mut round, mut life) in rounds {
            select(pin!(round.changed()), pin!(life.changed())).await;
        }
        has_waited
    }

    async fn run_round(self: &Arc<Self>, round: &Round) -> Result<()> {
        let Round { table, buckets, .. } = round;
        let compacted = async {
            if Backlog::of(table, &*table.files().await?, buckets)? == Backlog::None {
                return Ok(table.clone());
            }
            compact_in_background(table, buckets, PATIENCE_MILLIS).await
        };
        let rescaled = async { self.rescale_if_outgrown(compacted.await?, buckets).await }.await;
        // Also after a failure, which may have been for want of space.
        let expired = expire(rescaled.as_ref().unwrap_or(table)).await;
        rescaled.and(expired)
    }
}

/// Does not keep the service alive for long, so that it ends with the warehouse.
async fn run(service: Weak<MaintenanceService>, name: String, _alive: watch::Sender<()>) {
    while let Some(service) = service.upgrade() {
        let round = {
            let mut workers = service.workers.lock();
            let round = workers.get_mut(&name).and_then(|worker| worker.waiting.take());
            round.or_else(|| workers.remove(&name).and(None))
        };
        let Some(round) = round else { return };
        if let Err(error) = service.run_round(&round).await
            && !round.table.latest().await.is_err_and(|error| error.kind() == ErrorKind::NotFound)
        {
            round.table.warn_of_maintenance(FAILURE, &error);
        }
    }
}

/// A program that writes and ends without `close` gives the background no time.
pub(super) async fn expire_if_neglected(table: &Table, first_id: i64) -> Result<()> {
    let name = table.branch_root().to_string();
    let is_picked = (first_id..=table.snapshot_id()).any(|id| id % EXPIRY_INTERVAL == 0);
    match is_picked && table.storage().cache().get::<HasExpired>(&name).is_none() {
        true => expire(table).await,
        false => Ok(()),
    }
}

async fn expire(table: &Table) -> Result<()> {
    let table = expire_partitions_if_due(table.clone()).await?;
    update_tags_if_due(&table).await?;
    expire_if_due(&table).await?;
    table.storage().cache().insert(&table.branch_root().to_string(), Arc::new(HasExpired), 0);
    Ok(())
}

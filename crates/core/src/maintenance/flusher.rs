//! Flushes a realtime table by size and by age, in the background of the process that writes it.

use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use datafusion::common::runtime::SpawnedTask;
use futures::FutureExt;
use futures::future::select;
use headwater_base::Result;
use tokio::sync::Notify;

use super::service::{Flusher, MaintenanceService};
use crate::realtime::{LogFolder, Summary};
use crate::table::Table;

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);
const FAILURE: &str = "the rows are stored, but flushing them failed";

impl MaintenanceService {
    /// Sees to the next flush, after a write has left `unflushed` in the store.
    pub(crate) async fn after_append(
        self: &Arc<Self>,
        table: &Table,
        log: &LogFolder,
        unflushed: &Summary,
    ) {
        let maintained = async {
            let interval = table.options().realtime_flush_interval()?.0;
            // A process that writes once and exits leaves no time for the background.
            if age_millis(table, unflushed) / 2 > interval {
                table.metrics().record(|metrics| metrics.write_stalls += 1);
                self.flush(table).await?;
            }
            self.wake_flusher(table, log, time_left(table, unflushed)?);
            Ok(())
        };
        if let Err(error) = maintained.await {
            table.warn_of_maintenance(FAILURE, &error);
        }
    }

    /// Flushes the tables whose stores this process has written, and waits for the background. One
    /// that fails does not stop the others.
    pub async fn close(self: &Arc<Self>) -> Result<()> {
        let flushers = std::mem::take(&mut *self.flushers.lock());
        let tables: Vec<_> = flushers.into_values().map(|flusher| flusher.table).collect();
        let mut outcome = Ok(());
        for table in tables {
            let flushed = async {
                let Some(table) = table.reopen().await? else { return Ok(()) };
                self.flush_if_here(&table).await.map(drop).map_err(|error| error.context(FAILURE))
            };
            outcome = flushed.await.and(outcome);
        }
        self.wait_for_rounds(None).await;
        outcome
    }

    /// For a log that is being deleted.
    pub(crate) fn stop_flushing(&self, log: &LogFolder) {
        self.flushers.lock().remove(&log.path);
    }

    fn wake_flusher(self: &Arc<Self>, table: &Table, log: &LogFolder, time_left: Duration) {
        let mut flushers = self.flushers.lock();
        let is_current = flushers.get_mut(&log.path).is_some_and(|old| {
            (old.table.root(), old.table.schema().id) == (table.root(), table.schema().id)
                && (&mut old.task).now_or_never().is_none()
        });
        if !is_current {
            // Without its snapshot, whose list of files would be kept in memory.
            let (table, wake) = (table.at(None), Arc::new(Notify::new()));
            let task = run(Arc::downgrade(self), table.clone(), Arc::clone(&wake), time_left);
            flushers
                .insert(log.path.clone(), Flusher { task: SpawnedTask::spawn(task), wake, table });
        }
        if let Some(flusher) = flushers.get(&log.path).filter(|_| time_left.is_zero()) {
            flusher.wake.notify_one();
        }
    }

    /// Returns when to look again, unless the table or its store has gone.
    pub(super) async fn flush_if_due(self: &Arc<Self>, table: &Table) -> Result<Option<Duration>> {
        let (table, Some(unflushed)) = self.realtime.unflushed(table).await? else {
            return Ok(None);
        };
        let Some(summary) = unflushed.summary().cloned() else {
            // With a very short interval, every write finds that its flush is due and wakes us.
            let idle = time_left(&table, &Summary::default())?;
            return Ok(Some(idle.max(Duration::from_millis(10))));
        };
        drop(unflushed);
        let wait = time_left(&table, &summary)?;
        if wait.is_zero() {
            self.flush(&table).await?;
        }
        Ok(Some(wait))
    }
}

/// Does not keep the service alive while it waits, so that it ends with the warehouse.
async fn run(
    service: Weak<MaintenanceService>,
    table: Table,
    wake: Arc<Notify>,
    mut wait: Duration,
) {
    loop {
        select(pin!(wake.notified()), table.storage().sleep(wait)).await;
        let Some(service) = service.upgrade() else { return };
        let looked = match table.reopen().await {
            Ok(Some(table)) => service
                .flush_if_due(&table)
                .await
                .inspect_err(|e| table.warn_of_maintenance(FAILURE, e)),
            other => other.map(|_| None),
        };
        drop(service);
        wait = match looked {
            Ok(Some(wait)) => wait,
            Ok(None) => return,
            Err(_) => {
                table.storage().sleep(PAUSE_AFTER_FAILURE).await;
                Duration::ZERO
            }
        };
    }
}

fn time_left(table: &Table, unflushed: &Summary) -> Result<Duration> {
    let options = table.options();
    if unflushed.bytes >= options.realtime_flush_size()?.0 {
        return Ok(Duration::ZERO);
    }
    let left = options.realtime_flush_interval()?.0.saturating_sub(age_millis(table, unflushed));
    Ok(Duration::from_millis(left.max(0) as u64))
}

fn age_millis(table: &Table, unflushed: &Summary) -> i64 {
    let now = table.storage().now_millis();
    unflushed.oldest_millis.map_or(0, |oldest| now.saturating_sub(oldest).max(0))
}

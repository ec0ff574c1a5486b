//! Flushes a realtime table by size and by age, in the background of the process that writes it.

use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use datafusion::common::runtime::SpawnedTask;
use futures::FutureExt;
use futures::future::select;
use headwater_base::Result;
use tokio::sync::Notify;

use super::flush::{flush, flush_if_here};
use crate::realtime::{Flusher, LogFolder, RealtimeFolder, Summary, Unflushed};
use crate::storage::Location;
use crate::table::{Environment, Table, TableName};

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);
const FAILURE: &str = "the rows are stored, but flushing them failed";

/// Sees to the next flush, after a write has left `unflushed` in the store.
pub async fn after_write(table: &Table, log: &LogFolder, unflushed: &Summary) {
    let maintained = async {
        let interval = table.options().realtime_flush_interval()?.0;
        // A process that writes once and exits leaves no time for the background.
        if age_millis(table, unflushed) / 2 > interval {
            table.environment().metrics.record(|metrics| metrics.write_stalls += 1);
            flush(table).await?;
        }
        wake_flusher(table, log, time_left(table, unflushed)?);
        Ok(())
    };
    if let Err(error) = maintained.await {
        table.warn_of_maintenance(FAILURE, &error);
    }
}

/// Flushes the tables that this connection has written. One that fails does not stop the others.
pub async fn flush_written(environment: &Arc<Environment>, logs: &RealtimeFolder) -> Result<()> {
    let mut outcome = Ok(());
    for (name, root) in logs.stop_flushers() {
        let flushed = async {
            let Some(table) = Table::open(environment, name, root).await? else { return Ok(()) };
            flush_if_here(&table).await.map(drop).map_err(|error| error.context(FAILURE))
        };
        outcome = flushed.await.and(outcome);
    }
    outcome
}

fn wake_flusher(table: &Table, log: &LogFolder, time_left: Duration) {
    let mut flusher = log.flusher.lock();
    let now_for = (table.root().clone(), table.schema().id);
    flusher.take_if(|old| old.started_for != now_for || (&mut old.task).now_or_never().is_some());
    let Flusher { wake, .. } = flusher.get_or_insert_with(|| {
        let wake = Arc::new(Notify::new());
        let place = (table.name().clone(), table.root().clone());
        let task = run(Arc::downgrade(table.environment()), place, Arc::clone(&wake), time_left);
        let name = table.name().clone();
        Flusher { task: SpawnedTask::spawn(task), wake, started_for: now_for, name }
    });
    if time_left.is_zero() {
        wake.notify_one();
    }
}

/// Holds no table while it waits, so that it ends with the connection.
async fn run(
    environment: Weak<Environment>,
    (name, root): (TableName, Location),
    wake: Arc<Notify>,
    mut wait: Duration,
) {
    loop {
        let Some(due) = environment.upgrade().map(|open| open.storage.sleep(wait)) else { return };
        select(pin!(wake.notified()), due).await;
        let Some(environment) = environment.upgrade() else { return };
        let looked = match Table::open(&environment, name.clone(), root.clone()).await {
            Ok(Some(table)) => {
                flush_if_due(&table).await.inspect_err(|e| table.warn_of_maintenance(FAILURE, e))
            }
            other => other.map(|_| None),
        };
        wait = match looked {
            Ok(Some(wait)) => wait,
            Ok(None) => return,
            Err(_) => {
                let pause = environment.storage.sleep(PAUSE_AFTER_FAILURE);
                drop(environment);
                pause.await;
                Duration::ZERO
            }
        };
    }
}

/// Returns when to look again, unless the store has gone.
async fn flush_if_due(table: &Table) -> Result<Option<Duration>> {
    let (table, Some(unflushed)) = Unflushed::load(table).await? else { return Ok(None) };
    let Some(summary) = unflushed.summary().cloned() else {
        // With a very short interval, every write finds that its flush is due and wakes us.
        let idle = time_left(&table, &Summary::default())?;
        return Ok(Some(idle.max(Duration::from_millis(10))));
    };
    drop(unflushed);
    let wait = time_left(&table, &summary)?;
    if wait.is_zero() {
        flush(&table).await?;
    }
    Ok(Some(wait))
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

//! What the writers of one connection have done, for a service to alert on.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;

use crate::catalog::TableName;

/// Figures of one connection. Counts and times only grow, from when it was opened.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metrics {
    /// Snapshots committed, those of compactions and flushes included.
    pub commits: u64,
    /// The time that they took together, from having their files to being durable.
    pub commit_time: Duration,
    /// The time that the slowest took.
    pub longest_commit: Duration,
    /// How often a commit or a statement was tried again because another writer came first.
    pub commit_retries: u64,
    /// The level-0 files of key tables, as of this connection's last commit to each.
    pub level_0_files: u64,
    /// The tables that await the compaction or expiry that its commits have called for.
    pub tables_behind: u64,
    /// How often maintenance after a commit, or a flush that nobody asked for, has failed.
    pub upkeep_failures: u64,
    /// How often a write had to wait for a flush or a compaction that was too far behind.
    pub write_stalls: u64,
    /// The age of the oldest unflushed row in the realtime tables that this connection has used.
    pub oldest_unflushed: Option<Duration>,
    /// The unflushed rows of those tables.
    pub unflushed_rows: u64,
    /// The rows that DML, flushes, compactions, rescales, index builds and `verify` have gone
    /// through. A row counts once in each of them.
    pub rows_processed: u64,
    /// An estimate of the rows that those now under way have ahead of them, for a progress bar.
    /// It leaves out a query whose size is not known.
    pub rows_remaining: u64,
}

#[derive(Debug, Default)]
pub struct Recorder {
    metrics: Arc<Mutex<Metrics>>,
    level_0_files: Mutex<HashMap<TableName, usize>>,
}

impl Recorder {
    pub fn record(&self, change: impl FnOnce(&mut Metrics)) {
        change(&mut self.metrics.lock());
    }

    pub fn record_commit(&self, took: Duration) {
        self.record(|metrics| {
            metrics.commits += 1;
            metrics.commit_time += took;
            metrics.longest_commit = metrics.longest_commit.max(took);
        });
    }

    pub fn set_level_0_files(&self, table: &TableName, files: usize) {
        self.level_0_files.lock().insert(table.clone(), files);
    }

    /// Announces work on about this many rows.
    pub fn job(&self, rows: u64) -> Arc<Job> {
        // Far above any real count, and low enough for the sum of all jobs to fit.
        let rows = rows.min(1 << 40);
        self.record(|metrics| metrics.rows_remaining += rows);
        Arc::new(Job { metrics: Arc::clone(&self.metrics), remaining: rows.into() })
    }

    pub fn read(&self) -> Metrics {
        let level_0_files = self.level_0_files.lock().values().sum::<usize>() as u64;
        Metrics { level_0_files, ..self.metrics.lock().clone() }
    }
}

/// Counts the rows of one piece of work. The default counts for nobody.
#[derive(Debug, Default)]
pub struct Job {
    metrics: Arc<Mutex<Metrics>>,
    /// Changed only under the lock of `metrics`.
    remaining: AtomicU64,
}

impl Job {
    pub fn advance(&self, rows: usize) {
        let mut metrics = self.metrics.lock();
        let expected = self.remaining.load(Relaxed).min(rows as u64);
        self.remaining.fetch_sub(expected, Relaxed);
        metrics.rows_remaining -= expected;
        metrics.rows_processed += rows as u64;
    }

    /// Withdraws what is left of the estimate.
    pub fn end(&self) {
        let mut metrics = self.metrics.lock();
        metrics.rows_remaining -= self.remaining.swap(0, Relaxed);
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.end();
    }
}

//! Pacing for a writer that keeps losing to others. It gives up by time, not by count.

use std::time::Duration;

use headwater_base::{Error, Result};

use crate::table::Table;

const LONGEST_PAUSE_MILLIS: u64 = 256;

/// The retries of one statement.
pub struct Retry {
    table: Table,
    /// Set at the first loss, so that the time that a long write takes does not count.
    deadline_millis: Option<i64>,
    losses: u32,
}

impl Retry {
    pub fn new(table: &Table) -> Self {
        Self { table: table.clone(), deadline_millis: None, losses: 0 }
    }

    /// Waits a random and growing while, or fails if `commit.timeout` has passed.
    pub async fn pause(&mut self) -> Result<()> {
        let storage = self.table.storage();
        let now = storage.now_millis();
        let timeout = self.table.options().commit_timeout()?.0;
        if now > *self.deadline_millis.get_or_insert(now.saturating_add(timeout)) {
            return Err(self.table.context(Error::conflict(format!(
                "other writers kept committing first for {timeout} ms, and nothing was changed: \
                 run the statement again, or raise 'commit.timeout'"
            ))));
        }
        self.losses += 1;
        self.table.environment().metrics.record(|metrics| metrics.commit_retries += 1);
        let longest = 2_u64.saturating_pow(self.losses).min(LONGEST_PAUSE_MILLIS);
        storage.sleep_within(Duration::from_millis(longest)).await;
        Ok(())
    }
}

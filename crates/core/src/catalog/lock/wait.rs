//! Paces whoever waits for a table's lock, and gives up after `commit.timeout`.

use std::sync::Arc;
use std::time::Duration;

use headwater_base::{Error, Result};

use crate::storage::{Location, Storage};

pub struct Wait<'a> {
    pub storage: &'a Arc<Storage>,
    pub root: &'a Location,
    pub timeout_millis: i64,
    pub started_millis: i64,
    pub has_warned: bool,
}

impl Wait<'_> {
    pub async fn pause(&mut self) -> Result<()> {
        const WARNING_MILLIS: i64 = 5000;
        let Self { storage, root, .. } = *self;
        let waited = storage.now_millis().saturating_sub(self.started_millis).max(0);
        if waited >= self.timeout_millis {
            return Err(Error::conflict(format!(
                "another statement has held the lock of {root} for {waited} ms, and nothing was \
                 changed: run this one again"
            )));
        }
        if waited > WARNING_MILLIS && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!("waiting for another statement to release the lock of {root}");
        }
        let (least, most) = if root.can().lock_files { (2, 100) } else { (100, 4000) };
        storage.sleep_within(Duration::from_millis((waited / 2).clamp(least, most) as u64)).await;
        Ok(())
    }
}

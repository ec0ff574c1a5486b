//! Turns: writers queue for work that only one of them could commit.
//!
//! A turn only saves wasted work, and nothing is wrong without it. So whoever has waited for too
//! long goes on, and on an object store it reaches no further than this process.

use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, select};
use headwater_base::Result;
use tokio::sync::OwnedMutexGuard;

use super::Table;
use crate::catalog::Work;
use crate::storage::{LockMode, LockedFile, Locking};

/// Dropping it lets the next one go.
#[derive(Default)]
pub struct Turn {
    _on_disk: Option<Box<dyn LockedFile>>,
    _in_process: Option<OwnedMutexGuard<()>>,
    /// Whether the table may have changed while it was waited for.
    pub follows_another: bool,
}

impl Table {
    /// Waits until no other writer does this work. `None` if that takes too long.
    pub async fn take_turn(&self, work: Work, patience_millis: i64) -> Result<Option<Turn>> {
        // Whoever has the turn may be waiting for our lock.
        if self.holds_lock() {
            return Ok(Some(Turn::default()));
        }
        let (storage, file) = (self.storage(), self.root().join(work.lock_name()));
        let (queue, started) = (storage.queue(file.to_string()), storage.now_millis());
        let (ours, has_queued) = match queue.clone().try_lock_owned() {
            Ok(ours) => (ours, false),
            Err(_) if patience_millis <= 0 => return Ok(None),
            Err(_) => {
                let timeout = storage.sleep(Duration::from_millis(patience_millis as u64));
                let Either::Left((ours, _)) = select(pin!(queue.lock_owned()), timeout).await
                else {
                    return Ok(None);
                };
                (ours, true)
            }
        };
        let can_lock = file.can().lock_files;
        let mut turn = Turn {
            _on_disk: None,
            _in_process: Some(ours),
            follows_another: has_queued || can_lock,
        };
        if !can_lock {
            return Ok(Some(turn));
        }
        loop {
            match file.try_lock(LockMode::Exclusive)? {
                Locking::Held(locked) => {
                    turn._on_disk = Some(locked);
                    break;
                }
                Locking::Gone => break,
                Locking::Busy => {}
            }
            let waited = storage.now_millis().saturating_sub(started);
            if waited >= patience_millis {
                return Ok(None);
            }
            storage.sleep_within(Duration::from_millis((waited / 16).clamp(2, 100) as u64)).await;
        }
        Ok(Some(turn))
    }

    /// The version to work on in a turn that was taken just now.
    pub async fn in_turn(&self, turn: Option<&Turn>) -> Result<Self> {
        match turn.is_none_or(|turn| turn.follows_another) {
            true => self.latest_with_files().await,
            false => Ok(self.clone()),
        }
    }
}

//! Keeps a burst of statements from taking a thread each, since every thread keeps megabytes.
//!
//! Only a few sessions start at once. A turn runs out soon, so slow statements keep nobody waiting.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, oneshot};

const PER_CORE: usize = 8;
const LENGTH: Duration = Duration::from_millis(100);

pub struct Turns(Arc<Semaphore>);

/// Dropping it ends the turn early.
pub struct Turn(oneshot::Sender<()>);

impl Default for Turns {
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self(Semaphore::new(PER_CORE * cores).into())
    }
}

impl Turns {
    pub async fn take(&self) -> Turn {
        let (permit, (turn, ended)) =
            (Arc::clone(&self.0).acquire_owned().await, oneshot::channel());
        tokio::spawn(async move {
            let _ = tokio::time::timeout(LENGTH, ended).await;
            drop(permit);
        });
        Turn(turn)
    }
}

impl Turn {
    pub fn has_run_out(&self) -> bool {
        self.0.is_closed()
    }
}

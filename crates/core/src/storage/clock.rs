//! Time, chance and threads: all that a run depends on besides its files.
//!
//! The library reaches them only through a [`Clock`], so a simulation can repeat a run exactly.
//! `clippy.toml` bans the direct calls.
#![expect(clippy::disallowed_methods)]

use std::fmt::Debug;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use headwater_base::{Error, Result};
use tokio::sync::oneshot;
use uuid::Uuid;

/// The source of wall-clock time, which stamps snapshots, decides what has expired and paces retries.
pub trait Clock: Debug + Send + Sync {
    /// Milliseconds since the Unix epoch.
    fn now_millis(&self) -> i64;

    /// Completes once `duration` has passed.
    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        tokio::time::sleep(duration).boxed()
    }

    /// Random bits that no other call returns.
    #[doc(hidden)]
    fn unique_id(&self) -> u128 {
        Uuid::new_v4().as_u128()
    }

    /// Starts work that waits for a disk, where it holds up no task.
    #[doc(hidden)]
    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        tokio::task::spawn_blocking(work);
    }
}

/// The machine's own clock.
#[derive(Debug)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn now_millis(&self) -> i64 {
        chrono::Utc::now().timestamp_millis()
    }
}

/// Runs a call that may wait for the disk. It carries on if the future is dropped.
pub(super) async fn blocking<T: Send + 'static>(
    clock: &dyn Clock,
    call: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    let (reply, outcome) = oneshot::channel();
    clock.spawn_blocking(Box::new(move || drop(reply.send(call()))));
    outcome.await.map_err(|_| Error::internal("a call that waits for the disk was cut short"))
}

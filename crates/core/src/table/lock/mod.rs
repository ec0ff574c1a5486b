//! The lock that keeps our writers apart from a statement that changes a table as a whole.
//!
//! Commits and expiry share it. `ALTER`, `DROP`, `RENAME`, a rollback and the like have it alone.
//! It covers all branches. On a disk it is a lock on a file, and on an object store a [`Lease`].
//! Whoever takes it first finishes what an earlier holder has left [`Pending`].

mod lease;

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use headwater_base::{Error, ErrorKind, Result};
use headwater_spec::Options;

use self::lease::Lease;
pub use self::lease::{GRACE_MILLIS, TRUSTED_MILLIS};
use super::Table;
use super::pending::Pending;
use crate::storage::{Location, LockMode, LockedFile, Locking, Storage};

const LOCK: &str = ".lock";
/// Whoever waits for the exclusive lock holds this, so that no new sharer gets ahead of it.
const TURNSTILE: &str = ".lock-queue";

/// Whether a file of a table's folder is one that is only ever locked.
pub(super) fn is_lock_file(file: &Location) -> bool {
    [LOCK, TURNSTILE].contains(&file.name()) || lease::is_marker(file.name())
}

/// Alive for as long as the lock is held.
pub type Held = Weak<()>;

/// The lock of the table in one folder, not yet taken.
#[derive(Clone)]
pub struct TableLock {
    storage: Arc<Storage>,
    root: Location,
    timeout_millis: i64,
    /// Whether the folder is made if it is not there.
    creates: bool,
}

enum Guard {
    File(#[expect(dead_code, reason = "dropping it unlocks")] LockedFile),
    Lease(Lease),
}

impl TableLock {
    /// For a folder that need not hold a table.
    pub fn of_folder(storage: &Arc<Storage>, root: &Location) -> Result<Self> {
        let timeout_millis = Options::default().commit_timeout()?.0;
        Ok(Self { storage: Arc::clone(storage), root: root.clone(), timeout_millis, creates: true })
    }

    /// Gives up as soon as it would have to wait.
    pub fn impatient(self) -> Self {
        Self { timeout_millis: 0, ..self }
    }

    /// Runs `work` under the lock.
    pub async fn run<'a, T: Send, F: Future<Output = Result<T>> + Send + 'a>(
        &'a self,
        mode: LockMode,
        work: impl FnOnce(Held) -> F,
    ) -> Result<T> {
        let (guard, held) = (self.take_with_nothing_pending(mode).await?, Arc::new(()));
        guard.hold(work(Arc::downgrade(&held)).boxed()).await
    }

    /// The lock, once nothing is pending.
    fn take_with_nothing_pending(&self, mode: LockMode) -> BoxFuture<'_, Result<Guard>> {
        Box::pin(async move {
            let mut wait = Wait::new(self);
            loop {
                let guard = self.take(mode, &mut wait).await?;
                match Pending::load(&self.root).await {
                    Ok(None) => return Ok(guard),
                    found => guard.hold(async { found.map(drop) }.boxed()).await?,
                }
                let finish = async {
                    let Some(pending) = Pending::load(&self.root).await? else { return Ok(()) };
                    pending.finish(&self.storage, &self.root).await
                };
                self.take(LockMode::Exclusive, &mut wait).await?.hold(finish.boxed()).await?;
            }
        })
    }

    async fn take(&self, mode: LockMode, wait: &mut Wait<'_>) -> Result<Guard> {
        if !self.root.is_local() {
            return Lease::take(self, mode, wait).await.map(Guard::Lease);
        }
        let (turnstile, lock) = (self.root.join(TURNSTILE), self.root.join(LOCK));
        let mut turn = None;
        loop {
            match if turn.is_some() { &lock } else { &turnstile }.try_lock(mode)? {
                Locking::Held(file) if turn.is_some() => return Ok(Guard::File(file)),
                Locking::Held(file) => turn = Some(file),
                Locking::Busy => wait.pause().await?,
                Locking::Gone if self.creates => self.root.create_folder().await?,
                Locking::Gone => {
                    return Err(Error::new(ErrorKind::NotFound, "it was dropped or replaced"));
                }
            }
            // A rename takes the turnstile along, and holding it would block the other name.
            if let Some(file) = &turn
                && !turnstile.names(file)?
            {
                turn = None;
            }
        }
    }
}

impl Guard {
    /// Runs `work`, and then lets go.
    async fn hold<T>(self, work: BoxFuture<'_, Result<T>>) -> Result<T> {
        match self {
            Self::File(_) => work.await,
            Self::Lease(lease) => lease.hold(work).await,
        }
    }
}

/// Paces whoever waits for the lock, and gives up after `commit.timeout`.
struct Wait<'a> {
    lock: &'a TableLock,
    started_millis: i64,
    has_warned: bool,
}

impl<'a> Wait<'a> {
    fn new(lock: &'a TableLock) -> Self {
        Self { lock, started_millis: lock.storage.now_millis(), has_warned: false }
    }

    async fn pause(&mut self) -> Result<()> {
        const WARNING_MILLIS: i64 = 5000;
        let TableLock { storage, root, timeout_millis, .. } = self.lock;
        let waited = storage.now_millis().saturating_sub(self.started_millis).max(0);
        if waited >= *timeout_millis {
            return Err(Error::conflict(format!(
                "another statement has held the lock of {root} for {waited} ms, and nothing was \
                 changed: run this one again"
            )));
        }
        if waited > WARNING_MILLIS && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!("waiting for another statement to release the lock of {root}");
        }
        let (least, most) = if root.is_local() { (2, 100) } else { (100, 4000) };
        storage.sleep_within(Duration::from_millis((waited / 2).clamp(least, most) as u64)).await;
        Ok(())
    }
}

impl Table {
    /// Runs `work` on the latest version while nothing else commits, or changes the table.
    pub async fn exclusively<T: Send, F: Future<Output = Result<T>> + Send>(
        &self,
        work: impl FnOnce(Self) -> F + Send,
    ) -> Result<T> {
        let checked = |latest: Self| async move {
            // Whoever needs no row to be unflushed has seen to that before, if it could have any.
            if latest.is_realtime()? && !self.is_realtime()? {
                return Err(self.context(Error::conflict("it has just become realtime: try again")));
            }
            work(latest).await
        };
        self.locked(LockMode::Exclusive, checked).await
    }

    /// Runs `work` on the latest version while nothing changes the table as a whole. It must not
    /// ask for the exclusive lock.
    pub async fn sharing<T: Send, F: Future<Output = Result<T>> + Send>(
        &self,
        work: impl FnOnce(Self) -> F + Send,
    ) -> Result<T> {
        self.locked(LockMode::Shared, work).await
    }

    /// Whether this value comes from under the lock, and that is still held.
    pub fn holds_lock(&self) -> bool {
        self.held.strong_count() > 0
    }

    async fn locked<T: Send, F: Future<Output = Result<T>> + Send>(
        &self,
        mode: LockMode,
        work: impl FnOnce(Self) -> F + Send,
    ) -> Result<T> {
        if self.holds_lock() {
            return Box::pin(work(self.latest().await?)).await;
        }
        let lock = TableLock {
            timeout_millis: self.options().commit_timeout()?.0,
            creates: false,
            ..TableLock::of_folder(self.storage(), self.root())?
        };
        let guard =
            lock.take_with_nothing_pending(mode).await.map_err(|error| self.context(error))?;
        let held = Arc::new(());
        let table = Self { held: Arc::downgrade(&held), ..self.clone() };
        guard.hold(async move { work(table.latest().await?).await }.boxed()).await
    }
}

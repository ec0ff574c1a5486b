//! The lock that keeps our writers apart from a statement that changes a table as a whole.
//!
//! Commits and expiry share it. `ALTER`, `DROP`, `RENAME`, a rollback and the like have it alone.
//! It covers all branches. On a disk it is a lock on a file, and on an object store a [`Lease`].
//! Whoever takes it first finishes what an earlier holder has left [pending](super::Pending).

mod lease;
mod wait;

use std::sync::{Arc, Weak};

use futures::future::BoxFuture;
use headwater_base::{Error, ErrorKind, Result};
use headwater_spec::Options;

use self::lease::Lease;
pub use self::lease::{GRACE_MILLIS, TRUSTED_MILLIS};
use self::wait::Wait;
use crate::storage::{Location, LockMode, LockedFile, Locking, Storage};

const LOCK: &str = ".lock";
/// Whoever waits for the exclusive lock holds this, so that no new sharer gets ahead of it.
const TURNSTILE: &str = ".lock-queue";

/// What writers take turns at. Whoever needs several asks for them in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Work {
    Rescale,
    /// Any compaction but a write's own lookup.
    Merge,
    /// Changing the levels of a table whose writes look up old rows.
    Lookup,
    Commit,
}

impl Work {
    pub fn lock_name(self) -> &'static str {
        match self {
            Self::Rescale => ".lock-rescale",
            Self::Merge => ".lock-merge",
            Self::Lookup => ".lock-lookup",
            Self::Commit => ".lock-commit",
        }
    }
}

/// Whether a file of a table's folder is one that is only ever locked.
pub fn is_lock_file(file: &Location) -> bool {
    file.name().starts_with(LOCK) || lease::is_marker(file.name())
}

/// Alive for as long as the lock is held.
pub type Held = Weak<()>;

/// The lock of the table in one folder, not yet taken.
#[derive(Clone)]
pub struct TableLock {
    pub(super) storage: Arc<Storage>,
    pub(super) root: Location,
    timeout_millis: i64,
    /// Whether the folder is made if it is not there.
    creates: bool,
}

pub enum Guard {
    /// Dropping it unlocks.
    File(Box<dyn LockedFile>),
    Lease(Lease),
}

impl TableLock {
    /// For a folder that need not hold a table.
    pub fn of_folder(storage: &Arc<Storage>, root: &Location) -> Result<Self> {
        let timeout_millis = Options::default().commit_timeout()?.0;
        Ok(Self { storage: Arc::clone(storage), root: root.clone(), timeout_millis, creates: true })
    }

    /// For a table that exists, with its `commit.timeout`.
    pub fn of_table(storage: &Arc<Storage>, root: &Location, timeout_millis: i64) -> Self {
        Self { storage: Arc::clone(storage), root: root.clone(), timeout_millis, creates: false }
    }

    /// Gives up as soon as it would have to wait.
    pub fn impatient(self) -> Self {
        Self { timeout_millis: 0, ..self }
    }

    pub(super) fn wait(&self) -> Wait<'_> {
        let Self { storage, root, timeout_millis, .. } = self;
        let (timeout_millis, started_millis) = (*timeout_millis, storage.now_millis());
        Wait { storage, root, timeout_millis, started_millis, has_warned: false }
    }

    pub(super) async fn take(&self, mode: LockMode, wait: &mut Wait<'_>) -> Result<Guard> {
        if !self.root.can().lock_files {
            return Lease::take(mode, wait).await.map(Guard::Lease);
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
                && !turnstile.names(&**file)?
            {
                turn = None;
            }
        }
    }
}

impl Guard {
    /// Runs `work`, and then lets go.
    pub async fn hold<T>(self, work: BoxFuture<'_, Result<T>>) -> Result<T> {
        match self {
            Self::File(_) => work.await,
            Self::Lease(lease) => lease.hold(work).await,
        }
    }
}

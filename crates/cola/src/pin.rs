//! Pins, which keep files from being reclaimed, and the owners that hold them.
//!
//! An owner holds a lock on a file of its own for as long as it lives. The kernel drops that lock
//! when the process dies, which unlike a process id or a lease can never mislead.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use headwater_base::Result;
use headwater_base::disk::optional;
use parking_lot::Mutex;

use super::file::{Id, cannot};

/// One opening of a catalog. It lives until the handle and all its pins are dropped.
#[derive(Debug)]
pub(super) struct Owner {
    pub(super) id: Id,
    /// The serial numbers of pins that were dropped but still have a row in the catalog.
    pub(super) released: Mutex<Vec<i64>>,
    next_serial: AtomicI64,
    path: PathBuf,
    _lock: File,
}

impl Owner {
    /// The caller holds the catalog's write lock, or a reclaim could find the file not yet locked.
    pub(super) fn create(folder: &Path) -> Result<Arc<Self>> {
        let id = Id::fresh();
        let path = folder.join(id.to_string());
        let lock = File::create_new(&path).map_err(cannot("create", &path))?;
        lock.lock().map_err(cannot("lock", &path))?;
        let (released, next_serial) = Default::default();
        Ok(Arc::new(Self { id, released, next_serial, path, _lock: lock }))
    }

    /// Whether some process still holds the owner file at `path`.
    pub(super) fn is_alive(path: &Path) -> Result<bool> {
        let Some(file) = optional(File::open(path)).map_err(cannot("open", path))? else {
            return Ok(false);
        };
        match file.try_lock_shared() {
            Ok(()) => Ok(false),
            Err(TryLockError::WouldBlock) => Ok(true),
            Err(TryLockError::Error(error)) => Err(cannot("lock", path)(error)),
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        // If this fails, a reclaim finds the file unlocked and removes it.
        let _ = fs::remove_file(&self.path);
    }
}

/// An owner's hold on one file.
#[derive(Debug)]
pub(super) struct Pin {
    pub(super) serial: i64,
    owner: Arc<Owner>,
}

impl Pin {
    pub(super) fn new(owner: &Arc<Owner>) -> Self {
        Self { serial: owner.next_serial.fetch_add(1, Ordering::Relaxed), owner: owner.clone() }
    }
}

impl Drop for Pin {
    /// Dropping must not wait for the database, so the owner's next transaction deletes the row.
    fn drop(&mut self) {
        self.owner.released.lock().push(self.serial);
    }
}

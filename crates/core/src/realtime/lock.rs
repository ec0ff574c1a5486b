//! A lock that the tasks of a process and the processes of a host take in turn.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use headwater_base::Result;
use headwater_base::disk::cannot;
use tokio::sync::{Mutex, OwnedMutexGuard};

/// The queue of each lock file, which all connections of this process share.
static QUEUES: parking_lot::Mutex<BTreeMap<PathBuf, Queue>> =
    parking_lot::Mutex::new(BTreeMap::new());

struct Queue {
    process: u32,
    turn: Weak<Mutex<()>>,
}

#[derive(Debug)]
pub struct FileLock {
    path: PathBuf,
    /// Tasks queue here, so that at most one thread waits for the file.
    turn: Arc<Mutex<()>>,
    /// Whether the process that this one was forked from had it open.
    pub is_inherited: bool,
}

/// The system releases the file if the process dies.
#[derive(Debug)]
pub struct FileGuard {
    file: File,
    _turn: OwnedMutexGuard<()>,
}

impl FileLock {
    pub fn new(path: PathBuf) -> Self {
        let mut queues = QUEUES.lock();
        queues.retain(|_, queue| queue.turn.strong_count() > 0);
        let process = std::process::id();
        let queue = queues.entry(path.clone()).or_insert(Queue { process, turn: Weak::new() });
        let turn = queue.turn.upgrade().unwrap_or_default();
        queue.turn = Arc::downgrade(&turn);
        Self { path, turn, is_inherited: queue.process != process }
    }

    pub async fn lock(&self) -> Result<FileGuard> {
        let guard = self.open(Arc::clone(&self.turn).lock_owned().await)?;
        let path = self.path.clone();
        match guard.file.try_lock() {
            Ok(()) => Ok(guard),
            Err(TryLockError::Error(cause)) => Err(cannot("lock", &path)(cause)),
            #[expect(clippy::disallowed_methods, reason = "it waits for another process")]
            Err(TryLockError::WouldBlock) => {
                let wait = move || guard.file.lock().map(|()| guard).map_err(cannot("lock", &path));
                tokio::task::spawn_blocking(wait).await?
            }
        }
    }

    /// The lock, if it can be had at once.
    pub fn try_lock(&self) -> Option<FileGuard> {
        let guard = self.open(Arc::clone(&self.turn).try_lock_owned().ok()?).ok()?;
        guard.file.try_lock().is_ok().then_some(guard)
    }

    fn open(&self, _turn: OwnedMutexGuard<()>) -> Result<FileGuard> {
        let file = File::options().create(true).append(true).open(&self.path);
        Ok(FileGuard { file: file.map_err(cannot("open", &self.path))?, _turn })
    }
}

impl Drop for FileGuard {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being started has a copy of the descriptor.
        let _ = self.file.unlock();
    }
}

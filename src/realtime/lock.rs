//! A lock that the tasks of a process and the processes of a host take in turn.

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::{Mutex, OwnedMutexGuard};

use super::disk::{blocking, cannot};
use crate::error::Result;

#[derive(Debug)]
pub struct FileLock {
    path: PathBuf,
    /// Tasks queue here, so that at most one thread waits for the file.
    turn: Arc<Mutex<()>>,
}

/// The system releases the file if the process dies.
#[derive(Debug)]
pub struct FileGuard {
    _file: File,
    _turn: OwnedMutexGuard<()>,
}

impl FileLock {
    pub fn new(path: PathBuf) -> Self {
        Self { path, turn: Arc::default() }
    }

    pub async fn lock(&self) -> Result<FileGuard> {
        let _turn = Arc::clone(&self.turn).lock_owned().await;
        let path = self.path.clone();
        let file = File::options().create(true).append(true).open(&path);
        let _file = file.map_err(cannot("open", &path))?;
        match _file.try_lock() {
            Ok(()) => Ok(FileGuard { _file, _turn }),
            Err(TryLockError::Error(cause)) => Err(cannot("lock", &path)(cause)),
            Err(TryLockError::WouldBlock) => {
                let wait = move || _file.lock().map(|()| _file).map_err(cannot("lock", &path));
                Ok(FileGuard { _file: blocking(wait).await?, _turn })
            }
        }
    }
}

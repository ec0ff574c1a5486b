//! A lock on a local file, which the system releases if its holder dies.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use headwater_base::disk::optional;
use same_file::Handle;

use crate::storage::file_io::{LockMode, LockedFile};

#[derive(Debug)]
struct Locked(Handle, PathBuf);

pub fn try_lock(path: &Path, mode: LockMode) -> io::Result<Option<Box<dyn LockedFile>>> {
    let file = File::options().read(true).append(true).create(true).open(path)?;
    let locked = if mode == LockMode::Shared { file.try_lock_shared() } else { file.try_lock() };
    let locked = match locked {
        Ok(()) => Locked(Handle::from_file(file)?, path.to_owned()),
        Err(TryLockError::WouldBlock) => return Ok(None),
        Err(TryLockError::Error(cause)) => return Err(cause),
    };
    // The last holder may have moved or deleted the folder since the file was opened.
    Ok(locked.is_in_place()?.then(|| Box::new(locked) as _))
}

impl LockedFile for Locked {
    fn is_in_place(&self) -> io::Result<bool> {
        Ok(optional(Handle::from_path(&self.1))?.is_some_and(|named| named == self.0))
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being started has a copy of the descriptor.
        let _ = self.0.as_file().unlock();
    }
}

//! A lock on a local file, which the system releases if its holder dies.

use std::fs::{File, TryLockError};
use std::path::Path;

use headwater_base::disk::optional;
use headwater_base::{Error, Result};
use same_file::Handle;

use super::Location;
use super::location::Address;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LockMode {
    Shared,
    Exclusive,
}

/// What came of asking for a lock.
pub enum Locking {
    Held(LockedFile),
    Busy,
    /// The file's folder is not there.
    Gone,
}

#[derive(Debug)]
pub struct LockedFile(Handle);

impl Location {
    /// Locks this file of the local disk if that takes no waiting. It makes the file, but no folder.
    pub fn try_lock(&self, mode: LockMode) -> Result<Locking> {
        match self.address_to_write()? {
            Address::Local(path) => try_lock(path, mode).map_err(self.failed("lock")),
            Address::Remote(..) => Err(Error::internal("an object store locks no file")),
        }
    }

    /// Whether this is still the name of the locked file.
    pub fn names(&self, file: &LockedFile) -> Result<bool> {
        match self.address_to_write()? {
            Address::Local(path) => file.is_at(path).map_err(self.failed("lock")),
            Address::Remote(..) => Ok(false),
        }
    }
}

fn try_lock(path: &Path, mode: LockMode) -> std::io::Result<Locking> {
    let opened = File::options().read(true).append(true).create(true).open(path);
    let Some(file) = optional(opened)? else { return Ok(Locking::Gone) };
    let locked = if mode == LockMode::Shared { file.try_lock_shared() } else { file.try_lock() };
    let locked = match locked {
        Ok(()) => LockedFile(Handle::from_file(file)?),
        Err(TryLockError::WouldBlock) => return Ok(Locking::Busy),
        Err(TryLockError::Error(cause)) => return Err(cause),
    };
    // The last holder may have moved or deleted the folder since the file was opened.
    Ok(if locked.is_at(path)? { Locking::Held(locked) } else { Locking::Busy })
}

impl LockedFile {
    fn is_at(&self, path: &Path) -> std::io::Result<bool> {
        Ok(optional(Handle::from_path(path))?.is_some_and(|named| named == self.0))
    }
}

impl Drop for LockedFile {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being started has a copy of the descriptor.
        let _ = self.0.as_file().unlock();
    }
}

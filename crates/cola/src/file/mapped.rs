//! Reads a finished file through a memory mapping, checking each block the first time it is used.

use std::fmt::Display;
use std::fs::File;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use headwater_base::{Error, Result};
use memmap2::Mmap;

use super::footer::{FOOTER_LEN, Footer, Targets};
use super::{Block, DIRECTORY_ENTRY_LEN, Id, Kind, block_checksum, cannot, take, take_usize};
use crate::STRIDE;
use crate::pin::Pin;

/// What the catalog remembers of a finished file, so as to know it again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Seal {
    pub(crate) id: Id,
    pub(crate) kind: Kind,
    pub(crate) length: usize,
    pub(crate) checksum: u32,
}

/// A finished file, which stays pinned for as long as this lives.
#[derive(derive_more::Debug)]
#[debug("{} ({} entries)", self.kind().file_name(self.id()), self.entries())]
pub(crate) struct MappedFile {
    path: PathBuf,
    bytes: Bytes,
    footer: Footer,
    directory: Bytes,
    /// One bit for each block whose checksum has been found good.
    checked: Vec<AtomicU64>,
    _pin: Pin,
}

impl MappedFile {
    /// Maps the file and checks its footer. No block is read.
    pub(crate) fn open(path: PathBuf, pin: Pin) -> Result<Self> {
        let file = File::open(&path).map_err(|error| match error.kind() {
            ErrorKind::NotFound => Error::corrupt(path.display(), "it is missing"),
            _ => cannot("open", &path)(error),
        })?;
        // SAFETY: a finished file is read-only and is never written or truncated again. Its name
        // is never reused, and reclaiming only unlinks it, which leaves a mapping intact.
        let mapping = unsafe { Mmap::map(&file) }.map_err(cannot("map", &path))?;
        Self::from_bytes(Bytes::from_owner(mapping), path, pin)
    }

    pub(super) fn from_bytes(bytes: Bytes, path: PathBuf, pin: Pin) -> Result<Self> {
        let footer = Footer::decode(&bytes).map_err(|error| error.in_file(path.display()))?;
        let blocks = footer.entries.div_ceil(STRIDE);
        let end = bytes.len().saturating_sub(FOOTER_LEN);
        let Some(start) = end.checked_sub(blocks * DIRECTORY_ENTRY_LEN) else {
            return Err(Error::corrupt(path.display(), "it is too short for its directory"));
        };
        let directory = bytes.slice(start..end);
        let checked = (0..blocks.div_ceil(64)).map(|_| AtomicU64::new(0)).collect();
        Ok(Self { path, bytes, footer, directory, checked, _pin: pin })
    }

    pub(crate) fn id(&self) -> Id {
        self.footer.id
    }

    pub(crate) fn kind(&self) -> Kind {
        self.footer.kind
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn targets(&self) -> Targets {
        self.footer.targets
    }

    pub(crate) fn entries(&self) -> usize {
        self.footer.entries
    }

    pub(crate) fn blocks(&self) -> usize {
        self.entries().div_ceil(STRIDE)
    }

    pub(crate) fn seal(&self) -> Seal {
        let Footer { id, kind, .. } = self.footer;
        Seal { id, kind, length: self.bytes.len(), checksum: self.footer.checksum() }
    }

    #[inline]
    pub(crate) fn block(&self, number: usize) -> Result<Block<'_>> {
        Block::parse(self.block_bytes(number)?, &self.path)
            .ok_or_else(|| self.damaged(format_args!("block {number} is cut short")))
    }

    #[inline]
    pub(crate) fn block_bytes(&self, number: usize) -> Result<&[u8]> {
        let bit = 1 << (number % 64);
        let outside = || self.damaged(format_args!("block {number} lies outside it"));
        let checked = self.checked.get(number / 64).ok_or_else(outside)?;
        let (range, checksum) = self.locate(number).ok_or_else(outside)?;
        let block = self.bytes.get(range).ok_or_else(outside)?;
        if checked.load(Ordering::Relaxed) & bit == 0 {
            if block_checksum(number, block) != checksum {
                return Err(self.damaged(format_args!("block {number} fails its checksum")));
            }
            checked.fetch_or(bit, Ordering::Relaxed);
        }
        Ok(block)
    }

    #[inline]
    fn locate(&self, number: usize) -> Option<(Range<usize>, u32)> {
        let (entries, _) = self.directory.as_chunks::<DIRECTORY_ENTRY_LEN>();
        let start = match number.checked_sub(1) {
            Some(previous) => take_usize(&mut entries.get(previous)?.as_slice())?,
            None => 0,
        };
        let mut entry = entries.get(number)?.as_slice();
        Some((start..take_usize(&mut entry)?, u32::from_le_bytes(take(&mut entry)?)))
    }

    /// Shares a string of one of this file's blocks, without copying it.
    pub(crate) fn share(&self, string: &[u8]) -> Bytes {
        self.bytes.slice_ref(string)
    }

    /// Checks every checksum, including those that were found good before.
    pub(crate) fn verify(&self) -> Result<()> {
        if crc32fast::hash(&self.directory) != self.footer.directory_checksum {
            return Err(self.damaged("its directory fails its checksum"));
        }
        self.checked.iter().for_each(|bits| bits.store(0, Ordering::Relaxed));
        (0..self.blocks()).try_for_each(|number| self.block(number).map(drop))
    }

    #[cold]
    pub(crate) fn damaged(&self, detail: impl Display) -> Error {
        Error::corrupt(self.path.display(), detail)
    }
}

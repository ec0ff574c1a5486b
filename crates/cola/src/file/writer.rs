//! Writes a file as a stream of blocks, holding only its directory in memory.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use headwater_base::Result;
use headwater_base::disk::sync_content;

use super::footer::{Footer, Targets};
use super::{DIRECTORY_ENTRY_LEN, Id, Kind, MappedFile, block_checksum, cannot};
use crate::pin::Pin;

const BUFFER_LEN: usize = 64 << 10;

/// A file under construction. Dropping it releases its pin, which leaves it to be reclaimed.
#[derive(Debug)]
pub(crate) struct FileWriter {
    id: Id,
    kind: Kind,
    path: PathBuf,
    pin: Pin,
    sync: bool,
    /// The first failure stays, since nobody knows how much of that write reached the file.
    out: Result<BufWriter<File>>,
    written: u64,
    directory: Vec<u8>,
}

impl FileWriter {
    pub(crate) fn create(id: Id, kind: Kind, path: PathBuf, pin: Pin, sync: bool) -> Result<Self> {
        let file = File::create_new(&path).map_err(cannot("create", &path))?;
        let out = Ok(BufWriter::with_capacity(BUFFER_LEN, file));
        Ok(Self { id, kind, path, pin, sync, out, written: 0, directory: Vec::new() })
    }

    pub(crate) fn append(&mut self, block: &[u8]) -> Result<()> {
        let out = self.out.as_mut().map_err(|failure| failure.clone())?;
        out.write_all(block)
            .map_err(cannot("write", &self.path))
            .inspect_err(|failure| self.out = Err(failure.clone()))?;
        let number = self.directory.len() / DIRECTORY_ENTRY_LEN;
        self.written += block.len() as u64;
        self.directory.extend(self.written.to_le_bytes());
        self.directory.extend(block_checksum(number, block).to_le_bytes());
        Ok(())
    }

    /// Completes the file, makes it read-only and maps it.
    pub(crate) fn finish(self, entries: usize, targets: Targets) -> Result<MappedFile> {
        let directory_checksum = crc32fast::hash(&self.directory);
        let footer = Footer { id: self.id, targets, entries, directory_checksum, kind: self.kind };
        let mut out = self.out?;
        let mut complete = || -> io::Result<()> {
            out.write_all(&self.directory)?;
            out.write_all(&footer.encode())?;
            out.flush()?;
            let file = out.get_ref();
            let mut permissions = file.metadata()?.permissions();
            permissions.set_readonly(true);
            file.set_permissions(permissions)?;
            if self.sync { sync_content(file, &self.path) } else { Ok(()) }
        };
        complete().map_err(cannot("write", &self.path))?;
        MappedFile::open(self.path, self.pin)
    }
}

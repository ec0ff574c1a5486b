//! Streams sorted records into a new run.

use headwater_base::{Error, Result};

use crate::STRIDE;
use crate::catalog::Catalog;
use crate::file::{FileWriter, Kind, Targets};
use crate::read::{Run, encode_records};

/// Keeps a block of the largest records within its 32-bit offsets.
const MAX_RECORD_LEN: usize = 128 << 20;

/// Writes a [`Run`] record by record. It holds one block in memory, and 12 bytes for each block
/// written. If it is dropped unfinished, [`Catalog::reclaim`] removes its file.
#[derive(Debug)]
pub struct RunWriter {
    catalog: Catalog,
    file: FileWriter,
    len: usize,
    /// Record `n` waits in slot `n % STRIDE` until its block is full.
    pending: Box<[(Vec<u8>, Vec<u8>); STRIDE]>,
    block: Vec<u8>,
}

impl RunWriter {
    /// Reserves a file in `catalog`.
    pub fn new(catalog: &Catalog) -> Result<Self> {
        let file = catalog.reserve(Kind::Run)?;
        let (pending, block) = Default::default();
        Ok(Self { catalog: catalog.clone(), file, len: 0, pending, block })
    }

    /// Adds a record. Its key must be above the previous one, and key and value together must not
    /// exceed 128 MiB. A record that is refused leaves the writer as it was.
    pub fn push(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        if key.len() + value.len() > MAX_RECORD_LEN {
            return Err(Error::invalid(format_args!(
                "a record of {} bytes exceeds a run's limit of 128 MiB. Spread it over several keys",
                key.len() + value.len()
            )));
        }
        if self.len > 0 && key <= self.pending[(self.len - 1) % STRIDE].0.as_slice() {
            return Err(Error::invalid(format_args!(
                "the key of record {} is not above the one before. Sort the records of a run by \
                 their key bytes and give each key once",
                self.len
            )));
        }
        let slot = &mut self.pending[self.len % STRIDE];
        key.clone_into(&mut slot.0);
        value.clone_into(&mut slot.1);
        self.len += 1;
        if self.len.is_multiple_of(STRIDE) { self.write_block(STRIDE) } else { Ok(()) }
    }

    /// Completes the file and seals it in the catalog.
    pub fn finish(mut self) -> Result<Run> {
        if !self.len.is_multiple_of(STRIDE) {
            self.write_block(self.len % STRIDE)?;
        }
        let file = self.file.finish(self.len, Targets::default())?;
        self.catalog.seal(file).map(Run::new)
    }

    fn write_block(&mut self, records: usize) -> Result<()> {
        encode_records(self.pending.iter().take(records), &mut self.block)?;
        self.file.append(&self.block)
    }
}

impl Run {
    /// Writes a run from `(key, value)` records in strictly ascending key order.
    pub fn write(
        catalog: &Catalog,
        records: impl IntoIterator<Item = (impl AsRef<[u8]>, impl AsRef<[u8]>)>,
    ) -> Result<Self> {
        let mut writer = RunWriter::new(catalog)?;
        for (key, value) in records {
            writer.push(key.as_ref(), value.as_ref())?;
        }
        writer.finish()
    }
}

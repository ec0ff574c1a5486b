//! One segment's log: a file of checksummed records, each of which is one write.
//!
//! ```text
//! 0   3 bytes  "HWL"
//! 3   u8       version
//! 4   u64      length of the payload
//! 12  u32      CRC-32 of the payload
//! 16  u32      CRC-32 of bytes 0 to 15, started from the record's position
//! 20  payload  the write's summary as JSON, a line feed, then an Arrow IPC stream
//! ```
//!
//! Once a record is synced, an end mark goes behind it, until the next record takes its place. It
//! tells a record that was damaged later from one that a crash has torn.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::ipc::MetadataVersion;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use headwater_base::disk::{cannot, optional, sync_content};
use headwater_base::{Error, ErrorKind, Result};
use headwater_spec::bytes_at;
use itertools::Itertools;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::realtime::{StoreWrite, Summary};

const MAGIC: &[u8; 3] = b"HWL";
const END: &[u8; HEADER - 4] = b"HWE: synced end\n";
const VERSION: u8 = 1;
const HEADER: usize = 20;

/// A log that is open for reading. It stays readable when its file is deleted.
#[derive(Debug)]
pub struct Log {
    path: PathBuf,
    file: Mutex<File>,
}

/// A place between records, with what lies before it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Mark {
    pub position: u64,
    pub summary: Summary,
    /// The position and the checksum of the record that ends here.
    last: Option<(u64, u32)>,
}

struct Header {
    version: u8,
    length: u64,
    checksum: u32,
}

impl Log {
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let file = optional(File::open(path)).map_err(cannot("open", path))?;
        Ok(file.map(|file| Self { path: path.to_owned(), file: Mutex::new(file) }))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn length(&self) -> Result<u64> {
        Ok(self.file.lock().metadata().map_err(cannot("read", &self.path))?.len())
    }

    /// Whether a mark that was noted elsewhere is one of this log's. A power cut may have taken
    /// records that a reader had already seen.
    pub fn has(&self, mark: &Mark) -> Result<bool> {
        let Some((position, checksum)) = mark.last else { return Ok(mark.position == 0) };
        let header = Header::decode(&self.read(position, HEADER as u64)?, position);
        Ok(header.is_some_and(|header| header.checksum == checksum)
            && mark.position <= self.length()?)
    }

    /// The rows of the record at `mark`, which moves past it. `None` is the end, whole or torn.
    pub fn next(&self, mark: &mut Mark) -> Result<Option<Vec<RecordBatch>>> {
        // A writer may be replacing a torn end just now, which can look like damage only once.
        let found = self.payload(mark.position).or_else(|_| self.payload(mark.position))?;
        let Some((payload, checksum)) = found else { return Ok(None) };
        let (summary, batches) = decode(&payload).map_err(|e| self.damaged(mark.position, e))?;
        mark.last = Some((mark.position, checksum));
        mark.position += (HEADER + payload.len()) as u64;
        mark.summary.extend(&summary);
        Ok(Some(batches))
    }

    /// Puts a record at `position`, in the place of any torn end, and waits for the disk.
    pub fn append(&self, position: u64, schema: &Schema, write: &StoreWrite) -> Result<()> {
        let record = encode(position, schema, write)?;
        let mut file = self.cut(position)?;
        file.write_all(&record).map_err(cannot("write", &self.path))?;
        sync_content(&file, &self.path).map_err(cannot("sync", &self.path)).map_err(|error| {
            let advice = "The rows may be stored: check before you write again";
            error.advise(advice).with_kind(ErrorKind::CommitUnknown)
        })?;
        // The rows are stored, with or without it.
        drop(file.write_all(&end_mark(position + record.len() as u64)));
        Ok(())
    }

    /// Reads every record.
    pub fn verify(&self) -> Result<()> {
        let mut mark = Mark::default();
        while self.next(&mut mark)?.is_some() {}
        Ok(())
    }

    /// Makes the log end at `position` for good.
    pub fn close(&self, position: u64) -> Result<()> {
        sync_content(&self.cut(position)?, &self.path).map_err(cannot("sync", &self.path))
    }

    pub fn damaged(&self, position: u64, detail: impl std::fmt::Display) -> Error {
        Error::corrupt(self.path.display(), format_args!("at byte {position}, {detail}"))
    }

    fn cut(&self, position: u64) -> Result<File> {
        let length = self.length()?;
        if length < position {
            // A record that went at its end would be taken for a torn one.
            return Err(self.damaged(length, "it ends before records that it once had"));
        }
        let is_whole = length == position
            || length == position + HEADER as u64
                && self.read(position, HEADER as u64)? == end_mark(position);
        let cut = || {
            let mut file = File::options().write(true).open(&self.path)?;
            file.seek(SeekFrom::Start(position))?;
            if !is_whole {
                file.set_len(position)?;
                // Or a power cut could leave the rest of the old end behind the new record.
                sync_content(&file, &self.path)?;
            }
            io::Result::Ok(file)
        };
        cut().map_err(cannot("write", &self.path))
    }

    fn payload(&self, position: u64) -> Result<Option<(Vec<u8>, u32)>> {
        let start = position + HEADER as u64;
        let Some(rest) = self.length()?.checked_sub(start) else { return Ok(None) };
        let header = self.read(position, HEADER as u64)?;
        if header == end_mark(position) {
            return Ok(None);
        }
        let Some(header) = Header::decode(&header, position) else {
            let bytes = self.read(start, rest)?;
            let is_intact = |(bytes, at): (&[u8], u64)| {
                Header::decode(bytes, at).is_some()
                    || bytes.starts_with(END) && bytes == end_mark(at)
            };
            return match bytes.windows(HEADER).zip(start..).any(is_intact) {
                true => Err(self.damaged(position, "a record's header fails its checksum")),
                false => Ok(None),
            };
        };
        if header.version != VERSION {
            return Err(Error::unsupported(format!(
                "{} is in version {} of the log format: upgrade headwater",
                self.path.display(),
                header.version
            )));
        }
        if header.length > rest {
            return Ok(None);
        }
        let payload = self.read(start, header.length)?;
        match crc32fast::hash(&payload) == header.checksum {
            true => Ok(Some((payload, header.checksum))),
            false if header.length == rest => Ok(None),
            false => Err(self.damaged(position, "a record fails its checksum")),
        }
    }

    /// As many of these bytes as there are.
    fn read(&self, position: u64, length: u64) -> Result<Vec<u8>> {
        let (mut file, mut bytes) = (self.file.lock(), Vec::with_capacity(length as usize));
        let read = file
            .seek(SeekFrom::Start(position))
            .and_then(|_| (&*file).take(length).read_to_end(&mut bytes));
        read.map(|_| bytes).map_err(cannot("read", &self.path))
    }
}

impl Header {
    fn decode(bytes: &[u8], position: u64) -> Option<Self> {
        let checked = bytes.get(..HEADER - 4).filter(|checked| checked.starts_with(MAGIC))?;
        if bytes_at(bytes, HEADER - 4).ok()? != header_checksum(checked, position) {
            return None;
        }
        Some(Self {
            version: checked[3],
            length: u64::from_le_bytes(bytes_at(bytes, 4).ok()?),
            checksum: u32::from_le_bytes(bytes_at(bytes, 12).ok()?),
        })
    }
}

fn end_mark(position: u64) -> Vec<u8> {
    [&END[..], &header_checksum(END, position)].concat()
}

/// It depends on the position, so that no value in a row passes for a header.
fn header_checksum(bytes: &[u8], position: u64) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new_with_initial(position as u32);
    hasher.update(bytes);
    hasher.finalize().to_le_bytes()
}

fn encode(position: u64, schema: &Schema, write: &StoreWrite) -> Result<Vec<u8>> {
    let mut record = vec![0; HEADER];
    serde_json::to_writer(&mut record, &write.summary).map_err(Error::internal)?;
    record.push(b'\n');
    let options = IpcWriteOptions::try_new(8, false, MetadataVersion::V5)?;
    let mut stream = StreamWriter::try_new_with_options(record, schema, options)?;
    write.batches.iter().try_for_each(|batch| stream.write(batch))?;
    let mut record = stream.into_inner()?;

    let (header, payload) = record.split_at_mut(HEADER);
    let (length, checksum) = (payload.len() as u64, crc32fast::hash(payload));
    let mut fields =
        [&MAGIC[..], &[VERSION], &length.to_le_bytes(), &checksum.to_le_bytes()].concat();
    fields.extend(header_checksum(&fields, position));
    header.copy_from_slice(&fields);
    Ok(record)
}

fn decode(payload: &[u8]) -> Result<(Summary, Vec<RecordBatch>)> {
    let mut parts = payload.splitn(2, |byte| *byte == b'\n');
    let (summary, rows) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let summary = serde_json::from_slice(summary).map_err(Error::malformed)?;
    Ok((summary, StreamReader::try_new(rows, None)?.try_collect()?))
}

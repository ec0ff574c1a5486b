//! A source together with how to read it: its [`Format`] and the run's options.

use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use flate2::read::MultiGzDecoder;
use headwater_base::{Error, Result, Subject};

use super::Decoder;
use crate::rows::Place;
use crate::{Content, Offsets, Options, Problem, Source, Stop, file_error};

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
const ZSTD_MAGIC: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];

/// What a source's records hold.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Format {
    /// As `--input-format` takes it.
    pub name: &'static str,
    /// Its other names.
    pub aliases: &'static [&'static str],
    /// One line for a list of formats.
    pub description: &'static str,
    pub(crate) endings: &'static [&'static str],
    /// Whether its records are change events, which may update and delete.
    pub(crate) has_changes: bool,
    pub(crate) open: fn(&Input) -> Result<Box<dyn Decoder>>,
}

impl PartialEq for Format {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

/// It displays as errors should name it.
#[derive(Clone, derive_more::Display)]
#[display("{}", source.name())]
pub struct Input {
    pub source: Arc<dyn Source>,
    /// The format that the run names, if it does.
    pub format: Option<Format>,
    pub options: Arc<Options>,
    /// The offsets that the table had at the start.
    pub stored: Arc<Offsets>,
    pub stop: Stop,
    /// The source's own bytes, before any decompression.
    pub bytes_read: Arc<AtomicU64>,
}

impl Input {
    pub fn new(source: Arc<dyn Source>, format: Option<Format>, options: Arc<Options>) -> Self {
        let (stored, bytes_read) = Default::default();
        Self { source, format, options, stored, stop: Stop::new(), bytes_read }
    }

    /// Whether it can be read only once.
    pub fn is_stream(&self) -> bool {
        self.source.size().is_none()
    }

    /// The same input, for a pass that counts its bytes apart.
    pub fn again(&self) -> Self {
        Self { bytes_read: Arc::default(), ..self.clone() }
    }

    /// The plain content, and whether it was compressed.
    pub fn open(&self) -> Result<(Content, bool)> {
        let (content, is_compressed) = self.stop.while_opening(|| {
            Ok::<_, Error>(match self.source.open(&self.stored)? {
                Content::Bytes(bytes) => self.decompress(bytes).map_err(|e| self.io_error(&e))?,
                messages => (messages, false),
            })
        })?;
        let has_own_offsets = self.options.source.is_some() && self.options.offset_column.is_none();
        if matches!(content, Content::Messages(_)) != has_own_offsets {
            let rule = "a source of messages, and no other, takes the option `source` without \
                        `offset_column`";
            return Err(Error::invalid(rule).context(self));
        }
        Ok((content, is_compressed))
    }

    /// The first bytes tell how, since a pipe has no name.
    fn decompress(&self, inner: Box<dyn Read + Send>) -> io::Result<(Content, bool)> {
        let (mut counted, mut magic) = (Counted(inner, Arc::clone(&self.bytes_read)), Vec::new());
        counted.by_ref().take(ZSTD_MAGIC.len() as u64).read_to_end(&mut magic)?;
        let whole = Cursor::new(magic.clone()).chain(counted);
        let plain: Box<dyn Read + Send> = match magic.as_slice() {
            ZSTD_MAGIC => Box::new(zstd::Decoder::new(whole)?),
            start if start.starts_with(GZIP_MAGIC) => Box::new(MultiGzDecoder::new(whole)),
            _ => return Ok((Content::Bytes(Box::new(whole)), false)),
        };
        Ok((Content::Bytes(plain), true))
    }

    pub fn io_error(&self, cause: &io::Error) -> Error {
        file_error("read", self, cause)
    }

    /// An error about the whole input.
    pub fn error(&self, problem: &Problem) -> Error {
        problem.at(self).about(Subject::File, self)
    }

    pub fn error_at(&self, place: &Place, problem: &Problem) -> Error {
        problem.at(format_args!("{self}, {place}")).about(Subject::File, self)
    }

    pub fn error_in_line(&self, line: u64, problem: &Problem) -> Error {
        self.error_at(&Place::Line(line), problem)
    }
}

struct Counted(Box<dyn Read + Send>, Arc<AtomicU64>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|count| _ = self.1.fetch_add(*count as u64, Ordering::Relaxed))
    }
}

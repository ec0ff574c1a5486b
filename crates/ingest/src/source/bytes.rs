//! Opens a file or standard input, undoes its compression and counts what has been read.

use std::fmt::{self, Debug, Display};
use std::fs::{self, File};
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use flate2::read::MultiGzDecoder;
use headwater_base::{Error, Result};

use crate::{Options, io_error};

const STANDARD_INPUT: &str = "-";
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
const ZSTD_MAGIC: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];

pub type Bytes = Box<dyn Read + Send>;

/// Whether any input is a pipe, which may never end, and so cannot be one commit.
pub fn is_stream(options: &Options) -> bool {
    total_bytes(options).is_none()
}

/// The size of the input as stored, if it is all files.
pub fn total_bytes(options: &Options) -> Option<u64> {
    options.files.iter().map(|path| Input::new(path).ok()?.size).sum()
}

/// A file that is not reached by its path, such as one in an object store.
pub trait Stored: Debug + Send + Sync {
    /// Its content from the start. It is called where waiting holds up no task.
    fn open(&self) -> io::Result<Bytes>;
}

/// A file or pipe. It displays as errors should name it.
#[derive(Debug, Clone)]
pub struct Input {
    path: PathBuf,
    /// `None` for a pipe, named or not.
    size: Option<u64>,
    stored: Option<Arc<dyn Stored>>,
}

impl Input {
    pub fn new(path: &Path) -> Result<Self> {
        let mut input = Self { path: path.to_owned(), size: None, stored: None };
        if !input.is_standard() {
            let metadata = fs::metadata(path).map_err(|cause| input.error(&cause))?;
            if metadata.is_dir() {
                return Err(input.error(&io::ErrorKind::IsADirectory.into()));
            }
            input.size = metadata.is_file().then_some(metadata.len());
        }
        Ok(input)
    }

    pub fn stored(name: String, size: u64, stored: Arc<dyn Stored>) -> Self {
        Self { path: name.into(), size: Some(size), stored: Some(stored) }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether it can be read more than once.
    pub fn is_file(&self) -> bool {
        self.size.is_some()
    }

    /// Whether its writer may have died in the middle of a line, as a pipe's may.
    pub(super) fn may_be_cut(&self) -> bool {
        !(self.is_file() || self.is_standard() && is_redirected_from_a_file())
    }

    fn is_standard(&self) -> bool {
        self.path == Path::new(STANDARD_INPUT)
    }

    pub fn size(&self) -> Option<u64> {
        self.size
    }

    pub(super) fn error(&self, cause: &io::Error) -> Error {
        io_error(format_args!("read {self}"), cause)
    }

    /// The content, and whether it was compressed. Its first bytes tell, since a pipe has no name.
    pub(super) fn open(&self, progress: &Progress) -> Result<(Bytes, bool)> {
        let open = || -> io::Result<(Bytes, bool)> {
            let inner: Bytes = if let Some(stored) = &self.stored {
                stored.open()?
            } else if self.is_standard() {
                Box::new(io::stdin())
            } else {
                Box::new(File::open(&self.path)?)
            };
            let mut counted = Counted { inner, progress: progress.clone() };
            let mut magic = Vec::new();
            counted.by_ref().take(ZSTD_MAGIC.len() as u64).read_to_end(&mut magic)?;
            let whole = Cursor::new(magic.clone()).chain(counted);
            Ok(match magic.as_slice() {
                ZSTD_MAGIC => (Box::new(zstd::Decoder::new(whole)?), true),
                start if start.starts_with(GZIP_MAGIC) => {
                    (Box::new(MultiGzDecoder::new(whole)), true)
                }
                _ => (Box::new(whole), false),
            })
        };
        open().map_err(|cause| self.error(&cause))
    }
}

#[cfg(unix)]
fn is_redirected_from_a_file() -> bool {
    let input = std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned().map(File::from);
    input.and_then(|input| input.metadata()).is_ok_and(|metadata| metadata.is_file())
}

#[cfg(not(unix))]
fn is_redirected_from_a_file() -> bool {
    false
}

impl Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_standard() {
            f.write_str("standard input")
        } else {
            Display::fmt(&self.path.display(), f)
        }
    }
}

/// The stored bytes of one input that have been read, on whichever thread.
#[derive(Debug, Default, Clone)]
pub(super) struct Progress(Arc<AtomicU64>);

impl Progress {
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    pub fn set(&self, bytes: u64) {
        self.0.store(bytes, Ordering::Relaxed);
    }
}

struct Counted {
    inner: Bytes,
    progress: Progress,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.progress.set(self.progress.get() + count as u64);
        Ok(count)
    }
}

//! The [`Source`] trait, and what a source gives.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use headwater_base::{Error, ErrorKind, Result};

/// The last offset of each sequence in a source, such as each partition of a topic, by its key.
pub type Offsets = BTreeMap<String, i64>;

/// Where records and their offsets come from. What they mean is for the format to say.
pub trait Source: Send + Sync {
    /// What errors call it. Unless the run names a format, an ending such as `.csv` chooses one.
    fn name(&self) -> String;

    /// Starts reading, on a thread that may block. The table has the records up to the `stored`
    /// offsets. A source may start after them; if it does not, the run skips them.
    fn open(&self, stored: &Offsets) -> Result<Content>;

    /// Its bytes, if it ends and can be opened again, as a file can. Such sources are one commit.
    /// Any other is a stream, which commits as it goes.
    fn size(&self) -> Option<u64> {
        None
    }

    /// The local file that it is, if any.
    fn path(&self) -> Option<&Path> {
        None
    }

    /// Whether its writer may die in the middle of a line, as a pipe's may.
    fn may_be_cut(&self) -> bool {
        self.size().is_none()
    }

    /// Learns that the table durably has the records up to these offsets. It must not block.
    fn committed(&self, _stored: &Offsets) {}
}

/// What an open [`Source`] gives.
#[non_exhaustive]
pub enum Content {
    /// Records end to end, perhaps in gzip or zstd. Any offsets are among their fields.
    Bytes(Box<dyn Read + Send>),
    /// Records with offsets of their own, in batches of any size. It may block until it has some.
    Messages(Box<dyn Iterator<Item = Result<Vec<Message>>> + Send>),
}

/// One record of a source that has offsets: a JSON object, or a CSV row, in UTF-8.
#[derive(Debug, Clone)]
pub struct Message {
    pub(crate) offset: Offset,
    pub(crate) payload: Vec<u8>,
}

impl Message {
    /// The offsets of each `key` rise from 0 up, and may have holes. An empty payload gives no row.
    pub fn new(key: impl Into<Arc<str>>, offset: i64, payload: impl Into<Vec<u8>>) -> Self {
        Self { offset: Offset { key: key.into(), value: offset }, payload: payload.into() }
    }
}

/// A record's position in one of its source's sequences.
#[derive(Debug, Clone)]
pub struct Offset {
    pub key: Arc<str>,
    pub value: i64,
}

/// "cannot `verb` `name`", of the kind that the cause implies.
pub fn file_error(verb: &str, name: impl std::fmt::Display, cause: &io::Error) -> Error {
    Error::io(verb, name, cause).with_kind(match cause.kind() {
        io::ErrorKind::NotFound => ErrorKind::NotFound,
        io::ErrorKind::IsADirectory => ErrorKind::Invalid,
        _ => ErrorKind::Storage,
    })
}

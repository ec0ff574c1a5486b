//! One segment as a process follows it: an index of most of its log, and the rest in memory.

use std::path::PathBuf;
use std::sync::Arc;

use headwater_base::disk::cannot;
use headwater_base::{Error, Result};
use headwater_cola::Root;
use itertools::Itertools;
use parking_lot::Mutex;
use tempfile::TempDir;

use super::codec::{Codec, Entry};
use super::index::Index;
use super::log::{Log, Mark};
use crate::realtime::Summary;
use crate::realtime::disk::remove_folder;

/// A writer indexes the log whenever this much of it is not.
pub const WRITER_SLACK: u64 = 512 << 10;
/// A reader leaves that to the writer, unless none seems to be at it.
pub const READER_SLACK: u64 = 4 * WRITER_SLACK;

#[derive(derive_more::Debug)]
#[debug("Segment({:?})", log.path())]
pub struct Segment {
    pub log: Log,
    pub codec: Arc<Codec>,
    first_offset: i64,
    contents: Mutex<Contents>,
    index: Mutex<Option<Index>>,
    /// Where a read-only connection has an index of its own, once it needs one.
    private: Option<Mutex<Option<TempDir>>>,
}

/// The rows of a segment up to one record. It is cheap to clone.
#[derive(Clone, Default, derive_more::Debug)]
#[debug("Contents({mark:?})")]
pub struct Contents {
    pub root: Root,
    /// How much of the log the root has, or at least was last asked to have.
    indexed: u64,
    /// The other rows, in sorted runs that each are less than half of the one before.
    pub tail: Vec<Arc<[Entry]>>,
    pub mark: Mark,
}

impl Segment {
    pub fn new(log: Log, codec: &Arc<Codec>, first_offset: i64, is_read_only: bool) -> Self {
        let (contents, index) = Default::default();
        let private = is_read_only.then(Mutex::default);
        Self { log, codec: Arc::clone(codec), first_offset, contents, index, private }
    }

    fn index_folder(&self) -> Result<PathBuf> {
        let Some(private) = &self.private else { return Ok(Index::folder(self.log.path())) };
        let mut private = private.lock();
        let folder = private.take().map_or_else(TempDir::new, Ok);
        let folder = folder.map_err(cannot("create a folder in", &std::env::temp_dir()))?;
        Ok(private.insert(folder).path().join("index"))
    }

    /// Every whole record that the log has now.
    pub fn refresh(&self, slack: u64) -> Result<Contents> {
        let (indexed, seen) = {
            let contents = self.contents.lock();
            (contents.indexed, contents.mark.clone())
        };
        // Another process takes a damaged last record for a torn one, and writes over it.
        if !self.log.has(&seen)? {
            return Err(self.log.damaged(seen.position, "the record that ended there is gone"));
        }
        let behind = self.log.length()?.saturating_sub(indexed);
        if behind >= slack {
            // Waiting for another thread to index much beats reading it all into memory.
            let index = match behind >= 2 * READER_SLACK {
                true => Some(self.index.lock()),
                false => self.index.try_lock(),
            };
            if let Some(mut index) = index {
                self.extend_index(&mut index, slack)?;
            }
        }
        let mut contents = self.contents.lock();
        contents.replay(self, u64::MAX)?;
        Ok(contents.clone())
    }

    pub fn summary(&self, contents: &Contents) -> Summary {
        let mut summary = Summary::empty_at(self.first_offset);
        summary.extend(&contents.mark.summary);
        summary
    }

    /// The rows of `contents`, whose index has failed, and perhaps later ones. They come from a new
    /// index if one may be built, and are otherwise read into memory.
    pub fn recover(&self, contents: &Contents, failure: &Error, rebuild: bool) -> Result<Contents> {
        self.discard_index(&mut self.index.lock(), failure);
        *self.contents.lock() = Contents::default();
        let mut replayed = match rebuild && self.log.path().exists() {
            true => self.refresh(READER_SLACK)?,
            false => Contents::default(),
        };
        replayed.replay(self, contents.mark.position)?;
        match replayed.mark.position {
            end if end < contents.mark.position => Err(self.log.damaged(end, "a record is torn")),
            _ => Ok(replayed),
        }
    }

    pub fn memory_usage(&self) -> usize {
        let bytes = |(key, value): &Entry| key.len() + value.len() + size_of::<Entry>();
        self.contents.lock().tail.iter().flat_map(|run| run.iter()).map(bytes).sum()
    }

    fn extend_index(&self, slot: &mut Option<Index>, slack: u64) -> Result<()> {
        // The second try starts from nothing.
        for _ in 0..2 {
            let extended = slot.take().map_or_else(|| Index::open(&self.index_folder()?), Ok);
            let extended = extended.and_then(|mut index| {
                index.catch_up(&self.log, &self.codec, slack).map(|outcome| (index, outcome))
            });
            match extended {
                Ok((index, (root, mark))) => {
                    *slot = Some(index);
                    let indexed = mark.position;
                    *self.contents.lock() = Contents { root, indexed, tail: Vec::new(), mark };
                    return Ok(());
                }
                Err(failure) => self.discard_index(slot, &failure),
            }
        }
        self.contents.lock().indexed = self.log.length()?;
        Ok(())
    }

    fn discard_index(&self, slot: &mut Option<Index>, failure: &Error) {
        *slot = None;
        let Ok(folder) = self.index_folder() else { return tracing::warn!("{failure}") };
        // A flush deletes the index together with the log, whoever is still reading them.
        if self.log.path().exists() {
            tracing::warn!("{} will be rebuilt: {failure}", folder.display());
        }
        if let Err(error) = remove_folder(&folder) {
            tracing::warn!("{error}");
        }
    }
}

impl Contents {
    fn replay(&mut self, segment: &Segment, end: u64) -> Result<()> {
        let mut mark = self.mark.clone();
        let mut entries = segment.codec.read(&segment.log, &mut mark, end)?;
        if entries.is_empty() {
            return Ok(());
        }
        while let Some(older) = self.tail.pop_if(|older| older.len() <= 2 * entries.len()) {
            entries = older.iter().cloned().merge_by(entries, |a, b| a.0 < b.0).collect();
        }
        self.tail.push(entries.into());
        self.mark = mark;
        Ok(())
    }
}

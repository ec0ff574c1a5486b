//! The COLA of one segment. Any process may extend it, since publishing is a compare-and-swap.
//!
//! It is never synced. Whatever goes wrong with it, it is deleted and built again from the log.

use std::path::{Path, PathBuf};

use arrow::ARROW_VERSION;
use headwater_base::{Error, Result};
use headwater_cola::{Catalog, Compose, Generation, Publication, Root, Run, Scheduler};

use super::codec::Codec;
use super::log::{Log, Mark};

/// The most of the log that becomes one run, unless a single record is larger.
const RUN_BYTES: u64 = 8 << 20;

pub struct Index {
    catalog: Catalog,
    /// Kept between arrivals, with the merge that it is in the middle of.
    scheduler: Scheduler,
    /// Arrow's row format may change between releases, so each has its own timeline.
    timeline: String,
    generation: Option<u64>,
    mark: Mark,
}

impl Index {
    pub fn folder(log: &Path) -> PathBuf {
        log.with_extension("index")
    }

    pub fn open(folder: &Path) -> Result<Self> {
        let catalog = Catalog::builder(folder).sync(false).open()?;
        Ok(Self {
            scheduler: Scheduler::new(&catalog, Compose::newest()),
            catalog,
            timeline: format!("rows-arrow-{ARROW_VERSION}"),
            generation: None,
            mark: Mark::default(),
        })
    }

    /// Indexes the log until less than `slack` bytes are left. Returns the root and how far it goes.
    pub fn catch_up(&mut self, log: &Log, codec: &Codec, slack: u64) -> Result<(Root, Mark)> {
        let length = log.length()?;
        loop {
            if self.catalog.find_timeline(&self.timeline)? != self.generation {
                self.resume(log)?;
            }
            if length.saturating_sub(self.mark.position) < slack || !self.push(log, codec)? {
                return Ok((self.scheduler.root().clone(), self.mark.clone()));
            }
        }
    }

    fn resume(&mut self, log: &Log) -> Result<()> {
        let foreign = || Error::malformed("it was not made from this log");
        let Generation { number, state, .. } =
            self.catalog.acquire_timeline(&self.timeline)?.ok_or_else(foreign)?;
        self.mark = serde_json::from_slice(state.note()).map_err(Error::malformed)?;
        if !log.has(&self.mark)? {
            return Err(foreign());
        }
        self.generation = Some(number);
        self.scheduler.resume(&state)
    }

    /// Adds the next records as a run. Returns whether there were any.
    fn push(&mut self, log: &Log, codec: &Codec) -> Result<bool> {
        let mut mark = self.mark.clone();
        let entries = codec.read(log, &mut mark, self.mark.position + RUN_BYTES)?;
        if entries.is_empty() {
            return Ok(false);
        }
        let run = Run::write(&self.catalog, entries)?;
        self.scheduler.push(&run)?;
        let note = serde_json::to_vec(&mark).map_err(Error::internal)?;
        let state = self.scheduler.state().with_note(note);
        // No other attempt has this run, so it names the operation.
        let operation = run.path().to_string_lossy();
        match self.catalog.publish(&operation, &self.timeline, self.generation, &state)? {
            Publication::Won(number) => (self.generation, self.mark) = (Some(number), mark),
            _ => self.resume(log)?,
        }
        self.catalog.reclaim().map(|_| true)
    }
}

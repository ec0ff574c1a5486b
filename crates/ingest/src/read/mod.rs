//! Runs the sources through every stage, and sends what comes out as [`Event`]s.
//!
//! Pieces of the input are decoded and converted side by side. All that depends on the rows before,
//! such as offsets, notations and new columns, is then decided on one thread, in order.

mod chunk;
mod columns;
mod computed;
mod drift;
mod evolution;
mod notations;
mod offsets;
mod pass;
mod rejects;
pub mod threads;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};
use std::{mem, thread};

use headwater_base::Result;
use tokio::sync::mpsc::{Receiver, Sender};

pub use self::chunk::Chunk;
use self::columns::Drafts;
use self::drift::Drift;
use self::evolution::Evolution;
pub use self::notations::{Draft, Notations};
use self::offsets::OffsetTracker;
pub use self::pass::Pass;
use self::rejects::{Rejects, select};
use crate::decode::{Format, Input};
use crate::rows::{Rows, Status};
use crate::schema::{Column, TableView, Target, Unknown};
use crate::{Offsets, Options, Skipped, Source, Stop};

/// How often a stream that drops unknown keys asks whether the table has got columns for them.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

/// What to read, and for which table.
#[derive(Clone)]
pub struct Job {
    /// As SQL names it.
    pub table: String,
    pub sources: Vec<Arc<dyn Source>>,
    pub format: Option<Format>,
    pub options: Arc<Options>,
    pub stop: Stop,
}

/// The next thing to do to the table.
#[derive(Debug)]
pub enum Event {
    /// Run these statements, which make or change it for the rows that follow. Files are surveyed
    /// first, so only a stream brings this after some rows. With none, someone else has changed it.
    Define(Vec<String>),
    Rows(Box<Chunk>),
    /// Count lines that are no records, such as titles.
    Skipped(Skipped),
}

impl Job {
    /// The size of the sources, unless one is a stream.
    pub fn total_bytes(&self) -> Option<u64> {
        self.sources.iter().map(|source| source.size()).sum()
    }

    /// Starts reading. `columns` are the table's, or none if it is to be made, and `stored` has its
    /// offsets.
    ///
    /// The channel closes at the end of the input, or after an error. The rows before a bad one are
    /// sent before its error, for a stream to keep. Dropping the channel stops the reading.
    pub fn read(
        &self,
        columns: Vec<Column>,
        stored: Offsets,
        view: Arc<dyn TableView>,
    ) -> Result<Receiver<Result<Event>>> {
        let (job, rejects) = (self.clone(), Rejects::open(&self.options, &self.sources)?);
        threads::on_thread(move |sender| {
            let reader = Reader {
                target: Target::new(Arc::clone(&job.options), columns.clone()),
                drift: Drift::new(columns.clone(), view),
                looked: None,
                evolution: Evolution { published: columns, ..Evolution::default() },
                offsets: OffsetTracker::new(&job.options, stored.clone()),
                rejects,
                job,
                bytes_done: 0,
                held: Vec::new(),
                sender: sender.clone(),
            };
            reader.run(Arc::new(stored))
        })
    }
}

struct Reader {
    job: Job,
    target: Target,
    evolution: Evolution,
    drift: Drift,
    /// When the table was last asked for its columns.
    looked: Option<Instant>,
    offsets: Option<OffsetTracker>,
    rejects: Option<Rejects>,
    /// The size of the inputs that have ended.
    bytes_done: u64,
    /// Events with no rows, which wait for a table to be made.
    held: Vec<Event>,
    sender: Sender<Result<Event>>,
}

impl Reader {
    fn run(mut self, stored: Arc<Offsets>) -> Result<()> {
        let Job { sources, format, options, stop, .. } = self.job.clone();
        let input = |source| Input {
            stored: Arc::clone(&stored),
            stop: stop.clone(),
            ..Input::new(source, format, Arc::clone(&options))
        };
        let inputs: Vec<_> = sources.into_iter().map(input).collect();
        if self.target.evolves() {
            let start = (self.offsets.clone(), self.drift.clone());
            let mut files = inputs.iter().filter(|input| !input.is_stream());
            files.try_for_each(|file| self.survey(file))?;
            (self.offsets, self.drift) = start;
        }
        let has_guesses = !self.evolution.guesses.names().is_empty();
        if !self.is_creating() || !self.target.columns.is_empty() || has_guesses {
            self.publish_columns(false)?;
        }
        for input in &inputs {
            if stop.is_requested() {
                return Err(Stop::error());
            }
            self.load(input)?;
        }
        if self.is_creating() { self.publish_columns(false) } else { Ok(()) }
    }

    fn is_creating(&self) -> bool {
        self.target.unknown == Unknown::Create
    }

    /// Reads a file for its columns alone, so that the table changes once, before any row.
    fn survey(&mut self, input: &Input) -> Result<()> {
        let mut pass = Pass::open(input, &self.target)?;
        let check = |rows: &Rows| select(rows, input, None)?.error.map_or(Ok(()), Err);
        while let Some(mut rows) = pass.decoder.next(&self.target)?
            && !self.sender.is_closed()
        {
            if !rows.changes.is_empty() {
                self.offsets.as_mut().map(|offsets| offsets.read(&mut rows));
                self.drift.check(&mut rows, &self.target)?;
                if let Some(first) = rows.end_at_fatal() {
                    rows.statuses[..first].fill(Status::Empty);
                    check(&rows)?;
                }
            }
            self.evolution.observe(&mut self.target, &rows, input)?;
            let columns = columns::convert(&rows, Vec::new(), &mut self.target, &mut pass)?;
            // A row that is sure to stop the run had better do so before the table changes.
            if self.rejects.is_none() && self.offsets.is_none() {
                columns::check(&mut rows, &columns, &self.target);
                check(&rows)?;
            }
        }
        Ok(())
    }

    fn load(&mut self, input: &Input) -> Result<()> {
        let mut pass = Pass::open(input, &self.target)?;
        // While rows may bring new columns, none can be decoded ahead. A file's were surveyed.
        while (self.is_creating() || self.target.evolves() && input.is_stream())
            && let Some(rows) = pass.decoder.next(&self.target)?
        {
            self.deliver(rows, Vec::new(), &mut pass)?;
        }
        pass.each_piece(
            Arc::new(self.target.clone()),
            thread::available_parallelism().map_or(1, usize::from),
            |rows, target, notations| Ok((columns::draft(&rows, target, notations), rows)),
            |(drafts, rows), pass, target| {
                self.deliver(rows, drafts, pass)?;
                if target.columns.len() != self.target.columns.len() {
                    *target = Arc::new(self.target.clone());
                }
                Ok(())
            },
        )?;
        self.bytes_done += pass.input.bytes_read.load(Ordering::Relaxed);
        self.count(pass.decoder.skipped())
    }

    fn count(&mut self, skipped: Skipped) -> Result<()> {
        if skipped == Skipped::default() { Ok(()) } else { self.send(Event::Skipped(skipped)) }
    }

    /// Takes on the columns that were added to the table beside this run.
    fn look_for_columns(&mut self) -> Result<()> {
        let is_dropping = self.target.unknown == Unknown::Drop;
        if is_dropping && self.looked.is_some_and(|at| at.elapsed() < LOOK_INTERVAL) {
            return Ok(());
        }
        #[expect(clippy::disallowed_methods, reason = "a pipe fills in the machine's time")]
        self.looked.replace(Instant::now());
        let mut added = self.drift.view.columns()?;
        added.retain(|column| self.target.column(&column.name).is_none());
        let known =
            [&mut self.drift.columns, &mut self.evolution.published, &mut self.target.columns];
        known.into_iter().for_each(|columns| columns.extend_from_slice(&added));
        if added.is_empty() { Ok(()) } else { self.send(Event::Define(Vec::new())) }
    }

    fn deliver(&mut self, mut rows: Rows, mut drafts: Drafts, pass: &mut Pass) -> Result<()> {
        if rows.has_unknown && pass.input.is_stream() && !self.is_creating() {
            // A piece that was decoded ahead has a draft for each column that it knew.
            let known = if drafts.is_empty() { self.target.columns.len() } else { drafts.len() };
            self.look_for_columns()?;
            if known != self.target.columns.len() {
                (rows, drafts) = (pass.decoder.decode_again(rows, &self.target)?, Vec::new());
            }
        }
        self.count(rows.skipped)?;
        let positions = self.offsets.as_mut().map(|offsets| offsets.read(&mut rows));
        self.drift.check(&mut rows, &self.target)?;
        rows.end_at_fatal();
        if self.target.evolves() {
            self.evolution.observe(&mut self.target, &rows, &pass.input)?;
        }
        let mut columns = Vec::new();
        if rows.statuses.contains(&Status::Keep) {
            if self.target.evolves() {
                self.publish_columns(!self.is_creating())?;
            }
            columns = columns::convert(&rows, drafts, &mut self.target, pass)?;
            if self.target.evolves() {
                self.publish_columns(true)?;
            }
            computed::fill(&self.evolution.computed, &mut columns, &self.target, &mut rows)?;
            columns::check(&mut rows, &columns, &self.target);
        }

        let selection = select(&rows, &pass.input, self.rejects.as_mut())?;
        if selection.passed > 0 {
            let mut chunk = Chunk::new(&self.target.columns, columns, rows.changes, &selection)?;
            if let Some((tracker, positions)) = self.offsets.as_mut().zip(positions) {
                chunk.offsets = tracker.reached(&positions[..selection.passed]);
            }
            chunk.bytes_read = self.bytes_done + pass.input.bytes_read.load(Ordering::Relaxed);
            self.send(Event::Rows(Box::new(chunk)))?;
        }
        selection.error.map_or(Ok(()), Err)
    }

    /// Gives the fields seen so far their columns, and tells of any change to the table.
    fn publish_columns(&mut self, may_wait: bool) -> Result<()> {
        let statements = self.evolution.publish(&self.job.table, &mut self.target, may_wait)?;
        let event = (!statements.is_empty()).then_some(Event::Define(statements));
        event.into_iter().chain(mem::take(&mut self.held)).try_for_each(|event| self.send(event))
    }

    fn send(&mut self, event: Event) -> Result<()> {
        if self.is_creating() {
            self.held.push(event);
            return Ok(());
        }
        self.sender.blocking_send(Ok(event)).map_err(|_| threads::abandoned())
    }
}

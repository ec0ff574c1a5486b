//! Runs the input through every stage, and sends what comes out as [`Event`]s.
//!
//! Pieces of the input are parsed and converted side by side. All that depends on the rows before,
//! such as offsets, spellings and new columns, is then decided on one thread, in order.

mod chunk;
mod columns;
mod computed;
mod drift;
mod evolution;
mod rejects;
mod settle;
mod workers;

use std::cell::RefCell;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use headwater_base::Result;
use itertools::Itertools;
use tokio::sync::mpsc::{Receiver, Sender};

use self::columns::Draft;
use self::computed::Computed;
use self::drift::Drift;
use self::evolution::Evolution;
use self::rejects::Rejects;
pub use self::settle::{Spellings, Witness};
pub use self::workers::{crash, each_piece, on_thread, stopped};
use super::offsets::OffsetTracker;
use super::rows::{Fate, Rows};
use super::schema::{Column, Target, Unknown};
use super::source::{Input, Source};
use super::{Event, Offsets, Options, Skipped, Stop};

/// How often a stream that drops unknown keys asks whether the table has got columns for them.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

/// The table as it is now. It is asked seldom, and on a thread that may wait.
pub trait TableView: Send + Sync {
    fn columns(&self) -> Result<Vec<Column>>;

    /// Whether it has a row: any, or one that is not NULL in this column.
    fn has_values(&self, column: Option<&str>) -> Result<bool>;
}

/// Starts reading the input, on a thread of its own.
///
/// `columns` are the table's, or none if `--create` is to make it. `stored` has the offsets that
/// the table holds.
///
/// The channel closes at the end of the input, or after an error. The rows before a bad one are
/// sent before its error, for a stream to keep. Dropping the channel stops the reading.
pub fn read(
    options: &Options,
    columns: Vec<Column>,
    stored: Offsets,
    view: Arc<dyn TableView>,
) -> Result<Receiver<Result<Event>>> {
    let inputs: Vec<_> = options.files.iter().map(|path| Input::new(path)).try_collect()?;
    let (options, rejects) = (options.clone(), Rejects::open(options, &inputs)?);
    on_thread(move |sender| {
        let mut reader = Reader {
            target: Target::new(&options, columns.clone()),
            drift: Drift::new(&options, columns.clone(), Arc::clone(&view)),
            view,
            looked: None,
            evolution: Evolution::new(columns),
            offsets: OffsetTracker::new(&options, stored),
            rejects,
            options,
            computed: Vec::new(),
            bytes_done: 0,
            held: Vec::new(),
            sender: sender.clone(),
        };
        reader.run(&inputs)
    })
}

struct Reader {
    options: Options,
    target: Target,
    evolution: Evolution,
    drift: Drift,
    view: Arc<dyn TableView>,
    /// When the table was last asked for its columns.
    looked: Option<Instant>,
    computed: Vec<Computed>,
    offsets: Option<OffsetTracker>,
    rejects: Option<Rejects>,
    /// The size of the inputs that have ended.
    bytes_done: u64,
    /// Chunks with no rows, which wait for a table to be made.
    held: Vec<Event>,
    sender: Sender<Result<Event>>,
}

impl Reader {
    fn run(&mut self, inputs: &[Input]) -> Result<()> {
        let options = self.options.clone();
        if self.target.evolves() {
            let start = (self.offsets.clone(), self.drift.clone());
            for file in inputs.iter().filter(|input| input.is_file()) {
                self.survey(Source::open(file, &options)?)?;
            }
            (self.offsets, self.drift) = start;
        }
        if !self.is_creating() || self.evolution.has_seen_fields(&self.target) {
            self.publish_columns(false)?;
        }
        for input in inputs {
            self.heed_stop()?;
            self.load(Source::open(input, &options)?)?;
        }
        if self.is_creating() { self.publish_columns(false) } else { Ok(()) }
    }

    fn is_creating(&self) -> bool {
        self.target.unknown == Unknown::Create
    }

    fn heed_stop(&self) -> Result<()> {
        if self.options.stop.is_requested() { Err(Stop::error()) } else { Ok(()) }
    }

    /// Reads a file for its columns alone, so that the table changes once, before any row.
    fn survey(&mut self, mut source: Source) -> Result<()> {
        let mut spellings = Spellings::new(&self.options);
        while let Some(mut rows) = source.next(&self.target)?.filter(|_| !self.sender.is_closed()) {
            if rows.kinds.is_some() {
                self.offsets.as_mut().map(|offsets| offsets.read(&mut rows));
                self.drift.check(&mut rows, &self.target)?;
                if let Some(first) = rows.end_at_fatal() {
                    rows.fates[..first].fill(Fate::Empty);
                    rejects::sift(&rows, source.input(), None)?.error.map_or(Ok(()), Err)?;
                }
            }
            self.evolution.observe(&mut self.target, &rows, source.input())?;
            let columns =
                columns::convert(&rows, Vec::new(), &mut self.target, &source, &mut spellings)?;
            // A row that is sure to stop the run had better do so before the table changes.
            if self.rejects.is_none() && self.offsets.is_none() {
                columns::check(&mut rows, &columns, &self.target);
                rejects::sift(&rows, source.input(), None)?.error.map_or(Ok(()), Err)?;
            }
        }
        Ok(())
    }

    fn load(&mut self, mut source: Source) -> Result<()> {
        let mut spellings = Spellings::new(&self.options);
        // While rows may bring new columns, the next cannot be parsed ahead. A file's were surveyed.
        while (self.is_creating() || self.target.evolves() && !source.input().is_file())
            && let Some(rows) = source.next(&self.target)?
        {
            self.deliver(rows, Vec::new(), &source, &mut spellings)?;
        }
        let target = RefCell::new(Arc::new(self.target.clone()));
        let threads = thread::available_parallelism().map_or(1, usize::from);
        each_piece(
            &mut source,
            || Arc::clone(&target.borrow()),
            threads,
            &mut spellings,
            |rows, target, spellings| Ok((columns::draft(&rows, target, &spellings), rows)),
            |(drafts, rows), source, spellings| {
                self.deliver(rows, drafts, source, spellings)?;
                if target.borrow().columns.len() != self.target.columns.len() {
                    target.replace(Arc::new(self.target.clone()));
                }
                Ok(())
            },
        )?;
        self.bytes_done += source.bytes_read();
        self.count(source.take_skipped())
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
        let mut added = self.view.columns()?;
        added.retain(|column| self.target.column(&column.name).is_none());
        if added.is_empty() {
            return Ok(());
        }
        for column in added {
            self.drift.add(column.clone());
            self.evolution.adopt(&mut self.target, column);
        }
        self.send(Event::Alter(Vec::new()))
    }

    fn deliver(
        &mut self,
        mut rows: Rows,
        mut drafts: Vec<Option<Draft>>,
        source: &Source,
        spellings: &mut Spellings,
    ) -> Result<()> {
        if rows.has_unknown && !source.input().is_file() && !self.is_creating() {
            // A piece that was parsed ahead has a draft for each column that it knew.
            let known = if drafts.is_empty() { self.target.columns.len() } else { drafts.len() };
            self.look_for_columns()?;
            if known != self.target.columns.len() {
                (rows, drafts) = (source.parse_again(rows, &self.target)?, Vec::new());
            }
        }
        self.count(rows.skipped)?;
        let positions = self.offsets.as_mut().map(|offsets| offsets.read(&mut rows));
        self.drift.check(&mut rows, &self.target)?;
        rows.end_at_fatal();
        let has_rows = (0..rows.len()).any(|row| rows.is_kept(row));
        if self.target.evolves() {
            self.evolution.observe(&mut self.target, &rows, source.input())?;
            if has_rows {
                self.publish_columns(!self.is_creating())?;
            }
        }
        if rows.len() == 0 {
            return Ok(());
        }
        let mut columns = Vec::new();
        if has_rows {
            columns = columns::convert(&rows, drafts, &mut self.target, source, spellings)?;
            if self.target.evolves() {
                self.publish_columns(true)?;
            }
            computed::fill(&self.computed, &mut columns, &self.target, &mut rows)?;
            columns::check(&mut rows, &columns, &self.target);
        }

        let verdict = rejects::sift(&rows, source.input(), self.rejects.as_mut())?;
        let offsets = self.offsets.as_mut().zip(positions).filter(|_| verdict.passed > 0);
        let offsets = offsets.map(|(offsets, at)| {
            let changes = at.iter().zip(&verdict.kept).filter(|_| rows.kinds.is_some());
            let places =
                changes.filter_map(|(at, kept)| Some(offsets.spell(at.filter(|_| *kept)?)));
            let places = places.collect();
            (offsets.reached(&at[..verdict.passed]), places)
        });
        let (offsets, places) = offsets.unwrap_or_default();
        if verdict.passed > 0 {
            let bytes_read = self.bytes_done + source.bytes_read();
            let chunk = chunk::assemble(
                &rows,
                &columns,
                &self.target,
                &verdict,
                offsets,
                places,
                bytes_read,
            )?;
            self.send(Event::Rows(Box::new(chunk)))?;
        }
        verdict.error.map_or(Ok(()), Err)
    }

    /// Gives the fields seen so far their columns, and tells of any change to the table.
    fn publish_columns(&mut self, may_wait: bool) -> Result<()> {
        self.evolution.add_guessed(&mut self.target, may_wait)?;
        if self.computed.is_empty() || self.evolution.has_changed(&self.target) {
            self.computed = computed::plan(&self.options, &mut self.target)?;
        }
        let event = self.evolution.publish(&self.options, &mut self.target)?;
        event
            .into_iter()
            .chain(std::mem::take(&mut self.held))
            .try_for_each(|event| self.send(event))
    }

    fn send(&mut self, event: Event) -> Result<()> {
        if self.is_creating() {
            self.held.push(event);
            return Ok(());
        }
        self.sender.blocking_send(Ok(event)).map_err(|_| stopped())
    }
}

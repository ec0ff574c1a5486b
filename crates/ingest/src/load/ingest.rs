//! [`Ingest`]: a run's settings, and the one loop that takes every source into its table.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::TableReference;
use futures::future::OptionFuture;
use headwater_base::{Error, Result, Subject};
use tokio::runtime::Handle;
use tokio::time::MissedTickBehavior;

use super::destination::Destination;
use super::session::{Session, View};
use crate::read::{Event, Job};
use crate::source::{self, Source};
use crate::{Format, Options, Stop, Summary};

const COMMIT_INTERVAL: Duration = Duration::from_secs(10);
/// How long a backlog's rows are kept from a realtime table, to be written together.
const BACKLOG_INTERVAL: Duration = Duration::from_millis(500);

/// A run that loads sources into a table, in the order in which they are added.
///
/// Files are one commit, unless the table is realtime. A stream commits as it goes, and keeps all
/// that came before a failure. With offsets, running it again lands each row once.
#[derive(derive_more::Debug)]
#[must_use]
#[debug("Ingest({:?}, {:?})", job.table, job.options)]
pub struct Ingest {
    session: Arc<dyn Session>,
    job: Job,
    /// The first input that could not be found.
    missing: Option<Error>,
}

/// What a run has just done.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// It has come this far in [`Ingest::total_bytes`].
    Read(u64),
    /// It has made or changed the table by this statement.
    Defined(&'a str),
}

impl Ingest {
    #[doc(hidden)]
    pub fn new(session: Arc<dyn Session>, table: String) -> Self {
        let (sources, format, options) = Default::default();
        let job = Job { table, sources, format, options, stop: Stop::new() };
        Self { session, job, missing: None }
    }

    /// Adds a file or a named pipe. `-` is standard input.
    pub fn input(mut self, location: impl AsRef<Path>) -> Self {
        match source::at(location.as_ref()) {
            Ok(source) => self.job.sources.push(source),
            Err(error) => _ = self.missing.get_or_insert(error),
        }
        self
    }

    /// Adds a source of the application's own.
    pub fn source(mut self, source: impl Source + 'static) -> Self {
        self.job.sources.push(Arc::new(source));
        self
    }

    /// Says what the sources hold. Without this their names do, or else their first text.
    pub fn format(mut self, format: Format) -> Self {
        self.job.format = Some(format);
        self
    }

    /// Replaces the default options.
    pub fn options(mut self, options: Options) -> Self {
        self.job.options = Arc::new(options);
        self
    }

    /// The handle that ends this run early.
    pub fn stop_handle(&self) -> Stop {
        self.job.stop.clone()
    }

    /// The size of the sources, unless one is a stream.
    pub fn total_bytes(&self) -> Option<u64> {
        self.job.total_bytes()
    }

    /// Runs to the end of the sources. An error's message says which rows are in the table.
    pub async fn run(self) -> Result<Summary> {
        self.run_with(|_| {}).await
    }

    /// Like [`Self::run`], and tells `report` of each step.
    pub async fn run_with(mut self, mut report: impl FnMut(Progress) + Send) -> Result<Summary> {
        Box::pin(self.load(&mut report)).await
    }

    async fn load(&mut self, report: &mut (dyn FnMut(Progress) + Send)) -> Result<Summary> {
        let Self { session, job, missing } = self;
        if job.options.delimiter.is_some_and(|byte| !byte.is_ascii() || b"\"\r\n".contains(&byte)) {
            return Err(Error::invalid("a delimiter is ASCII, and neither a quote nor a line end"));
        }
        let mut destination = tokio::select! {
            opened = Destination::open(&**session, job) => opened?,
            () = job.stop.requested(1) => return Err(Stop::error()),
        };
        let (name, columns, stored) = match &destination {
            Some(Destination { table, offsets, .. }) => {
                (table.name.clone(), table.columns.clone(), offsets.clone())
            }
            None if job.options.create => (TableReference::from(&job.table), vec![], [].into()),
            None => {
                let message = format!("table {} not found: pass --create to make it", job.table);
                return Err(Error::not_found(Subject::Table, &job.table, message));
            }
        };
        missing.take().map_or(Ok(()), Err)?;
        // From here on the name goes into statements.
        job.table = name.to_quoted_string();
        let view = View { session: Arc::clone(session), name, runtime: Handle::current() };
        let mut events = job.read(columns, stored, Arc::new(view))?;

        let (session, is_stream, stop) = (&**session, job.total_bytes().is_none(), &job.stop);
        let interval = job.options.commit_interval.unwrap_or(COMMIT_INTERVAL);
        #[expect(clippy::disallowed_methods, reason = "a stream fills in the machine's time")]
        let mut commits = tokio::time::interval(interval.max(Duration::from_millis(1)));
        commits.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut summary, mut backlog) = (Summary::default(), None);
        let ending = loop {
            let has_deferred = destination.as_ref().is_some_and(|open| open.has_deferred);
            #[expect(clippy::disallowed_methods, reason = "a stream fills in the machine's time")]
            let start = || Box::pin(tokio::time::sleep(BACKLOG_INTERVAL.min(interval)));
            backlog = has_deferred.then(|| backlog.take().unwrap_or_else(start));
            let is_due = async {
                tokio::select! {
                    _ = commits.tick(), if is_stream => {}
                    Some(()) = OptionFuture::from(backlog.as_mut()) => {}
                    else => std::future::pending().await,
                }
            };
            let event = tokio::select! {
                biased;
                // A stream cannot be read again, so at first what is on its way is still written.
                () = stop.requested(if is_stream { 2 } else { 1 }) => break Err(Stop::error()),
                () = is_due => {
                    if let Some(destination) = &mut destination {
                        destination.commit(job).await?;
                    }
                    continue;
                }
                event = events.recv() => event,
                () = stop.requested_while_opening() => events.try_recv().ok(),
            };
            match (event, &mut destination) {
                (None, _) if stop.is_requested() => break Err(Stop::error()),
                (None, _) => break Ok(()),
                (Some(Err(error)), _) => break Err(error),
                (Some(Ok(Event::Skipped(skipped))), _) => summary.skipped += skipped,
                (Some(Ok(Event::Define(statements))), _) => {
                    if let Some(destination) = destination.take() {
                        destination.close(job).await?;
                    }
                    for sql in &statements {
                        session.execute(sql).await?;
                        report(Progress::Defined(sql));
                    }
                    destination = Destination::open(session, job).await?;
                }
                (Some(Ok(Event::Rows(_))), None) => return Err(Error::no_such_table(&job.table)),
                (Some(Ok(Event::Rows(mut chunk))), Some(destination)) => {
                    let written = destination.write(session, job, &mut chunk).await;
                    if written.is_ok() {
                        summary.rows += chunk.batch.num_rows() as u64;
                        summary.skipped += chunk.skipped;
                        report(Progress::Read(chunk.bytes_read));
                    }
                    if let Err(error) | Ok(Some(error)) = written {
                        break Err(error);
                    }
                }
            }
        };
        let keeps = |open: &Destination| ending.is_ok() || is_stream || open.writer.is_realtime();
        let Some(kept) = destination.filter(keeps) else {
            return ending.map(|()| summary).map_err(|error| error.advise("No row was written"));
        };
        match (ending, kept.close(job).await) {
            (Ok(()), closed) => closed.map(|()| summary),
            (Err(error), Ok(())) => {
                let (rows, rest) = (summary.rows, summary.skipped.listed());
                Err(error.advise(format_args!("The {rows} rows before it are in the table{rest}")))
            }
            (Err(error), Err(_)) => Err(error),
        }
    }
}

impl Drop for Ingest {
    /// Lets go of the thread that may be waiting on a quiet stream.
    fn drop(&mut self) {
        self.job.stop.request();
    }
}

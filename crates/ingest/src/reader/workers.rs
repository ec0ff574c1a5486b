//! The threads that read: one that keeps the order of the input, and several that parse its pieces.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Scope};

use headwater_base::{Error, ErrorKind, Result};
use tokio::sync::mpsc as channel;

use crate::io_error;
use crate::rows::Rows;
use crate::schema::Target;
use crate::source::{Piece, Source};

/// With more, the table's writer is what takes the time.
const MAX_THREADS: usize = 8;
/// One to work on, and one whose result waits.
const JOBS_PER_THREAD: usize = 2;

/// A file gets no more than a thread for this much of it, which may be compressed.
const BYTES_PER_THREAD: u64 = 128 << 10;
/// Enough to read while the last is used, and few enough to keep memory flat.
const RESULTS_AHEAD: usize = 2;

/// Starts `work` on a thread of its own. The channel closes when it ends, after its error if any.
pub fn on_thread<T: Send + 'static>(
    work: impl FnOnce(&channel::Sender<Result<T>>) -> Result<()> + Send + 'static,
) -> Result<channel::Receiver<Result<T>>> {
    let (sender, results) = channel::channel(RESULTS_AHEAD);
    let run = move || {
        // A library's panic must not close the channel as if the input had ended.
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| work(&sender)));
        if let Err(error) = outcome.unwrap_or_else(|_| Err(crash())) {
            // Failing to send means that nobody is left to tell.
            let _ = sender.blocking_send(Err(error));
        }
    };
    let thread = thread::Builder::new().name("ingest".to_owned());
    thread.spawn(run).map_err(|cause| io_error("start reading", &cause))?;
    Ok(results)
}

pub fn crash() -> Error {
    Error::internal("reading the input failed")
}

pub fn stopped() -> Error {
    Error::new(ErrorKind::Internal, "nobody is reading the input any more")
}

/// Parses and `prepare`s the rest of `source` on up to `threads` threads, and `deliver`s it in
/// order. A piece is prepared for the `target`, and with a copy of the `state`, of when it was cut.
pub fn each_piece<'a, State: Clone + Send, Done: Send>(
    source: &mut Source<'a>,
    target: impl Fn() -> Arc<Target>,
    threads: usize,
    state: &mut State,
    prepare: impl Fn(Rows, &Target, State) -> Result<Done> + Sync,
    mut deliver: impl FnMut(Done, &Source<'a>, &mut State) -> Result<()>,
) -> Result<()> {
    let work = |(piece, target, state): (Result<Piece<'a>>, Arc<Target>, State)| {
        prepare(piece?.parse(&target)?, &target, state)
    };
    let worthwhile = source.input().size().unwrap_or(u64::MAX).div_ceil(BYTES_PER_THREAD);
    let threads = worthwhile.min(threads.min(MAX_THREADS) as u64).max(1) as usize;
    thread::scope(|scope| {
        let mut workers = Workers::start(scope, threads, &work)?;
        // An error waits for its turn, behind the rows that came before it.
        let mut has_failed = false;
        loop {
            while workers.has_room()
                && !has_failed
                && let Some(piece) = source.cut(&target(), workers.is_idle()).transpose()
            {
                has_failed = piece.is_err();
                workers.push((piece, target(), state.clone()))?;
            }
            let Some(done) = workers.pop()?.transpose()? else { return Ok(()) };
            deliver(done, source, state)?;
        }
    })
}

/// The threads take turns, so the next result is always at a known one.
struct Workers<Job, Done> {
    threads: Vec<(Sender<Job>, Receiver<Done>)>,
    pushed: usize,
    popped: usize,
}

impl<Job: Send, Done: Send> Workers<Job, Done> {
    fn start<'scope>(
        scope: &'scope Scope<'scope, '_>,
        count: usize,
        work: &'scope (impl Fn(Job) -> Done + Sync),
    ) -> Result<Self>
    where
        Job: 'scope,
        Done: 'scope,
    {
        let start = |_| {
            let ((to_thread, jobs), (to_us, results)) = (mpsc::channel(), mpsc::channel());
            let run = move || jobs.into_iter().try_for_each(|job| to_us.send(work(job))).is_ok();
            let thread = thread::Builder::new().name("ingest-parse".to_owned());
            thread.spawn_scoped(scope, run).map_err(|cause| io_error("start reading", &cause))?;
            Ok((to_thread, results))
        };
        Ok(Self { threads: (0..count).map(start).collect::<Result<_>>()?, pushed: 0, popped: 0 })
    }

    fn is_idle(&self) -> bool {
        self.pushed == self.popped
    }

    fn has_room(&self) -> bool {
        self.pushed - self.popped < self.threads.len() * JOBS_PER_THREAD
    }

    fn push(&mut self, job: Job) -> Result<()> {
        let (jobs, _) = &self.threads[self.pushed % self.threads.len()];
        self.pushed += 1;
        jobs.send(job).map_err(|_| crash())
    }

    /// Waits for the result of the oldest job, if there is one.
    fn pop(&mut self) -> Result<Option<Done>> {
        if self.is_idle() {
            return Ok(None);
        }
        let (_, results) = &self.threads[self.popped % self.threads.len()];
        self.popped += 1;
        results.recv().map(Some).map_err(|_| crash())
    }
}

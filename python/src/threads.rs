//! The engine's threads: how a Python thread waits for them, and what a fork does to them.
//!
//! A forked child has none of its parent's threads. It starts its own, which is safe only if the
//! parent's held no lock at that moment. So a fork first waits for them to be at rest.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{self, RecvTimeoutError, SendError, SyncSender};
use std::thread::sleep;
use std::time::{Duration, Instant};

use futures::FutureExt;
use headwater::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use pyo3::prelude::*;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

use crate::error::{OrRaise, exception};
use crate::warnings;

/// That of a main thread.
const STACK_BYTES: usize = 8 << 20;
/// Each waiting Python thread has one, and must leave some for the disk.
const MAX_BLOCKING_THREADS: usize = 1 << 15;
/// A fork waits for spare threads to end.
const KEEP_ALIVE: Duration = Duration::from_millis(200);
/// How often a waiting thread looks for Ctrl-C.
const TICK: Duration = Duration::from_millis(50);
/// How long cancelled work is given to stop.
const PATIENCE: Duration = Duration::from_secs(1);
/// How long a fork waits for rest.
const FORK_PATIENCE: Duration = Duration::from_secs(3);
const MOMENT: Duration = Duration::from_millis(1);

/// Only a thread that has the GIL locks it, so no fork finds it locked.
static CURRENT: Mutex<Option<&'static Threads>> = Mutex::new(None);

type Job = Box<dyn FnOnce() + Send>;

thread_local! {
    /// The thread that ran this one's last call, and has its memory at hand for the next.
    static HELPER: Cell<Option<SyncSender<Job>>> = const { Cell::new(None) };
    static LEFTOVERS: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
}

/// Drops a value of the present call after its caller has the answer.
pub fn drop_later(value: impl Any) {
    LEFTOVERS.with_borrow_mut(|values| values.push(Box::new(value)));
}

/// Those of one process. They are never stopped, since leaving would wait for cancelled work.
#[derive(Debug)]
pub struct Threads {
    pub runtime: Runtime,
    process: u32,
    activity: &'static Activity,
}

#[derive(Debug, Default)]
struct Activity {
    threads: AtomicUsize,
    calls: AtomicUsize,
    /// No call starts meanwhile.
    is_forking: AtomicBool,
    /// How many are over.
    forks: AtomicUsize,
    /// What a child inherits, if its parent's threads were at rest.
    is_at_rest: AtomicBool,
}

struct Call(&'static Activity);

impl Drop for Call {
    fn drop(&mut self) {
        self.0.calls.fetch_sub(1, SeqCst);
    }
}

impl Threads {
    pub fn current(py: Python<'_>) -> PyResult<&'static Self> {
        let known = *CURRENT.lock();
        match known {
            Some(threads) if threads.are_here() => Ok(threads),
            Some(parents) if !parents.activity.is_at_rest.load(SeqCst) => Err(exception(
                py,
                "InterfaceError",
                "this process was forked while headwater was at work in its parent: fork between \
                 statements, or use the start method 'spawn'",
            )),
            _ => {
                let threads = Box::leak(Box::new(Self::start().or_raise(py)?));
                Ok(*CURRENT.lock().insert(threads))
            }
        }
    }

    fn start() -> Result<Self> {
        warnings::collect();
        headwater_cli::quiet_decoders();
        let activity: &'static Activity = Box::leak(Box::default());
        let runtime = Builder::new_multi_thread()
            .thread_name("headwater")
            .thread_stack_size(STACK_BYTES)
            .max_blocking_threads(MAX_BLOCKING_THREADS)
            .thread_keep_alive(KEEP_ALIVE)
            .on_thread_start(|| _ = activity.threads.fetch_add(1, SeqCst))
            .on_thread_stop(|| _ = activity.threads.fetch_sub(1, SeqCst))
            .enable_all()
            .build();
        let failed =
            |cause| Error::new(ErrorKind::Resources, format!("cannot start threads: {cause}"));
        Ok(Self { runtime: runtime.map_err(failed)?, process: std::process::id(), activity })
    }

    pub fn are_here(&self) -> bool {
        self.process == std::process::id()
    }

    /// Runs `work` without the GIL. Ctrl-C cancels it.
    pub fn wait<T: Send + 'static>(
        &'static self,
        py: Python<'_>,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> PyResult<T> {
        self.watch(py, work, || py.check_signals())
    }

    /// Runs `work` without the GIL, and calls `tick` every so often. An error of that cancels it.
    ///
    /// The work has a thread of its own, since some operators compute for long without yielding.
    pub fn watch<T: Send + 'static>(
        &'static self,
        py: Python<'_>,
        work: impl Future<Output = Result<T>> + Send + 'static,
        mut tick: impl FnMut() -> PyResult<()>,
    ) -> PyResult<T> {
        let _call = self.call(py);
        let (cancel, cancelled) = oneshot::channel::<()>();
        let (finish, mut finished) = mpsc::channel();
        let work = AssertUnwindSafe(work.boxed()).catch_unwind();
        let job = Box::new(move || {
            let outcome = self.runtime.handle().block_on(async move {
                tokio::select! {
                    biased;
                    _ = cancelled => None,
                    outcome = work => outcome.ok(),
                }
            });
            // Nobody listens once the patience is up.
            let _ = outcome.map(|outcome| finish.send(outcome));
            LEFTOVERS.take();
        });
        // One whose work is cancelled may stay busy, and is not kept.
        let helper = py.detach(|| self.hand_over(job));
        let mut receive = |time| {
            let finished = &mut finished;
            py.detach(move || finished.recv_timeout(time))
        };
        let outcome = loop {
            match receive(TICK) {
                Ok(outcome) => break outcome,
                Err(RecvTimeoutError::Disconnected) => {
                    break Err(Error::internal("a call panicked"));
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
            if let Err(interruption) = tick() {
                drop(cancel);
                let _ = receive(PATIENCE);
                return Err(interruption);
            }
        };
        HELPER.set(Some(helper));
        warnings::log(py)?;
        outcome.or_raise(py)
    }

    fn hand_over(&self, job: Job) -> SyncSender<Job> {
        let job = match HELPER.take() {
            Some(helper) => match helper.send(job) {
                Ok(()) => return helper,
                Err(SendError(job)) => job,
            },
            None => job,
        };
        let (helper, jobs) = mpsc::sync_channel::<Job>(0);
        let later = std::iter::from_fn(move || jobs.recv_timeout(KEEP_ALIVE).ok());
        self.runtime.spawn_blocking(|| std::iter::once(job).chain(later).for_each(|job| job()));
        helper
    }

    /// Runs a short piece of work on this thread, without the GIL.
    pub fn here<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce() -> Result<T> + Send,
    ) -> PyResult<T> {
        let _call = self.call(py);
        let work = || {
            let _inside = self.runtime.enter();
            std::panic::catch_unwind(AssertUnwindSafe(work))
        };
        py.detach(work).unwrap_or_else(|_| Err(Error::internal("a call panicked"))).or_raise(py)
    }

    fn call(&self, py: Python<'_>) -> Call {
        if self.activity.is_forking.load(SeqCst) {
            py.detach(|| wait_while(|| self.activity.is_forking.load(SeqCst)));
        }
        self.activity.calls.fetch_add(1, SeqCst);
        Call(self.activity)
    }

    /// Waits until only the workers are left, and has each sleep in a task until the fork is over.
    ///
    /// An idle worker would be in a queue of `parking_lot`'s. That points into the thread's stack,
    /// which the child uses again.
    fn come_to_rest(&self) -> bool {
        let (activity, workers) = (self.activity, self.runtime.metrics().num_workers());
        let (started, fork) = (Instant::now(), activity.forks.load(SeqCst));
        let until = |is_so: &dyn Fn() -> bool| {
            while !is_so() && started.elapsed() < FORK_PATIENCE {
                sleep(MOMENT / 10);
            }
            is_so()
        };
        let has_only_workers =
            || activity.calls.load(SeqCst) == 0 && activity.threads.load(SeqCst) == workers;
        let put_to_sleep = |_| {
            let is_asleep = Arc::new(AtomicBool::new(false));
            let falls_asleep = Arc::clone(&is_asleep);
            self.runtime.spawn(async move {
                falls_asleep.store(true, SeqCst);
                wait_while(|| activity.forks.load(SeqCst) == fork);
            });
            until(&|| is_asleep.load(SeqCst))
        };
        // A thread that is just starting or ending has a moment to show, or to be gone.
        let settles = || {
            sleep(MOMENT);
            let is_settled = until(&has_only_workers);
            sleep(MOMENT);
            is_settled
        };
        until(&has_only_workers) && (0..workers).all(put_to_sleep) && settles()
    }
}

/// It gives up in the end, in case the forking thread itself is the one that waits.
fn wait_while(goes_on: impl Fn() -> bool) {
    let mut left = FORK_PATIENCE * 2;
    while goes_on() && !left.is_zero() {
        sleep(MOMENT);
        left -= MOMENT;
    }
}

fn running() -> Option<&'static Threads> {
    CURRENT.lock().filter(|threads| threads.are_here())
}

#[pyfunction]
pub fn before_fork(py: Python<'_>) {
    if let Some(threads) = running() {
        // Another thread may be forking.
        while threads.activity.is_forking.load(SeqCst) {
            py.detach(|| sleep(MOMENT));
        }
        threads.activity.is_forking.store(true, SeqCst);
        let is_at_rest = py.detach(|| threads.come_to_rest());
        threads.activity.is_at_rest.store(is_at_rest, SeqCst);
    }
}

/// For the parent only.
#[pyfunction]
pub fn after_fork() {
    if let Some(Threads { activity, .. }) = running() {
        activity.is_at_rest.store(false, SeqCst);
        activity.forks.fetch_add(1, SeqCst);
        activity.is_forking.store(false, SeqCst);
    }
}

/// A part of the engine, which only the process that made it may use or drop. In a forked child,
/// dropping it would delete the parent's files and release its locks.
#[derive(Debug)]
pub struct Owned<T> {
    value: Option<T>,
    pub threads: &'static Threads,
}

impl<T> Owned<T> {
    pub fn new(threads: &'static Threads, value: T) -> Self {
        Self { value: Some(value), threads }
    }

    pub fn get(&self) -> Result<&T> {
        self.value.as_ref().filter(|_| self.threads.are_here()).ok_or_else(|| {
            Error::invalid(
                "the connection was opened before this process was forked: call headwater.connect \
                 again here",
            )
        })
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.threads.are_here() {
            return std::mem::forget(self.value.take());
        }
        // What it cleans up in the background needs the runtime.
        let _inside = self.threads.runtime.enter();
        self.value = None;
    }
}

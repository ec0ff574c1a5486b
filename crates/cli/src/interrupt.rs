//! Runs a statement so that Ctrl-C or `SIGTERM` is heard whatever it does.
//!
//! Some of DataFusion's operators, such as a nested-loop join, compute for minutes without
//! yielding. So the statement has a thread of its own, and the signal has a runtime of its own.

use std::time::Duration;
use std::{io, thread};

use headwater::{Error, ErrorKind, Headwater};
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use crate::failure::Failure;
use crate::signals::{Interrupt, Interrupts};

/// That of a main thread.
const STACK_BYTES: usize = 8 << 20;
/// How long a cancelled statement is given to stop.
const PATIENCE: Duration = Duration::from_secs(1);

pub fn run_cancellable<F>(statement: impl FnOnce() -> F + Send + 'static) -> Result<(), Failure>
where
    F: Future<Output = Result<(), Failure>> + 'static,
{
    let runtime = Handle::current();
    let (cancel, cancelled) = oneshot::channel::<()>();
    let (finish, mut finished) = oneshot::channel::<Result<(), Failure>>();
    let run = move || {
        let work = statement();
        let outcome: Result<(), Failure> = runtime.block_on(async move {
            tokio::select! {
                biased;
                _ = cancelled => Ok(()),
                outcome = work => outcome,
            }
        });
        // Nobody listens once that time is up.
        let _ = finish.send(outcome);
    };
    let watch = async move {
        let mut interrupts = Interrupts::listen()?;
        let start_and_wait = async {
            thread::Builder::new().stack_size(STACK_BYTES).spawn(run).map_err(not_started)?;
            (&mut finished).await.map_err(|_| Error::internal("the statement panicked"))?
        };
        let interrupt = tokio::select! {
            interrupt = interrupts.next() => interrupt,
            outcome = start_and_wait => return outcome,
        };
        drop(cancel);
        let has_stopped = tokio::time::timeout(PATIENCE, finished).await.is_ok();
        Err(Failure::Interrupted { interrupt, has_stopped })
    };
    let watcher = || Builder::new_current_thread().enable_all().build().map_err(not_started);
    tokio::task::block_in_place(|| watcher()?.block_on(watch))
}

/// Flushes the realtime rows that were acknowledged, unless a second signal says not to wait.
pub async fn close_and_exit(db: &Headwater, interrupt: Interrupt) -> ! {
    let second = async {
        match Interrupts::listen() {
            Ok(mut interrupts) => interrupts.next().await,
            Err(_) => std::future::pending().await,
        }
    };
    tokio::select! {
        closed = db.close() => closed.unwrap_or_else(|error| eprintln!("Error: {error}")),
        _ = second => {}
    }
    interrupt.exit()
}

fn not_started(cause: io::Error) -> Failure {
    Error::new(ErrorKind::Resources, format!("cannot start the statement: {cause}")).into()
}

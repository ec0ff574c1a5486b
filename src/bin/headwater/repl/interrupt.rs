//! Runs a statement so that Ctrl-C or `SIGTERM` is heard whatever it does.
//!
//! Some of DataFusion's operators, such as a nested-loop join, compute for minutes without
//! yielding. So the statement has a thread of its own, and the signal has a runtime of its own.

use std::time::Duration;
use std::{io, thread};

use headwater::{Error, ErrorKind};
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use super::terminate;
use crate::shell::Failure;
use crate::signals::{Interrupt, Interrupts};

/// That of a main thread, on which scripts run.
const STACK_BYTES: usize = 8 << 20;
/// How long the prompt waits for a cancelled statement to stop.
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
        // Nobody listens once the prompt has stopped waiting.
        let _ = finish.send(outcome);
    };
    let watch = async move {
        let mut interrupts = Interrupts::listen()?;
        let start_and_wait = async {
            match thread::Builder::new().stack_size(STACK_BYTES).spawn(run) {
                Ok(_) => (&mut finished).await.unwrap_or_else(|_| Err(panicked())),
                Err(cause) => Err(not_started(cause)),
            }
        };
        let interrupt = tokio::select! {
            interrupt = interrupts.next() => interrupt,
            outcome = start_and_wait => return outcome,
        };
        drop(cancel);
        match tokio::time::timeout(PATIENCE, finished).await {
            Ok(_) => eprintln!("\nCancelled."),
            Err(_) => eprintln!("\nCancelled. It stops when its present step ends."),
        }
        if interrupt == Interrupt::Terminate {
            terminate::exit();
        }
        Ok(())
    };
    tokio::task::block_in_place(|| match Builder::new_current_thread().enable_all().build() {
        Ok(watcher) => watcher.block_on(watch),
        Err(cause) => Err(not_started(cause)),
    })
}

fn not_started(cause: io::Error) -> Failure {
    Error::new(ErrorKind::Resources, format!("cannot start the statement: {cause}")).into()
}

fn panicked() -> Failure {
    Error::new(ErrorKind::Internal, "internal error: the statement panicked").into()
}

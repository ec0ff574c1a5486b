//! The threads that read, and the channel to the task that waits for them.

use std::panic::{self, AssertUnwindSafe};
use std::{io, thread};

use headwater_base::{Error, ErrorKind, Result};
use tokio::sync::mpsc::{self, Receiver, Sender};

/// Enough to read while the last is used, and few enough to keep memory flat.
const RESULTS_AHEAD: usize = 2;

/// Starts `work` on a thread of its own. The channel closes when it ends, after its error if any.
pub fn on_thread<T: Send + 'static>(
    work: impl FnOnce(&Sender<Result<T>>) -> Result<()> + Send + 'static,
) -> Result<Receiver<Result<T>>> {
    let (sender, results) = mpsc::channel(RESULTS_AHEAD);
    let run = move || {
        // A library's panic must not close the channel as if the input had ended.
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| work(&sender)));
        if let Err(error) = outcome.unwrap_or_else(|_| Err(crash())) {
            // Failing to send means that nobody is left to tell.
            let _ = sender.blocking_send(Err(error));
        }
    };
    thread::Builder::new().name("ingest".to_owned()).spawn(run).map_err(not_started)?;
    Ok(results)
}

pub fn not_started(cause: io::Error) -> Error {
    Error::storage("start reading", cause)
}

pub fn crash() -> Error {
    Error::internal("reading the input failed")
}

pub fn abandoned() -> Error {
    Error::new(ErrorKind::Internal, "nobody is reading the input any more")
}

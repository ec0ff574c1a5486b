//! Keeps the panics of the Parquet and ORC decoders off the terminal.
//!
//! They panic on some damaged files, and the library turns that into an error that names the file.

use std::panic::{self, AssertUnwindSafe};

use futures::FutureExt;
use headwater::Error;
use parking_lot::Mutex;

const DECODERS: [&str; 4] = ["arrow-", "bytes-", "orc-rust-", "parquet-"];

static LAST: Mutex<String> = Mutex::new(String::new());

pub fn quiet_decoders() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        *LAST.lock() = panic.to_string();
        let mut folders = panic.location().into_iter().flat_map(|at| at.file().split(['/', '\\']));
        if !folders.any(|folder| DECODERS.iter().any(|name| folder.starts_with(name))) {
            print(panic);
        }
    }));
}

/// Runs the program. A panic that was kept quiet and that nothing caught becomes its error.
pub async fn contained<E: From<Error>>(run: impl Future<Output = Result<(), E>>) -> Result<(), E> {
    quiet_decoders();
    let outcome = AssertUnwindSafe(run).catch_unwind().await;
    // The runtime ends next, and a task that awaits a cancelled one may panic at that.
    panic::set_hook(Box::new(|_| {}));
    outcome.unwrap_or_else(|_| Err(Error::internal(LAST.lock()).into()))
}

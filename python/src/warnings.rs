//! The engine's warnings, for Python's `logging`.
//!
//! They wait for the end of a call, since the engine's threads must never wait for the GIL.

use std::io::{self, Write};

use parking_lot::Mutex;
use pyo3::prelude::*;

const MAX_WAITING: usize = 1000;

static WAITING: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Each write is one whole event.
struct Queue;

impl Write for Queue {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let mut waiting = WAITING.lock();
        if waiting.len() < MAX_WAITING {
            waiting.push(String::from_utf8_lossy(event).trim().to_owned());
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn collect() {
    let events =
        tracing_subscriber::fmt().with_writer(|| Queue).with_max_level(tracing::Level::WARN);
    // A forked child has its parent's already.
    let _ = events.without_time().with_target(false).with_level(false).try_init();
    WAITING.lock().clear();
}

pub fn log(py: Python<'_>) -> PyResult<()> {
    let waiting = std::mem::take(&mut *WAITING.lock());
    for warning in waiting {
        let logger = py.import("logging")?.call_method1("getLogger", ("headwater",))?;
        logger.call_method1("warning", ("%s", warning))?;
    }
    Ok(())
}

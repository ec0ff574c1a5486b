//! Ends the reading of a stream early, without losing what was taken from its pipe.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use headwater_base::Error;

use super::source::Input;

/// A request to stop, shared by its clones. The whole lines that were read by then still come out
/// as events, and [`Stop::error`] after them.
#[derive(Debug, Default, Clone)]
pub struct Stop(Arc<Flags>);

#[derive(Debug, Default)]
struct Flags {
    is_requested: AtomicBool,
    is_opening: AtomicBool,
}

impl Stop {
    pub fn request(&self) {
        self.0.is_requested.store(true, Ordering::SeqCst);
    }

    pub fn is_requested(&self) -> bool {
        self.0.is_requested.load(Ordering::SeqCst)
    }

    /// Whether the reader waits for a pipe to start. It then holds no rows, and hears no request.
    pub fn is_opening(&self) -> bool {
        self.0.is_opening.load(Ordering::SeqCst)
    }

    pub fn error() -> Error {
        Error::invalid("interrupted")
    }

    /// `open` must end before the first rows are read.
    pub(super) fn while_opening<T>(&self, input: &Input, open: impl FnOnce() -> T) -> T {
        self.0.is_opening.store(!input.is_file(), Ordering::SeqCst);
        let opened = open();
        self.0.is_opening.store(false, Ordering::SeqCst);
        opened
    }
}

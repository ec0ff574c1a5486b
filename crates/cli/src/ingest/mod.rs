//! `headwater ingest`: files and streams into a table.
//!
//! The library reads the input, and answers with a channel of events. [`load`] applies them to the
//! table, in order.

mod args;
mod history;
mod load;
mod summary;
mod table;
#[cfg(test)]
mod tests;

use std::fmt::Display;

use headwater::{Error, ErrorKind};

pub use self::args::IngestArgs;
pub use self::load::ingest;

fn invalid(message: impl Display) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

//! `headwater ingest`: files and streams in, typed Arrow batches out.
//!
//! [`read`] takes the command's arguments, the table's [`Column`]s and the offsets that the table
//! has. It answers with a channel of [`Event`]s, to be applied in order. Nothing here touches a
//! table.
//!
//! | Stage | In | Out |
//! |---|---|---|
//! | [`source`] | a file or pipe | [`rows::Rows`]: named fields of untyped cells |
//! | [`offsets`] | those rows | their offsets, and which of them the table has |
//! | [`schema`] | names and cells | the columns that they belong to, or that they need |
//! | [`convert`] | cells and a column's type | an array, and the cells that do not fit |
//! | [`reader`] | all of these | [`Chunk`]s of good rows; bad ones stop the run or are set aside |

mod args;
mod convert;
mod event;
mod json;
mod offsets;
mod reader;
mod rows;
mod schema;
mod source;
#[cfg(test)]
mod testing;

use std::fmt::Display;
use std::io;

use headwater::{Error, ErrorKind};

pub use self::args::IngestArgs;
pub use self::event::{Chunk, Event, Offsets, Skipped};
pub use self::reader::read;
pub use self::schema::{Change, Column, ValueType, create_table_sql};
pub use self::source::{is_stream, total_bytes};

fn invalid(message: impl Display) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

/// `action` completes "cannot …", as in `read orders.csv`.
fn io_error(action: impl Display, cause: &io::Error) -> Error {
    let kind = match cause.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::IsADirectory => ErrorKind::Invalid,
        _ => ErrorKind::Storage,
    };
    Error::new(kind, format!("cannot {action}: {cause}"))
}

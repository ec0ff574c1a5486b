//! Reads CSV, JSON, Parquet and change events as people write them.
//!
//! [`read`] takes the command's options, the table's columns and the offsets that the table has,
//! and answers with a channel of events, which the command applies to the table in order.
//! `query` has the same readers work for `FROM 'file'`.
//!
//! | Stage | In | Out |
//! |---|---|---|
//! | `source` | a file or pipe | `Rows`: named fields of untyped cells |
//! | `offsets` | those rows | their offsets, and which of them the table has |
//! | `schema` | names and cells | the columns that they belong to, or that they need |
//! | `convert` | cells and a column's type | an array, and the cells that do not fit |
//! | `reader` | all of these | chunks of good rows; bad ones stop the run or are set aside |

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]
#![cfg_attr(not(test), warn(clippy::disallowed_methods))]

mod convert;
mod event;
mod json;
mod offsets;
mod options;
pub mod parquet;
pub mod query;
mod reader;
mod rows;
mod schema;
mod source;
mod stop;

use std::fmt::Display;
use std::io;

use headwater_base::{Error, ErrorKind};

pub use self::convert::Zone;
pub use self::convert::{DateOrder, DecimalMark, EpochUnit};
pub use self::event::{Chunk, Event, Offsets, Skipped, Trace};
pub use self::options::{Format, Options};
pub use self::reader::{TableView, read};
pub use self::schema::find_name;
pub use self::schema::{Change, Column, Merge, ValueType, create_table_sql};
pub use self::source::{Bytes, Input, Stored, format_by_name};
pub use self::source::{is_stream, total_bytes};
pub use self::stop::Stop;

/// `action` completes "cannot …", as in `read orders.csv`.
fn io_error(action: impl Display, cause: &io::Error) -> Error {
    let kind = match cause.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::IsADirectory => ErrorKind::Invalid,
        _ => ErrorKind::Storage,
    };
    Error::new(kind, format!("cannot {action}: {cause}"))
}

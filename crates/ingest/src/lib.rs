//! Internals of `headwater`: sources and decoders of records, into a table's writer.
//!
//! Only what `headwater::ingest` re-exports is promised. Each folder uses only those above it.
//!
//! | Folder | Its job |
//! |---|---|
//! | `source` | A [`Source`] says where records and their offsets come from |
//! | `schema` | The table's columns, and which of them a field belongs to |
//! | `rows` | Named fields of untyped cells, and where each row came from |
//! | `convert` | Cells into an array of a column's type, and the type that new cells need |
//! | `decode` | A `Decoder` says what a source's records mean, as rows |
//! | `read` | Rows into chunks for the table: replays are skipped, and bad rows stop or go aside |
//! | `load` | Chunks into the writer, in one commit with their offsets |
//! | `query` | The same decoders for `FROM 'file'`, with no table in view |
//! | `frame` | The same conversions for an application's Arrow arrays |

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]
#![cfg_attr(not(test), warn(clippy::disallowed_methods))]

mod convert;
mod decode;
pub mod frame;
mod json;
mod lines;
mod load;
mod names;
mod options;
pub mod parquet;
mod problem;
pub mod query;
mod read;
mod rows;
mod schema;
mod source;
mod stop;
mod summary;
#[cfg(test)]
mod tests;

pub use self::convert::Zone;
pub use self::decode::Format;
use self::lines::{count_lines, is_line_end};
pub use self::load::{Ingest, Progress, Session};
pub use self::names::find_name;
use self::names::{column_name, is_unnamed, unnamed};
pub use self::options::{DateOrder, DecimalMark, EpochUnit, Options};
use self::problem::{Excerpt, Problem};
pub use self::schema::{Column, ValueType};
use self::source::Offset;
pub use self::source::{Content, Message, Offsets, Source, file_error};
pub use self::stop::Stop;
pub use self::summary::{Skipped, Summary};

//! What reading the input yields.

use std::collections::BTreeMap;

use datafusion::arrow::array::{BooleanArray, RecordBatch};

use super::schema::{Change, Column};
use crate::format::RowKind;

/// The next thing to do to the table.
#[derive(Debug)]
pub enum Event {
    /// Make the table: see [`create_table_sql`](super::create_table_sql). It is the first event.
    Create(Vec<Column>),
    /// Change the table, since the rows that follow need it. Files are surveyed first, so only a
    /// stream brings this after some rows.
    Alter(Vec<Change>),
    /// Write rows.
    Rows(Box<Chunk>),
}

/// Good rows, in the order of the input. There may be none, if all were skipped.
///
/// A commit may end after any chunk: the two rows of an update are never apart.
#[derive(Debug)]
pub struct Chunk {
    /// The columns that these rows mention, with the table's names, types and order. Any other
    /// column takes its default. A stream's chunks may differ in their columns.
    pub batch: RecordBatch,
    /// What each row does, or `None` if the format only inserts. A `-U` stands right before its
    /// `+U`, and may have another key. A `-U` or `-D` has its key, but NULL may stand elsewhere.
    pub kinds: Option<Vec<RowKind>>,
    /// One for each of `kinds`. Two rows may be the halves of one change only if theirs are equal.
    pub stamps: Vec<u64>,
    /// For each column of `batch`, the rows that did not mention it. They hold NULL, and take the
    /// column's default.
    pub absent: Vec<Option<BooleanArray>>,
    /// For each column of `batch`, the rows that leave its value as it is. They hold NULL, and take
    /// the value from their key's latest row, which may be earlier in this chunk. If the key has
    /// changed, that is the key of the `-U` or `-D` just before, which can end the chunk before.
    pub unchanged: Vec<Option<BooleanArray>>,
    /// What to store with the rows. Tombstones and rejected rows count too.
    pub offsets: Offsets,
    pub skipped: Skipped,
    /// How much of [`total_bytes`](super::total_bytes) has been read so far.
    pub bytes_read: u64,
}

impl Chunk {
    /// Where `batch` has a column, if it does.
    pub fn position(&self, column: &Column) -> Option<usize> {
        self.batch.schema_ref().fields().iter().position(|field| *field.name() == column.name)
    }
}

/// The last offset of each key: the values of the `--offset-key` fields, joined by `/`. Without
/// that flag the only key is the empty one.
pub type Offsets = BTreeMap<String, i64>;

/// How many records of the input gave no row.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Skipped {
    /// The table has their offsets.
    pub replayed: u64,
    /// They went to `--rejects`.
    pub rejected: u64,
    /// Tombstones, and other messages that hold no row.
    pub empty: u64,
}

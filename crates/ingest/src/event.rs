//! What reading the input yields.

use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use headwater_spec::RowKind;

use super::schema::{Change, Column};

/// The next thing to do to the table.
#[derive(Debug)]
pub enum Event {
    /// Make the table: see [`create_table_sql`](super::create_table_sql). It is the first event.
    Create(Vec<Column>),
    /// Change the table, since the rows that follow need it. Files are surveyed first, so only a
    /// stream brings this after some rows. With no changes, someone else has added columns.
    Alter(Vec<Change>),
    /// Write rows.
    Rows(Box<Chunk>),
    /// Count lines that are no records, such as titles.
    Skipped(Skipped),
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
    /// One for each of `kinds`.
    pub traces: Vec<Trace>,
    /// The key and the offset of each of `kinds`, if the input has offsets.
    pub places: Vec<(Arc<str>, i64)>,
    /// For each column of `batch`, the rows that did not mention it. They hold NULL, and take the
    /// column's default.
    pub absent: Vec<Option<BooleanArray>>,
    /// For each column of `batch`, the rows that leave its value as it is. They hold NULL, and take
    /// the value from their key's latest row, which may be earlier in this chunk. If the key has
    /// changed, that is the key of the `-U` or `-D` just before, which can end the chunk before.
    pub unchanged: Vec<Option<BooleanArray>>,
    /// For each column of `batch`, the rows whose NULL may also stand for a large value that did
    /// not change.
    pub unsure: Vec<Option<BooleanArray>>,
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

    /// The changes before this row, with offsets that stop short of it and of all later ones.
    pub fn before(&self, row: usize) -> Self {
        let mut offsets = self.offsets.clone();
        for (key, offset) in self.places.iter().skip(row) {
            if let Some(last) = offsets.get_mut(&**key) {
                *last = (offset - 1).min(*last);
            }
        }
        offsets.retain(|_, offset| *offset >= 0);
        let masks = |masks: &[Option<BooleanArray>]| {
            masks.iter().map(|mask| Some(mask.as_ref()?.slice(0, row))).collect()
        };
        Self {
            batch: self.batch.slice(0, row),
            kinds: self.kinds.as_ref().map(|kinds| kinds[..row].into()),
            traces: self.traces.iter().copied().take(row).collect(),
            places: self.places.iter().take(row).cloned().collect(),
            absent: masks(&self.absent),
            unchanged: masks(&self.unchanged),
            unsure: masks(&self.unsure),
            offsets,
            ..*self
        }
    }
}

/// What a change event tells of its row, besides the values.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Trace {
    /// Two rows may be the halves of one change only if theirs are equal.
    pub stamp: u64,
    /// Whether an old row may have zeros and defaults in place of its values outside the key.
    pub is_sketch: bool,
    /// Whether the table must have a row with this key. If it has none, the event may mean a row
    /// with another key.
    pub needs_row: bool,
}

/// The last offset of each key: the values of the `--offset-key` fields, joined by `/`, after a
/// Kafka message's topic and partition. With none of these the only key is the empty one.
pub type Offsets = BTreeMap<String, i64>;

/// How much of the input gave no row, by its reason.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Skipped {
    /// The table has their offsets.
    pub replayed: u64,
    /// They went to `--rejects`.
    pub rejected: u64,
    /// Tombstones, and other messages that hold no row.
    pub empty: u64,
    /// Events of tables that `--source-table` does not name.
    pub foreign: u64,
    /// Lines above the header.
    pub titles: u64,
    /// Headers after the first, where files were joined.
    pub headers: u64,
    /// Empty lines, and lines of only empty fields.
    pub blank: u64,
    /// Comments and code fences.
    pub comments: u64,
    /// Values of a data frame's index, which only number their rows.
    pub row_numbers: u64,
}

impl AddAssign for Skipped {
    fn add_assign(&mut self, more: Self) {
        self.replayed += more.replayed;
        self.rejected += more.rejected;
        self.empty += more.empty;
        self.foreign += more.foreign;
        self.titles += more.titles;
        self.headers += more.headers;
        self.blank += more.blank;
        self.comments += more.comments;
        self.row_numbers += more.row_numbers;
    }
}

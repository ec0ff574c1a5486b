//! Rows as a decoder found them: fields of untyped cells, and where each row came from.

mod cell;
mod change;
mod origin;
mod values;

use std::borrow::Cow;
use std::mem;
use std::ops::Range;

use headwater_spec::RowKind;

pub use self::cell::{Cell, Kind};
pub use self::change::{Change, Layout, SourceTable};
pub use self::origin::{Block, Origin, Place};
pub use self::values::{Cells, Values};
use crate::schema::ValueType;
use crate::{Problem, Skipped};

#[derive(Debug)]
pub struct Field {
    /// The name of its column, which the table may not have yet.
    pub name: String,
    pub values: Values,
    /// The type that the input gives it, where the input has a schema.
    pub declared: Option<ValueType>,
}

/// What becomes of a row.
#[derive(Debug, Clone, PartialEq, Eq, derive_more::From)]
pub enum Status {
    Keep,
    /// The table has it already.
    Replayed,
    /// It stands for a message with no row, such as a tombstone, whose offset still counts.
    Empty,
    /// It is an event of a table that was not asked for.
    Foreign,
    /// It stands for the source's `TRUNCATE`, which stops the run.
    Truncate,
    /// It stops the run, unless `--rejects` takes it.
    #[from(Problem)]
    Bad(Box<Problem>),
    /// It stops the run, as it puts the rows after it in doubt.
    Fatal(Box<Problem>),
}

impl Status {
    pub fn fatal(problem: Problem) -> Self {
        Self::Fatal(Box::new(problem))
    }
}

/// A run of the input's rows. Every list in it has an entry for each row, whatever its status.
#[derive(Debug, Default)]
pub struct Rows {
    pub origin: Origin,
    pub statuses: Vec<Status>,
    /// It is empty if the format only inserts.
    pub changes: Vec<Change>,
    pub fields: Vec<Field>,
    /// The cells of each of [`Target::offset_fields`](crate::schema::Target::offset_fields).
    pub offset_fields: Vec<Cells>,
    /// The topic and the partition in `kcat`'s envelopes, where offsets or change events need them.
    pub kafka: Option<[Cells; 2]>,
    /// The lines between the rows.
    pub skipped: Skipped,
    /// Whether a JSON row has a key that the table had no column for.
    pub has_unknown: bool,
}

impl Rows {
    /// The topic and the partition of a row that came in a message of Kafka's.
    pub fn kafka_place(&self, row: usize) -> Option<[Cow<'_, str>; 2]> {
        let [topic, partition] = self.kafka.as_ref()?.each_ref().map(|cells| cells.get(row));
        topic.has_value().then_some([topic.text, partition.text])
    }

    /// The first row that is sure to stop the run. Those after it lose their say in the columns.
    pub fn end_at_fatal(&mut self) -> Option<usize> {
        let is_fatal = |status: &Status| matches!(status, Status::Fatal(_) | Status::Truncate);
        let first = self.statuses.iter().position(is_fatal);
        first.inspect(|first| self.statuses[first + 1..].fill(Status::Empty))
    }

    pub fn len(&self) -> usize {
        self.statuses.len()
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| field.name == name)
    }

    pub fn is_kept(&self, row: usize) -> bool {
        matches!(self.statuses[row], Status::Keep)
    }

    /// The rows of each record of the input: one, or the two of an update.
    pub fn records(&self) -> Vec<Range<usize>> {
        let is_last = |row: &usize| {
            self.changes.get(*row).is_none_or(|change| change.kind != RowKind::UpdateBefore)
        };
        let (mut start, last_rows) = (0, (0..self.len()).filter(is_last));
        last_rows.map(|last| mem::replace(&mut start, last + 1)..last + 1).collect()
    }

    /// Marks a row as bad. Its first problem is the one that is reported.
    pub fn refuse(&mut self, row: usize, problem: impl FnOnce() -> Problem) {
        if self.is_kept(row) {
            self.statuses[row] = problem().into();
        }
    }
}

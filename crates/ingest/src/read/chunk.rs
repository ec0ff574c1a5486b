//! The good rows of a piece, as the table gets them.

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::FilterBuilder;
use arrow::datatypes::Schema;
use headwater_base::Result;
use headwater_spec::batch_of;
use itertools::Itertools;

use super::columns::Typed;
use super::rejects::Selection;
use crate::rows::{Change, Kind};
use crate::schema::Column;
use crate::{Offset, Offsets, Skipped};

/// Good rows, in the order of the input. There may be none, if all were skipped.
///
/// A commit may end after any chunk: the two rows of an update are never apart.
#[derive(Debug)]
pub struct Chunk {
    /// The columns that these rows mention, with the table's names, types and order. Any other
    /// column takes its default. A stream's chunks may differ in their columns.
    pub batch: RecordBatch,
    /// For each of those, its [`Typed::kinds`].
    kinds: Vec<Vec<Kind>>,
    /// What each row does. It is empty if the format only inserts.
    pub changes: Vec<Change>,
    /// What to store with the rows. Tombstones and rejected rows count too.
    pub offsets: Offsets,
    pub skipped: Skipped,
    /// How much of all sources has been read so far.
    pub bytes_read: u64,
}

impl Chunk {
    /// The selected rows, with the `values` of each of `columns`. It has no offsets yet.
    pub fn new(
        columns: &[Column],
        values: Vec<Option<Typed>>,
        changes: Vec<Change>,
        Selection { kept, skipped, .. }: &Selection,
    ) -> Result<Self> {
        let filter = FilterBuilder::new(&BooleanArray::from(kept.clone())).optimize().build();
        let present = columns.iter().zip(values).filter_map(|(c, typed)| Some((c.field(), typed?)));
        let (fields, values): (Vec<_>, Vec<_>) = present.unzip();
        let arrays = values.iter().map(|typed| filter.filter(&typed.array)).try_collect()?;
        let batch = batch_of(Schema::new(fields).into(), arrays, filter.count())?;
        let kinds = values.into_iter().map(|typed| only(kept, typed.kinds)).collect();
        let (changes, offsets) = (only(kept, changes), Offsets::new());
        Ok(Self { batch, kinds, changes, offsets, skipped: *skipped, bytes_read: 0 })
    }

    /// Where `batch` has a column, if it does.
    pub fn position(&self, column: &Column) -> Option<usize> {
        self.batch.schema_ref().fields().iter().position(|field| *field.name() == column.name)
    }

    /// Whether a NULL in `batch` stands for a value that is absent, unchanged or unsure.
    pub fn is(&self, kind: Kind, column: usize, row: usize) -> bool {
        self.kinds[column].get(row) == Some(&kind)
    }

    /// The rows in which a column takes its default, if there are any.
    pub fn absent(&self, column: usize) -> Option<BooleanArray> {
        let kinds = &self.kinds[column];
        kinds.contains(&Kind::Absent).then(|| kinds.iter().map(|k| *k == Kind::Absent).collect())
    }

    /// Keeps the changes before this row, with offsets that stop short of it and of all later ones.
    pub fn truncate(&mut self, row: usize) {
        for Offset { key, value } in self.changes.drain(row..).filter_map(|change| change.offset) {
            self.offsets.entry(key.to_string()).and_modify(|last| *last = (value - 1).min(*last));
        }
        self.offsets.retain(|_, offset| *offset >= 0);
        self.batch = self.batch.slice(0, row);
        self.kinds.iter_mut().for_each(|kinds| kinds.truncate(row));
    }
}

fn only<T>(kept: &[bool], all: Vec<T>) -> Vec<T> {
    all.into_iter().zip(kept).filter_map(|(one, is_kept)| is_kept.then_some(one)).collect()
}

//! The values that a chunk's events leave out.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::util::display::array_value_to_string;
use headwater_base::{Error, Result, Subject};
use headwater_spec::RowKind;
use itertools::Itertools;

use crate::load::table::Table;
use crate::read::Chunk;
use crate::rows::Kind;

/// Half of PostgreSQL's limit, since sizes here are only estimates of those there.
const ROW_LIMIT: usize = 1000;

pub struct Gaps<'a> {
    pub table: &'a Table,
    /// The chunk's rows, in all the table's columns.
    pub rows: &'a RecordBatch,
    chunk: &'a Chunk,
    /// Where the chunk has each of the table's columns.
    positions: Vec<Option<usize>>,
}

impl<'a> Gaps<'a> {
    pub fn new(table: &'a Table, chunk: &'a Chunk, rows: &'a RecordBatch) -> Self {
        let positions = table.columns.iter().map(|column| chunk.position(column)).collect();
        Self { table, rows, chunk, positions }
    }

    pub fn has(&self, column: usize, row: usize) -> bool {
        let at = self.positions[column];
        if !self.chunk.changes[row].retracts() {
            return at.is_some_and(|at| self.chunk.is(Kind::Unchanged, at, row));
        }
        // Not in `rows`, where a default may have taken the place of what was left out.
        !self.table.columns[column].key
            && at.is_none_or(|at| self.chunk.batch.column(at).is_null(row))
    }

    /// Whether an old row's value may be a stand-in, so that the stored one is better. A sum must
    /// lose only what the event takes back.
    pub fn is_stand_in(&self, column: usize, row: usize) -> bool {
        let column = &self.table.columns[column];
        self.chunk.changes[row].is_partial && !column.key && !column.is_aggregated
    }

    /// The columns whose NULL may also stand for a large value that did not change.
    pub fn unsure(&self, row: usize) -> impl Iterator<Item = usize> {
        let is_unsure = move |at: usize| self.chunk.is(Kind::Unsure, at, row);
        self.positions.iter().positions(move |at| at.is_some_and(is_unsure))
    }

    pub fn needs_earlier_row(&self, row: usize) -> bool {
        let (change, is_last) = (&self.chunk.changes[row], row + 1 == self.rows.num_rows());
        let has_any = |row| (0..self.positions.len()).any(|column| self.has(column, row));
        // The next row, which may be in the next chunk, can move a retracted one to another key.
        has_any(row)
            || change.is_partial
            || change.needs_row
            || change.kind == RowKind::UpdateAfter && self.unsure(row).next().is_some()
            || change.retracts() && (is_last || has_any(row + 1))
    }

    /// Refuses a NULL that may stand for the value in `earlier`, as that is large.
    pub fn check_null(&self, row: usize, column: usize, earlier: &[ArrayRef]) -> Result<()> {
        if !may_be_withheld(earlier, column)? {
            return Ok(());
        }
        let (key, table) = (self.key(row), &self.table.name);
        let name = &self.table.columns[column].name;
        let message = format!(
            "an update of the row {key} of table {table} has null for column \"{name}\", whose \
             value is large. Debezium sends that too if the value did not change. Set REPLICA \
             IDENTITY FULL on the source table. If it is NULL there, make it so here with UPDATE \
             and run again, or else load a new snapshot"
        );
        Err(Error::invalid(message).about(Subject::Column, name).about(Subject::Table, table))
    }

    pub fn no_such_key(&self, row: usize) -> Error {
        let (key, table) = (self.key(row), &self.table.name);
        let message = format!(
            "an event changes the row {key}, which table {table} does not have. The table's key \
             has a column that the source's may lack, and the event does not give its old value, \
             so it may mean another row: set REPLICA IDENTITY FULL on the source table, and load a \
             snapshot"
        );
        Error::invalid(message).about(Subject::Table, table)
    }

    pub fn no_earlier_row(&self, row: usize, column: usize) -> Error {
        let (key, table) = (self.key(row), &self.table.name);
        let name = &self.table.columns[column].name;
        let message = format!(
            "an event leaves column \"{name}\" unchanged, but table {table} has no earlier row for \
             its key {key}: load a snapshot first, or set REPLICA IDENTITY FULL"
        );
        Error::invalid(message).about(Subject::Column, name).about(Subject::Table, table)
    }

    /// As in `(day = 2024-01-31, id = 7)`.
    fn key(&self, row: usize) -> String {
        let key = self.table.columns.iter().zip(self.rows.columns()).filter(|(c, _)| c.key);
        let text = |values| array_value_to_string(values, row).unwrap_or_default();
        let mut parts = key.map(|(c, values)| format!("{} = {:.80}", c.name, text(values)));
        format!("({})", parts.join(", "))
    }
}

/// Whether PostgreSQL may keep a value outside its `row`, and so leave it out of an update's event.
/// It moves values out, the largest first, until the row is under about 2 kB.
fn may_be_withheld(row: &[ArrayRef], column: usize) -> Result<bool> {
    let own = size(&row[column])?;
    if own == 0 {
        return Ok(false);
    }
    // Larger values have gone by the time that it is this one's turn.
    let sizes = row.iter().map(|value| Ok(size(value)?.min(own)));
    Ok(sizes.sum::<Result<usize>>()? >= ROW_LIMIT)
}

fn size(value: &ArrayRef) -> Result<usize> {
    if value.is_null(0) {
        return Ok(0);
    }
    let elements = value.as_list_opt::<i32>().map_or(0, |list| list.value(0).len());
    Ok(array_value_to_string(value, 0)?.len().max(8 * elements))
}

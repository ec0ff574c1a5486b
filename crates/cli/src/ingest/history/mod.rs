//! Completes change events from the rows that their keys had before.
//!
//! An update may leave a large value out because it did not change, and a delete may have only its
//! key. The earlier row is in the same chunk, among the rows not yet committed, or in the table.

mod large;
mod uncommitted;

use std::collections::HashMap;

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch};
use datafusion::arrow::compute::{filter_record_batch, interleave};
use datafusion::arrow::row::{Row, RowConverter, Rows, SortField};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::logical_expr::{ident, lit};
use datafusion::scalar::ScalarValue;
use futures::TryStreamExt;
use headwater::{Error, Headwater, Result, RowKind};
use headwater_ingest::{Chunk, Merge, Trace};
use itertools::Itertools;

use self::uncommitted::Uncommitted;
use super::invalid;
use super::table::Table;

/// A batch of [`Earlier::batches`], and a row in it.
type Place = (usize, usize);

type Step = (RowKind, Trace);

/// The first batch is the chunk itself.
const OWN: usize = 0;
/// The second has one row, which stands in for a row that the table does not have.
const NOTHING: Place = (1, 0);

pub struct History {
    key: Vec<usize>,
    converter: RowConverter,
    blank: RecordBatch,
    /// `None` for a realtime table, which shows each row at once.
    uncommitted: Option<Uncommitted>,
    /// The `-U` or `-D` that ended the last chunk, and the row that it took away, if there was one.
    retracted: Option<(Step, Option<RecordBatch>)>,
}

/// An event that cannot be applied.
pub struct Stuck {
    /// Where its change starts in the chunk.
    pub row: usize,
    pub error: Error,
}

/// The rows that one chunk draws on.
struct Earlier<'a> {
    batches: Vec<RecordBatch>,
    latest: HashMap<Row<'a>, Place>,
}

/// The values that a chunk's events leave out.
struct Gaps<'a> {
    table: &'a Table,
    rows: &'a RecordBatch,
    kinds: &'a [RowKind],
    chunk: &'a Chunk,
    /// Where the chunk has each of the table's columns.
    positions: Vec<Option<usize>>,
}

fn is_in(mask: &Option<BooleanArray>, row: usize) -> bool {
    mask.as_ref().is_some_and(|mask| mask.value(row))
}

fn retracts(kind: RowKind) -> bool {
    matches!(kind, RowKind::UpdateBefore | RowKind::Delete)
}

/// Whether a row may be the one that was just retracted, under another key. Being next is not
/// enough, since the partitions of a topic arrive mixed.
fn continues((retraction, trace): Step, (next, next_trace): Step) -> bool {
    use RowKind as K;
    trace.stamp == next_trace.stamp
        && matches!((retraction, next), (K::UpdateBefore, K::UpdateAfter) | (K::Delete, K::Insert))
}

impl History {
    pub fn new(table: &Table, is_realtime: bool) -> Result<Self> {
        let key = table.columns.iter().positions(|column| column.key).collect_vec();
        let fields =
            key.iter().map(|at| SortField::new(table.columns[*at].value_type.arrow.clone()));
        let blank = table.columns.iter().map(|column| match column.nullable {
            true => ScalarValue::try_new_null(&column.value_type.arrow)?.to_array(),
            false => ScalarValue::new_default(&column.value_type.arrow)?.to_array(),
        });
        Ok(Self {
            converter: RowConverter::new(fields.collect())?,
            key,
            blank: RecordBatch::try_new(table.schema.clone(), blank.try_collect()?)?,
            uncommitted: (!is_realtime).then(|| Uncommitted::new(&table.schema)).transpose()?,
            retracted: None,
        })
    }

    /// Forgets the rows that the table now has.
    pub fn committed(&mut self) -> Result<()> {
        self.uncommitted.as_ref().map_or(Ok(()), Uncommitted::clear)
    }

    /// `rows`, which are the chunk's in all the table's columns, with their gaps filled.
    pub async fn complete(
        &mut self,
        db: &Headwater,
        table: &Table,
        chunk: &Chunk,
        rows: RecordBatch,
    ) -> Result<Result<RecordBatch, Stuck>> {
        let Some(kinds) = chunk.kinds.as_ref().filter(|kinds| !kinds.is_empty()) else {
            return Ok(Ok(rows));
        };
        let positions = table.columns.iter().map(|column| chunk.position(column)).collect();
        let gaps = Gaps { table, rows: &rows, kinds, chunk, positions };
        let keys = self.keys(&rows)?;
        let mut earlier = self.earlier(db, &gaps, &keys).await?;
        let mut retracted =
            self.retracted.clone().map(|(step, row)| (step, row.map(|row| (earlier.add(row), 0))));

        let mut picks: Vec<Vec<Place>> = vec![Vec::new(); table.columns.len()];
        for (row, kind) in kinds.iter().copied().enumerate() {
            let step = (kind, chunk.traces[row]);
            let first_half = retracted.filter(|(retraction, _)| continues(*retraction, step));
            let is_whole = match first_half {
                Some(((_, trace), _)) => !trace.is_sketch,
                None => kind == RowKind::Insert,
            };
            let source = match first_half {
                Some((_, Some(place))) => Some(place),
                _ => earlier.latest.get(&keys.row(row)).copied().filter(|place| *place != NOTHING),
            };
            let is_second = first_half.is_some();
            let stuck = |error| Ok(Err(Stuck { row: row.saturating_sub(is_second.into()), error }));
            match source {
                None if step.1.needs_row => return stuck(no_such_key(table, &rows, row)),
                Some(source) if !is_whole && gaps.is_unsure(row) => {
                    if let Err(error) = gaps.check_nulls(row, &earlier.row(source, &picks)) {
                        return stuck(error);
                    }
                }
                _ => {}
            }
            for (column, picks) in picks.iter_mut().enumerate() {
                let is_replaced = || source.is_some() && gaps.is_sketched(column, row);
                picks.push(match source {
                    _ if !gaps.has(column, row) && !is_replaced() => (OWN, row),
                    Some((OWN, row)) => picks[row],
                    Some(place) => place,
                    None if retracts(kind) => NOTHING,
                    None => return stuck(no_earlier_row(table, &rows, row, column)),
                });
            }
            retracted = retracts(kind).then_some((step, source));
            earlier.latest.insert(keys.row(row), if retracts(kind) { NOTHING } else { (OWN, row) });
        }

        earlier.batches[OWN] = earlier.gather(&picks)?;
        let Earlier { mut batches, latest } = earlier;
        let row_at = |(batch, row): Place| batches[batch].slice(row, 1);
        self.retracted = retracted.map(|(step, source)| (step, source.map(row_at)));
        if let Some(uncommitted) = &self.uncommitted {
            let deleted = latest.iter().filter(|(_, place)| **place == NOTHING);
            uncommitted.delete(deleted.map(|(key, _)| *key))?;
            let written = latest.into_iter().filter(|(_, (batch, _))| *batch == OWN);
            uncommitted
                .insert(&batches[OWN], written.map(|(key, (_, row))| (key, row)).sorted())?;
        }
        Ok(Ok(batches.swap_remove(OWN)))
    }

    /// Looks up the rows from before the chunk that its gaps may need.
    async fn earlier<'a>(
        &self,
        db: &Headwater,
        gaps: &Gaps<'_>,
        keys: &'a Rows,
    ) -> Result<Earlier<'a>> {
        let batches = vec![gaps.rows.clone(), self.blank.clone()];
        let mut earlier = Earlier { batches, latest: HashMap::new() };
        let wanted = (0..keys.num_rows()).filter(|row| gaps.needs_earlier_row(*row));
        let mut wanted: HashMap<&[u8], usize> = wanted.map(|r| (keys.row(r).data(), r)).collect();
        let mut note = |wanted: &mut HashMap<&[u8], usize>, batch: RecordBatch| -> Result<()> {
            let own = self.keys(&batch)?.iter().map(|key| wanted.remove(key.data())).collect_vec();
            let is_wanted: BooleanArray = own.iter().map(|row| Some(row.is_some())).collect();
            let batch = earlier.add(filter_record_batch(&batch, &is_wanted)?);
            let found = own.into_iter().flatten().zip(0..);
            earlier.latest.extend(found.map(|(own, row)| (keys.row(own), (batch, row))));
            Ok(())
        };
        if let Some(uncommitted) = &self.uncommitted {
            let found = uncommitted.get(wanted.values().map(|row| keys.row(*row)))?;
            note(&mut wanted, found)?;
            for key in wanted.keys().copied().collect_vec() {
                if uncommitted.is_deleted(key)? {
                    wanted.remove(key);
                }
            }
        }
        if wanted.is_empty() {
            return Ok(earlier);
        }
        // The table may have more columns by now.
        let columns = gaps.table.columns.iter().map(|column| ident(&column.name));
        let mut stored = db.context().table(gaps.table.name.clone()).await?.select(columns)?;
        for column in &self.key {
            let value = |row: &usize| ScalarValue::try_from_array(gaps.rows.column(*column), *row);
            let values: Vec<_> = wanted.values().map(value).try_collect()?;
            let values = values.into_iter().unique().map(lit).collect();
            stored =
                stored.filter(ident(&gaps.table.columns[*column].name).in_list(values, false))?;
        }
        let mut stored = stored.execute_stream().await?;
        while let Some(batch) = stored.try_next().await? {
            note(&mut wanted, batch)?;
        }
        Ok(earlier)
    }

    fn keys(&self, rows: &RecordBatch) -> Result<Rows> {
        Ok(self.converter.convert_columns(rows.project(&self.key)?.columns())?)
    }
}

impl Earlier<'_> {
    fn add(&mut self, batch: RecordBatch) -> usize {
        self.batches.push(batch);
        self.batches.len() - 1
    }

    /// The values of a row. One of the chunk's own has them from where `picks` says.
    fn row(&self, place: Place, picks: &[Vec<Place>]) -> Vec<ArrayRef> {
        let value = |(column, picks): (usize, &Vec<Place>)| {
            let (batch, row) = if place.0 == OWN { picks[place.1] } else { place };
            self.batches[batch].column(column).slice(row, 1)
        };
        picks.iter().enumerate().map(value).collect()
    }

    /// The chunk, with each column's values taken from these places.
    fn gather(&self, picks: &[Vec<Place>]) -> Result<RecordBatch> {
        let column = |(column, picks): (usize, &Vec<Place>)| {
            if picks.iter().zip(0..).all(|(pick, row)| *pick == (OWN, row)) {
                return Ok(self.batches[OWN].column(column).clone());
            }
            interleave(&self.batches.iter().map(|b| b.column(column).as_ref()).collect_vec(), picks)
        };
        let columns = picks.iter().enumerate().map(column).try_collect()?;
        Ok(RecordBatch::try_new(self.batches[OWN].schema(), columns)?)
    }
}

impl Gaps<'_> {
    fn has(&self, column: usize, row: usize) -> bool {
        match (self.positions[column], retracts(self.kinds[row])) {
            (Some(at), false) => is_in(&self.chunk.unchanged[at], row),
            // Not in `rows`, where a default may have taken the place of what was left out.
            (Some(at), true) => {
                !self.table.columns[column].key && self.chunk.batch.column(at).is_null(row)
            }
            (None, is_retraction) => is_retraction && !self.table.columns[column].key,
        }
    }

    /// Whether an old row's value may be a stand-in, so that the stored one is better. A sum must
    /// lose only what the event takes back.
    fn is_sketched(&self, column: usize, row: usize) -> bool {
        let column = &self.table.columns[column];
        self.chunk.traces[row].is_sketch && !column.key && column.merge != Merge::Aggregate
    }

    fn is_unsure(&self, row: usize) -> bool {
        self.chunk.unsure.iter().any(|mask| is_in(mask, row))
    }

    /// Refuses a NULL that may stand for the value in `earlier`, as that is large.
    fn check_nulls(&self, row: usize, earlier: &[ArrayRef]) -> Result<()> {
        for (column, at) in self.positions.iter().enumerate() {
            if at.is_some_and(|at| is_in(&self.chunk.unsure[at], row))
                && large::may_be_withheld(earlier, column)?
            {
                return Err(invalid(format!(
                    "an update of the row {} of table {} has null for column \"{}\", whose value is \
                     large. Debezium sends that too if the value did not change. Set REPLICA \
                     IDENTITY FULL on the source table. If it is NULL there, make it so here with \
                     UPDATE and run again, or else load a new snapshot",
                    key_text(self.table, self.rows, row),
                    self.table.name,
                    self.table.columns[column].name,
                )));
            }
        }
        Ok(())
    }

    fn needs_earlier_row(&self, row: usize) -> bool {
        let (kind, trace) = (self.kinds[row], self.chunk.traces[row]);
        let has_any = |row| (0..self.positions.len()).any(|column| self.has(column, row));
        // The next row, which may be in the next chunk, can move a retracted one to another key.
        has_any(row)
            || trace.is_sketch
            || trace.needs_row
            || kind == RowKind::UpdateAfter && self.is_unsure(row)
            || retracts(kind) && (row + 1 == self.kinds.len() || has_any(row + 1))
    }
}

/// A row's key, as in `(day = 2024-01-31, id = 7)`.
fn key_text(table: &Table, rows: &RecordBatch, row: usize) -> String {
    let key = table.columns.iter().zip(rows.columns()).filter(|(column, _)| column.key);
    let mut parts = key.map(|(column, values)| {
        format!("{} = {:.80}", column.name, array_value_to_string(values, row).unwrap_or_default())
    });
    format!("({})", parts.join(", "))
}

fn no_such_key(table: &Table, rows: &RecordBatch, row: usize) -> Error {
    invalid(format!(
        "an event changes the row {}, which table {} does not have. The table's key has a column \
         that the source's may lack, and the event does not give its old value, so it may mean \
         another row: set REPLICA IDENTITY FULL on the source table, and load a snapshot",
        key_text(table, rows, row),
        table.name
    ))
}

fn no_earlier_row(table: &Table, rows: &RecordBatch, row: usize, column: usize) -> Error {
    invalid(format!(
        "an event leaves column \"{}\" unchanged, but table {} has no earlier row for its key {}: \
         load a snapshot first, or set REPLICA IDENTITY FULL",
        table.columns[column].name,
        table.name,
        key_text(table, rows, row)
    ))
}

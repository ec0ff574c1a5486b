//! Completes change events from the rows that their keys had before.
//!
//! An update may leave a large value out because it did not change, and a delete may have only its
//! key. The earlier row is in the same chunk, among the rows not yet committed, or in the table.

mod uncommitted;

use std::collections::HashMap;

use datafusion::arrow::array::{Array, BooleanArray, RecordBatch};
use datafusion::arrow::compute::{filter_record_batch, interleave};
use datafusion::arrow::row::{Row, RowConverter, Rows, SortField};
use datafusion::logical_expr::{ident, lit};
use datafusion::scalar::ScalarValue;
use futures::TryStreamExt;
use headwater::ingest::Chunk;
use headwater::{Error, Headwater, Result, RowKind};
use itertools::Itertools;

use self::uncommitted::Uncommitted;
use super::invalid;
use super::table::Table;

/// A batch of [`Earlier::batches`], and a row in it.
type Place = (usize, usize);

/// A row's kind, and its stamp.
type Step = (RowKind, u64);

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

fn retracts(kind: RowKind) -> bool {
    matches!(kind, RowKind::UpdateBefore | RowKind::Delete)
}

/// Whether a row may be the one that was just retracted, under another key. Being next is not
/// enough, since the partitions of a topic arrive mixed.
fn continues((retraction, stamp): Step, (next, next_stamp): Step) -> bool {
    use RowKind as K;
    stamp == next_stamp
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
    ) -> Result<RecordBatch> {
        let Some(kinds) = chunk.kinds.as_ref().filter(|kinds| !kinds.is_empty()) else {
            return Ok(rows);
        };
        let positions = table.columns.iter().map(|column| chunk.position(column)).collect();
        let gaps = Gaps { table, rows: &rows, kinds, chunk, positions };
        let keys = self.keys(&rows)?;
        let mut earlier = self.earlier(db, &gaps, &keys).await?;
        let mut retracted =
            self.retracted.take().map(|(step, row)| (step, row.map(|row| (earlier.add(row), 0))));

        let mut picks: Vec<Vec<Place>> = vec![Vec::new(); table.columns.len()];
        for (row, kind) in kinds.iter().copied().enumerate() {
            let step = (kind, chunk.stamps[row]);
            let source = match retracted {
                Some((retraction, Some(place))) if continues(retraction, step) => Some(place),
                _ => earlier.latest.get(&keys.row(row)).copied().filter(|place| *place != NOTHING),
            };
            for (column, picks) in picks.iter_mut().enumerate() {
                picks.push(match source {
                    _ if !gaps.has(column, row) => (OWN, row),
                    Some((OWN, row)) => picks[row],
                    Some(place) => place,
                    None if retracts(kind) => NOTHING,
                    None => return Err(no_earlier_row(table, column)),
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
        Ok(batches.swap_remove(OWN))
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
        let mut stored = db.context().table(gaps.table.name.clone()).await?;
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
        let is_in = |mask: &Option<BooleanArray>| mask.as_ref().is_some_and(|mask| mask.value(row));
        match (self.positions[column], retracts(self.kinds[row])) {
            (Some(at), false) => is_in(&self.chunk.unchanged[at]),
            // Not in `rows`, where a default may have taken the place of what was left out.
            (Some(at), true) => {
                !self.table.columns[column].key && self.chunk.batch.column(at).is_null(row)
            }
            (None, is_retraction) => is_retraction && !self.table.columns[column].key,
        }
    }

    fn needs_earlier_row(&self, row: usize) -> bool {
        let has_any = |row| (0..self.positions.len()).any(|column| self.has(column, row));
        // The next row, which may be in the next chunk, can move a retracted one to another key.
        has_any(row)
            || retracts(self.kinds[row]) && (row + 1 == self.kinds.len() || has_any(row + 1))
    }
}

fn no_earlier_row(table: &Table, column: usize) -> Error {
    invalid(format!(
        "an event leaves column \"{}\" unchanged, but table {} has no earlier row for its key: \
         load a snapshot first, or set REPLICA IDENTITY FULL",
        table.columns[column].name, table.name
    ))
}

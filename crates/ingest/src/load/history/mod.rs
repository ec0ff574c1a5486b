//! Completes change events from the rows that their keys had before.
//!
//! An update may leave a large value out because it did not change, and a delete may have only its
//! key. The earlier row is in the same chunk, among the rows not yet committed, or in the table.

mod gaps;
mod uncommitted;

use std::collections::HashMap;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::compute::{filter_record_batch, interleave};
use arrow::row::{Row, RowConverter, Rows, SortField};
use datafusion::logical_expr::{ident, lit};
use datafusion::scalar::ScalarValue;
use futures::TryStreamExt;
use headwater_base::{Error, Result};
use headwater_spec::RowKind;
use itertools::Itertools;

use self::gaps::Gaps;
use self::uncommitted::{CACHE_KIB, Uncommitted};
use super::Session;
use super::table::Table;
use crate::read::Chunk;
use crate::rows::Change;

/// A batch of [`Earlier::batches`], and a row in it.
type Slot = (usize, usize);

/// The first batch is the chunk itself.
const OWN: usize = 0;
/// The second has one row, which stands in for a row that the table does not have.
const NOTHING: Slot = (1, 0);

pub struct History {
    key: Vec<usize>,
    converter: RowConverter,
    blank: RecordBatch,
    /// `None` for a realtime table, which shows each row at once.
    uncommitted: Option<Uncommitted>,
    /// The `-U` or `-D` that ended the last chunk, and the row that it took away, if there was one.
    retracted: Option<(Change, Option<RecordBatch>)>,
}

/// An event that cannot be applied.
pub struct BadEvent {
    /// Where its change starts in the chunk.
    pub row: usize,
    pub error: Error,
}

/// The rows that one chunk draws on.
struct Earlier<'a> {
    batches: Vec<RecordBatch>,
    latest: HashMap<Row<'a>, Slot>,
}

/// Whether a row may be the one that was just retracted, under another key. Being next is not
/// enough, since the partitions of a topic arrive mixed.
fn continues(retraction: &Change, next: &Change) -> bool {
    let is_delete = retraction.kind == RowKind::Delete;
    let second = if is_delete { RowKind::Insert } else { RowKind::UpdateAfter };
    retraction.pair_id == next.pair_id && next.kind == second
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
        let uncommitted = || Uncommitted::new(&table.schema, CACHE_KIB);
        Ok(Self {
            converter: RowConverter::new(fields.collect())?,
            key,
            blank: RecordBatch::try_new(table.schema.clone(), blank.try_collect()?)?,
            uncommitted: (!is_realtime).then(uncommitted).transpose()?,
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
        session: &dyn Session,
        table: &Table,
        chunk: &Chunk,
        rows: RecordBatch,
    ) -> Result<Result<RecordBatch, BadEvent>> {
        if chunk.changes.is_empty() {
            return Ok(Ok(rows));
        }
        let gaps = Gaps::new(table, chunk, &rows);
        let keys = self.converter.convert_columns(rows.project(&self.key)?.columns())?;
        let mut earlier = self.earlier(session, &gaps, &keys).await?;
        let retracted = self.retracted.as_ref();
        let mut retracted =
            retracted.map(|(last, row)| (last, row.clone().map(|row| (earlier.add(row), 0))));

        let mut picks: Vec<Vec<Slot>> = vec![Vec::new(); table.columns.len()];
        for (row, change) in chunk.changes.iter().enumerate() {
            let first_half = retracted.filter(|(retraction, _)| continues(retraction, change));
            let is_whole =
                first_half.map_or(change.kind == RowKind::Insert, |(old, _)| !old.is_partial);
            let source = match first_half {
                Some((_, Some(slot))) => Some(slot),
                _ => earlier.latest.get(&keys.row(row)).copied().filter(|slot| *slot != NOTHING),
            };
            let start = row.saturating_sub(first_half.is_some().into());
            let bad = |error| Ok(Err(BadEvent { row: start, error }));
            match source {
                None if change.needs_row => return bad(gaps.no_such_key(row)),
                Some(source) if !is_whole => {
                    let check = |column| gaps.check_null(row, column, &earlier.row(source, &picks));
                    if let Err(error) = gaps.unsure(row).try_for_each(check) {
                        return bad(error);
                    }
                }
                _ => {}
            }
            for (column, picks) in picks.iter_mut().enumerate() {
                let is_replaced = || source.is_some() && gaps.is_stand_in(column, row);
                picks.push(match source {
                    _ if !gaps.has(column, row) && !is_replaced() => (OWN, row),
                    Some((OWN, row)) => picks[row],
                    Some(slot) => slot,
                    None if change.retracts() => NOTHING,
                    None => return bad(gaps.no_earlier_row(row, column)),
                });
            }
            retracted = change.retracts().then_some((change, source));
            let latest = if change.retracts() { NOTHING } else { (OWN, row) };
            earlier.latest.insert(keys.row(row), latest);
        }

        earlier.batches[OWN] = earlier.gather(&picks)?;
        let Earlier { mut batches, latest } = earlier;
        let row_at = |(batch, row): Slot| batches[batch].slice(row, 1);
        self.retracted = retracted.map(|(last, source)| (last.clone(), source.map(row_at)));
        if let Some(uncommitted) = &self.uncommitted {
            let changed = latest.into_iter().filter(|(_, slot)| slot.0 == OWN || *slot == NOTHING);
            let changed = changed.map(|(key, (batch, row))| (key, (batch == OWN).then_some(row)));
            uncommitted.insert(&batches[OWN], changed.sorted())?;
        }
        Ok(Ok(batches.swap_remove(OWN)))
    }

    /// Looks up the rows from before the chunk that its gaps may need.
    async fn earlier<'a>(
        &mut self,
        session: &dyn Session,
        gaps: &Gaps<'_>,
        keys: &'a Rows,
    ) -> Result<Earlier<'a>> {
        let batches = vec![gaps.rows.clone(), self.blank.clone()];
        let mut earlier = Earlier { batches, latest: HashMap::new() };
        let wanted = (0..keys.num_rows()).filter(|row| gaps.needs_earlier_row(*row));
        let mut wanted: HashMap<&[u8], usize> = wanted.map(|r| (keys.row(r).data(), r)).collect();
        let mut note = |wanted: &mut HashMap<&[u8], usize>, batch: RecordBatch| -> Result<()> {
            let own = self.converter.convert_columns(batch.project(&self.key)?.columns())?;
            let own = own.iter().map(|key| wanted.remove(key.data())).collect_vec();
            let is_wanted: BooleanArray = own.iter().map(|row| Some(row.is_some())).collect();
            let batch = earlier.add(filter_record_batch(&batch, &is_wanted)?);
            let found = own.into_iter().flatten().zip(0..);
            earlier.latest.extend(found.map(|(own, row)| (keys.row(own), (batch, row))));
            Ok(())
        };
        if let Some(uncommitted) = &self.uncommitted {
            let (found, deleted) = uncommitted.get(wanted.values().map(|row| keys.row(*row)))?;
            deleted.iter().for_each(|key| _ = wanted.remove(key.data()));
            note(&mut wanted, found)?;
        }
        if wanted.is_empty() {
            return Ok(earlier);
        }
        // The table may have more columns by now.
        let columns = gaps.table.columns.iter().map(|column| ident(&column.name));
        let mut stored = session.rows(gaps.table.name.clone()).await?.select(columns)?;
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
}

impl Earlier<'_> {
    fn add(&mut self, batch: RecordBatch) -> usize {
        self.batches.push(batch);
        self.batches.len() - 1
    }

    /// The values of a row. One of the chunk's own has them from where `picks` says.
    fn row(&self, slot: Slot, picks: &[Vec<Slot>]) -> Vec<ArrayRef> {
        let value = |(column, picks): (usize, &Vec<Slot>)| {
            let (batch, row) = if slot.0 == OWN { picks[slot.1] } else { slot };
            self.batches[batch].column(column).slice(row, 1)
        };
        picks.iter().enumerate().map(value).collect()
    }

    /// The chunk, with each column's values taken from these slots.
    fn gather(&self, picks: &[Vec<Slot>]) -> Result<RecordBatch> {
        let column = |(column, picks): (usize, &Vec<Slot>)| {
            if picks.iter().zip(0..).all(|(pick, row)| *pick == (OWN, row)) {
                return Ok(self.batches[OWN].column(column).clone());
            }
            interleave(&self.batches.iter().map(|b| b.column(column).as_ref()).collect_vec(), picks)
        };
        let columns = picks.iter().enumerate().map(column).try_collect()?;
        Ok(RecordBatch::try_new(self.batches[OWN].schema(), columns)?)
    }
}

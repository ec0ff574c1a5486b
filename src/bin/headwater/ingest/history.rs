//! Completes change events from the rows that their keys had before.
//!
//! An update may leave a large value out because it did not change, and a delete may have only its
//! key. The earlier row is in the same chunk, among the rows not yet committed, or in the table.

use std::collections::HashMap;

use datafusion::arrow::array::{Array, RecordBatch};
use datafusion::arrow::compute::interleave;
use datafusion::arrow::row::{OwnedRow, RowConverter, Rows, SortField};
use datafusion::logical_expr::{ident, lit};
use datafusion::scalar::ScalarValue;
use headwater::{Headwater, Result, RowKind};
use itertools::Itertools;

use super::event::Chunk;
use super::invalid;
use super::table::Table;

/// A batch of [`History::batches`], and a row in it.
type Place = (usize, usize);

/// The first batch has one row, which stands in for a deleted row that the table never had.
const NOTHING: Place = (0, 0);

pub struct History {
    key: Vec<usize>,
    converter: RowConverter,
    batches: Vec<RecordBatch>,
    latest: HashMap<OwnedRow, Place>,
    /// The row before the next one, if it was a `-U` or `-D`: its kind and its key.
    retracted: Option<(RowKind, OwnedRow)>,
}

fn retracts(kind: RowKind) -> bool {
    matches!(kind, RowKind::UpdateBefore | RowKind::Delete)
}

impl History {
    pub fn new(table: &Table) -> Result<Self> {
        let key = table.columns.iter().positions(|column| column.key).collect_vec();
        let fields = key
            .iter()
            .map(|column| SortField::new(table.columns[*column].value_type.arrow.clone()));
        let blank = table.columns.iter().map(|column| match column.nullable {
            true => ScalarValue::try_new_null(&column.value_type.arrow)?.to_array(),
            false => ScalarValue::new_default(&column.value_type.arrow)?.to_array(),
        });
        Ok(Self {
            converter: RowConverter::new(fields.collect())?,
            key,
            batches: vec![RecordBatch::try_new(table.schema.clone(), blank.try_collect()?)?],
            latest: HashMap::new(),
            retracted: None,
        })
    }

    /// Forgets the rows that the table now has, except one that the next event may continue.
    pub fn committed(&mut self) {
        let kept = self.retracted.as_ref().and_then(|(_, key)| self.latest.remove_entry(key));
        let kept = kept.map(|(key, (batch, row))| (key, self.batches[batch].slice(row, 1)));
        self.batches.truncate(1);
        self.latest.clear();
        if let Some((key, row)) = kept {
            self.batches.push(row);
            self.latest.insert(key, (1, 0));
        }
    }

    /// `rows`, which are the chunk's in all the table's columns, with their gaps filled.
    pub async fn complete(
        &mut self,
        db: &Headwater,
        table: &Table,
        chunk: &Chunk,
        rows: RecordBatch,
    ) -> Result<RecordBatch> {
        let Some(kinds) = chunk.kinds.as_ref().filter(|_| !self.key.is_empty()) else {
            return Ok(rows);
        };
        let unchanged = |column: &super::Column| {
            chunk.unchanged[chunk.batch.schema_ref().index_of(&column.name).ok()?].as_ref()
        };
        let unchanged = table.columns.iter().map(unchanged).collect_vec();
        let is_gap = |column: usize, row: usize| {
            unchanged[column].is_some_and(|mask| mask.value(row))
                || retracts(kinds[row]) && rows.column(column).is_null(row)
        };
        let keys = self.keys(&rows)?;
        // A retraction is looked up even without gaps, since the next row may move it to another key.
        let needs_table = |row: &usize| {
            let has_gap = (0..unchanged.len()).any(|column| is_gap(column, *row));
            (has_gap || retracts(kinds[*row])) && !self.latest.contains_key(&keys.row(*row).owned())
        };
        let wanted = (0..rows.num_rows()).filter(needs_table).collect_vec();
        self.load(db, table, &rows, &wanted).await?;

        let own = self.batches.len();
        let mut picks: Vec<Vec<Place>> = vec![Vec::new(); unchanged.len()];
        for (row, kind) in kinds.iter().copied().enumerate() {
            let key = keys.row(row).owned();
            let earlier = match (self.retracted.take(), kind) {
                (Some((RowKind::UpdateBefore, old)), RowKind::UpdateAfter)
                | (Some((RowKind::Delete, old)), RowKind::Insert) => self.latest.get(&old),
                _ => self.latest.get(&key),
            };
            for (column, picks) in picks.iter_mut().enumerate() {
                picks.push(match earlier.copied() {
                    _ if !is_gap(column, row) => (own, row),
                    Some((batch, row)) if batch == own => picks[row],
                    Some(place) => place,
                    None if retracts(kind) => NOTHING,
                    None => {
                        return Err(invalid(format!(
                            "an event leaves column \"{}\" unchanged, but table {} has no earlier row for its key: \
                             load a snapshot first, or set REPLICA IDENTITY FULL",
                            table.columns[column].name, table.name
                        )));
                    }
                });
            }
            match retracts(kind) {
                true => self.retracted = Some((kind, key)),
                false => _ = self.latest.insert(key, (own, row)),
            }
        }
        let column = |(column, picks): (usize, &Vec<Place>)| match picks
            .iter()
            .zip(0..)
            .all(|(pick, row)| *pick == (own, row))
        {
            true => Ok(rows.column(column).clone()),
            false => interleave(
                &self
                    .batches
                    .iter()
                    .chain([&rows])
                    .map(|b| b.column(column).as_ref())
                    .collect_vec(),
                picks,
            ),
        };
        let completed = RecordBatch::try_new(
            rows.schema(),
            picks.iter().enumerate().map(column).try_collect()?,
        )?;
        self.batches.push(completed.clone());
        Ok(completed)
    }

    /// Notes the table's rows for the keys of the `wanted` rows, unless a later one is known.
    async fn load(
        &mut self,
        db: &Headwater,
        table: &Table,
        rows: &RecordBatch,
        wanted: &[usize],
    ) -> Result<()> {
        if wanted.is_empty() {
            return Ok(());
        }
        let mut stored = db.context().table(table.name.clone()).await?;
        for column in &self.key {
            let values: Vec<_> = wanted
                .iter()
                .map(|row| ScalarValue::try_from_array(rows.column(*column), *row))
                .try_collect()?;
            let values = values.into_iter().unique().map(lit).collect();
            stored = stored.filter(ident(&table.columns[*column].name).in_list(values, false))?;
        }
        for batch in stored.collect().await? {
            for (row, key) in self.keys(&batch)?.iter().enumerate() {
                self.latest.entry(key.owned()).or_insert((self.batches.len(), row));
            }
            self.batches.push(batch);
        }
        Ok(())
    }

    fn keys(&self, rows: &RecordBatch) -> Result<Rows> {
        Ok(self.converter.convert_columns(rows.project(&self.key)?.columns())?)
    }
}

//! Compares the rows that two versions have for the same stretch of keys.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Int8Array, RecordBatch};
use headwater_base::Result;
use headwater_spec::RowKind;

use super::{ChangeBatch, ChangeRead};
use crate::merge::{Layout, Merger, RowComparer, Versions, interleave_rows};

const BEFORE: usize = 0;
const AFTER: usize = 1;

pub struct Comparison {
    /// Over all columns, so that a change in one that is not wanted still shows.
    pub merger: Merger,
    projection: Vec<usize>,
}

impl Comparison {
    pub fn new(read: &ChangeRead) -> Result<Self> {
        let schema = read.table.schema();
        Ok(Self { merger: Merger::new(schema, &schema.fields)?, projection: read.projection()? })
    }

    pub fn layout(&self) -> &Arc<Layout> {
        self.merger.layout()
    }

    /// The changes, in key order. Each side has the merged, live rows of each of its buckets.
    pub fn changes(&self, [before, after]: [Vec<Versions>; 2]) -> Result<ChangeBatch> {
        let (before, after) = (self.united(before)?, self.united(after)?);
        let columns: Vec<_> = (0..self.layout().value_fields().len()).collect();
        let comparer = RowComparer::new(&before.batch, &after.batch, &columns)?;
        let (mut rows, mut kinds) = (Vec::new(), Vec::new());
        let mut report = |side, row, kind: RowKind| {
            rows.push((side, row));
            kinds.push(kind as i8);
        };
        let (mut old, mut new) = (0, 0);
        loop {
            let order = match (old < before.keys.len(), new < after.keys.len()) {
                (true, true) => before.keys.get(old).cmp(&after.keys.get(new)),
                (true, false) => Ordering::Less,
                (false, true) => Ordering::Greater,
                (false, false) => break,
            };
            match order {
                Ordering::Less => report(BEFORE, old, RowKind::Delete),
                Ordering::Greater => report(AFTER, new, RowKind::Insert),
                Ordering::Equal if comparer.difference(old, new).is_none() => {}
                Ordering::Equal => {
                    report(BEFORE, old, RowKind::UpdateBefore);
                    report(AFTER, new, RowKind::UpdateAfter);
                }
            }
            old += usize::from(order.is_le());
            new += usize::from(order.is_ge());
        }
        let sources =
            [before.batch.project(&self.projection)?, after.batch.project(&self.projection)?];
        let changed = interleave_rows(sources[AFTER].schema_ref(), &sources, &rows)?;
        Ok(ChangeBatch { columns: changed.columns().to_vec(), kinds: Int8Array::from(kinds) })
    }

    fn united(&self, buckets: Vec<Versions>) -> Result<Versions> {
        let batch = match <[Versions; 1]>::try_from(buckets) {
            Ok([only]) => return Ok(only),
            Err(none) if none.is_empty() => {
                RecordBatch::new_empty(Arc::clone(self.layout().schema()))
            }
            Err(several) => self.merger.overlay(&several).into_batch()?,
        };
        Versions::new(self.layout(), batch, 0)
    }
}

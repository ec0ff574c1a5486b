//! Compares the rows that two versions have for the same stretch of keys.

use std::sync::Arc;

use arrow::array::Int8Array;
use headwater_base::Result;

use super::{ChangeBatch, ChangeRead};
use crate::merge::{Layout, Merger, Versions, changed_rows, interleave_rows, positions_in};

pub struct Comparison {
    /// Over all columns, so that a change in one that is not wanted still shows.
    pub merger: Merger,
    projection: Vec<usize>,
}

impl Comparison {
    pub fn new(read: &ChangeRead) -> Result<Self> {
        let schema = read.table.schema();
        let merger = Merger::new(schema, &schema.fields)?;
        Ok(Self { merger, projection: positions_in(schema, &read.fields)? })
    }

    pub fn layout(&self) -> &Arc<Layout> {
        self.merger.layout()
    }

    /// The changes, in key order. Each side has the merged, live rows of each of its buckets.
    pub fn changes(&self, [before, after]: [Vec<Versions>; 2]) -> Result<ChangeBatch> {
        let (before, after) = (self.united(before)?, self.united(after)?);
        let columns: Vec<_> = (0..self.layout().value_fields().len()).collect();
        let (rows, kinds) = changed_rows(&before, &after, Some(&columns), true)?;
        let sources =
            [before.batch.project(&self.projection)?, after.batch.project(&self.projection)?];
        let changed = interleave_rows(sources[0].schema_ref(), &sources, &rows)?;
        Ok(ChangeBatch { columns: changed.columns().to_vec(), kinds: Int8Array::from(kinds) })
    }

    fn united(&self, buckets: Vec<Versions>) -> Result<Versions> {
        match <[Versions; 1]>::try_from(buckets) {
            Ok([only]) => Ok(only),
            Err(others) => self.merger.overlay(&others).into_versions(self.layout()),
        }
    }
}

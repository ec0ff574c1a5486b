//! Some keys of a table: as a set, and as a filter that finds their rows.

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use datafusion::common::HashSet;
use headwater_base::Result;
use headwater_spec::Datum;
use itertools::Itertools;

use crate::merge::{Key, Keys, Layout};
use crate::scan::{Predicate, ScanFilter, ValueSet};

#[derive(Debug, Default)]
pub struct KeySet {
    ints: HashSet<i64>,
    rows: HashSet<Box<[u8]>>,
    row_bytes: usize,
}

impl KeySet {
    pub fn contains(&self, key: Key<'_>) -> bool {
        match key {
            Key::Int(key) => self.ints.contains(&key),
            Key::Row(key) => self.rows.contains(key),
        }
    }

    pub fn memory_size(&self) -> usize {
        self.ints.allocation_size() + self.rows.allocation_size() + self.row_bytes
    }

    pub fn extend<'a>(&mut self, keys: impl Iterator<Item = Key<'a>>) {
        for key in keys {
            match key {
                Key::Int(key) => self.ints.extend([key]),
                Key::Row(key) if self.rows.insert(key.into()) => self.row_bytes += key.len(),
                Key::Row(_) => {}
            }
        }
    }
}

pub fn each(keys: &Keys) -> impl Iterator<Item = Key<'_>> {
    (0..keys.len()).map(|row| keys.get(row))
}

pub fn rows_where(
    layout: &Layout,
    batch: &RecordBatch,
    keep: impl Fn(Key<'_>) -> bool,
) -> Result<RecordBatch> {
    let mask = BooleanArray::new(each(&layout.keys(batch)?).map(keep).collect(), None);
    Ok(filter_record_batch(batch, &mask)?)
}

/// Accepts the keys of these rows. With several key columns, it accepts their combinations too.
pub fn filter_for(layout: &Layout, batches: &[&RecordBatch]) -> Result<ScanFilter> {
    let term = |position: &usize| {
        let values = batches.iter().map(|batch| Datum::all(batch.column(*position)));
        let values: Vec<_> = values.flatten_ok().try_collect()?;
        Ok(Predicate::column(layout.fields()[*position].id, ValueSet::equal_to(values)))
    };
    let terms: Result<Vec<_>> = layout.key_positions().iter().map(term).collect();
    Ok(ScanFilter::new(Predicate::and(terms?)))
}

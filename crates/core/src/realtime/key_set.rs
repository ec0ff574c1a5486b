//! Some keys of a table: as a set, and as a filter that finds their rows.

use arrow::array::RecordBatch;
use datafusion::common::HashSet;
use headwater_base::Result;
use headwater_spec::Datum;
use itertools::Itertools;

use crate::merge::{Key, Layout, Versions, filter_rows};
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

/// The keys of a window: as a set, and as a [filter](filter_for).
pub fn keys_of(layout: &Layout, window: &[Versions]) -> Result<(KeySet, ScanFilter)> {
    let mut keys = KeySet::default();
    keys.extend(window.iter().flat_map(|versions| versions.keys.iter()));
    Ok((keys, filter_for(layout, &window.iter().map(|part| &part.batch).collect_vec())?))
}

pub fn rows_where(
    layout: &Layout,
    batch: &RecordBatch,
    keep: impl Fn(Key<'_>) -> bool,
) -> Result<RecordBatch> {
    filter_rows(batch, layout.keys(batch)?.iter().map(keep).collect())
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

//! Lays a key table's unflushed rows over its snapshot.
//!
//! Each key that the view has is taken out of the snapshot's rows, however those were found, and
//! is merged here with its committed versions. Only then can a filter on values be applied.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::common::HashSet;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::unflushed::Unflushed;
use crate::error::{Error, Result};
use crate::format::{DataField, Datum};
use crate::merge::{BatchStream, Key, Keys, Layout, Versions};
use crate::read::TableRead;
use crate::scan::{Level0, Predicate, ScanFilter, ValueSet, plan_scan};
use crate::table::Table;

/// Added to the store's sequence numbers, since its rows are newer than any file's.
const UNFLUSHED: i64 = 1 << 62;

/// The keys whose committed rows a view replaces.
#[derive(Debug)]
pub(crate) struct Replaced {
    layout: Arc<Layout>,
    keys: KeySet,
    _reservation: MemoryReservation,
}

#[derive(Debug, Default)]
struct KeySet {
    ints: HashSet<i64>,
    rows: HashSet<Box<[u8]>>,
}

impl Unflushed {
    /// `layout` is that of the committed batches, which end before its system columns.
    pub async fn replaced(
        &self,
        table: &Table,
        layout: &Arc<Layout>,
        filter: &ScanFilter,
    ) -> Result<Replaced> {
        /// What a hash set takes for each entry, beside the key's own bytes.
        const ENTRY_BYTES: usize = 24;
        let (mut keys, reservation) = (KeySet::default(), table.reservation("UnflushedKeys"));
        let mut windows = self.versions(table, Self::merger(table, &[])?.layout(), filter)?;
        while let Some(window) = windows.try_next().await? {
            for versions in window {
                let (added, bytes) = keys.extend(&versions.keys);
                reservation.try_grow(added * ENTRY_BYTES + bytes).map_err(|cause| {
                    let advice =
                        format!("too many keys are unflushed: CALL flush('{}')", table.name());
                    Error::from(cause).context(advice)
                })?;
            }
        }
        Ok(Replaced { layout: Arc::clone(layout), keys, _reservation: reservation })
    }

    /// The present row of each key that the view has, unless it is deleted or fails the filter.
    pub fn merged(
        &self,
        table: &Table,
        fields: &[DataField],
        filter: &ScanFilter,
    ) -> Result<BatchStream> {
        let merger = Arc::new(Self::merger(table, fields)?);
        let windows = self.versions(table, merger.layout(), filter)?;
        let (table, width) = (table.clone(), fields.len());
        let merged = windows.and_then(move |mut window| {
            let (table, merger) = (table.clone(), Arc::clone(&merger));
            async move {
                if !merger.newest_replaces() {
                    let committed = committed(&table, merger.layout(), &window).await?;
                    window = window.into_iter().map(after_files).try_collect()?;
                    window.extend(committed);
                }
                let batches = merger.merge(&window)?.without_deletes().into_unordered(width)?;
                Ok(stream::iter(batches).map(Ok))
            }
        });
        Ok(merged.try_flatten().boxed())
    }
}

impl Replaced {
    /// The rows of a committed batch that still stand.
    pub fn remove_from(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        self.keys.filter(batch, &self.layout.keys(batch)?, false)
    }
}

impl KeySet {
    /// Returns how many keys were new, and their bytes.
    fn extend(&mut self, keys: &Keys) -> (usize, usize) {
        let new = (0..keys.len()).filter_map(|row| match keys.get(row) {
            Key::Int(key) => self.ints.insert(key).then_some(0),
            Key::Row(key) => self.rows.insert(key.into()).then_some(key.len()),
        });
        new.fold((0, 0), |(count, bytes), length| (count + 1, bytes + length))
    }

    /// The rows whose keys are members, or else those whose keys are not.
    fn filter(&self, batch: &RecordBatch, keys: &Keys, members: bool) -> Result<RecordBatch> {
        let is_kept = |row| match keys.get(row) {
            Key::Int(key) => self.ints.contains(&key) == members,
            Key::Row(key) => self.rows.contains(key) == members,
        };
        let mask = BooleanArray::new((0..keys.len()).map(is_kept).collect(), None);
        Ok(filter_record_batch(batch, &mask)?)
    }
}

fn after_files(versions: Versions) -> Result<Versions> {
    let numbers = Layout::sequence_numbers(&versions.batch).iter();
    let numbers = Int64Array::from_iter_values(numbers.map(|n| n.saturating_add(UNFLUSHED)));
    let mut columns = versions.batch.columns().to_vec();
    columns[versions.batch.num_columns() - 2] = Arc::new(numbers) as ArrayRef;
    Ok(Versions { batch: RecordBatch::try_new(versions.batch.schema(), columns)?, ..versions })
}

/// Every committed version of the window's keys. Deletes count too: one may outrank a later row.
async fn committed(
    table: &Table,
    layout: &Arc<Layout>,
    window: &[Versions],
) -> Result<Vec<Versions>> {
    let mut keys = KeySet::default();
    for versions in window {
        keys.extend(&versions.keys);
    }
    let term = |position: &usize| {
        let values = window.iter().map(|versions| Datum::all(versions.batch.column(*position)));
        let values: Vec<_> = values.flatten_ok().try_collect()?;
        Ok(Predicate::column(layout.fields()[*position].id, ValueSet::equal_to(values)))
    };
    let terms: Result<Vec<_>> = layout.key_positions().iter().map(term).collect();
    let filter = ScanFilter::new(Predicate::and(terms?));
    let in_bucket = filter.predicate.on(&table.schema().key_fields()?);

    let (read, mut found) = (TableRead::new(table, &[]), Vec::new());
    for split in plan_scan(table, &filter, Level0::Always).await?.splits {
        for mut run in read.runs(&split.bucket, &split.runs, layout, &in_bucket).await? {
            while let Some(batch) = run.batches.try_next().await? {
                let batch = keys.filter(&batch, &layout.keys(&batch)?, true)?;
                found.push(Versions::new(layout, batch, run.level)?);
            }
        }
    }
    Ok(found)
}

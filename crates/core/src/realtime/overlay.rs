//! Lays a key table's unflushed rows over its snapshot.
//!
//! Each key that the view has is taken out of the snapshot's rows, however those were found, and
//! is merged here with its committed versions. Only then can a filter on values be applied.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use futures::{StreamExt, TryStreamExt, stream};
use headwater_base::Result;
use headwater_spec::DataField;
use itertools::Itertools;

use super::key_set::{keys_of, rows_where};
use super::unflushed::{TableView, Unflushed};
use crate::merge::{BatchStream, Layout, Versions};
use crate::read::{TableRead, read_key};
use crate::scan::{Level0, ScanFilter, plan_scan};
use crate::table::Table;

/// Added to the store's sequence numbers, since its rows are newer than any file's.
const UNFLUSHED: i64 = 1 << 62;

impl TableView {
    /// The present row of the key that a filter names. It may fail the filter's other terms.
    pub async fn look_up(
        &self,
        fields: &[DataField],
        filter: &ScanFilter,
    ) -> Result<Vec<RecordBatch>> {
        let committed = async |fields| {
            let level_0 = if self.is_realtime()? { Level0::Always } else { Level0::AsQueries };
            let splits = plan_scan(self, filter, level_0).await?.splits;
            read_key(self, fields, &filter.predicate, splits).await
        };
        let Some(unflushed) = &self.unflushed else { return committed(fields).await };
        let mut found: Vec<_> = unflushed.merged(self, fields, filter)?.try_collect().await?;
        let merger = Unflushed::merger(self, fields)?;
        let replaced = Box::pin(unflushed.replaced(self, merger.layout(), filter)).await?;
        for rows in committed(merger.layout().value_fields()).await? {
            let standing = replaced.remove_from(&rows).await?;
            found.push(standing.project(&(0..fields.len()).collect_vec())?);
        }
        Ok(found)
    }
}

impl Unflushed {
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

pub(super) fn after_files(versions: Versions) -> Result<Versions> {
    let numbers = Layout::sequence_numbers(&versions.batch).iter();
    let numbers = Int64Array::from_iter_values(numbers.map(|n| n.saturating_add(UNFLUSHED)));
    let mut columns = versions.batch.columns().to_vec();
    columns[versions.batch.num_columns() - 2] = Arc::new(numbers) as ArrayRef;
    Ok(Versions { batch: RecordBatch::try_new(versions.batch.schema(), columns)?, ..versions })
}

/// Every committed version of the window's keys. Deletes count too: one may outrank a later row.
pub(super) async fn committed(
    table: &Table,
    layout: &Arc<Layout>,
    window: &[Versions],
) -> Result<Vec<Versions>> {
    let (keys, filter) = keys_of(layout, window)?;
    let in_bucket = filter.predicate.on(&table.schema().key_fields()?);

    let (read, mut found) = (TableRead::new(table, &[]), Vec::new());
    for split in plan_scan(table, &filter, Level0::Always).await?.splits {
        for mut run in read.runs(&split.bucket, &split.runs, layout, &in_bucket).await? {
            while let Some(batch) = run.batches.try_next().await? {
                let batch = rows_where(layout, &batch, |key| keys.contains(key))?;
                found.push(Versions::new(layout, batch, run.level)?);
            }
        }
    }
    Ok(found)
}

//! Reads a view in the table's present columns, as a query or a flush needs it.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::concat_batches;
use arrow::datatypes::Int64Type;
use datafusion::execution::async_try_stream;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use headwater_base::Result;
use headwater_spec::{DataField, arrow_schema, batch_of};
use itertools::Itertools;

use super::request::{across_partitions, deleted_fields, offset_field};
use super::unflushed::Unflushed;
use super::{ReadRequest, Reader};
use crate::merge::{
    BatchStream, Layout, Merger, SortedRun, Versions, filter_rows, system_fields, windows,
};
use crate::read::{RowIds, project, row_id_fields};
use crate::scan::ScanFilter;
use crate::table::Table;

impl Unflushed {
    /// A merger that tells the keys of different partitions apart.
    pub fn merger(table: &Table, wanted: &[DataField]) -> Result<Merger> {
        Merger::new(&across_partitions(table.schema()), wanted)
    }

    /// The rows of an append table that are not `deleted`, in the order in which they were written.
    pub fn appended(
        &self,
        table: &Table,
        fields: &[DataField],
        filter: &ScanFilter,
        deleted: Arc<RowIds>,
    ) -> Result<BatchStream> {
        let ([_, position], [_, deletes]) = (row_id_fields(), deleted_fields());
        let stored = fields.iter().map(|f| if *f == position { offset_field() } else { f.clone() });
        let read = stored.chain([offset_field(), deletes]).collect_vec();
        let schema = arrow_schema(fields);
        let standing = self.records(table, &read, filter)?.map(move |batch| {
            let (batch, width) = (batch?, schema.fields().len());
            let offsets = batch.column(width).as_primitive::<Int64Type>().values();
            let stands =
                |row| batch.column(width + 1).is_null(row) && !deleted.has_offset(offsets[row]);
            let mask = BooleanBuffer::collect_bool(batch.num_rows(), stands);
            let rows = batch_of(Arc::clone(&schema), batch.columns()[..width].into(), mask.len())?;
            filter_rows(&rows, mask)
        });
        Ok(standing.boxed())
    }

    /// The inserts and deletes of an append table, in the order in which they were written.
    pub(super) fn records(
        &self,
        table: &Table,
        fields: &[DataField],
        filter: &ScanFilter,
    ) -> Result<BatchStream> {
        Ok(yielding(self.readers(table, fields, filter)?.into_iter().flatten()))
    }

    /// The versions of a key table, in windows of ascending keys. A key is in only one window.
    ///
    /// Only what the filter says of keys is used, or it could hide a key's newest version.
    pub fn versions(
        &self,
        table: &Table,
        layout: &Arc<Layout>,
        filter: &ScanFilter,
    ) -> Result<BoxStream<'static, Result<Vec<Versions>>>> {
        let key = table.schema().fields_named(&table.schema().primary_keys)?;
        let filter = ScanFilter { predicate: filter.predicate.on(&key), ..filter.clone() };
        let run = |reader| SortedRun { level: 0, batches: whole_keys(yielding(reader), layout) };
        let runs = self.readers(table, layout.fields(), &filter)?.into_iter().map(run).collect();
        Ok(windows(Arc::clone(layout), runs))
    }

    /// Columns are matched by id, since another engine may have changed the schema.
    fn readers(
        &self,
        table: &Table,
        fields: &[DataField],
        filter: &ScanFilter,
    ) -> Result<Vec<Reader>> {
        let (store, partition) = (&self.store.request, table.schema().partition_fields()?);
        let stored = |id: i32| store.fields.iter().find(|stored| stored.id == id);
        let [_, kind] = system_fields();
        let read = fields.iter().chain(&partition).filter_map(|field| stored(field.id));
        let read = read.chain([&kind]).unique_by(|field| field.id).cloned().collect_vec();
        let has_its_type = |id| {
            let present = table.schema().field_by_id(id);
            stored(id).is_some_and(|stored| present.is_none_or(|now| now.kind() == stored.kind()))
        };
        let request =
            ReadRequest::new(store, &read, self.first_offset, filter.predicate.only(&has_its_type));
        let (fields, filter) = (fields.to_vec(), filter.clone());
        let select = Arc::new(move |mut batch: RecordBatch| {
            if !filter.partition_conditions.is_empty() {
                let mask =
                    filter.partition_mask(&partition, &project(&batch, &read, &partition)?)?;
                batch = filter_rows(&batch, mask)?;
            }
            project(&batch, &read, &fields)
        });
        let selected = |reader: Reader| {
            let select = Arc::clone(&select);
            Box::new(reader.map(move |batch| select(batch?))) as Reader
        };
        Ok(self.view.read(&request)?.into_iter().map(selected).collect())
    }
}

/// A reader never waits, so it has to let other tasks run between its batches.
fn yielding(batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static) -> BatchStream {
    let pause = |(number, batch)| async move {
        if number > 0 {
            tokio::task::yield_now().await;
        }
        batch
    };
    stream::iter(batches.enumerate()).then(pause).boxed()
}

/// Sorted batches, cut anew so that no key has versions in two of them.
///
/// What is carried over is a slice of the input. A slice of a concatenation would keep the string
/// buffers of all earlier batches alive.
fn whole_keys(mut batches: BatchStream, layout: &Arc<Layout>) -> BatchStream {
    let layout = Arc::clone(layout);
    let cut = async_try_stream(|mut output| async move {
        // All of these but the last are versions of that one's first key.
        let mut carried = Vec::<RecordBatch>::new();
        while let Some(next) = batches.try_next().await? {
            if next.num_rows() == 0 {
                continue;
            }
            if let Some(earlier) = carried.pop() {
                let (keys, following) = (layout.keys(&earlier)?, layout.keys(&next.slice(0, 1))?);
                let end = keys.seek(0, |key| key < following.get(0));
                if end > 0 {
                    carried.push(earlier.slice(0, end));
                    let whole = concat_batches(layout.schema(), &std::mem::take(&mut carried))?;
                    output.emit(whole).await;
                }
                carried.extend((end < keys.len()).then(|| earlier.slice(end, keys.len() - end)));
            }
            carried.push(next);
        }
        match &carried[..] {
            [] => {}
            [only] => output.emit(only.clone()).await,
            several => output.emit(concat_batches(layout.schema(), several)?).await,
        }
        Ok(())
    });
    cut.boxed()
}

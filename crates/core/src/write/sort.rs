//! Sorts a bucket's share of the write buffer, on every core if there is much of it.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use datafusion::common::runtime::SpawnedTask;
use futures::{StreamExt, stream};
use headwater_base::Result;

use crate::merge::{BATCH_ROWS, BatchStream, Merged, Merger, Versions, key_order, release_unused};
use crate::table::Compute;

/// Fewer are not worth a task.
const ROWS_PER_TASK: usize = 4 * BATCH_ROWS;

/// One row for each key of the inputs.
pub async fn merge(compute: &Compute, merger: &Merger, inputs: &[Versions]) -> Result<Merged> {
    let rows: usize = inputs.iter().map(|input| input.keys.len()).sum();
    let tasks = (rows / ROWS_PER_TASK).min(compute.parallelism);
    if tasks < 2 {
        return merger.merge(inputs);
    }
    let sort = |inputs: &[Versions]| {
        let (inputs, layout) = (inputs.to_vec(), Arc::clone(merger.layout()));
        async move {
            // Each is first sorted by itself, within the cache. The merge then reads it in order.
            let sorted = |input: &Versions| {
                let order = key_order(std::slice::from_ref(input)).into_iter().map(|(_, row)| row);
                let rows = take_record_batch(&input.batch, &UInt32Array::from_iter_values(order))?;
                Versions::new(&layout, with_strings_in_order(&rows)?, 0)
            };
            let inputs: Vec<_> = inputs.iter().map(sorted).collect::<Result<_>>()?;
            Ok((key_order(&inputs), inputs))
        }
    };
    let jobs = inputs.chunks(inputs.len().div_ceil(tasks)).map(sort).collect();
    let (mut orders, mut sorted) = (Vec::with_capacity(rows), Vec::new());
    for (order, inputs) in compute.run_all(jobs).await? {
        orders.extend(order.into_iter().map(|(input, row)| (sorted.len() as u32 + input, row)));
        sorted.extend(inputs);
    }
    merger.merge_runs(&sorted, &orders)
}

fn with_strings_in_order(batch: &RecordBatch) -> Result<RecordBatch> {
    let column = |column: &ArrayRef| match column.as_string_view_opt() {
        Some(strings) => Arc::new(strings.gc()),
        None => Arc::clone(column),
    };
    Ok(RecordBatch::try_new(batch.schema(), batch.columns().iter().map(column).collect())?)
}

/// The merged rows. Their strings lie all over the buffer, so they are copied side by side.
pub fn gather(compute: &Compute, merged: Merged) -> BatchStream {
    if merged.num_rows() < 2 * ROWS_PER_TASK {
        return stream::iter(merged.into_batches()).boxed();
    }
    let (starts, merged) = ((0..merged.num_rows()).step_by(BATCH_ROWS), Arc::new(merged));
    let copy = move |start| {
        let merged = Arc::clone(&merged);
        SpawnedTask::spawn(async move { release_unused(&merged.batch_from(start)?) })
    };
    stream::iter(starts).map(copy).buffered(2 * compute.parallelism).map(|done| done?).boxed()
}

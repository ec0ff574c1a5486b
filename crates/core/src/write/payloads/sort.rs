//! Orders a column's values together with their row ids: in one piece if the pool allows.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::compute::{concat, partition, sort_to_indices, take};
use arrow::datatypes::{DataType as ArrowType, Field, Schema, SchemaRef};
use futures::{StreamExt, TryStreamExt, stream};
use headwater_base::Result;
use headwater_spec::TypeKind;
use itertools::Itertools;

use crate::memory::{Budget, sort_batches};
use crate::merge::{BATCH_ROWS, BatchStream, batch_bytes};
use crate::table::Table;

/// What the sort in memory needs for a row, beyond two copies of its value.
const BYTES_PER_ROW: usize = 40;
/// Each piece of the output becomes one write.
const PIECE_ROWS: usize = 16 * BATCH_ROWS;

/// Batches of a value and its position in `values`, ascending by both.
pub async fn sort_with_row_ids(
    table: &Table,
    kind: &TypeKind,
    mut values: BatchStream,
) -> Result<BatchStream> {
    let schema = Arc::new(Schema::new(vec![
        Field::new("value", kind.to_arrow(), true),
        Field::new("row_id", ArrowType::UInt64, false),
    ]));
    let budget = Budget::of(table, "IndexBuild");
    let (mut held, mut rows) = (Vec::new(), 0);
    while let Some(batch) = values.try_next().await? {
        rows += batch.num_rows();
        let bytes = 2 * batch_bytes(&batch) + BYTES_PER_ROW * batch.num_rows();
        held.push(batch);
        if u32::try_from(rows).is_err() || !budget.try_grow(bytes) {
            let all = stream::iter(held).map(Ok).chain(values).boxed();
            return Ok(sort_batches(table, &schema, numbered(&schema, all), &[0, 1]));
        }
    }
    let sorted = sort_in_memory(schema, held)?;
    let pieces = (0..rows).step_by(PIECE_ROWS).map(move |start| {
        let _held_until_the_end = &budget;
        Ok(sorted.slice(start, PIECE_ROWS.min(rows - start)))
    });
    Ok(stream::iter(pieces).boxed())
}

fn numbered(schema: &SchemaRef, values: BatchStream) -> BatchStream {
    let (schema, mut next) = (Arc::clone(schema), 0);
    let number = move |batch: Result<RecordBatch>| {
        let (batch, first) = (batch?, next);
        next += batch.num_rows() as u64;
        let ids = Arc::new(UInt64Array::from_iter_values(first..next));
        Ok(RecordBatch::try_new(Arc::clone(&schema), vec![Arc::clone(batch.column(0)), ids])?)
    };
    values.map(number).boxed()
}

/// Sorting by one column has a fast path for every type. The few ids of a value are put in order
/// afterwards.
fn sort_in_memory(schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<RecordBatch> {
    let values = concat(&batches.iter().map(|batch| batch.column(0).as_ref()).collect_vec())?;
    drop(batches);
    let order = sort_to_indices(&values, None, None)?;
    let values = take(&values, &order, None)?;
    let mut ids = order.values().iter().map(|id| u64::from(*id)).collect_vec();
    for equal in partition(std::slice::from_ref(&values))?.ranges() {
        ids[equal].sort_unstable();
    }
    Ok(RecordBatch::try_new(schema, vec![values, Arc::new(UInt64Array::from(ids))])?)
}

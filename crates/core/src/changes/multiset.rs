//! The changes of an append table whose files both lost and gained rows.
//!
//! Each row is encoded whole and sorted, with spilling, so that equal rows meet and cancel out.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int8Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Int8Type, Schema};
use arrow::row::RowConverter;
use datafusion::execution::async_try_stream;
use futures::{StreamExt, TryStreamExt};
use headwater_base::Result;
use headwater_spec::RowKind;

use super::delta::Delta;
use super::{ChangeBatch, ChangeRead, ChangeStream};
use crate::memory::sort_batches;
use crate::merge::{BATCH_ROWS, positions_in, row_converter};

pub fn cancel(read: &ChangeRead, delta: Delta) -> Result<ChangeStream> {
    let fields = &read.table.schema().fields;
    let converter = Arc::new(row_converter(fields)?);
    let schema = Arc::new(Schema::new(vec![
        Field::new("row", DataType::Binary, false),
        Field::new("count", DataType::Int8, false),
    ]));
    let encoded = |pieces, count: i8| {
        let (converter, schema) = (Arc::clone(&converter), Arc::clone(&schema));
        let (fields, predicate) = (fields.clone(), read.stored_predicate());
        read.pieces(pieces, &fields, &predicate).map(move |batch| {
            let rows = converter.convert_columns(predicate.filter(&fields, &batch?)?.columns())?;
            let counts = Int8Array::from_value(count, rows.num_rows());
            let columns: Vec<ArrayRef> = vec![Arc::new(rows.try_into_binary()?), Arc::new(counts)];
            Ok(RecordBatch::try_new(Arc::clone(&schema), columns)?)
        })
    };
    let rows = encoded(delta.gone, -1).chain(encoded(delta.come, 1)).boxed();
    let mut sorted = sort_batches(&read.table, &schema, rows, &[0]);
    let projection = positions_in(read.table.schema(), &read.fields)?;
    let changes = async_try_stream(|mut output| async move {
        let (mut surplus, mut has_more) = (Vec::new(), true);
        while has_more {
            let batch = sorted.try_next().await?;
            has_more = batch.is_some();
            batch.iter().for_each(|batch| tally(&mut surplus, batch));
            // More copies of the last row may follow.
            let unfinished = surplus.pop_if(|_| has_more);
            surplus.retain(|(_, count)| *count != 0);
            while !surplus.is_empty() {
                output.emit(take_batch(&mut surplus, &converter, &projection)?).await;
            }
            surplus.extend(unfinished);
        }
        Ok(())
    });
    Ok(changes.boxed())
}

/// An encoded row, and how many more times it came than it left.
type Counted = (Vec<u8>, i64);

fn tally(surplus: &mut Vec<Counted>, sorted: &RecordBatch) {
    let rows = sorted.column(0).as_binary::<i32>().iter().flatten();
    for (row, count) in rows.zip(sorted.column(1).as_primitive::<Int8Type>().values()) {
        match surplus.last_mut() {
            Some((last, total)) if last == row => *total += i64::from(*count),
            _ => surplus.push((row.to_vec(), i64::from(*count))),
        }
    }
}

/// One row may be there more often than a batch holds, so some may be left.
fn take_batch(
    surplus: &mut Vec<Counted>,
    converter: &RowConverter,
    projection: &[usize],
) -> Result<ChangeBatch> {
    let (parser, mut rows, mut kinds) = (converter.parser(), Vec::new(), Vec::new());
    for (row, count) in surplus.iter_mut() {
        let kind = if *count > 0 { RowKind::Insert } else { RowKind::Delete };
        let copies = (count.unsigned_abs() as usize).min(BATCH_ROWS - rows.len());
        *count -= count.signum() * copies as i64;
        rows.resize(rows.len() + copies, parser.parse(row));
        kinds.resize(rows.len(), kind as i8);
    }
    let all = converter.convert_rows(rows)?;
    surplus.retain(|(_, count)| *count != 0);
    let columns = projection.iter().map(|position| Arc::clone(&all[*position])).collect();
    Ok(ChangeBatch { columns, kinds: kinds.into() })
}

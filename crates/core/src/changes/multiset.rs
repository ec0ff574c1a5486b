//! The changes of an append table whose files both lost and gained rows.
//!
//! Each row is encoded whole and sorted, with spilling, so that equal rows meet and cancel out.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int8Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Int8Type, Schema};
use arrow::row::RowConverter;
use futures::{StreamExt, TryStreamExt, stream};
use headwater_base::Result;
use headwater_spec::RowKind;

use super::delta::Delta;
use super::{ChangeBatch, ChangeRead, ChangeStream};
use crate::merge::{BATCH_ROWS, BatchStream, positions_in, row_converter};
use crate::write::sort_batches;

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
    let tally = Tally {
        sorted: sort_batches(&read.table, &schema, rows, &[0])?.fuse().boxed(),
        current: None,
        surplus: Vec::new(),
        converter,
        projection: positions_in(read.table.schema(), &read.fields)?,
    };
    let changes = stream::try_unfold(tally, |mut tally| async move {
        Ok(tally.next().await?.map(|changes| (changes, tally)))
    });
    Ok(changes.boxed())
}

/// An encoded row, and how many more times it came than it left.
type Counted = (Vec<u8>, i64);

struct Tally {
    sorted: BatchStream,
    /// The row of which more copies may follow.
    current: Option<Counted>,
    /// Rows that did not cancel out, and are yet to be given.
    surplus: Vec<Counted>,
    converter: Arc<RowConverter>,
    projection: Vec<usize>,
}

impl Tally {
    async fn next(&mut self) -> Result<Option<ChangeBatch>> {
        while self.surplus.is_empty() {
            match self.sorted.try_next().await? {
                Some(batch) => self.count(&batch),
                None if self.current.is_none() => return Ok(None),
                None => self.move_on(None),
            }
        }
        let parser = self.converter.parser();
        let (mut rows, mut kinds) = (Vec::new(), Vec::new());
        // One row may be there more often than a batch holds.
        for (row, count) in &mut self.surplus {
            let kind = if *count > 0 { RowKind::Insert } else { RowKind::Delete };
            let copies = (count.unsigned_abs() as usize).min(BATCH_ROWS - rows.len());
            *count -= count.signum() * copies as i64;
            rows.resize(rows.len() + copies, parser.parse(row));
            kinds.resize(rows.len(), kind as i8);
        }
        let all = self.converter.convert_rows(rows)?;
        self.surplus.retain(|(_, count)| *count != 0);
        let columns = self.projection.iter().map(|position| Arc::clone(&all[*position])).collect();
        Ok(Some(ChangeBatch { columns, kinds: kinds.into() }))
    }

    fn count(&mut self, batch: &RecordBatch) {
        let rows = batch.column(0).as_binary::<i32>().iter().flatten();
        for (row, count) in rows.zip(batch.column(1).as_primitive::<Int8Type>().values()) {
            match &mut self.current {
                Some((current, total)) if current == row => *total += i64::from(*count),
                _ => self.move_on(Some((row.to_vec(), i64::from(*count)))),
            }
        }
    }

    fn move_on(&mut self, next: Option<Counted>) {
        let finished = std::mem::replace(&mut self.current, next);
        self.surplus.extend(finished.filter(|(_, count)| *count != 0));
    }
}

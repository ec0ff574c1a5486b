//! Operations on Arrow's batches and arrays that reads, writes and changes all need.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, UInt32Array, make_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{filter_record_batch, take_record_batch};
use arrow::row::{RowConverter, SortField};
use headwater_base::Result;
use headwater_spec::{DataField, TableSchema};

pub fn filter_rows(batch: &RecordBatch, mask: BooleanBuffer) -> Result<RecordBatch> {
    /// Arrow copies stretch by stretch if most rows stay, which takes longer where they are short.
    const SHORT_STRETCH: usize = 32;
    let dropped = mask.len() - mask.count_set_bits();
    if dropped * SHORT_STRETCH > mask.len() && dropped < mask.len() / 4 && batch.num_columns() > 0 {
        let rows = UInt32Array::from_iter_values(mask.set_indices_u32());
        return Ok(take_record_batch(batch, &rows)?);
    }
    Ok(filter_record_batch(batch, &BooleanArray::new(mask, None))?)
}

/// Where some columns are among all of a table's.
pub fn positions_in(table: &TableSchema, fields: &[DataField]) -> Result<Vec<usize>> {
    fields.iter().map(|field| table.position(&field.name)).collect()
}

pub fn columns_at(batch: &RecordBatch, positions: &[usize]) -> Vec<ArrayRef> {
    positions.iter().map(|position| Arc::clone(batch.column(*position))).collect()
}

/// Encodes rows of these columns as bytes that sort as the rows do.
pub fn row_converter(fields: &[DataField]) -> Result<RowConverter> {
    Ok(RowConverter::new(fields.iter().map(|f| SortField::new(f.kind().to_arrow())).collect())?)
}

/// The same struct, list or map over other children of the same types. `child` is given each with
/// its position. A map's only child is the struct of its keys and values.
pub fn map_children(
    array: &dyn Array,
    child: impl Fn(usize, ArrayRef) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let data = array.to_data();
    let children = data.child_data().iter().cloned().map(make_array).enumerate();
    let children = children.map(|(position, old)| Ok(child(position, old)?.to_data()));
    let children = children.collect::<Result<_>>()?;
    Ok(make_array(data.into_builder().child_data(children).build()?))
}

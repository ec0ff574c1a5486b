//! What a batch weighs. Arrow's own figure counts whole buffers, which slices and views share.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, GenericByteViewArray, RecordBatch, UInt64Array};
use arrow::buffer::Buffer;
use arrow::compute::take;
use arrow::datatypes::{ArrowNativeType, ByteViewType, DataType};
use headwater_base::Result;
use headwater_spec::batch_of;
use itertools::Itertools;

use super::arrays::map_children;

const VIEW_BYTES: usize = size_of::<u128>();

/// The bytes that the batch's own values take.
pub fn batch_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| array_bytes(column)).sum()
}

fn array_bytes(array: &dyn Array) -> usize {
    fn items<O: ArrowNativeType>(values: &dyn Array, offsets: &[O]) -> usize {
        let [start, end] = [offsets.first(), offsets.last()].map(|o| o.map_or(0, |o| o.as_usize()));
        size_of_val(offsets) + array_bytes(&values.slice(start, end - start))
    }
    let rows = array.len();
    match array.data_type() {
        fixed if let Some(width) = fixed.primitive_width() => rows * width,
        DataType::Utf8View => rows * VIEW_BYTES + array.as_string_view().total_buffer_bytes_used(),
        DataType::BinaryView => {
            rows * VIEW_BYTES + array.as_binary_view().total_buffer_bytes_used()
        }
        DataType::List(_) => {
            items(array.as_list::<i32>().values(), array.as_list::<i32>().offsets())
        }
        DataType::LargeList(_) => {
            items(array.as_list::<i64>().values(), array.as_list::<i64>().offsets())
        }
        DataType::Map(..) => items(array.as_map().entries(), array.as_map().offsets()),
        DataType::Struct(_) => array.as_struct().columns().iter().map(|c| array_bytes(c)).sum(),
        DataType::Dictionary(..) => {
            let (keys, values) =
                (array.as_any_dictionary().keys(), array.as_any_dictionary().values());
            array_bytes(keys) + array_bytes(values) / values.len().max(1) * rows
        }
        _ => array.to_data().get_slice_memory_size().unwrap_or(array.get_array_memory_size()),
    }
}

/// The bytes of an average row, and at least one.
pub fn row_bytes(batch: &RecordBatch) -> usize {
    batch_bytes(batch).div_ceil(batch.num_rows().max(1)).max(1)
}

/// The bytes of the widest row.
pub fn widest_row_bytes(batch: &RecordBatch) -> usize {
    match batch.columns().iter().any(|column| is_unbounded(column.data_type())) {
        true => bytes_by_row(batch).into_iter().max().unwrap_or(0),
        false => row_bytes(batch),
    }
}

/// The bytes of each row.
pub fn bytes_by_row(batch: &RecordBatch) -> Vec<usize> {
    let mut bytes = vec![0; batch.num_rows()];
    for column in batch.columns() {
        let mut add = |lengths: &mut dyn Iterator<Item = usize>| {
            bytes.iter_mut().zip(lengths).for_each(|(bytes, length)| *bytes += length);
        };
        match column.data_type() {
            DataType::Utf8View => add(&mut column.as_string_view().lengths().map(|n| n as usize)),
            DataType::Utf8 => add(&mut column.as_string::<i32>().offsets().lengths()),
            DataType::Binary => add(&mut column.as_binary::<i32>().offsets().lengths()),
            DataType::BinaryView => add(&mut column.as_binary_view().lengths().map(|n| n as usize)),
            other if is_unbounded(other) && !matches!(other, DataType::Dictionary(..)) => {
                add(&mut (0..column.len()).map(|row| array_bytes(&column.slice(row, 1))))
            }
            _ => add(&mut std::iter::repeat(array_bytes(column) / column.len().max(1))),
        }
    }
    bytes
}

/// Whether a value of this type may be of any size.
pub fn is_unbounded(data_type: &DataType) -> bool {
    data_type.primitive_width().is_none()
        && !matches!(data_type, DataType::Boolean | DataType::Null)
}

/// The same rows, in slices of at most `most` bytes or one row. There are none for no rows.
pub fn pieces(batch: RecordBatch, most: usize) -> Vec<RecordBatch> {
    let (mut done, mut waiting) = (Vec::new(), vec![(batch, usize::MAX)]);
    while let Some((batch, whole)) = waiting.pop() {
        let (rows, bytes) = (batch.num_rows(), batch_bytes(&batch));
        // The slices of some rare types weigh as much as the whole.
        if rows > 1 && bytes > most && bytes < whole {
            let half = rows / 2;
            waiting
                .extend([(batch.slice(half, rows - half), bytes), (batch.slice(0, half), bytes)]);
        } else if rows > 0 {
            done.push(batch);
        }
    }
    done
}

/// The same rows, without holding on to string buffers of which they use little.
pub fn release_unused(batch: &RecordBatch) -> Result<RecordBatch> {
    release(batch, Buffer::len)
}

/// Like [`release_unused`], where room that was never filled counts as unused too.
pub fn release_spare(batch: &RecordBatch) -> Result<RecordBatch> {
    release(batch, |buffer| buffer.capacity().max(buffer.len()))
}

type Size = fn(&Buffer) -> usize;

fn release(batch: &RecordBatch, size: Size) -> Result<RecordBatch> {
    let columns = batch.columns().iter().map(|column| released(column, size)).try_collect()?;
    batch_of(batch.schema(), columns, batch.num_rows())
}

fn released(array: &ArrayRef, size: Size) -> Result<ArrayRef> {
    fn copied<T: ByteViewType>(views: &GenericByteViewArray<T>, size: Size) -> Option<ArrayRef> {
        let held: usize = views.data_buffers().iter().map(size).sum();
        (held > 0 && held > 2 * views.total_buffer_bytes_used()).then(|| Arc::new(views.gc()) as _)
    }
    let copy = match array.data_type() {
        DataType::Utf8View => copied(array.as_string_view(), size),
        DataType::BinaryView => copied(array.as_binary_view(), size),
        nested if has_views(nested) => {
            // The slice of a list has the items of all rows.
            let rows = UInt64Array::from_iter_values(0..array.len() as u64);
            Some(map_children(&take(array, &rows, None)?, |_, child| released(&child, size))?)
        }
        _ => None,
    };
    Ok(copy.unwrap_or_else(|| Arc::clone(array)))
}

fn has_views(data_type: &DataType) -> bool {
    match data_type {
        DataType::Utf8View | DataType::BinaryView => true,
        DataType::List(item) | DataType::LargeList(item) | DataType::Map(item, _) => {
            has_views(item.data_type())
        }
        DataType::Struct(fields) => fields.iter().any(|field| has_views(field.data_type())),
        _ => false,
    }
}

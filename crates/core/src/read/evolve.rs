//! Brings a column from the form that a file holds it in to the type that the table has now.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, StructArray, new_null_array,
};
use arrow::datatypes::{DataType as ArrowType, Float32Type, Float64Type};
use headwater_base::{Error, Result};
use headwater_spec::{DataField, TypeKind, arrow_schema, batch_of};
use itertools::Itertools;

use super::cast::{cast, cast_exactly, convert};

/// Takes the values of one scalar type to another.
pub type ScalarCast = fn(&ArrayRef, &TypeKind, &TypeKind) -> Result<ArrayRef>;

/// `array`, which was written as `written`, as a column of the type `wanted`.
pub fn conform(array: &ArrayRef, written: &TypeKind, wanted: &TypeKind) -> Result<ArrayRef> {
    conform_by(conform_scalar, array, written, wanted)
}

/// The `wanted` columns of a batch of `fields`, by id. One that it lacks is NULL.
pub fn project(
    batch: &RecordBatch,
    fields: &[DataField],
    wanted: &[DataField],
) -> Result<RecordBatch> {
    let column = |new: &DataField| match fields.iter().find_position(|old| old.id == new.id) {
        Some((at, old)) if old.kind() == new.kind() => Ok(Arc::clone(batch.column(at))),
        Some((at, old)) => conform(batch.column(at), old.kind(), new.kind()),
        None => Ok(new_null_array(&new.kind().to_arrow(), batch.num_rows())),
    };
    batch_of(arrow_schema(wanted), wanted.iter().map(column).try_collect()?, batch.num_rows())
}

/// Like [`conform`], but it is an error if a value does not come through whole.
pub fn conform_exactly(
    array: &ArrayRef,
    written: &TypeKind,
    wanted: &TypeKind,
) -> Result<ArrayRef> {
    conform_by(cast_exactly, array, written, wanted)
}

/// Like [`conform`], with `scalar` applied to each scalar column inside.
pub fn conform_by(
    scalar: ScalarCast,
    array: &ArrayRef,
    written: &TypeKind,
    wanted: &TypeKind,
) -> Result<ArrayRef> {
    conform_to(scalar, array, written, wanted, &wanted.to_arrow())
}

/// Values that stay as they are only need their Arrow type put right, which the caller does.
pub fn conform_scalar(array: &ArrayRef, written: &TypeKind, wanted: &TypeKind) -> Result<ArrayRef> {
    if written.keeps_values_as(wanted) {
        Ok(Arc::clone(array))
    } else {
        cast(array, written, wanted)
    }
}

fn conform_to(
    scalar: ScalarCast,
    array: &ArrayRef,
    written: &TypeKind,
    wanted: &TypeKind,
    target: &ArrowType,
) -> Result<ArrayRef> {
    let child = |array: &ArrayRef, old: &TypeKind, new: &TypeKind| {
        conform_to(scalar, array, old, new, &new.to_nested_arrow())
    };
    let nulls = array.nulls().cloned();
    let mismatch = || Error::malformed(format!("a {written} column holds {}", array.data_type()));
    Ok(match (written, wanted, target) {
        (TypeKind::Row(old), TypeKind::Row(new), ArrowType::Struct(fields)) => {
            let rows = array.as_struct_opt().ok_or_else(mismatch)?;
            // By id from schema to schema, and by name from the file's schema to the file.
            let stored = |old: &DataField| rows.column_by_name(&old.name).ok_or_else(mismatch);
            let field = |new: &DataField| match old.iter().find(|old| old.id == new.id) {
                Some(old) => child(stored(old)?, old.kind(), new.kind()),
                None => Ok(new_null_array(&new.kind().to_nested_arrow(), rows.len())),
            };
            let columns = new.iter().map(field).try_collect()?;
            Arc::new(StructArray::try_new(fields.clone(), columns, nulls)?)
        }
        (TypeKind::Array(old), TypeKind::Array(new), ArrowType::List(item)) => {
            let lists = array.as_list_opt::<i32>().ok_or_else(mismatch)?;
            let values = child(lists.values(), &old.kind, &new.kind)?;
            Arc::new(ListArray::try_new(Arc::clone(item), lists.offsets().clone(), values, nulls)?)
        }
        (_, _, ArrowType::Map(entry, _))
            if let (Some(old), Some(new)) = (written.map_types(), wanted.map_types())
                && let ArrowType::Struct(pair) = entry.data_type() =>
        {
            let maps = array.as_map_opt().ok_or_else(mismatch)?;
            let keys = child(maps.keys(), &old.0.kind, &new.0.kind)?;
            let values = child(maps.values(), &old.1.kind, &new.1.kind)?;
            let entries = StructArray::try_new(pair.clone(), vec![keys, values], None)?;
            let offsets = maps.offsets().clone();
            Arc::new(MapArray::try_new(Arc::clone(entry), offsets, entries, nulls, false)?)
        }
        _ => with_canonical_nans(convert(&scalar(array, written, wanted)?, target)?),
    })
}

/// Paimon has one NaN, above every number. Arrow would order one with a sign bit below them.
pub fn with_canonical_nans(array: ArrayRef) -> ArrayRef {
    if !has_nan(&array) {
        return array;
    }
    if let Some(floats) = array.as_primitive_opt::<Float32Type>() {
        return Arc::new(floats.unary::<_, Float32Type>(|x| if x.is_nan() { f32::NAN } else { x }));
    }
    let doubles = array.as_primitive::<Float64Type>();
    Arc::new(doubles.unary::<_, Float64Type>(|x| if x.is_nan() { f64::NAN } else { x }))
}

pub fn has_nan(array: &ArrayRef) -> bool {
    // Without an early exit, these loops are vectorised.
    let floats = array.as_primitive_opt::<Float32Type>().map_or(&[][..], |floats| floats.values());
    let doubles = array.as_primitive_opt::<Float64Type>().map_or(&[][..], |floats| floats.values());
    floats.iter().fold(false, |found, x| found | x.is_nan())
        || doubles.iter().fold(false, |found, x| found | x.is_nan())
}

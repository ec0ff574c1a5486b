//! Makes the fields of a NULL struct NULL.
//!
//! Parquet's reader leaves a zero in a required field there, and DataFusion takes a field without
//! looking at its struct.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::{DataType, Field};
use headwater_base::Result;
use itertools::Itertools;

use crate::merge::map_children;

/// Whether it is, or holds, a struct that may be NULL and has a required field.
pub fn hides_nulls(field: &Field) -> bool {
    use DataType as A;
    match field.data_type() {
        A::Struct(fields) => fields
            .iter()
            .any(|inner| field.is_nullable() && !inner.is_nullable() || hides_nulls(inner)),
        A::List(item) | A::LargeList(item) | A::FixedSizeList(item, _) | A::Map(item, _) => {
            hides_nulls(item)
        }
        _ => false,
    }
}

/// The same values in the same type, at any depth.
pub fn with_nulls_handed_down(array: &ArrayRef) -> Result<ArrayRef> {
    if let Some(rows) = array.as_struct_opt() {
        let absent = is_null(rows)?;
        let field = |values: &ArrayRef| match rows.null_count() == 0 || values.data_type().is_null()
        {
            true => with_nulls_handed_down(values),
            false => with_nulls_handed_down(&nullif(values, &absent)?),
        };
        let (fields, nulls) = (rows.fields().clone(), rows.nulls().cloned());
        let columns = rows.columns().iter().map(field).try_collect()?;
        return Ok(Arc::new(StructArray::try_new_with_length(fields, columns, nulls, rows.len())?));
    }
    if !array.data_type().is_nested() {
        return Ok(Arc::clone(array));
    }
    map_children(array, |_, inner| with_nulls_handed_down(&inner))
}

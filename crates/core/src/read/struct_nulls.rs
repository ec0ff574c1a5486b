//! Makes the fields of a NULL struct NULL.
//!
//! Parquet's reader leaves a zero in a required field there, and DataFusion takes a field without
//! looking at its struct.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray, make_array};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::{DataType, Field};
use headwater_base::Result;
use itertools::Itertools;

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
    let data = array.to_data();
    let inner = data.child_data().iter().map(|inner| make_array(inner.clone()));
    let inner = inner.map(|inner| Ok(with_nulls_handed_down(&inner)?.to_data()));
    let inner = inner.collect::<Result<_>>()?;
    Ok(make_array(data.into_builder().child_data(inner).build()?))
}

//! Conversions that lose what Java loses.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType as ArrowType, Int8Type, Int16Type, Int32Type, Int64Type};
use headwater_base::Result;
use headwater_spec::TypeKind;

/// Arrow's cast, failing rather than turn a value into NULL.
pub fn convert(values: &ArrayRef, target: &ArrowType) -> Result<ArrayRef> {
    if values.data_type() == target {
        return Ok(Arc::clone(values));
    }
    Ok(cast_with_options(values, target, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// The low bits of each 64-bit integer.
pub fn wrapped(longs: &ArrayRef, to: &TypeKind) -> ArrayRef {
    let values = longs.as_primitive::<Int64Type>();
    match to {
        TypeKind::TinyInt => Arc::new(values.unary::<_, Int8Type>(|n| n as i8)),
        TypeKind::SmallInt => Arc::new(values.unary::<_, Int16Type>(|n| n as i16)),
        TypeKind::Int => Arc::new(values.unary::<_, Int32Type>(|n| n as i32)),
        _ => Arc::clone(longs),
    }
}

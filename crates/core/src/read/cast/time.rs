//! Casts to and from timestamps, by way of nanoseconds since the epoch in 128 bits.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array, Int64Array};
use arrow::datatypes::{DataType as ArrowType, Int64Type};
use headwater_base::{Error, Result};
use headwater_spec::TypeKind;

use super::convert;
use super::numbers::wrapped;

pub const MILLI: i128 = 1_000_000;
pub const SECOND: i128 = 1000 * MILLI;
pub const DAY: i128 = 24 * 60 * 60 * SECOND;

pub fn cast(values: &ArrayRef, from: &TypeKind, to: &TypeKind) -> Result<ArrayRef> {
    let counts = convert(values, &ArrowType::Int64)?;
    let unit = unit_of(from);
    let nanos = counts.as_primitive::<Int64Type>().unary(|count| i128::from(count) * unit);
    from_nanos(&nanos, to)
}

/// Instants as timestamps, dates, times of day or whole seconds. Finer digits are dropped.
pub fn from_nanos(nanos: &Decimal128Array, to: &TypeKind) -> Result<ArrayRef> {
    let unit = unit_of(to);
    let count = |nanos: i128| {
        let count = match to {
            TypeKind::Timestamp { precision, .. } => {
                (nanos - nanos.rem_euclid(step_of(*precision))) / unit
            }
            TypeKind::Time(_) => nanos.rem_euclid(DAY) / unit,
            _ => nanos.div_euclid(unit),
        };
        i64::try_from(count).map_err(|_| out_of_range(to))
    };
    let counts: Int64Array = nanos.try_unary(count)?;
    let counts: ArrayRef = Arc::new(counts);
    match to {
        TypeKind::Timestamp { .. } => convert(&counts, &to.to_arrow()),
        TypeKind::BigInt => Ok(counts),
        _ => convert(&wrapped(&counts, &TypeKind::Int), &to.to_arrow()),
    }
}

/// The nanoseconds between neighbouring timestamps of this precision.
pub fn step_of(precision: u8) -> i128 {
    10_i128.pow(9_u8.saturating_sub(precision).into())
}

/// The nanoseconds that 1 stands for in a column of this type. A plain number counts seconds.
fn unit_of(kind: &TypeKind) -> i128 {
    match kind {
        TypeKind::Timestamp { precision, .. } => step_of(precision.next_multiple_of(3).max(3)),
        TypeKind::Time(_) => MILLI,
        TypeKind::Date => DAY,
        _ => SECOND,
    }
}

fn out_of_range(kind: &TypeKind) -> Error {
    Error::unsupported(format!(
        "a value lies outside the years that Arrow holds for {kind} (1677 to 2262 in nanoseconds)"
    ))
}

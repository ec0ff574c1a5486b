//! Java's casts between scalar types, which give old files' values after a type has changed.
//!
//! They are not SQL's: an integer that does not fit wraps around, a string is cut to its length and
//! a decimal that overflows is NULL. [`cast_exactly`] refuses all of these. Where Java would use
//! its JVM's time zone, these use UTC.

mod exact;
mod numbers;
mod parse;
mod time;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, Decimal128Array, StringViewArray};
use arrow::compute;
use arrow::datatypes::{DataType as ArrowType, Decimal128Type, Float64Type, Int64Type};
use headwater_base::{Error, Result};
use headwater_spec::{Datum, TypeKind};
use itertools::Itertools;

pub use self::exact::cast_exactly;
pub use self::numbers::convert;
use self::numbers::wrapped;
pub use self::time::from_nanos;

/// Whether Java reads a scalar column that has changed from `from` to `to`.
pub fn can_cast(from: &TypeKind, to: &TypeKind) -> bool {
    use TypeKind::*;
    match (from, to) {
        _ if from.is_nested() || to.is_nested() => false,
        _ if from == to || from.is_string() || is_number(from) && is_number(to) => true,
        (Date | Time(_) | Timestamp { .. }, Char(_) | VarChar(_)) => *to == TypeKind::STRING,
        (_, Char(_) | VarChar(_)) => true,
        (Boolean, _) => is_number(to),
        (_, Boolean) => from.is_integer(),
        (Binary(_) | VarBinary(_), Binary(_) | VarBinary(_))
        | (Int | BigInt | Date | Time(_) | Timestamp { .. }, Timestamp { .. })
        | (Timestamp { .. }, Int | BigInt | Date | Time(_)) => true,
        _ => false,
    }
}

fn is_number(kind: &TypeKind) -> bool {
    kind.is_integer() || kind.is_float() || matches!(kind, TypeKind::Decimal { .. })
}

/// Values of the type `from`, in any Arrow type that holds them, as a column of the type `to`.
pub fn cast(values: &ArrayRef, from: &TypeKind, to: &TypeKind) -> Result<ArrayRef> {
    use TypeKind::*;
    // Java has no such cast, so live files never need it. Those of earlier snapshots may.
    if matches!((from, to), (Time(old), Time(new)) if old < new) {
        return convert(values, &to.to_arrow());
    }
    if !can_cast(from, to) {
        return Err(Error::unsupported(format!("a change from {from} to {to} cannot be read")));
    }
    let values = &convert(values, &from.to_arrow())?;
    let cast = match (from, to) {
        _ if from.keeps_values_as(to) => Arc::clone(values),
        (Binary(_) | VarBinary(_), Char(_) | VarChar(_)) => Arc::clone(values),
        (_, Char(length) | VarChar(length)) => {
            fit_text(&to_text(values, from)?, *length as usize, matches!(to, Char(_)))
        }
        (_, Binary(length) | VarBinary(length)) => {
            fit_bytes(values, *length as usize, matches!(to, Binary(_)))?
        }
        (Char(_) | VarChar(_), _) => parse::parse(values.as_string_view(), to)?,
        (Timestamp { .. }, _) | (_, Timestamp { .. }) => time::cast(values, from, to)?,
        (Boolean, _) => cast(&convert(values, &ArrowType::Int8)?, &TinyInt, to)?,
        _ if to.is_integer() => wrapped(&to_long(values, from, to)?, to),
        (Float | Double, Decimal { precision, scale }) => {
            let doubles = convert(values, &ArrowType::Float64)?;
            let decimal = |x: f64| parse::decimal(&format!("{x:e}"), *precision, *scale)?;
            let decimals: Decimal128Array =
                doubles.as_primitive::<Float64Type>().unary_opt(decimal);
            Arc::new(decimals.with_data_type(to.to_arrow()))
        }
        // Dividing so many digits by a power of ten would round twice.
        (Decimal { precision: 19.., .. }, Float | Double) => {
            compute::cast(&to_text(values, from)?, &ArrowType::Float64)?
        }
        _ => compute::cast(values, &to.to_arrow())?,
    };
    convert(&cast, &to.to_arrow())
}

/// Numbers without their fractions. A float that is too large stops at the end of `int` or `long`.
fn to_long(values: &ArrayRef, from: &TypeKind, to: &TypeKind) -> Result<ArrayRef> {
    Ok(match from {
        TypeKind::Decimal { scale, .. } => {
            let unit = 10_i128.pow((*scale).into());
            let decimals = values.as_primitive::<Decimal128Type>();
            Arc::new(decimals.unary::<_, Int64Type>(|unscaled| (unscaled / unit) as i64))
        }
        TypeKind::Float | TypeKind::Double => {
            let whole = |x: f64| if *to == TypeKind::BigInt { x as i64 } else { (x as i32).into() };
            let doubles = convert(values, &ArrowType::Float64)?;
            Arc::new(doubles.as_primitive::<Float64Type>().unary::<_, Int64Type>(whole))
        }
        _ => convert(values, &ArrowType::Int64)?,
    })
}

fn to_text(values: &ArrayRef, from: &TypeKind) -> Result<ArrayRef> {
    if !from.is_float() && !matches!(from, TypeKind::Time(_) | TypeKind::Timestamp { .. }) {
        return convert(values, &ArrowType::Utf8View);
    }
    let text = |row| match Datum::at(values, row)? {
        Datum::Null => Ok(None),
        value => value.to_java_text(from).map(Some),
    };
    Ok(Arc::new((0..values.len()).map(text).try_collect::<_, StringViewArray, _>()?))
}

fn fit_text(texts: &ArrayRef, length: usize, pads: bool) -> ArrayRef {
    let texts = texts.as_string_view();
    if !pads && texts.lengths().all(|bytes| bytes as usize <= length) {
        return Arc::new(texts.clone());
    }
    let fit = |text: &str| {
        let padding = std::iter::repeat_n(' ', if pads { length } else { 0 });
        text.chars().chain(padding).take(length).collect::<String>()
    };
    Arc::new(texts.iter().map(|text| text.map(fit)).collect::<StringViewArray>())
}

fn fit_bytes(values: &ArrayRef, length: usize, pads: bool) -> Result<ArrayRef> {
    let fit = |bytes: &[u8]| {
        let mut bytes = bytes.to_vec();
        bytes.resize(if pads { length } else { length.min(bytes.len()) }, 0);
        bytes
    };
    let values = convert(values, &ArrowType::Binary)?;
    let fitted = values.as_binary::<i32>().iter().map(|bytes| bytes.map(fit));
    Ok(Arc::new(fitted.collect::<BinaryArray>()))
}

#[cfg(test)]
mod tests;

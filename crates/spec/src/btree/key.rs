//! A column's values as a payload stores them. These bytes do not sort like the values.

use arrow::array::{Array, AsArray};
use bytes::Bytes;
use headwater_base::{Error, Result};

use crate::{Datum, TypeKind, bytes_at, varint};

/// The most digits of a decimal that is stored as an `i64`.
const COMPACT_DECIMAL: u8 = 18;
/// The highest precision of a timestamp that is stored without nanoseconds.
const COMPACT_TIMESTAMP: u8 = 3;

pub fn is_indexable(kind: &TypeKind) -> bool {
    !kind.is_nested() && !kind.is_binary()
}

/// How many bytes a value of an integer-like type takes.
fn width(kind: &TypeKind) -> usize {
    match kind {
        TypeKind::Boolean | TypeKind::TinyInt => 1,
        TypeKind::SmallInt => 2,
        TypeKind::Int | TypeKind::Date | TypeKind::Time(_) => 4,
        _ => 8,
    }
}

/// Appends the value in one row, which is not null.
pub fn encode_key(
    out: &mut Vec<u8>,
    kind: &TypeKind,
    column: &dyn Array,
    row: usize,
) -> Result<()> {
    if let Some(strings) = column.as_string_view_opt() {
        out.extend(strings.value(row).as_bytes());
        return Ok(());
    }
    match (Datum::at(column, row)?, kind) {
        (value, TypeKind::Timestamp { precision, .. }) if *precision > COMPACT_TIMESTAMP => {
            let (millis, nanos) = value.to_millis_and_nanos(*precision);
            out.extend(millis.to_le_bytes());
            varint::put(out, nanos as u64);
        }
        (Datum::Int(value), _) => out.extend(&value.to_le_bytes()[..width(kind)]),
        (Datum::Float(value), TypeKind::Float) => {
            let narrow = if value.get().is_nan() { f32::NAN } else { value.get() as f32 };
            out.extend(narrow.to_le_bytes());
        }
        (Datum::Float(value), _) => out.extend(value.get().to_le_bytes()),
        (Datum::Decimal(unscaled), TypeKind::Decimal { precision: ..=COMPACT_DECIMAL, .. }) => {
            out.extend((unscaled as i64).to_le_bytes());
        }
        (value @ Datum::Decimal(_), _) => out.extend(value.to_unscaled_bytes()),
        _ => return Err(Error::internal(format!("a {kind} value cannot be a key"))),
    }
    Ok(())
}

pub fn decode_key(kind: &TypeKind, key: Bytes) -> Result<Datum> {
    let misfit = || Error::malformed(format!("a {kind} key has {} bytes", key.len()));
    let integer = || match key.split_last() {
        Some((high, rest)) if key.len() == width(kind) => {
            Ok(rest.iter().rfold(i64::from(*high as i8), |n, byte| n << 8 | i64::from(*byte)))
        }
        _ => Err(misfit()),
    };
    Ok(match kind {
        TypeKind::Char(_) | TypeKind::VarChar(_) => Datum::Bytes(key),
        TypeKind::Float => {
            Datum::float(f32::from_le_bytes(key[..].try_into().map_err(|_| misfit())?).into())
        }
        TypeKind::Double => Datum::float(f64::from_bits(integer()? as u64)),
        TypeKind::Decimal { precision: ..=COMPACT_DECIMAL, .. } => {
            Datum::Decimal(integer()?.into())
        }
        TypeKind::Decimal { .. } => Datum::from_unscaled_bytes(&key)?,
        TypeKind::Timestamp { precision, .. } if *precision > COMPACT_TIMESTAMP => {
            let millis = i64::from_le_bytes(bytes_at(&key, 0)?);
            let nanos = varint::take(&mut &key[size_of::<i64>()..])?;
            Datum::from_millis_and_nanos(millis, nanos as i64, *precision)?
        }
        _ => Datum::Int(integer()?),
    })
}

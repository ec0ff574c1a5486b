//! A client's bytes as a value of its type.

use bytes::Buf;
use datafusion::arrow::datatypes::IntervalMonthDayNano;
use datafusion::scalar::ScalarValue;
use headwater::{Error, Parameter, Result};
use headwater_base::sqlstate;

use super::array_text::MAX_DIMENSIONS;
use super::times::{EPOCH_DAYS, EPOCH_MICROS, out_of_range};
use super::{Reading, Scalar, from_nested, from_text, null, numeric, utf8};
use crate::errors::error;

const DAY_MICROS: i64 = 24 * 60 * 60 * 1_000_000;

pub fn value(reading: &Reading, bytes: &[u8]) -> Result<Parameter> {
    if reading.of.is_array {
        return array(reading, bytes);
    }
    let (scalar, mut rest) = (reading.of.scalar, bytes);
    let is_fixed = !matches!(scalar, Scalar::Name | Scalar::Char) && reading.of.length() > 0;
    if is_fixed && bytes.len() != reading.of.length() as usize {
        return Err(invalid(reading));
    }
    // Those that PostgreSQL calls infinite are beyond every type of ours.
    let since_1970 = |micros: i64| {
        micros.checked_add(EPOCH_MICROS).filter(|_| micros > i64::MIN).ok_or_else(out_of_range)
    };
    Ok(match scalar {
        Scalar::Bool => (rest.get_u8() != 0).into(),
        Scalar::Int2 | Scalar::Int4 | Scalar::Int8 => rest.get_int(bytes.len()).into(),
        Scalar::Oid => i64::from(rest.get_u32()).into(),
        Scalar::Float4 => rest.get_f32().into(),
        Scalar::Float8 => rest.get_f64().into(),
        Scalar::Numeric => {
            from_text::numeric(&numeric::text_of(bytes).ok_or_else(|| invalid(reading))?)?
        }
        Scalar::Bytea => ScalarValue::Binary(Some(bytes.to_vec())).into(),
        Scalar::Date => {
            let days = Some(rest.get_i32()).filter(|days| *days > i32::MIN);
            let days = days.and_then(|days| days.checked_add(EPOCH_DAYS));
            ScalarValue::Date32(Some(days.ok_or_else(out_of_range)?)).into()
        }
        Scalar::Time => {
            let micros = Some(rest.get_i64()).filter(|micros| (0..DAY_MICROS).contains(micros));
            ScalarValue::Time64Nanosecond(Some(micros.ok_or_else(out_of_range)? * 1000)).into()
        }
        Scalar::Timestamp | Scalar::Timestamptz => {
            let zone = (scalar == Scalar::Timestamptz).then(|| "UTC".into());
            ScalarValue::TimestampMicrosecond(Some(since_1970(rest.get_i64())?), zone).into()
        }
        Scalar::Interval => {
            let nanos = rest.get_i64().checked_mul(1000).ok_or_else(out_of_range)?;
            let (days, months) = (rest.get_i32(), rest.get_i32());
            ScalarValue::IntervalMonthDayNano(Some(IntervalMonthDayNano::new(months, days, nanos)))
                .into()
        }
        Scalar::Uuid => uuid::Uuid::from_u128(rest.get_u128()).to_string().into(),
        Scalar::Jsonb => {
            let text = bytes.strip_prefix(&[1]).ok_or_else(|| invalid(reading))?;
            from_nested::value(reading, utf8(text)?)?
        }
        _ => from_nested::value(reading, utf8(bytes)?)?,
    })
}

fn array(reading: &Reading, mut rest: &[u8]) -> Result<Parameter> {
    let mut number = || rest.try_get_u32().map_err(|_| invalid(reading));
    let (dimensions, _has_null, oid) = (number()? as usize, number()?, number()?);
    if dimensions > MAX_DIMENSIONS || oid != reading.of.scalar.facts().oid {
        return Err(invalid(reading));
    }
    let lengths =
        (0..dimensions).map(|_| number().and_then(|length| number().map(|_first| length)));
    let lengths = lengths.collect::<Result<Vec<_>>>()?;
    if lengths.is_empty() || lengths.contains(&0) {
        return Ok(Parameter::Array(Vec::new()));
    }
    let array = items(&reading.of_items(), &lengths, &mut rest)?;
    if rest.is_empty() { Ok(array) } else { Err(invalid(reading)) }
}

fn items(reading: &Reading, lengths: &[u32], rest: &mut &[u8]) -> Result<Parameter> {
    if let [length, inner @ ..] = lengths {
        let all = (0..*length).map(|_| items(reading, inner, rest));
        return all.collect::<Result<_>>().map(Parameter::Array);
    }
    match rest.try_get_i32().map_err(|_| invalid(reading))? {
        -1 => Ok(null()),
        length => value(
            reading,
            rest.split_off(..length as u32 as usize).ok_or_else(|| invalid(reading))?,
        ),
    }
}

fn invalid(reading: &Reading) -> Error {
    let brackets = if reading.of.is_array { "[]" } else { "" };
    let message = format!("the bytes are not a valid {}{brackets}", reading.of.scalar.facts().sql);
    error(sqlstate::INVALID_BINARY_REPRESENTATION, message)
}

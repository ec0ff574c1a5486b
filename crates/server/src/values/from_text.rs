//! A client's text as a plain value. Times are left for the engine to read, in the session's zone.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::scalar::ScalarValue;
use headwater::{Error, Parameter, Result};
use headwater_base::sqlstate;

use super::{Reading, Scalar};
use crate::errors::error;

pub fn value(reading: &Reading, text: &str) -> Result<Parameter> {
    let (scalar, word) = (reading.of.scalar, text.trim_ascii());
    let invalid = || invalid(scalar, text);
    Ok(match (scalar, &reading.target) {
        (Scalar::Bool, _) => match word.to_ascii_lowercase().as_str() {
            "t" | "true" | "y" | "yes" | "on" | "1" => true.into(),
            "f" | "false" | "n" | "no" | "off" | "0" => false.into(),
            _ => return Err(invalid()),
        },
        (Scalar::Int2 | Scalar::Int4 | Scalar::Int8 | Scalar::Oid, _) => {
            let number = word.parse::<i128>().map_err(|_| invalid())?;
            i64::try_from(number).map_err(|_| out_of_range(scalar, text))?.into()
        }
        (Scalar::Float4, _) => float::<f32>(scalar, word)?.into(),
        (Scalar::Float8, _) => float::<f64>(scalar, word)?.into(),
        (Scalar::Numeric, _) => numeric(word)?,
        (Scalar::Bytea, _) => ScalarValue::Binary(Some(bytea(text)?)).into(),
        (Scalar::Date, _) if let Some(days) = plain_date(word) => {
            ScalarValue::Date32(Some(days)).into()
        }
        (Scalar::Timestamp, Some(own @ DataType::Timestamp(TimeUnit::Nanosecond, None)))
        | (Scalar::Timestamptz, Some(own @ DataType::Timestamp(TimeUnit::Nanosecond, Some(_)))) => {
            Parameter::Cast(Some(text.to_owned()), own.clone())
        }
        _ if let own = reading.of.to_arrow()
            && own.is_temporal() =>
        {
            Parameter::Cast(Some(text.to_owned()), own)
        }
        _ => text.into(),
    })
}

/// As in a statement, it is a decimal if one holds it, and otherwise a double.
pub fn numeric(text: &str) -> Result<Parameter> {
    const MAX_DIGITS: usize = 38;
    let decimal = || {
        let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let scale = fraction.len() as i64 - i64::from(exponent.parse::<i8>().ok()?);
        let zeros = "0".repeat((-scale).max(0) as usize);
        let is_plain = fraction.bytes().all(|digit| digit.is_ascii_digit())
            && number.contains(|c: char| c.is_ascii_digit());
        let unscaled: i128 =
            format!("{whole}{fraction}{zeros}").parse().ok().filter(|_| is_plain)?;
        let digits = (unscaled.unsigned_abs().checked_ilog10().unwrap_or(0) as usize + 1)
            .max(scale.max(0) as usize);
        (digits <= MAX_DIGITS)
            .then(|| ScalarValue::Decimal128(Some(unscaled), digits as u8, scale.max(0) as i8))
    };
    decimal()
        .map_or_else(|| float::<f64>(Scalar::Numeric, text).map(Into::into), |it| Ok(it.into()))
}

fn float<F: std::str::FromStr + Copy + Into<f64>>(scalar: Scalar, text: &str) -> Result<F> {
    let number = text.parse::<F>().map_err(|_| invalid(scalar, text))?;
    let overflows = number.into().is_infinite() && text.contains(|c: char| c.is_ascii_digit());
    if overflows { Err(out_of_range(scalar, text)) } else { Ok(number) }
}

/// The days since 1970 of a date that is written as `2026-01-05`.
fn plain_date(text: &str) -> Option<i32> {
    let date: chrono::NaiveDate =
        text.parse().ok().filter(|_| text.len() == 10 && text.find('-') == Some(4))?;
    Some(date.to_epoch_days())
}

/// Bytes as `\x00ff`, or as text in which `\377` is one byte.
fn bytea(text: &str) -> Result<Vec<u8>> {
    let number = |digits: &[u8], radix| {
        let digits = str::from_utf8(digits).ok().filter(|digits| !digits.starts_with('+'))?;
        u8::from_str_radix(digits, radix).ok()
    };
    let parse = || {
        if let Some(hex) = text.strip_prefix("\\x") {
            let (pairs, []) = hex.as_bytes().as_chunks::<2>() else { return None };
            return pairs.iter().map(|pair| number(pair, 16)).collect();
        }
        let (mut bytes, mut rest) = (Vec::new(), text.as_bytes());
        while let Some(first) = rest.first() {
            let (byte, length) = match rest {
                [b'\\', b'\\', ..] => (b'\\', 2),
                [b'\\', ..] => (number(rest.get(1..4)?, 8)?, 4),
                _ => (*first, 1),
            };
            bytes.push(byte);
            rest = &rest[length..];
        }
        Some(bytes)
    };
    parse().ok_or_else(|| invalid(Scalar::Bytea, text))
}

pub fn invalid(scalar: Scalar, text: &str) -> Error {
    let message = format!("'{text:.60}' is not a valid {}", scalar.facts().sql);
    error(sqlstate::INVALID_TEXT_REPRESENTATION, message)
}

fn out_of_range(scalar: Scalar, text: &str) -> Error {
    let message = format!("{text:.60} is out of range for {}", scalar.facts().sql);
    error(sqlstate::NUMERIC_VALUE_OUT_OF_RANGE, message)
}

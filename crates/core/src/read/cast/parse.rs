//! Strings as other types. What Java would not parse is an error here too.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, Decimal128Array, Float32Array, Float64Array, Int64Array,
    StringViewArray,
};
use chrono::{NaiveDate, NaiveDateTime, NaiveTime, Timelike};
use headwater_base::{Error, Result};
use headwater_spec::TypeKind;

use super::time::{DAY, MILLI, SECOND, from_nanos, step_of};

pub fn parse(texts: &StringViewArray, to: &TypeKind) -> Result<ArrayRef> {
    fn each<T, A: Array + FromIterator<Option<T>>>(
        texts: &StringViewArray,
        to: &TypeKind,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<A> {
        let refuse = |text| Error::invalid(format!("the string '{text}' is not a valid {to}"));
        let parse = |text| parse(text).ok_or_else(|| refuse(text));
        texts.iter().map(|text| text.map(parse).transpose()).collect()
    }
    Ok(match to {
        TypeKind::Boolean => Arc::new(each::<_, BooleanArray>(texts, to, boolean)?),
        TypeKind::Float => Arc::new(each::<f32, Float32Array>(texts, to, float)?),
        TypeKind::Double => Arc::new(each::<f64, Float64Array>(texts, to, float)?),
        TypeKind::Decimal { precision, scale } => {
            let parse = |text: &str| decimal(text, *precision, *scale);
            each::<_, BooleanArray>(texts, to, |text| parse(text).map(|_| true))?;
            let decimals: Decimal128Array = texts.iter().map(|text| parse(text?)?).collect();
            Arc::new(decimals.with_data_type(to.to_arrow()))
        }
        _ if to.is_integer() => Arc::new(each::<_, Int64Array>(texts, to, integer)?),
        _ => from_nanos(&each(texts, to, |text| instant(text, to))?, to)?,
    })
}

fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "t" | "true" | "y" | "yes" | "1" => Some(true),
        "f" | "false" | "n" | "no" | "0" => Some(false),
        _ => None,
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// A fraction is allowed, and dropped.
fn integer(text: &str) -> Option<i64> {
    match text.split_once('.') {
        Some(("" | "+" | "-", fraction)) => is_digits(fraction).then_some(0),
        Some((whole, fraction)) => whole.parse().ok().filter(|_| is_digits(fraction)),
        None => text.parse().ok(),
    }
}

fn float<T: std::str::FromStr>(text: &str) -> Option<T> {
    let text = text.trim_matches(|c| c <= ' ');
    let number = match text.trim_start_matches(['+', '-']) {
        "NaN" | "Infinity" => text,
        word if word.starts_with(char::is_alphabetic) => return None,
        _ => text.strip_suffix(['f', 'F', 'd', 'D']).unwrap_or(text),
    };
    number.parse().ok()
}

/// A number in its significant digits: `-0.0120` is `-12` times ten to the `-3`.
#[derive(PartialEq)]
pub struct Digits {
    negative: bool,
    digits: String,
    exponent: i64,
}

impl Digits {
    pub fn parse(text: &str) -> Option<Self> {
        let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = number.strip_prefix(['+', '-']).unwrap_or(number);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let all = Some([whole, fraction].concat()).filter(|d| !d.is_empty() && is_digits(d))?;
        let exponent = i64::from(exponent.parse::<i32>().ok()?) - fraction.len() as i64;
        let zeros = all.len() - all.trim_end_matches('0').len();
        Some(match all.trim_matches('0') {
            "" => Self { negative: false, digits: String::new(), exponent: 0 },
            digits => Self {
                negative: number.starts_with('-'),
                digits: digits.to_owned(),
                exponent: exponent + zeros as i64,
            },
        })
    }
}

/// The unscaled value, rounded half up. `Some(None)` is a number that is too large.
pub fn decimal(text: &str, precision: u8, scale: u8) -> Option<Option<i128>> {
    let Digits { negative, digits, exponent } = Digits::parse(text)?;
    let kept = digits.len() as i64 + exponent + i64::from(scale);
    if kept > precision.into() {
        return Some(None);
    }
    let digit = |index: i64| {
        let byte = usize::try_from(index).ok().and_then(|index| digits.as_bytes().get(index));
        byte.map_or(0, |byte| i128::from(byte - b'0'))
    };
    let value = (0..kept).fold(0, |n, index| n * 10 + digit(index)) + i128::from(digit(kept) >= 5);
    Some((value < 10_i128.pow(precision.into())).then_some(if negative { -value } else { value }))
}

/// A date, time or timestamp in nanoseconds, with every digit that the text has.
pub fn instant(text: &str, kind: &TypeKind) -> Option<i128> {
    // A bare number counts in the unit that Java stores the type in.
    let count = text.parse::<i64>().ok().filter(|_| !text.starts_with('+')).map(i128::from);
    match (kind, count) {
        (TypeKind::Date, Some(days)) => Some(i128::from(i32::try_from(days).ok()?) * DAY),
        (TypeKind::Time(_), Some(millis)) => Some(millis * MILLI),
        (TypeKind::Timestamp { precision, local_zone: false }, Some(count)) => {
            (precision % 3 == 0).then(|| count * step_of(*precision))
        }
        (TypeKind::Time(_), None) => {
            let parse = |format| NaiveTime::parse_from_str(text, format).ok();
            nanos_of_day(parse("%H:%M:%S%.f").or_else(|| parse("%H:%M"))?)
        }
        (TypeKind::Date, None) if text.contains('T') => None,
        _ if text.trim() != text => None,
        _ => {
            let formats = ["%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M"];
            let time = formats.iter().find_map(|f| NaiveDateTime::parse_from_str(text, f).ok());
            let time =
                time.or_else(|| Some(NaiveDate::parse_from_str(text, "%Y-%m-%d").ok()?.into()))?;
            Some(i128::from(time.date().to_epoch_days()) * DAY + nanos_of_day(time.time())?)
        }
    }
}

/// `None` for a leap second.
fn nanos_of_day(time: NaiveTime) -> Option<i128> {
    let nanos = Some(i128::from(time.nanosecond())).filter(|nanos| *nanos < SECOND)?;
    Some(i128::from(time.num_seconds_from_midnight()) * SECOND + nanos)
}

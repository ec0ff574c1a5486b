//! Rewrites Debezium's encodings of dates, times, decimals and bytes as plain JSON would have them.
//!
//! The event's schema says which encoding a value has. Without one, the column's type does.

use std::ops::RangeInclusive;
use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Decimal128Type, DecimalType, Field};
use chrono::{DateTime, NaiveDate, NaiveTime};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs};
use itertools::Itertools;

use super::schema::{Encoding, Schema};
use crate::convert::Numeral;
use crate::json::{self, Object};
use crate::rows::{Cell, Kind};
use crate::schema::ValueType;
use crate::{DecimalMark, EpochUnit, Problem, find_name};

const PLACEHOLDER: &str = "__debezium_unavailable_value";
/// The placeholder as text, as bytes, and as the UUID that stands in an array of UUIDs.
const PLACEHOLDERS: [&str; 3] = [
    PLACEHOLDER,
    "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",
    "b68a35a7-17ad-35b3-af2a-ae46edb4545a",
];

const SECOND: i128 = 1_000_000_000;
/// Where a date before 2100 lands when its unit is taken for one a thousand times finer.
const SUSPECT_SECONDS: RangeInclusive<i128> = 0..=48 * 86_400;
/// The years 1 to 9999.
const SQL_SECONDS: RangeInclusive<i128> = -62_135_596_800..=253_402_300_799;

const NO_SCALE: &str = "looks like a decimal in base64, and the event does not give its scale. \
    Set value.converter.schemas.enable=true or decimal.handling.mode=string on the connector";
const NO_UNIT: &str = "does not seem to count the unit that the column's precision implies, and \
    the event has no schema. Give the column the precision that it has in the source, pass \
    --epoch-unit for timestamps, or set value.converter.schemas.enable=true on the connector";

/// Whether a value stands for a large one that the change did not touch.
pub(super) fn is_placeholder(cell: &Cell) -> bool {
    let is_text = |cell: &Cell| cell.kind == Kind::String && PLACEHOLDERS.contains(&&*cell.text);
    // No form of it is longer, so large values are not parsed for nothing.
    if cell.text.len() > 256 {
        return false;
    }
    // An `hstore` comes as a string that holds JSON.
    if cell.kind != Kind::Nested && !cell.text.starts_with(r#"{"__debezium"#) {
        return is_text(cell);
    }
    match json::array(&cell.text).as_deref() {
        Ok([only]) => is_text(only),
        Ok(numbers) => {
            numbers.iter().map(|n| n.text.parse().ok()).eq(PLACEHOLDER.bytes().map(Some))
        }
        Err(_) => Object::parse(&cell.text).is_ok_and(|map| map.get(PLACEHOLDER).is_some()),
    }
}

/// Refuses to choose a new column's type by values that came with no schema, if they may be in one
/// of Debezium's encodings. `is_first` if the column has had no values before these.
pub fn check_plain_values<'a>(
    column: &str,
    cells: impl Iterator<Item = Cell<'a>>,
    is_first: bool,
) -> Result<(), Problem> {
    /// A smaller count is a date before October 1972, or a time in the first second of a day.
    const LEAST_COUNT: u64 = 1000;
    let values = cells.filter(Cell::has_value).collect_vec();
    let is_count = |cell: &&Cell| match cell.kind {
        Kind::Number => cell.text.parse().is_ok_and(|n: i64| n.unsigned_abs() >= LEAST_COUNT),
        kind => kind == Kind::Nested,
    };
    let is_base64 = |cell: &Cell| {
        cell.kind == Kind::String && cell.text.len().is_multiple_of(4) && base64(&cell.text).is_ok()
    };
    let advice = "the events have no schema to give the column its type. Make the column yourself, \
                  or set value.converter.schemas.enable=true on the connector";
    let encoded = values.iter().find(is_count);
    match encoded.or_else(|| values.first().filter(|_| values.iter().all(is_base64))) {
        Some(cell) => {
            let reason = format!("may be an encoded date, time or decimal, and {advice}");
            Err(Problem::of_value(column, &cell.text, reason))
        }
        None if values.is_empty() && is_first => {
            Err(Problem::of_column(column, format!("it has only been null, and {advice}")))
        }
        None => Ok(()),
    }
}

/// A value, or the rest of a sentence that says why there is none.
pub type Decoded<T> = Result<T, String>;

#[derive(Debug, Clone, Copy)]
pub(super) struct ValueDecoder<'a> {
    pub schema: Option<&'a Schema>,
    pub column: Option<&'a ValueType>,
    pub epoch_unit: Option<EpochUnit>,
}

impl ValueDecoder<'_> {
    /// The plain form of a value, or `None` if it is plain already.
    pub fn decode(self, cell: &Cell) -> Decoded<Option<Cell<'static>>> {
        let encoding = match (self.schema, self.column) {
            _ if !cell.has_value() => return Ok(None),
            (Some(schema), _) => schema.encoding(),
            (None, Some(column)) => self.implied(cell, column)?,
            (None, None) => return Ok(None),
        };
        let (text, is_text) = (&*cell.text, self.column.is_some_and(|c| c.arrow.is_string()));
        let string = |text: Option<String>| {
            text.map(|text| Cell::new(Kind::String, text)).ok_or("is outside the range of its type")
        };
        Ok(Some(match (encoding, cell.kind) {
            (Some(Encoding::Date), Kind::Number) => string(date(text))?,
            (Some(Encoding::Time(unit)), Kind::Number) => string(time(text, unit))?,
            (Some(Encoding::Timestamp(unit)), Kind::Number) => string(timestamp(text, unit))?,
            (Some(Encoding::Decimal { scale }), Kind::String) => {
                decimal(text, scale.ok_or(NO_SCALE)?)?
            }
            (Some(Encoding::VariableDecimal), Kind::Nested) => variable_decimal(text)?,
            (Some(Encoding::Bytes), Kind::String) if !is_text => {
                let hex = base64(text)?.iter().map(|byte| format!("{byte:02x}")).join("");
                Cell::new(Kind::String, hex)
            }
            (None, Kind::Nested) => self.nested(text)?,
            _ => return Ok(None),
        }))
    }

    pub fn decode_owned(self, cell: &Cell) -> Decoded<Cell<'static>> {
        Ok(self.decode(cell)?.unwrap_or_else(|| Cell::new(cell.kind, cell.text.to_string())))
    }

    /// The encoding that Debezium uses by default for a source column like this one.
    fn implied(self, cell: &Cell, column: &ValueType) -> Decoded<Option<Encoding>> {
        let unit = match column.declared_digits() {
            ..=3 => EpochUnit::Ms,
            4..=6 => EpochUnit::Us,
            _ => EpochUnit::Ns,
        };
        Ok(Some(match (&column.arrow, cell.kind) {
            (DataType::Date32, Kind::Number) => Encoding::Date,
            (DataType::Time32(_), Kind::Number) => {
                time(&cell.text, unit).map(|_| Encoding::Time(unit)).ok_or(NO_UNIT)?
            }
            (DataType::Timestamp(..), Kind::Number) => match self.epoch_unit {
                Some(given) => Encoding::Timestamp(given),
                None if is_plausible(&cell.text, unit) => Encoding::Timestamp(unit),
                None => return Err(NO_UNIT.into()),
            },
            (DataType::Binary, Kind::String) => Encoding::Bytes,
            (number, Kind::Nested) if number.is_numeric() => Encoding::VariableDecimal,
            (number, Kind::String)
                if number.is_numeric() && is_base64_decimal(&cell.text, number) =>
            {
                Encoding::Decimal { scale: None }
            }
            _ => return Ok(None),
        }))
    }

    /// Decodes each part of an array, map or struct.
    fn nested(self, text: &str) -> Decoded<Cell<'static>> {
        let (schema, column) = (self.schema, self.column.map(|column| &column.arrow));
        let part = |cell: &Cell, schema: Option<&Schema>, field: Option<&Arc<Field>>| {
            let column = field.map(|field| ValueType::of(field));
            let decoder = ValueDecoder { schema, column: column.as_ref(), ..self };
            decoder.decode_owned(cell).map(|plain| json::encode(&plain))
        };
        let plain = if let Ok(elements) = json::array(text) {
            let item = if let Some(DataType::List(item)) = column { Some(item) } else { None };
            let items = schema.and_then(|schema| schema.items.as_deref());
            let parts: Vec<_> = elements.iter().map(|e| part(e, items, item)).try_collect()?;
            format!("[{}]", parts.join(","))
        } else {
            let member = |(key, cell): &(std::borrow::Cow<str>, Cell)| {
                let schema = schema.and_then(|all| all.field(key).or(all.values.as_deref()));
                let value = part(cell, schema, column.and_then(|all| member_field(all, key)))?;
                Decoded::Ok(format!("{}:{value}", serde_json::Value::from(&**key)))
            };
            let object = Object::parse(text).map_err(|cause| format!("is not JSON: {cause}"))?;
            let parts: Vec<_> = object.0.iter().map(member).try_collect()?;
            format!("{{{}}}", parts.join(","))
        };
        Ok(Cell::new(Kind::Nested, plain))
    }
}

/// The part of a row or map that takes the value at `key`.
fn member_field<'a>(column: &'a DataType, key: &str) -> Option<&'a Arc<Field>> {
    match column {
        DataType::Struct(fields) => fields.get(find_name(key, fields.iter().map(|f| f.name()))?),
        DataType::Map(entries, _) => ValueType::map_fields(entries).map(|(_, value)| value),
        _ => None,
    }
}

/// A tool that passed the event on may have written its counts as `19753.0` or `1.7e15`.
fn whole(count: &str) -> Option<i64> {
    let rewritten = || Numeral::read(count, Some(DecimalMark::Point)).ok()?.scaled(0).ok();
    count.parse().ok().or_else(|| rewritten()?.try_into().ok())
}

fn nanos(count: &str, unit: EpochUnit) -> Option<i128> {
    Some(i128::from(whole(count)?) * 10_i128.pow(unit.shift() as u32))
}

fn is_plausible(count: &str, unit: EpochUnit) -> bool {
    nanos(count, unit).is_some_and(|nanos| {
        let may_be_coarser = unit != EpochUnit::Ms && nanos != 0;
        let is_suspect = may_be_coarser && SUSPECT_SECONDS.contains(&(nanos / SECOND).abs());
        SQL_SECONDS.contains(&nanos.div_euclid(SECOND)) && !is_suspect
    })
}

fn date(days: &str) -> Option<String> {
    Some(NaiveDate::from_epoch_days(whole(days)?.try_into().ok()?)?.to_string())
}

/// The whole seconds of a count, and the nanoseconds after them.
fn seconds<T: TryFrom<i128>>(count: &str, unit: EpochUnit) -> Option<(T, u32)> {
    let nanos = nanos(count, unit)?;
    Some((nanos.div_euclid(SECOND).try_into().ok()?, nanos.rem_euclid(SECOND) as u32))
}

fn time(count: &str, unit: EpochUnit) -> Option<String> {
    let (seconds, nanos) = seconds(count, unit)?;
    Some(NaiveTime::from_num_seconds_from_midnight_opt(seconds, nanos)?.to_string())
}

fn timestamp(count: &str, unit: EpochUnit) -> Option<String> {
    let (seconds, nanos) = seconds(count, unit)?;
    Some(DateTime::from_timestamp(seconds, nanos)?.naive_utc().to_string())
}

/// `1234` is base64 too. As a decimal's text it would have had the digits of its scale.
fn is_base64_decimal(text: &str, column: &DataType) -> bool {
    let has_scale = matches!(column, DataType::Decimal128(_, 1..));
    text.len().is_multiple_of(4)
        && (has_scale || text.parse::<f64>().is_err())
        && !text.contains('.')
        && base64(text).is_ok()
}

fn decimal(text: &str, scale: i32) -> Decoded<Cell<'static>> {
    let bytes = base64(text)?;
    let sign = bytes.first().map(|first| -i128::from(first >> 7)).ok_or("is an empty decimal")?;
    let push = |value: i128, byte: &u8| value.checked_mul(256)?.checked_add(i128::from(*byte));
    let unscaled = bytes.iter().try_fold(sign, push).ok_or("has more than 38 digits")?;
    let text = match scale {
        // The precision only bounds how many digits are shown.
        0..=38 => Decimal128Type::format_decimal(unscaled, u8::MAX, scale as i8),
        _ => format!("{unscaled}e{}", -i64::from(scale)),
    };
    Ok(Cell::new(Kind::Number, text))
}

fn variable_decimal(text: &str) -> Decoded<Cell<'static>> {
    let object = Object::parse(text).unwrap_or_default();
    match (object.text("value"), object.text("scale").and_then(|scale| scale.parse().ok())) {
        (Some(value), Some(scale)) => decimal(value, scale),
        _ => Err("is not a number".into()),
    }
}

/// Decodes with SQL's `decode(text, 'base64')`.
fn base64(text: &str) -> Decoded<Vec<u8>> {
    static CALL: LazyLock<ScalarFunctionArgs> = LazyLock::new(|| {
        let field = |arrow| Arc::new(Field::new("", arrow, true));
        ScalarFunctionArgs {
            args: Vec::new(),
            arg_fields: vec![field(DataType::Binary), field(DataType::Utf8)],
            number_rows: 1,
            return_field: field(DataType::Binary),
            config_options: Arc::default(),
        }
    });
    let args =
        vec![ScalarValue::Binary(Some(text.into())).into(), ScalarValue::from("base64").into()];
    let call = ScalarFunctionArgs { args, ..CALL.clone() };
    match datafusion::functions::encoding::decode().invoke_with_args(call) {
        Ok(ColumnarValue::Scalar(ScalarValue::Binary(Some(bytes)))) => Ok(bytes),
        _ => Err("is not base64".into()),
    }
}

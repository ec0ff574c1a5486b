//! A client's text that may have parts: an array's, or the JSON of any other nested value.

use datafusion::arrow::datatypes::DataType;
use headwater::{Parameter, Result};
use headwater_base::sqlstate;
use itertools::Itertools;
use serde_json::Value;

use super::array_text::{Item, items_of};
use super::{Reading, Scalar, from_text, null};
use crate::errors::error;

pub fn value(reading: &Reading, text: &str) -> Result<Parameter> {
    match (reading.of.scalar, &reading.target) {
        _ if reading.of.is_array => item(&reading.of_items(), Item::Array(items_of(text)?)),
        (Scalar::Json | Scalar::Jsonb, Some(nested)) if nested.is_nested() => {
            json_value(text, nested)
        }
        _ => from_text::value(reading, text),
    }
}

fn item(reading: &Reading, own: Item) -> Result<Parameter> {
    match own {
        Item::Null => Ok(null()),
        Item::Text(text) => value(reading, &text),
        Item::Array(items) => items
            .into_iter()
            .map(|own| item(reading, own))
            .collect::<Result<_>>()
            .map(Parameter::Array),
    }
}

fn json_value(text: &str, target: &DataType) -> Result<Parameter> {
    let json = serde_json::from_str(&with_quoted_numbers(text));
    part(json.map_err(|_| from_text::invalid(Scalar::Json, text))?, target)
}

fn part(json: Value, target: &DataType) -> Result<Parameter> {
    let mismatch = |what: String| error(sqlstate::INVALID_TEXT_REPRESENTATION, what);
    Ok(match (json, target) {
        (Value::Null, _) => null(),
        (Value::Array(items), DataType::List(own)) => Parameter::Array(
            items.into_iter().map(|item| part(item, own.data_type())).try_collect()?,
        ),
        (Value::Object(mut given), DataType::Struct(fields)) => {
            let values = fields.iter().map(|field| {
                let json = given.remove(field.name()).unwrap_or_default();
                part(json, field.data_type()).map(|value| (field.name().clone(), value))
            });
            let row = Parameter::Row(values.try_collect()?);
            if let Some(other) = given.keys().next() {
                return Err(mismatch(format!("the ROW has no field '{other:.60}'")));
            }
            row
        }
        (Value::Object(entries), DataType::Map(own, _))
            if let DataType::Struct(sides) = own.data_type()
                && let [keys, values] = &sides[..] =>
        {
            let entry = |(key, json): (String, Value)| {
                let key = match keys.data_type() {
                    nested if nested.is_nested() => json_value(&key, nested)?,
                    plain => part(key.into(), plain)?,
                };
                part(json, values.data_type()).map(|value| (key, value))
            };
            Parameter::Map(entries.into_iter().map(entry).try_collect()?)
        }
        (Value::Bool(truth), DataType::Boolean) => truth.into(),
        (Value::String(text), plain) if !plain.is_nested() => {
            from_text::value(&Reading::to(plain.clone()), &text)?
        }
        (other, _) => {
            return Err(mismatch(format!("the JSON {:.60} is no {target}", other.to_string())));
        }
    })
}

/// The parser would make doubles of them, and lose the digits of a decimal.
fn with_quoted_numbers(json: &str) -> String {
    let (mut quoted, mut rest, mut is_in_string) = (String::new(), json.chars().peekable(), false);
    while let Some(next) = rest.next() {
        let starts_number = !is_in_string && matches!(next, '-' | '0'..='9');
        quoted.extend(starts_number.then_some('"'));
        quoted.push(next);
        match next {
            '"' => is_in_string = !is_in_string,
            '\\' => quoted.extend(rest.next()),
            _ if starts_number => {
                quoted.extend(
                    rest.peeking_take_while(|c| c.is_ascii_digit() || "+-.eE".contains(*c)),
                );
                quoted.push('"');
            }
            _ => {}
        }
    }
    quoted
}

//! Our values in PostgreSQL's types, as text and as bytes.
//!
//! An `ARRAY` of plain values is an array. PostgreSQL's arrays cannot be ragged, and it has no map,
//! so every other nested value is `json`.

mod array_text;
mod column;
mod from_binary;
mod from_nested;
mod from_text;
mod numeric;
mod reading;
#[cfg(test)]
mod tests;
mod times;
mod to_binary;
mod to_json;
mod to_text;
mod types;

use headwater::{Parameter, Result};

pub use self::array_text::{Item, items_of};
pub use self::column::Column;
pub use self::reading::{Reading, null, utf8};
pub use self::types::{SCALARS, Scalar, Type};
use crate::errors::misuse;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text = 0,
    Binary = 1,
}

impl Format {
    /// One for each of `count` values. A client gives none, one for all, or one for each.
    pub fn all(codes: &[i16], count: usize) -> Result<Vec<Self>> {
        let format = |code: &i16| match code {
            0 => Ok(Self::Text),
            1 => Ok(Self::Binary),
            other => Err(misuse(format!("there is no format {other}"))),
        };
        match codes {
            [] => Ok(vec![Self::Text; count]),
            [only] => Ok(vec![format(only)?; count]),
            each if each.len() == count => each.iter().map(format).collect(),
            _ => Err(misuse(format!("{} formats are given for {count} values", codes.len()))),
        }
    }
}

impl Reading {
    pub fn read(&self, bytes: &[u8], format: Format) -> Result<Parameter> {
        match format {
            Format::Text => from_nested::value(self, utf8(bytes)?),
            Format::Binary => from_binary::value(self, bytes),
        }
    }
}

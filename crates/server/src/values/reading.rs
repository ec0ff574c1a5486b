//! [`Reading`]: the type that a client's value has, and the one that it is meant for.

use datafusion::arrow::datatypes::DataType;
use headwater::{Parameter, Result};
use headwater_base::sqlstate;

use super::types::{Scalar, Type};
use crate::errors::error;

/// How a client's value is read.
#[derive(Debug, Clone)]
pub struct Reading {
    pub of: Type,
    /// The type of the place that it goes to, if that is known.
    pub target: Option<DataType>,
}

impl Reading {
    pub fn to(target: DataType) -> Self {
        Self { of: Type::of(&target), target: Some(target) }
    }

    /// That of an array's items.
    pub(super) fn of_items(&self) -> Self {
        let target = match &self.target {
            Some(DataType::List(items)) => Some(items.data_type().clone()),
            _ => None,
        };
        Self { of: self.of.scalar.into(), target }
    }

    /// A value that gives a statement the columns that any other would.
    pub fn example(&self) -> Parameter {
        match (self.of, &self.target) {
            (Type { scalar: Scalar::Json | Scalar::Jsonb, .. }, Some(nested))
                if nested.is_nested() =>
            {
                Parameter::Cast(None, nested.clone())
            }
            // It may be a snapshot's id, and NULL is none.
            (own, _) if own.to_arrow().is_integer() => 1.into(),
            (own, _) if own.to_arrow().is_string() => null(),
            (own, _) => Parameter::Cast(None, own.to_arrow()),
        }
    }
}

pub fn null() -> Parameter {
    Parameter::Value(datafusion::scalar::ScalarValue::Null)
}

pub fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| {
        error(sqlstate::CHARACTER_NOT_IN_REPERTOIRE, "the text is not UTF-8: convert it first")
    })
}

//! A column's type: the Arrow type that carries it, and the limits that Arrow cannot express.

use std::fmt::{self, Display};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, TimeUnit};
use itertools::Itertools;

use crate::names::quoted;

/// It displays as SQL.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ValueType {
    pub arrow: DataType,
    /// The most characters in a string, or bytes in a binary value. `None` sets no limit.
    pub max_length: Option<u32>,
    /// The declared digits of a second in a time or timestamp. `None` means those of Arrow's unit.
    pub precision: Option<u8>,
}

impl From<DataType> for ValueType {
    fn from(arrow: DataType) -> Self {
        Self { arrow, max_length: None, precision: None }
    }
}

impl ValueType {
    pub const STRING: Self = Self { arrow: DataType::Utf8View, max_length: None, precision: None };

    pub fn timestamp(precision: u8, zoned: bool) -> Self {
        let unit = match precision {
            ..=3 => TimeUnit::Millisecond,
            4..=6 => TimeUnit::Microsecond,
            _ => TimeUnit::Nanosecond,
        };
        let arrow = DataType::Timestamp(unit, zoned.then(|| "UTC".into()));
        Self { precision: Some(precision), ..arrow.into() }
    }

    /// The type of a new column for values of any Arrow type. What Paimon lacks is kept as text.
    pub fn holding(arrow: &DataType) -> Self {
        match stored(arrow) {
            DataType::Utf8 => Self::STRING,
            other => other.into(),
        }
    }

    /// The digits of a second that Arrow's unit counts.
    pub fn unit_digits(&self) -> u8 {
        let (DataType::Timestamp(unit, _) | DataType::Time32(unit)) = &self.arrow else { return 0 };
        match unit {
            TimeUnit::Second => 0,
            TimeUnit::Millisecond => 3,
            TimeUnit::Microsecond => 6,
            TimeUnit::Nanosecond => 9,
        }
    }

    /// The digits of a second that the column keeps.
    pub fn kept_digits(&self) -> u8 {
        self.precision.unwrap_or(u8::MAX).min(self.unit_digits())
    }

    /// Whether some values of the Arrow type do not fit.
    pub fn has_limit(&self) -> bool {
        self.max_length.is_some() || self.kept_digits() < self.unit_digits()
    }

    /// The type of a value inside an array, map or row.
    pub fn of(field: &Field) -> Self {
        field.data_type().clone().into()
    }

    /// The key and value of a map's entries.
    pub fn map_fields(entries: &Field) -> Option<(&FieldRef, &FieldRef)> {
        let DataType::Struct(pair) = entries.data_type() else { return None };
        pair.iter().collect_tuple()
    }
}

/// The Arrow type in which a table gives back such values, inside an array, map or row.
fn stored(arrow: &DataType) -> DataType {
    use DataType as A;
    let child = |name: &str, of: &Field| Field::new(name, stored(of.data_type()), true);
    match arrow {
        A::Boolean | A::Int8 | A::Int16 | A::Int32 | A::Int64 | A::Float64 => arrow.clone(),
        A::UInt8 => A::Int16,
        A::UInt16 => A::Int32,
        A::UInt32 => A::Int64,
        A::UInt64 => A::Decimal128(20, 0),
        A::Float16 | A::Float32 => A::Float32,
        A::Decimal32(precision, scale @ 0..)
        | A::Decimal64(precision, scale @ 0..)
        | A::Decimal128(precision, scale @ 0..) => A::Decimal128(*precision, *scale),
        A::Binary | A::LargeBinary | A::BinaryView | A::FixedSizeBinary(_) => A::Binary,
        A::Date32 | A::Date64 => A::Date32,
        A::Time32(_) | A::Time64(_) => A::Time32(TimeUnit::Millisecond),
        A::Timestamp(unit, zone) => {
            A::Timestamp(*unit.max(&TimeUnit::Millisecond), zone.as_ref().map(|_| "UTC".into()))
        }
        A::Dictionary(_, values) => stored(values),
        A::List(item) | A::LargeList(item) | A::FixedSizeList(item, _) => {
            A::List(Arc::new(child("item", item)))
        }
        A::Struct(fields) => A::Struct(fields.iter().map(|f| child(f.name(), f)).collect()),
        A::Map(entries, _) if let Some((key, value)) = ValueType::map_fields(entries) => {
            let pair =
                Fields::from(vec![child("key", key).with_nullable(false), child("value", value)]);
            A::Map(Arc::new(Field::new_struct("entries", pair, false)), false)
        }
        _ => A::Utf8,
    }
}

impl Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use DataType as A;
        let digits = self.precision.unwrap_or_else(|| self.unit_digits());
        match (&self.arrow, self.max_length) {
            (A::Boolean, _) => write!(f, "BOOLEAN"),
            (A::Int8, _) => write!(f, "TINYINT"),
            (A::Int16, _) => write!(f, "SMALLINT"),
            (A::Int32, _) => write!(f, "INT"),
            (A::Int64, _) => write!(f, "BIGINT"),
            (A::Float32, _) => write!(f, "FLOAT"),
            (A::Float64, _) => write!(f, "DOUBLE"),
            (A::Decimal128(precision, scale), _) => write!(f, "DECIMAL({precision}, {scale})"),
            (A::Utf8 | A::Utf8View, None) => write!(f, "STRING"),
            (A::Utf8 | A::Utf8View, Some(length)) => write!(f, "VARCHAR({length})"),
            (A::Binary, None) => write!(f, "BYTES"),
            (A::Binary, Some(length)) => write!(f, "VARBINARY({length})"),
            (A::Date32, _) => write!(f, "DATE"),
            (A::Time32(_), _) => write!(f, "TIME({digits})"),
            (A::Timestamp(_, None), _) => write!(f, "TIMESTAMP({digits})"),
            (A::Timestamp(..), _) => write!(f, "TIMESTAMP({digits}) WITH LOCAL TIME ZONE"),
            (A::List(item), _) => write!(f, "ARRAY<{}>", Self::of(item)),
            (A::Map(entries, _), _) if let Some((key, value)) = Self::map_fields(entries) => {
                write!(f, "MAP<{}, {}>", Self::of(key), Self::of(value))
            }
            (A::Struct(fields), _) => {
                let field =
                    |field: &FieldRef| format!("{} {}", quoted(field.name()), Self::of(field));
                write!(f, "ROW<{}>", fields.iter().map(field).join(", "))
            }
            (other, _) => write!(f, "{other}"),
        }
    }
}

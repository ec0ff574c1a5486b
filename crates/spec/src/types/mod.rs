//! Paimon's data types, their SQL spelling and the Arrow types that carry them.

mod batch;
mod json;

use std::fmt::{self, Display};
use std::sync::Arc;

use arrow::datatypes::{DataType as ArrowType, Field, TimeUnit};
use headwater_base::{Error, Result, Subject};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

pub use self::batch::{arrow_schema, batch_of, output_schema};

/// The length of `STRING` and `BYTES`.
const MAX_LENGTH: u32 = i32::MAX as u32;

/// A type and whether it admits NULL.
#[derive(Debug, Clone, PartialEq, Eq, derive_more::Display)]
#[display("{kind}{}", if *nullable { "" } else { " NOT NULL" })]
pub struct DataType {
    pub kind: TypeKind,
    pub nullable: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TypeKind {
    Boolean,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Char(u32),
    VarChar(u32),
    Binary(u32),
    VarBinary(u32),
    Date,
    /// Stored in milliseconds, whatever the precision.
    Time(u8),
    Timestamp {
        precision: u8,
        local_zone: bool,
    },
    Array(Box<DataType>),
    /// A map from each element to its count.
    Multiset(Box<DataType>),
    Map(Box<DataType>, Box<DataType>),
    Row(Vec<DataField>),
}

/// A column, or a field of a `ROW`. Its id outlives renames and is never reused.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DataField {
    pub id: i32,
    pub name: String,
    #[serde(rename = "type")]
    pub data_type: DataType,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_value: Option<String>,
}

impl DataField {
    pub fn new(id: i32, name: impl Into<String>, data_type: DataType) -> Self {
        Self { id, name: name.into(), data_type, description: None, default_value: None }
    }

    pub fn kind(&self) -> &TypeKind {
        &self.data_type.kind
    }

    /// The `DEFAULT`, which Java stores as text, in quotes or not.
    pub fn default_text(&self) -> Option<&str> {
        let text =
            self.default_value.as_deref().filter(|text| !text.eq_ignore_ascii_case("null"))?;
        Some(text.strip_prefix('\'').and_then(|text| text.strip_suffix('\'')).unwrap_or(text))
    }

    pub fn to_arrow(&self) -> Field {
        Field::new(&self.name, self.kind().to_arrow(), self.data_type.nullable)
    }
}

/// The position of a field, or an error that lists them all.
pub fn index_of(fields: &[DataField], name: &str) -> Result<usize> {
    fields.iter().position(|field| field.name == name).ok_or_else(|| {
        let names = fields.iter().map(|field| &field.name).join(", ");
        let message = format!("there is no column '{name}': the columns are {names}");
        Error::not_found(Subject::Column, name, message)
    })
}

impl TypeKind {
    pub const STRING: Self = Self::VarChar(MAX_LENGTH);
    pub const BYTES: Self = Self::VarBinary(MAX_LENGTH);

    pub fn nullable(self) -> DataType {
        DataType { kind: self, nullable: true }
    }

    pub fn not_null(self) -> DataType {
        DataType { kind: self, nullable: false }
    }

    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Multiset(_) | Self::Map(..) | Self::Row(_))
    }

    /// How many more digits of a second its Arrow type has than it keeps.
    pub fn spare_digits(&self) -> u8 {
        match self {
            Self::Timestamp { precision, .. } => precision.next_multiple_of(3).max(3) - precision,
            Self::Time(precision) => 3_u8.saturating_sub(*precision),
            _ => 0,
        }
    }

    pub fn is_string(&self) -> bool {
        matches!(self, Self::Char(_) | Self::VarChar(_))
    }

    pub fn is_binary(&self) -> bool {
        matches!(self, Self::Binary(_) | Self::VarBinary(_))
    }

    pub fn is_float(&self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::TinyInt | Self::SmallInt | Self::Int | Self::BigInt)
    }

    /// Whether changing a scalar column to `wider` leaves each [`Datum`](super::Datum) as it is,
    /// so that the statistics of older files still hold.
    pub fn keeps_values_as(&self, wider: &Self) -> bool {
        match (self, wider) {
            (Self::TinyInt, Self::SmallInt | Self::Int | Self::BigInt)
            | (Self::SmallInt, Self::Int | Self::BigInt)
            | (Self::Int, Self::BigInt)
            | (Self::Float, Self::Double) => true,
            (Self::VarChar(old), Self::VarChar(new))
            | (Self::VarBinary(old), Self::VarBinary(new)) => old <= new,
            (Self::Decimal { precision, scale }, Self::Decimal { precision: p, scale: s }) => {
                precision <= p && scale == s
            }
            _ => self == wider,
        }
    }

    /// The key and value types of a map or multiset.
    pub fn map_types(&self) -> Option<(&DataType, &DataType)> {
        static COUNT: DataType = DataType { kind: TypeKind::Int, nullable: false };
        match self {
            Self::Map(key, value) => Some((key, value)),
            Self::Multiset(element) => Some((element, &COUNT)),
            _ => None,
        }
    }

    /// The Arrow type of a column. Strings are views, which filter and merge without copying.
    pub fn to_arrow(&self) -> ArrowType {
        if self.is_string() { ArrowType::Utf8View } else { self.to_nested_arrow() }
    }

    /// The Arrow type inside an array, map or row: the one that DataFusion's functions build.
    pub fn to_nested_arrow(&self) -> ArrowType {
        let inner = |of: &DataType| of.kind.to_nested_arrow();
        match self {
            Self::Boolean => ArrowType::Boolean,
            Self::TinyInt => ArrowType::Int8,
            Self::SmallInt => ArrowType::Int16,
            Self::Int => ArrowType::Int32,
            Self::BigInt => ArrowType::Int64,
            Self::Float => ArrowType::Float32,
            Self::Double => ArrowType::Float64,
            Self::Decimal { precision, scale } => ArrowType::Decimal128(*precision, *scale as i8),
            Self::Char(_) | Self::VarChar(_) => ArrowType::Utf8,
            Self::Binary(_) | Self::VarBinary(_) => ArrowType::Binary,
            Self::Date => ArrowType::Date32,
            Self::Time(_) => ArrowType::Time32(TimeUnit::Millisecond),
            Self::Timestamp { precision, local_zone } => {
                let unit = match precision {
                    ..=3 => TimeUnit::Millisecond,
                    4..=6 => TimeUnit::Microsecond,
                    _ => TimeUnit::Nanosecond,
                };
                ArrowType::Timestamp(unit, local_zone.then(|| "UTC".into()))
            }
            Self::Array(element) => ArrowType::new_list(inner(element), true),
            Self::Multiset(element) => map_type(inner(element), ArrowType::Int32),
            Self::Map(key, value) => map_type(inner(key), inner(value)),
            Self::Row(fields) => {
                let field = |of: &DataField| Field::new(&of.name, inner(&of.data_type), true);
                ArrowType::Struct(fields.iter().map(field).collect())
            }
        }
    }

    /// The type that holds every value of an Arrow type. Nested fields get the id 0.
    pub fn from_arrow(arrow: &ArrowType) -> Result<Self> {
        use ArrowType as A;
        let child = |field: &Field| Ok::<_, Error>(Self::from_arrow(field.data_type())?.nullable());
        Ok(match arrow {
            A::Boolean => Self::Boolean,
            A::Int8 => Self::TinyInt,
            A::Int16 | A::UInt8 => Self::SmallInt,
            A::Int32 | A::UInt16 => Self::Int,
            // Counts and row numbers are unsigned in DataFusion; one that is too large is an error.
            A::Int64 | A::UInt32 | A::UInt64 => Self::BigInt,
            A::Float16 | A::Float32 => Self::Float,
            A::Float64 => Self::Double,
            A::Decimal32(precision, scale @ 0..)
            | A::Decimal64(precision, scale @ 0..)
            | A::Decimal128(precision, scale @ 0..) => {
                Self::Decimal { precision: *precision, scale: *scale as u8 }
            }
            A::Utf8 | A::LargeUtf8 | A::Utf8View => Self::STRING,
            A::Binary | A::LargeBinary | A::BinaryView | A::FixedSizeBinary(_) => Self::BYTES,
            A::Date32 | A::Date64 => Self::Date,
            A::Time32(_) | A::Time64(_) => Self::Time(3),
            A::Timestamp(unit, zone) => {
                Self::Timestamp { precision: unit_digits(*unit), local_zone: zone.is_some() }
            }
            A::Dictionary(_, values) => Self::from_arrow(values)?,
            A::List(item) | A::LargeList(item) | A::FixedSizeList(item, _) => {
                Self::Array(Box::new(child(item)?))
            }
            A::Struct(fields) => {
                let fields = fields.iter().map(|f| Ok(DataField::new(0, f.name(), child(f)?)));
                Self::Row(fields.collect::<Result<_>>()?)
            }
            A::Map(entries, _)
                if let A::Struct(pair) = entries.data_type()
                    && let [key, value] = &pair[..] =>
            {
                Self::Map(Box::new(child(key)?), Box::new(child(value)?))
            }
            other => {
                return Err(Error::invalid(format!(
                    "Paimon has no type for {other}: CAST the value to one that it has"
                )));
            }
        })
    }

    /// Refuses a length, precision or scale that Paimon does not allow.
    pub fn checked(self) -> Result<Self> {
        let rule = match self {
            Self::Decimal { precision, scale }
                if !(1..=38).contains(&precision) || scale > precision =>
            {
                "the precision is 1 to 38, and the scale is at most the precision"
            }
            Self::Time(10..) | Self::Timestamp { precision: 10.., .. } => "the precision is 0 to 9",
            Self::Char(n) | Self::VarChar(n) | Self::Binary(n) | Self::VarBinary(n)
                if !(1..=MAX_LENGTH).contains(&n) =>
            {
                "the length is 1 to 2147483647"
            }
            _ => return Ok(self),
        };
        Err(Error::invalid(format!("{self} is not a valid type: {rule}")))
    }

    /// Visits every field of every `ROW` in this type, outer ones first.
    pub fn for_each_field(&mut self, visit: &mut impl FnMut(&mut DataField)) {
        match self {
            Self::Array(element) | Self::Multiset(element) => element.kind.for_each_field(visit),
            Self::Map(key, value) => {
                key.kind.for_each_field(visit);
                value.kind.for_each_field(visit);
            }
            Self::Row(fields) => {
                for field in fields {
                    visit(field);
                    field.data_type.kind.for_each_field(visit);
                }
            }
            _ => {}
        }
    }
}

impl Display for TypeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean => write!(f, "BOOLEAN"),
            Self::TinyInt => write!(f, "TINYINT"),
            Self::SmallInt => write!(f, "SMALLINT"),
            Self::Int => write!(f, "INT"),
            Self::BigInt => write!(f, "BIGINT"),
            Self::Float => write!(f, "FLOAT"),
            Self::Double => write!(f, "DOUBLE"),
            Self::Decimal { precision, scale } => write!(f, "DECIMAL({precision}, {scale})"),
            Self::Char(length) => write!(f, "CHAR({length})"),
            Self::VarChar(MAX_LENGTH) => write!(f, "STRING"),
            Self::VarChar(length) => write!(f, "VARCHAR({length})"),
            Self::Binary(length) => write!(f, "BINARY({length})"),
            Self::VarBinary(MAX_LENGTH) => write!(f, "BYTES"),
            Self::VarBinary(length) => write!(f, "VARBINARY({length})"),
            Self::Date => write!(f, "DATE"),
            Self::Time(precision) => write!(f, "TIME({precision})"),
            Self::Timestamp { precision, local_zone: false } => write!(f, "TIMESTAMP({precision})"),
            Self::Timestamp { precision, .. } => {
                write!(f, "TIMESTAMP({precision}) WITH LOCAL TIME ZONE")
            }
            Self::Array(element) => write!(f, "ARRAY<{element}>"),
            Self::Multiset(element) => write!(f, "MULTISET<{element}>"),
            Self::Map(key, value) => write!(f, "MAP<{key}, {value}>"),
            Self::Row(fields) => {
                let fields = fields.iter().format_with(", ", |field, write| {
                    write(&format_args!("{} {}", quoted(&field.name), field.data_type))
                });
                write!(f, "ROW<{fields}>")
            }
        }
    }
}

/// A map as DataFusion's functions build it.
pub fn map_type(key: ArrowType, value: ArrowType) -> ArrowType {
    let pair = vec![Field::new("key", key, false), Field::new("value", value, true)];
    ArrowType::Map(Arc::new(Field::new_struct("entries", pair, false)), false)
}

/// The digits of a second that a unit counts.
pub fn unit_digits(unit: TimeUnit) -> u8 {
    match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    }
}

/// A name as SQL reads it back.
fn quoted(name: &str) -> String {
    let is_plain = name.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'_')
        && !name.starts_with(|first: char| first.is_ascii_digit());
    if is_plain { name.to_owned() } else { headwater_base::quote::quoted(name) }
}

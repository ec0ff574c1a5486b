//! Kafka Connect's schemas, and what Debezium's names for types mean.

use std::collections::HashMap;
use std::str::FromStr;

use arrow::datatypes::{DataType, Field, TimeUnit};
use headwater_spec::map_type;
use serde::Deserialize;

use crate::schema::ValueType;
use crate::{EpochUnit, column_name};

#[derive(Debug, Clone, Deserialize)]
pub(super) struct Schema {
    #[serde(rename = "type")]
    literal: String,
    /// The semantic type, such as `io.debezium.time.Date`.
    name: Option<String>,
    /// Its name within a struct.
    field: Option<String>,
    #[serde(default)]
    pub optional: bool,
    pub default: Option<serde_json::Value>,
    #[serde(default)]
    parameters: HashMap<String, String>,
    #[serde(default)]
    fields: Vec<Schema>,
    pub items: Option<Box<Schema>>,
    keys: Option<Box<Schema>>,
    pub values: Option<Box<Schema>>,
}

/// How a value is written, where that is not as plain JSON would write it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Encoding {
    /// Days since 1970.
    Date,
    /// A count since midnight.
    Time(EpochUnit),
    /// A count since 1970.
    Timestamp(EpochUnit),
    /// The unscaled number in big-endian two's complement, in base64.
    Decimal { scale: Option<i32> },
    /// A struct of `scale`, and `value` as for a decimal.
    VariableDecimal,
    /// Base64.
    Bytes,
}

impl Schema {
    pub fn field(&self, name: &str) -> Option<&Self> {
        self.fields.iter().find(|field| field.field.as_deref() == Some(name))
    }

    pub fn encoding(&self) -> Option<Encoding> {
        Some(match self.semantic_name() {
            "time.Date" | "data.Date" => Encoding::Date,
            "time.Time" | "data.Time" => Encoding::Time(EpochUnit::Ms),
            "time.MicroTime" => Encoding::Time(EpochUnit::Us),
            "time.NanoTime" => Encoding::Time(EpochUnit::Ns),
            "time.Timestamp" | "data.Timestamp" => Encoding::Timestamp(EpochUnit::Ms),
            "time.MicroTimestamp" => Encoding::Timestamp(EpochUnit::Us),
            "time.NanoTimestamp" => Encoding::Timestamp(EpochUnit::Ns),
            "data.Decimal" => Encoding::Decimal { scale: self.parameter("scale") },
            "data.VariableScaleDecimal" => Encoding::VariableDecimal,
            _ if self.literal == "bytes" => Encoding::Bytes,
            _ => return None,
        })
    }

    /// Whether PostgreSQL's connector has no placeholder for a large value of this type that did
    /// not change, and writes null. An array of `inet` has the schema of one of text.
    pub fn withholds_by_null(&self) -> bool {
        match self.items.as_deref() {
            Some(item) => item.name.is_some() || !matches!(&*item.literal, "int32" | "int64"),
            None => self.semantic_name() == "data.Bits" || self.literal == "struct",
        }
    }

    /// The type of a new column for these values.
    pub fn value_type(&self) -> ValueType {
        ValueType::holding(&self.arrow())
    }

    fn arrow(&self) -> DataType {
        let inner = |of: &Option<Box<Self>>| of.as_deref().map_or(DataType::Utf8, Self::arrow);
        match (self.encoding(), self.semantic_name(), self.literal.as_str()) {
            (Some(Encoding::Date), ..) | (_, "time.IsoDate", _) => DataType::Date32,
            (Some(Encoding::Time(_)), ..) => DataType::Time32(TimeUnit::Millisecond),
            (Some(Encoding::Timestamp(unit)), ..) => {
                ValueType::timestamp(9 - unit.shift() as u8, false).arrow
            }
            (_, "time.ZonedTimestamp", _) => ValueType::timestamp(6, true).arrow,
            (Some(Encoding::Decimal { scale: Some(scale @ 0..=38) }), ..) => {
                let precision = self.parameter("connect.decimal.precision").unwrap_or(38);
                DataType::Decimal128(precision.clamp(scale.max(1), 38) as u8, scale as i8)
            }
            // No one scale holds them all.
            (Some(Encoding::Decimal { .. } | Encoding::VariableDecimal), ..) => DataType::Utf8,
            (Some(Encoding::Bytes), ..) => DataType::Binary,
            (.., "boolean") => DataType::Boolean,
            (.., "int8") => DataType::Int8,
            (.., "int16") => DataType::Int16,
            (.., "int32") => DataType::Int32,
            (.., "int64") => DataType::Int64,
            (.., "float" | "float32") => DataType::Float32,
            (.., "double" | "float64") => DataType::Float64,
            (.., "array") => DataType::new_list(inner(&self.items), true),
            (.., "map") => map_type(inner(&self.keys), inner(&self.values)),
            (.., "struct") if !self.fields.is_empty() => {
                let name = |field: &Self| column_name(field.field.as_deref().unwrap_or_default());
                let field = |of: &Self| Field::new(name(of), of.arrow(), true);
                DataType::Struct(self.fields.iter().map(field).collect())
            }
            _ => DataType::Utf8,
        }
    }

    /// The semantic type without its maker's prefix, or nothing if it is someone else's.
    fn semantic_name(&self) -> &str {
        let name = self.name.as_deref().unwrap_or_default();
        let makers = ["io.debezium.", "org.apache.kafka.connect."];
        makers.iter().find_map(|maker| name.strip_prefix(maker)).unwrap_or_default()
    }

    fn parameter<T: FromStr>(&self, name: &str) -> Option<T> {
        self.parameters.get(name)?.parse().ok()
    }
}

//! Types as schema files spell them: a SQL string for a scalar, an object for a nested type.

use headwater_base::{Error, Result};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::json;

use crate::{DataField, DataType, TypeKind};

impl Serialize for DataType {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let tag = |name| format!("{name}{}", if self.nullable { "" } else { " NOT NULL" });
        let json = match &self.kind {
            TypeKind::Array(element) => json!({"type": tag("ARRAY"), "element": element}),
            TypeKind::Multiset(element) => json!({"type": tag("MULTISET"), "element": element}),
            TypeKind::Map(key, value) => json!({"type": tag("MAP"), "key": key, "value": value}),
            TypeKind::Row(fields) => json!({"type": tag("ROW"), "fields": fields}),
            _ => json!(self.to_string()),
        };
        json.serialize(serializer)
    }
}

/// The object form, of which each nested type uses its own keys.
#[derive(Deserialize)]
struct Nested {
    r#type: String,
    element: Option<Box<DataType>>,
    key: Option<Box<DataType>>,
    value: Option<Box<DataType>>,
    fields: Option<Vec<DataField>>,
    /// pypaimon says here what Java says in `type`.
    nullable: Option<bool>,
}

impl<'de> Deserialize<'de> for DataType {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parsed = match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => parse_scalar(&text),
            object => parse_nested(Nested::deserialize(object).map_err(de::Error::custom)?),
        };
        parsed.map_err(de::Error::custom)
    }
}

fn parse_nested(nested: Nested) -> Result<DataType> {
    let Nested { r#type, element, key, value, fields, nullable } = nested;
    let name = r#type.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
    let kind = match (name, element, key.zip(value), fields) {
        ("ARRAY", Some(element), ..) => TypeKind::Array(element),
        ("MULTISET", Some(element), ..) => TypeKind::Multiset(element),
        ("MAP", _, Some((key, value)), _) => TypeKind::Map(key, value),
        ("ROW", .., Some(fields)) => TypeKind::Row(fields),
        _ => return parse_scalar(&r#type),
    };
    Ok(DataType { kind, nullable: nullable.unwrap_or(!r#type.ends_with("NOT NULL")) })
}

fn parse_scalar(text: &str) -> Result<DataType> {
    let upper = text.to_ascii_uppercase();
    let (spelling, nullable) = match upper.strip_suffix(" NOT NULL") {
        Some(spelling) => (spelling, false),
        None => (upper.strip_suffix(" NULL").unwrap_or(&upper), true),
    };
    let (numbers, words): (Vec<_>, Vec<_>) = spelling
        .split([' ', '(', ')', ','])
        .filter(|part| !part.is_empty())
        .partition(|part| part.bytes().all(|byte| byte.is_ascii_digit()));
    let numbers: Vec<u64> = numbers.iter().map(|n| n.parse().unwrap_or(u64::MAX)).collect();
    Ok(DataType { kind: TypeKind::scalar(&words.join(" "), &numbers)?, nullable })
}

impl TypeKind {
    /// The scalar type with this upper-case name and these arguments, by Paimon's defaults.
    pub fn scalar(name: &str, arguments: &[u64]) -> Result<Self> {
        let argument = |index: usize, default| arguments.get(index).copied().unwrap_or(default);
        let small = |index, default| u8::try_from(argument(index, default)).unwrap_or(u8::MAX);
        let length = || u32::try_from(argument(0, 1)).unwrap_or(u32::MAX);
        let timestamp = |local_zone| Self::Timestamp { precision: small(0, 6), local_zone };
        let kind = match (name, arguments.len()) {
            ("BOOLEAN", 0) => Self::Boolean,
            ("TINYINT", 0) => Self::TinyInt,
            ("SMALLINT", 0) => Self::SmallInt,
            ("INT" | "INTEGER", 0) => Self::Int,
            ("BIGINT", 0) => Self::BigInt,
            ("FLOAT", 0) => Self::Float,
            ("DOUBLE" | "DOUBLE PRECISION", 0) => Self::Double,
            ("DECIMAL" | "DEC" | "NUMERIC", ..=2) => {
                Self::Decimal { precision: small(0, 10), scale: small(1, 0) }
            }
            ("CHAR", ..=1) => Self::Char(length()),
            ("VARCHAR", ..=1) => Self::VarChar(length()),
            ("STRING", 0) => Self::STRING,
            ("BINARY", ..=1) => Self::Binary(length()),
            ("VARBINARY", ..=1) => Self::VarBinary(length()),
            ("BYTES", 0) => Self::BYTES,
            ("DATE", 0) => Self::Date,
            ("TIME" | "TIME WITHOUT TIME ZONE", ..=1) => Self::Time(small(0, 0)),
            ("TIMESTAMP" | "TIMESTAMP WITHOUT TIME ZONE", ..=1) => timestamp(false),
            ("TIMESTAMP WITH LOCAL TIME ZONE" | "TIMESTAMP_LTZ", ..=1) => timestamp(true),
            (_, 0) => return Err(Error::unsupported(format!("the type {name} is not supported"))),
            _ => return Err(Error::unsupported(format!("the type {name}(…) is not supported"))),
        };
        kind.checked()
    }
}

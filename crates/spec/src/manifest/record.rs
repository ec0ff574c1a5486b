//! Declares a record once, for serde and for its Avro schema, which follows from its Rust types.

use serde_json::{Value, json};

use crate::BinaryRow;

/// Declares a struct whose fields each end in their Avro name, and perhaps `as` another Avro type.
macro_rules! record {
    ($(#[$meta:meta])* pub struct $name:ident {
        $($(#[$note:meta])* $vis:vis $field:ident: $type:ty = $key:literal $(as $avro:ty)?,)*
    }) => {
        #[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
        $(#[$meta])*
        pub struct $name {
            $($(#[$note])* #[serde(rename = $key)] $vis $field: $type,)*
        }

        impl super::record::AvroType for $name {
            fn schema(name: &str) -> serde_json::Value {
                let fields = [$(super::record::field::<record!($type $(as $avro)?)>(name, $key)),*];
                serde_json::json!({"type": "record", "name": name, "fields": fields})
            }
        }
    };
    ($type:ty) => { $type };
    ($type:ty as $avro:ty) => { $avro };
}
pub(super) use record;

pub trait AvroType {
    /// `name` is what a record in this place is called.
    fn schema(name: &str) -> Value;
}

/// Java names a nested record by the path to it, and gives an optional field a default.
pub fn field<T: AvroType>(record: &str, name: &str) -> Value {
    match T::schema(&format!("{record}_{name}")) {
        union @ Value::Array(_) => json!({"name": name, "type": union, "default": null}),
        other => json!({"name": name, "type": other}),
    }
}

/// Stands for a `long` that counts milliseconds.
pub struct Timestamp;

macro_rules! scalars {
    ($($type:ty => $schema:tt,)*) => {
        $(impl AvroType for $type {
            fn schema(_: &str) -> Value {
                json!($schema)
            }
        })*
    };
}

scalars! {
    i32 => "int",
    i64 => "long",
    u64 => "long",
    String => "string",
    Vec<u8> => "bytes",
    BinaryRow => "bytes",
    Timestamp => {"type": "long", "logicalType": "timestamp-millis"},
}

impl<T: AvroType> AvroType for Option<T> {
    /// Java assumes that null is the first branch of a union.
    fn schema(name: &str) -> Value {
        json!(["null", T::schema(name)])
    }
}

impl<T: AvroType> AvroType for Vec<T> {
    fn schema(name: &str) -> Value {
        json!({"type": "array", "items": T::schema(name)})
    }
}

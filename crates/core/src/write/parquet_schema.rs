//! The Parquet schema that Java gives a data file, field ids included.
//!
//! It differs in one way, which Java reads: fields inside nested types are always optional.

use std::sync::Arc;

use headwater_spec::{DataField, TypeKind};
use parquet::basic::{ConvertedType, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::Result;
use parquet::schema::types::{SchemaDescriptor, Type};

use super::int96;

/// Elements, keys and values have no id in the table's schema, so Java derives one from this.
const NESTED_ID_BASE: i32 = i32::MAX / 4;
const IDS_PER_FIELD: i32 = 1 << 10;

/// With `int96_as_bytes` it is the schema by which the columns are [encoded](super::int96).
pub fn parquet_schema(fields: &[DataField], int96_as_bytes: bool) -> Result<SchemaDescriptor> {
    let column = |field: &DataField| {
        let repetition =
            if field.data_type.nullable { Repetition::OPTIONAL } else { Repetition::REQUIRED };
        Node { repetition, ..Node::of(field, int96_as_bytes) }.build(field.kind())
    };
    let columns = fields.iter().map(column).collect::<Result<_>>()?;
    let root = Type::group_type_builder("table").with_fields(columns).build()?;
    Ok(SchemaDescriptor::new(Arc::new(root)))
}

#[derive(Clone, Copy)]
struct Node<'a> {
    name: &'a str,
    id: i32,
    repetition: Repetition,
    /// The id of the nearest field that has one in the schema, and how far below it this is.
    field_id: i32,
    depth: i32,
    int96_as_bytes: bool,
}

impl<'a> Node<'a> {
    fn of(field: &'a DataField, int96_as_bytes: bool) -> Self {
        let (name, id, repetition) = (&field.name, field.id, Repetition::OPTIONAL);
        Self { name, id, repetition, field_id: id, depth: 0, int96_as_bytes }
    }

    fn child(self, name: &'a str) -> Self {
        let depth = self.depth + 1;
        let offset = self.field_id.wrapping_mul(IDS_PER_FIELD).wrapping_add(depth);
        let (id, repetition) = match name {
            "key" => (NESTED_ID_BASE.wrapping_sub(offset), Repetition::REQUIRED),
            _ => (NESTED_ID_BASE.wrapping_add(offset), Repetition::OPTIONAL),
        };
        Self { name, id, repetition, depth, ..self }
    }

    fn build(self, kind: &TypeKind) -> Result<Arc<Type>> {
        let repeated = |name, fields| {
            let group = Type::group_type_builder(name).with_repetition(Repetition::REPEATED);
            group.with_fields(fields).build().map(|group| vec![Arc::new(group)])
        };
        let (logical, fields) = match (kind, kind.map_types()) {
            (TypeKind::Row(fields), _) => {
                let field = |f| Node::of(f, self.int96_as_bytes).build(f.kind());
                (None, fields.iter().map(field).collect::<Result<_>>()?)
            }
            (TypeKind::Array(element), _) => {
                let element = self.child("element").build(&element.kind)?;
                (Some(LogicalType::List), repeated("list", vec![element])?)
            }
            (_, Some((key, value))) => {
                let key = self.child("key").build(&key.kind)?;
                let value = self.child("value").build(&value.kind)?;
                (Some(LogicalType::Map), repeated("key_value", vec![key, value])?)
            }
            _ => return self.scalar(kind).map(Arc::new),
        };
        let group = Type::group_type_builder(self.name).with_repetition(self.repetition);
        let group = group.with_id(Some(self.id)).with_logical_type(logical);
        group.with_fields(fields).build().map(Arc::new)
    }

    fn scalar(self, kind: &TypeKind) -> Result<Type> {
        let of = |physical, logical| {
            let builder =
                Type::primitive_type_builder(self.name, physical).with_repetition(self.repetition);
            builder.with_id(Some(self.id)).with_logical_type(logical)
        };
        let builder = match *kind {
            TypeKind::Boolean => of(Physical::BOOLEAN, None),
            TypeKind::TinyInt => of(Physical::INT32, Some(LogicalType::integer(8, true))),
            TypeKind::SmallInt => of(Physical::INT32, Some(LogicalType::integer(16, true))),
            TypeKind::Int => of(Physical::INT32, None),
            TypeKind::BigInt => of(Physical::INT64, None),
            TypeKind::Float => of(Physical::FLOAT, None),
            TypeKind::Double => of(Physical::DOUBLE, None),
            TypeKind::Date => of(Physical::INT32, Some(LogicalType::Date)),
            TypeKind::Time(_) => {
                of(Physical::INT32, Some(LogicalType::time(true, TimeUnit::MILLIS)))
            }
            TypeKind::Timestamp { precision: 7.., .. } if self.int96_as_bytes => {
                of(Physical::FIXED_LEN_BYTE_ARRAY, None).with_length(int96::BYTES)
            }
            TypeKind::Timestamp { precision: 7.., .. } => of(Physical::INT96, None),
            TypeKind::Timestamp { precision, local_zone } => {
                let unit = if precision <= 3 { TimeUnit::MILLIS } else { TimeUnit::MICROS };
                of(Physical::INT64, Some(LogicalType::timestamp(local_zone, unit)))
            }
            TypeKind::Decimal { precision, scale } => {
                let logical = Some(LogicalType::decimal(scale.into(), precision.into()));
                let bits_with_sign = 10_u128.pow(precision.into()).ilog2() + 2;
                let builder = match precision {
                    ..=9 => of(Physical::INT32, logical),
                    10..=18 => of(Physical::INT64, logical),
                    _ => of(Physical::FIXED_LEN_BYTE_ARRAY, logical)
                        .with_length(bits_with_sign.div_ceil(8) as i32),
                };
                builder.with_precision(precision.into()).with_scale(scale.into())
            }
            _ if kind.is_string() => of(Physical::BYTE_ARRAY, Some(LogicalType::String))
                .with_converted_type(ConvertedType::UTF8),
            _ => of(Physical::BYTE_ARRAY, None),
        };
        builder.build()
    }
}

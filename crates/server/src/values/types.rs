//! PostgreSQL's types, and the one that holds each of Arrow's.

use datafusion::arrow::datatypes::{DataType, IntervalUnit, TimeUnit};

use self::Scalar::*;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scalar {
    Bool,
    Bytea,
    Char,
    Name,
    Int8,
    Int2,
    Int4,
    Text,
    Oid,
    Json,
    Float4,
    Float8,
    Bpchar,
    Varchar,
    Date,
    Time,
    Timestamp,
    Timestamptz,
    Interval,
    Numeric,
    Uuid,
    Jsonb,
}

/// What PostgreSQL's catalog says of a type.
#[derive(Debug)]
pub struct Facts {
    pub scalar: Scalar,
    pub oid: u32,
    pub array_oid: u32,
    pub name: &'static str,
    /// As a table's definition shows it.
    pub sql: &'static str,
    /// In bytes, or -1 if that varies.
    pub length: i16,
    pub category: &'static str,
}

const fn facts(
    scalar: Scalar,
    [oid, array_oid]: [u32; 2],
    [name, sql, category]: [&'static str; 3],
    length: i16,
) -> Facts {
    Facts { scalar, oid, array_oid, name, sql, length, category }
}

/// In the order of [`Scalar`].
pub const SCALARS: [Facts; 22] = [
    facts(Bool, [16, 1000], ["bool", "boolean", "B"], 1),
    facts(Bytea, [17, 1001], ["bytea", "bytea", "U"], -1),
    facts(Char, [18, 1002], ["char", "\"char\"", "Z"], 1),
    facts(Name, [19, 1003], ["name", "name", "S"], 64),
    facts(Int8, [20, 1016], ["int8", "bigint", "N"], 8),
    facts(Int2, [21, 1005], ["int2", "smallint", "N"], 2),
    facts(Int4, [23, 1007], ["int4", "integer", "N"], 4),
    facts(Text, [25, 1009], ["text", "text", "S"], -1),
    facts(Oid, [26, 1028], ["oid", "oid", "N"], 4),
    facts(Json, [114, 199], ["json", "json", "U"], -1),
    facts(Float4, [700, 1021], ["float4", "real", "N"], 4),
    facts(Float8, [701, 1022], ["float8", "double precision", "N"], 8),
    facts(Bpchar, [1042, 1014], ["bpchar", "character", "S"], -1),
    facts(Varchar, [1043, 1015], ["varchar", "character varying", "S"], -1),
    facts(Date, [1082, 1182], ["date", "date", "D"], 4),
    facts(Time, [1083, 1183], ["time", "time without time zone", "D"], 8),
    facts(Timestamp, [1114, 1115], ["timestamp", "timestamp without time zone", "D"], 8),
    facts(Timestamptz, [1184, 1185], ["timestamptz", "timestamp with time zone", "D"], 8),
    facts(Interval, [1186, 1187], ["interval", "interval", "T"], 16),
    facts(Numeric, [1700, 1231], ["numeric", "numeric", "N"], -1),
    facts(Uuid, [2950, 2951], ["uuid", "uuid", "U"], 16),
    facts(Jsonb, [3802, 3807], ["jsonb", "jsonb", "U"], -1),
];

impl Scalar {
    pub fn facts(self) -> &'static Facts {
        &SCALARS[self as usize]
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Type {
    pub scalar: Scalar,
    pub is_array: bool,
}

impl From<Scalar> for Type {
    fn from(scalar: Scalar) -> Self {
        Self { scalar, is_array: false }
    }
}

impl Type {
    pub fn of(arrow: &DataType) -> Self {
        use DataType as A;
        let scalar = match arrow {
            A::Boolean => Bool,
            A::Int8 | A::UInt8 | A::Int16 => Int2,
            A::UInt16 | A::Int32 => Int4,
            A::UInt32 => Oid,
            // Only counts and row numbers are unsigned.
            A::Int64 | A::UInt64 => Int8,
            A::Float16 | A::Float32 => Float4,
            A::Float64 => Float8,
            A::Binary | A::LargeBinary | A::BinaryView | A::FixedSizeBinary(_) => Bytea,
            A::Date32 | A::Date64 => Date,
            A::Time32(_) | A::Time64(_) => Time,
            A::Timestamp(_, None) => Timestamp,
            A::Timestamp(_, Some(_)) => Timestamptz,
            A::Interval(_) | A::Duration(_) => Interval,
            A::Dictionary(_, values) => return Self::of(values),
            _ if let Some(items) = items_of(arrow).filter(|items| !items.is_nested()) => {
                return Self { is_array: true, ..Self::of(items) };
            }
            _ if arrow.is_decimal() => Numeric,
            _ if arrow.is_nested() => Json,
            _ => Text,
        };
        scalar.into()
    }

    pub fn with_oid(oid: u32) -> Option<Self> {
        let facts = SCALARS.iter().find(|facts| facts.oid == oid || facts.array_oid == oid)?;
        Some(Self { scalar: facts.scalar, is_array: facts.array_oid == oid })
    }

    pub fn oid(self) -> u32 {
        if self.is_array { self.scalar.facts().array_oid } else { self.scalar.facts().oid }
    }

    pub fn length(self) -> i16 {
        if self.is_array { -1 } else { self.scalar.facts().length }
    }

    /// The digits of a decimal, packed as PostgreSQL does, or -1.
    pub fn modifier_of(arrow: &DataType) -> i32 {
        match *items_of(arrow).unwrap_or(arrow) {
            DataType::Decimal128(precision, scale @ 0..) => {
                (i32::from(precision) << 16 | i32::from(scale)) + 4
            }
            _ => -1,
        }
    }

    pub fn to_arrow(self) -> DataType {
        let scalar = match self.scalar {
            Bool => DataType::Boolean,
            Bytea => DataType::Binary,
            Int2 => DataType::Int16,
            Int4 => DataType::Int32,
            Int8 => DataType::Int64,
            Oid => DataType::UInt32,
            Float4 => DataType::Float32,
            Float8 => DataType::Float64,
            Numeric => DataType::Decimal128(20, 4),
            Date => DataType::Date32,
            Time => DataType::Time64(TimeUnit::Nanosecond),
            Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Timestamptz => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Interval => DataType::Interval(IntervalUnit::MonthDayNano),
            Char | Name | Text | Bpchar | Varchar | Uuid | Json | Jsonb => DataType::Utf8,
        };
        if self.is_array { DataType::new_list(scalar, true) } else { scalar }
    }
}

/// The type of a list's items.
pub(super) fn items_of(list: &DataType) -> Option<&DataType> {
    use DataType::{FixedSizeList, LargeList, LargeListView, List, ListView};
    let (List(items)
    | LargeList(items)
    | FixedSizeList(items, _)
    | ListView(items)
    | LargeListView(items)) = list
    else {
        return None;
    };
    Some(items.data_type())
}

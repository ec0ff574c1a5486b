//! One scalar value of metadata: a partition value, a bound or a literal. Rows stay in Arrow.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Decimal128Array, Float32Array,
    Float64Array, Int32Array, Int64Array, StringViewArray, new_null_array,
};
use arrow::compute::cast;
use arrow::datatypes::{self, DataType as ArrowType, TimeUnit};
use bytes::Bytes;
use headwater_base::{Error, Result};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::TypeKind;

/// A value whose type is known from its field. Values of one type order as Paimon's keys do.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Datum {
    #[default]
    Null,
    /// A boolean, integer, date, time or timestamp, in the unit of its Arrow type.
    Int(i64),
    Float(Float),
    /// Unscaled.
    Decimal(i128),
    /// A string or binary value.
    Bytes(
        #[serde(serialize_with = "serialize_bytes", deserialize_with = "deserialize_bytes")] Bytes,
    ),
}

fn serialize_bytes<S: Serializer>(bytes: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

fn deserialize_bytes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
    serde_bytes::deserialize::<Vec<u8>, D>(deserializer).map(Bytes::from)
}

/// A float in Java's order: -0.0 is below 0.0, and there is one NaN, above everything.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Float(u64);

impl Float {
    pub fn get(self) -> f64 {
        f64::from_bits(self.0)
    }
}

impl Ord for Float {
    fn cmp(&self, other: &Self) -> Ordering {
        self.get().total_cmp(&other.get())
    }
}

impl PartialOrd for Float {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Datum {
    pub fn float(value: f64) -> Self {
        Self::Float(Float(if value.is_nan() { f64::NAN } else { value }.to_bits()))
    }

    pub fn bytes(value: impl AsRef<[u8]>) -> Self {
        Self::Bytes(Bytes::copy_from_slice(value.as_ref()))
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn as_int(&self) -> Option<i64> {
        if let Self::Int(value) = self { Some(*value) } else { None }
    }

    pub fn as_float(&self) -> Option<f64> {
        if let Self::Float(value) = self { Some(value.get()) } else { None }
    }

    pub fn as_decimal(&self) -> Option<i128> {
        if let Self::Decimal(value) = self { Some(*value) } else { None }
    }

    pub fn as_bytes(&self) -> Option<&[u8]> {
        if let Self::Bytes(value) = self { Some(value) } else { None }
    }

    /// The value in one row of a scalar column.
    pub fn at(array: &dyn Array, row: usize) -> Result<Self> {
        use ArrowType as A;
        macro_rules! value {
            ($type:ident) => {
                array.as_primitive::<datatypes::$type>().value(row)
            };
        }
        if array.is_null(row) {
            return Ok(Self::Null);
        }
        Ok(match array.data_type() {
            A::Null => Self::Null,
            A::Boolean => Self::Int(array.as_boolean().value(row).into()),
            A::Int8 => Self::Int(value!(Int8Type).into()),
            A::Int16 => Self::Int(value!(Int16Type).into()),
            A::Int32 => Self::Int(value!(Int32Type).into()),
            A::Int64 => Self::Int(value!(Int64Type)),
            A::Date32 => Self::Int(value!(Date32Type).into()),
            A::Time32(TimeUnit::Millisecond) => Self::Int(value!(Time32MillisecondType).into()),
            A::Timestamp(TimeUnit::Millisecond, _) => Self::Int(value!(TimestampMillisecondType)),
            A::Timestamp(TimeUnit::Microsecond, _) => Self::Int(value!(TimestampMicrosecondType)),
            A::Timestamp(TimeUnit::Nanosecond, _) => Self::Int(value!(TimestampNanosecondType)),
            A::Float32 => Self::float(value!(Float32Type).into()),
            A::Float64 => Self::float(value!(Float64Type)),
            A::Decimal128(..) => Self::Decimal(value!(Decimal128Type)),
            A::Utf8View => Self::bytes(array.as_string_view().value(row)),
            A::Utf8 => Self::bytes(array.as_string::<i32>().value(row)),
            A::Binary => Self::bytes(array.as_binary::<i32>().value(row)),
            other => return Err(Error::internal(format!("{other} is not a scalar of Paimon's"))),
        })
    }

    /// Every value of a scalar column.
    pub fn all(array: &dyn Array) -> Result<Vec<Self>> {
        (0..array.len()).map(|row| Self::at(array, row)).collect()
    }

    /// The values in one row of several columns.
    pub fn row(columns: &[ArrayRef], row: usize) -> Result<Vec<Self>> {
        columns.iter().map(|column| Self::at(column, row)).collect()
    }

    /// A column of these values.
    pub fn to_array<'a>(
        kind: &TypeKind,
        values: impl IntoIterator<Item = &'a Self>,
    ) -> Result<ArrayRef> {
        let values = values.into_iter();
        let target = kind.to_arrow();
        Ok(match &target {
            ArrowType::Boolean => {
                Arc::new(BooleanArray::from_iter(values.map(|v| v.as_int().map(|n| n != 0))))
            }
            ArrowType::Float32 => {
                Arc::new(Float32Array::from_iter(values.map(|v| v.as_float().map(|x| x as f32))))
            }
            ArrowType::Float64 => Arc::new(Float64Array::from_iter(values.map(Self::as_float))),
            ArrowType::Decimal128(..) => Arc::new(
                Decimal128Array::from_iter(values.map(Self::as_decimal)).with_data_type(target),
            ),
            ArrowType::Utf8View => Arc::new(StringViewArray::from_iter(
                values.map(|value| value.as_bytes().map(String::from_utf8_lossy)),
            )),
            ArrowType::Binary => Arc::new(BinaryArray::from_iter(values.map(Self::as_bytes))),
            ArrowType::Int64 | ArrowType::Timestamp(..) => {
                cast(&Int64Array::from_iter(values.map(Self::as_int)), &target)?
            }
            _ if kind.is_nested() => new_null_array(&target, values.count()),
            _ => {
                cast(&Int32Array::from_iter(values.map(|v| v.as_int().map(|n| n as i32))), &target)?
            }
        })
    }

    /// The value as a query would print it.
    pub fn display(&self, kind: &TypeKind) -> Result<String> {
        if self.is_null() {
            return Ok("null".to_owned());
        }
        let array = Self::to_array(kind, [self])?;
        Ok(arrow::util::display::array_value_to_string(&array, 0)?)
    }
}

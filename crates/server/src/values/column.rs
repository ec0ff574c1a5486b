//! One column of a batch, in the few forms that values are written from.

use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, BooleanArray, StringViewArray,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer, ScalarBuffer};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int64Type,
    IntervalMonthDayNano, IntervalMonthDayNanoType, Time64NanosecondType, TimeUnit,
};
use headwater::Result;
use itertools::Itertools;

use super::types::{Scalar, Type, items_of};

pub struct Column {
    /// The type that a client is told.
    pub(super) of: Type,
    nulls: Option<NullBuffer>,
    pub(super) values: Values,
}

pub(super) enum Values {
    Bool(BooleanArray),
    Int(ScalarBuffer<i64>),
    Float4(ScalarBuffer<f32>),
    Float8(ScalarBuffer<f64>),
    Decimal(ScalarBuffer<i128>, u8),
    /// Also a decimal of any other kind.
    Text(StringViewArray),
    Bytes(BinaryViewArray),
    Date(ScalarBuffer<i32>),
    /// In nanoseconds.
    Time(ScalarBuffer<i64>),
    /// With how many of its units make a second, and the zone that it is shown in.
    Timestamp(ScalarBuffer<i64>, i64, Option<Tz>),
    Interval(ScalarBuffer<IntervalMonthDayNano>),
    /// With how many of its units make a second.
    Duration(ScalarBuffer<i64>, i64),
    List(OffsetBuffer<i32>, Box<Column>),
    Row(Vec<(String, Column)>),
    Map(OffsetBuffer<i32>, Box<[Column; 2]>),
}

impl Column {
    /// `zone` is the session's.
    pub fn new(array: &ArrayRef, zone: Tz) -> Result<Self> {
        let (own, of) = (array.data_type(), Type::of(array.data_type()));
        let inner = |array| Self::new(array, zone);
        let values = match (own, of.scalar) {
            (DataType::Dictionary(_, values), _) => return inner(&exactly(array, values)?),
            _ if let Some(items) = items_of(own) => {
                let list = exactly(array, &DataType::new_list(items.clone(), true))?;
                let list = list.as_list::<i32>();
                Values::List(list.offsets().clone(), Self::new(list.values(), zone)?.into())
            }
            (DataType::Struct(fields), _) => {
                let columns = fields.iter().zip(array.as_struct().columns());
                let named =
                    columns.map(|(field, own)| inner(own).map(|it| (field.name().clone(), it)));
                Values::Row(named.try_collect()?)
            }
            (DataType::Map(..), _) => {
                let map = array.as_map();
                Values::Map(
                    map.offsets().clone(),
                    [inner(map.keys())?, inner(map.values())?].into(),
                )
            }
            (DataType::Decimal128(_, scale @ 0..), _) => {
                let values = array.as_primitive::<Decimal128Type>().values();
                Values::Decimal(values.clone(), scale.unsigned_abs())
            }
            (DataType::Timestamp(unit, own), _) => {
                let zone = own.as_ref().map(|_| zone);
                Values::Timestamp(numbers::<Int64Type>(array)?, per_second(*unit), zone)
            }
            (DataType::Duration(unit), _) => {
                Values::Duration(numbers::<Int64Type>(array)?, per_second(*unit))
            }
            (_, Scalar::Bool) => Values::Bool(array.as_boolean().clone()),
            (_, Scalar::Int2 | Scalar::Int4 | Scalar::Int8 | Scalar::Oid) => {
                Values::Int(numbers::<Int64Type>(array)?)
            }
            (_, Scalar::Float4) => Values::Float4(numbers::<Float32Type>(array)?),
            (_, Scalar::Float8) => Values::Float8(numbers::<Float64Type>(array)?),
            (_, Scalar::Date) => Values::Date(numbers::<Date32Type>(array)?),
            (_, Scalar::Time) => Values::Time(numbers::<Time64NanosecondType>(array)?),
            (_, Scalar::Interval) => Values::Interval(numbers::<IntervalMonthDayNanoType>(array)?),
            (_, Scalar::Bytea) => {
                Values::Bytes(exactly(array, &DataType::BinaryView)?.as_binary_view().clone())
            }
            _ => Values::Text(exactly(array, &DataType::Utf8View)?.as_string_view().clone()),
        };
        Ok(Self { of, nulls: array.logical_nulls(), values })
    }

    /// The same for a client that was told of the type `told`, which only a parameter's value can
    /// have changed.
    pub fn in_type(array: &ArrayRef, told: Type, zone: Tz) -> Result<Self> {
        match Type::of(array.data_type()) == told {
            true => Self::new(array, zone),
            false => Self::new(&exactly(array, &told.to_arrow())?, zone),
        }
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }
}

/// The positions of one list's items.
pub(super) fn span(offsets: &OffsetBuffer<i32>, row: usize) -> std::ops::Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

/// A value that does not fit is an error, and not NULL.
fn exactly(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

fn numbers<T: ArrowPrimitiveType>(array: &ArrayRef) -> Result<ScalarBuffer<T::Native>> {
    Ok(match array.as_primitive_opt::<T>() {
        Some(numbers) => numbers.values().clone(),
        None => exactly(array, &T::DATA_TYPE)?.as_primitive::<T>().values().clone(),
    })
}

fn per_second(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}

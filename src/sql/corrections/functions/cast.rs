//! The casts whose value in Arrow is not PostgreSQL's.
//!
//! Arrow cuts 1.9 down to 1, turns 1.1 into the decimal 1.100000000000000128, rounds times before
//! 1970 up, and takes the clock of UTC when a timestamp loses its zone.

use std::sync::Arc;

use chrono::NaiveTime;
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, PrimitiveArray, StringViewArray, StructArray,
};
use datafusion::arrow::compute::CastOptions;
use datafusion::arrow::compute::kernels::cast_utils::Parser;
use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, FieldRef, Fields, Float32Type, Float64Type,
    Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit, TimeUnit, i256,
};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, exec_err};
use datafusion::logical_expr::{ColumnarValue, Expr, lit};
use headwater_base::Error;
use headwater_base::float::float_text;
use headwater_core::read::with_canonical_nans;
use itertools::Itertools;

use super::Function;
use super::decimal::{self, power_of_ten};
use super::definition::{Call, Definition, type_of};
use super::text::{parse_interval, parse_timestamp, time_text, timestamp_text};
use super::time::{Clock, NANOS_PER_SECOND, counts, is_utc, per_second, timestamps};

/// What becomes of a value that the new type does not hold.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum OnFailure {
    Fail,
    Null,
    /// A timestamp becomes the type's first or last, which is as good for a comparison.
    Clamp,
}

/// `exact_cast(value, NULL of the new type, what to do on failure [, the column that it is for])`.
pub static EXACT_CAST: Function =
    Function::new(|| Definition::new("exact_cast", type_of::<1>, evaluate).build());

/// With a `column`, a failure names it.
pub fn exact_cast(
    value: Expr,
    to: &DataType,
    on_failure: OnFailure,
    column: Option<&str>,
) -> Result<Expr> {
    let arguments = [value, lit(ScalarValue::try_new_null(to)?), lit(format!("{on_failure:?}"))];
    Ok(EXACT_CAST.call(arguments.into_iter().chain(column.map(lit)).collect_vec()))
}

fn evaluate(call: &Call) -> Result<ArrayRef> {
    let on_failure = match call.text(2)? {
        "Null" => OnFailure::Null,
        "Clamp" => OnFailure::Clamp,
        _ => OnFailure::Fail,
    };
    convert(&call.array(0)?, call.result, on_failure).map_err(|error| match call.text(3) {
        Ok(column) => Error::from(error).in_column(column).into_constraint().into(),
        Err(_) => error,
    })
}

/// Whether Arrow's own cast can give another value than [`convert`].
pub fn needs_exact_cast(from: &DataType, to: &DataType) -> bool {
    let shifts = |zone: &Option<Arc<str>>| zone.as_deref().is_some_and(|zone| !is_utc(zone));
    match (from, to) {
        (Float32 | Float64, _) if to.is_integer() || to.is_string() => true,
        (Float32 | Float64, Decimal128(..)) | (Float64, Float32) => true,
        (Decimal128(_, scale), _) if to.is_integer() => *scale > 0,
        (Decimal128(precision, _), Float32 | Float64) => u32::from(*precision) > f64::DIGITS,
        (Utf8 | LargeUtf8 | Utf8View, Decimal128(..) | Date32 | Timestamp(..)) => true,
        // `'-NaN'` would keep its sign.
        (Utf8 | LargeUtf8 | Utf8View, Float32 | Float64) => true,
        (Timestamp(..) | Time32(_) | Time64(_), Utf8 | LargeUtf8 | Utf8View) => true,
        (Timestamp(unit, zone), Timestamp(new_unit, new_zone)) => {
            new_unit < unit
                || zone.is_some() != new_zone.is_some() && (shifts(zone) || shifts(new_zone))
        }
        (Date32, Timestamp(_, zone)) => shifts(zone),
        (Duration(_) | Utf8 | LargeUtf8 | Utf8View, Interval(IntervalUnit::MonthDayNano)) => true,
        (List(from), List(to)) => needs_exact_cast(from.data_type(), to.data_type()),
        (Struct(from), Struct(to)) if goes_by_position(from, to) => true,
        (Struct(from), Struct(to)) => from.iter().any(|from| {
            let same_name = to.find(from.name());
            same_name.is_some_and(|(_, to)| needs_exact_cast(from.data_type(), to.data_type()))
        }),
        (Map(..), Map(..)) => {
            entry_types(from).zip(entry_types(to)).any(|(a, b)| needs_exact_cast(a, b))
        }
        _ => false,
    }
}

/// Whether a row is one such as `ROW('x', 1)`, whose fields have only the names that DataFusion
/// makes up. It would match them by those.
pub fn goes_by_position(from: &Fields, to: &Fields) -> bool {
    let is_made_up = |(position, field): (usize, &FieldRef)| {
        field.name().strip_prefix('c').is_some_and(|number| number == position.to_string())
    };
    from.iter().enumerate().all(is_made_up) && from.iter().any(|own| to.find(own.name()).is_none())
}

/// The types of a map's keys and of its values.
fn entry_types(map: &DataType) -> impl Iterator<Item = &DataType> {
    let fields = match map {
        Map(entries, _) if let Struct(fields) = entries.data_type() => &fields[..],
        _ => &[],
    };
    fields.iter().map(|field| field.data_type())
}

pub fn convert_value(
    value: &ScalarValue,
    to: &DataType,
    on_failure: OnFailure,
) -> Result<ScalarValue> {
    ScalarValue::try_from_array(&convert(&value.to_array()?, to, on_failure)?, 0)
}

pub fn convert(values: &ArrayRef, to: &DataType, on_failure: OnFailure) -> Result<ArrayRef> {
    let cast = Cast { values, to, on_failure };
    let from = values.data_type();
    let is_clamped = on_failure == OnFailure::Clamp && matches!(to, Timestamp(..));
    if from == to || !needs_exact_cast(from, to) && !is_clamped {
        return cast.by_arrow(Arc::clone(values), to);
    }
    let nearly = match (from, to) {
        (_, Utf8 | LargeUtf8 | Utf8View) => Arc::new(cast.text()?),
        (_, Timestamp(..)) => cast.timestamp()?,
        (_, Date32) => cast.date()?,
        (_, Interval(_)) => cast.interval()?,
        _ if from.is_nested() => cast.children()?,
        _ => cast.number()?,
    };
    cast.by_arrow(nearly, to)
}

/// Each method takes the values as far as Arrow would go wrong.
struct Cast<'a> {
    values: &'a ArrayRef,
    to: &'a DataType,
    on_failure: OnFailure,
}

impl Cast<'_> {
    fn by_arrow(&self, values: ArrayRef, to: &DataType) -> Result<ArrayRef> {
        let options =
            CastOptions { safe: self.on_failure == OnFailure::Null, ..Default::default() };
        let rows = values.len();
        ColumnarValue::Array(values).cast_to(to, Some(&options))?.into_array(rows)
    }

    fn source(&self, as_type: &DataType) -> Result<ArrayRef> {
        self.by_arrow(Arc::clone(self.values), as_type)
    }

    /// `convert` gives `None` for a value that the new type does not hold.
    fn each<T: ArrowPrimitiveType, V>(
        &self,
        values: impl IntoIterator<Item = Option<V>>,
        convert: impl Fn(V) -> Option<T::Native>,
    ) -> Result<PrimitiveArray<T>> {
        let one = |(row, value): (usize, Option<V>)| match value.map(&convert) {
            Some(None) if self.on_failure != OnFailure::Null => {
                let (value, to) = (array_value_to_string(self.values, row)?, self.to);
                exec_err!("Cannot cast '{value}' to {to}: it is not valid there, or out of range")
            }
            converted => Ok(converted.flatten()),
        };
        values.into_iter().enumerate().map(one).collect()
    }

    fn number(&self) -> Result<ArrayRef> {
        let doubles =
            || Result::<_>::Ok(self.source(&Float64)?.as_primitive::<Float64Type>().clone());
        Ok(match (self.values.data_type(), self.to) {
            (from, Decimal128(precision, scale)) => {
                let limit = power_of_ten((*precision).into()).unwrap_or(i128::MAX).unsigned_abs();
                let parse = |text: &str| {
                    decimal::parse_at(text, (*scale).into()).filter(|n| n.unsigned_abs() < limit)
                };
                // Only the digits that a float is sure of count.
                let sure = if *from == Float32 { f32::DIGITS } else { f64::DIGITS } as usize - 1;
                let decimals: PrimitiveArray<Decimal128Type> = match from.is_string() {
                    true => self.each(self.source(&Utf8View)?.as_string_view(), parse)?,
                    false => self.each(&doubles()?, |x| parse(&format!("{x:.sure$e}")))?,
                };
                Arc::new(decimals.with_data_type(self.to.clone()))
            }
            (from, _) if from.is_string() => with_canonical_nans(self.source(self.to)?),
            (Decimal128(_, scale), Float32 | Float64) => {
                let decimals = self.values.as_primitive::<Decimal128Type>();
                Arc::new(decimals.unary::<_, Float64Type>(|n| nearest_double(n, (*scale).into())))
            }
            (Decimal128(_, scale), _) => {
                let whole = |n| decimal::scaled(i256::from_i128(n), -i32::from(*scale), 1);
                let decimals = self.values.as_primitive::<Decimal128Type>();
                let whole: PrimitiveArray<Decimal128Type> = self.each(decimals, whole)?;
                Arc::new(whole.with_data_type(Decimal128(38, 0)))
            }
            (_, Float32) => Arc::new(self.each::<Float32Type, _>(&doubles()?, |x| {
                Some(x as f32).filter(|narrow| narrow.is_infinite() == x.is_infinite())
            })?),
            _ => Arc::new(doubles()?.unary::<_, Float64Type>(f64::round_ties_even)),
        })
    }

    fn timestamp(&self) -> Result<ArrayRef> {
        let to = Clock::of(self.to)?;
        let clamped = |count: Option<i64>, is_late: bool| {
            let end = if is_late { i64::MAX } else { i64::MIN };
            count.or((self.on_failure == OnFailure::Clamp).then_some(end))
        };
        let counts = match self.values.data_type() {
            Utf8 | LargeUtf8 | Utf8View => {
                let seconds = Clock { per_second: 1, ..to };
                self.each::<Int64Type, _>(self.source(&Utf8View)?.as_string_view(), |text| {
                    parse_timestamp(text, to)
                        .or_else(|| clamped(None, parse_timestamp(text, seconds)? > 0))
                })?
            }
            from => {
                let source = match from {
                    Timestamp(..) => Arc::clone(self.values),
                    _ => self.source(&Timestamp(TimeUnit::Second, None))?,
                };
                let from = Clock::of(source.data_type())?;
                let converted = |count| match from.has_zone && to.has_zone {
                    true => to.count(from.instant(count)?),
                    false => to.count_of_local(from.local(count)?),
                };
                self.each(&counts(&source)?, |count| clamped(converted(count), count > 0))?
            }
        };
        timestamps(counts, self.to)
    }

    /// Of text with a time and a zone, Arrow would take the date that it is in UTC.
    fn date(&self) -> Result<ArrayRef> {
        let clock = Clock::of(&Timestamp(TimeUnit::Second, None))?;
        let parse = |text: &str| match text.contains(':') {
            true => parse_timestamp(text, clock)?.div_euclid(86_400).try_into().ok(),
            false => Date32Type::parse(text.trim()),
        };
        Ok(Arc::new(self.each::<Date32Type, _>(self.source(&Utf8View)?.as_string_view(), parse)?))
    }

    fn interval(&self) -> Result<ArrayRef> {
        let Duration(unit) = self.values.data_type() else {
            let texts = self.source(&Utf8View)?;
            let intervals =
                self.each::<IntervalMonthDayNanoType, _>(texts.as_string_view(), parse_interval);
            return Ok(Arc::new(intervals?));
        };
        // A difference of timestamps has whole days, and the rest.
        let (per_day, nanos) = (per_second(*unit) * 86_400, NANOS_PER_SECOND / per_second(*unit));
        Ok(Arc::new(self.each::<IntervalMonthDayNanoType, _>(&counts(self.values)?, |count| {
            let days = (count / per_day).try_into().ok()?;
            Some(IntervalMonthDayNano::new(0, days, count % per_day * nanos))
        })?))
    }

    fn text(&self) -> Result<StringViewArray> {
        fn all<V>(
            values: impl IntoIterator<Item = Option<V>>,
            text: impl Fn(V) -> Option<String>,
        ) -> Result<StringViewArray> {
            let out_of_range = || exec_datafusion_err!("a time is too far away to be written");
            let one = |value| text(value).ok_or_else(out_of_range);
            values.into_iter().map(|value| value.map(one).transpose()).collect()
        }
        let values = self.values;
        match values.data_type() {
            Float32 => {
                all(values.as_primitive::<Float32Type>(), |x| Some(float_text(x, f32::DIGITS)))
            }
            Float64 => {
                all(values.as_primitive::<Float64Type>(), |x| Some(float_text(x, f64::DIGITS)))
            }
            Time32(_) | Time64(_) => {
                all(&counts(&self.source(&Time64(TimeUnit::Nanosecond))?)?, |n| {
                    let (seconds, nanos) = (n / NANOS_PER_SECOND, n % NANOS_PER_SECOND);
                    NaiveTime::from_num_seconds_from_midnight_opt(seconds as u32, nanos as u32)
                        .map(time_text)
                })
            }
            timestamp => {
                let clock = Clock::of(timestamp)?;
                all(&counts(values)?, |count| {
                    let offset = clock.zone.offset_at(clock.instant(count)?);
                    Some(timestamp_text(clock.local(count)?, clock.has_zone.then_some(offset)))
                })
            }
        }
    }

    /// The same lists, rows or maps, with what they hold converted.
    fn children(&self) -> Result<ArrayRef> {
        let child = |field: &FieldRef, values: &ArrayRef, to: Option<&DataType>| {
            let values = convert(values, to.unwrap_or(values.data_type()), self.on_failure)?;
            let field = field.as_ref().clone().with_data_type(values.data_type().clone());
            Result::<_>::Ok((Arc::new(field), values))
        };
        let row = |from: &StructArray, types: Vec<Option<&DataType>>| {
            let children = itertools::izip!(from.fields(), from.columns(), types);
            let (fields, columns): (Vec<_>, _) = children
                .map(|(field, values, to)| child(field, values, to))
                .process_results(|children| children.unzip())?;
            Result::<_>::Ok(StructArray::try_new(fields.into(), columns, from.nulls().cloned())?)
        };
        let nulls = self.values.nulls().cloned();
        Ok(match (self.values.data_type(), self.to) {
            (List(item), List(to)) => {
                let lists = self.values.as_list::<i32>();
                let (item, values) = child(item, lists.values(), Some(to.data_type()))?;
                Arc::new(ListArray::try_new(item, lists.offsets().clone(), values, nulls)?)
            }
            (Struct(from), Struct(to)) if goes_by_position(from, to) => {
                if from.len() != to.len() {
                    let (own, wanted) = (from.len(), to.len());
                    return exec_err!("a ROW of {own} values cannot become one of {wanted} fields");
                }
                let types = to.iter().map(|field| Some(field.data_type())).collect();
                let (_, columns, nulls) = row(self.values.as_struct(), types)?.into_parts();
                Arc::new(StructArray::try_new(to.clone(), columns, nulls)?)
            }
            (Struct(from), Struct(to)) => {
                let types = from.iter().map(|from| Some(to.find(from.name())?.1.data_type()));
                Arc::new(row(self.values.as_struct(), types.collect())?)
            }
            (Map(entry, is_sorted), to) => {
                let maps = self.values.as_map();
                let entries = row(maps.entries(), entry_types(to).map(Some).collect())?;
                let entry = entry.as_ref().clone().with_data_type(entries.data_type().clone());
                let offsets = maps.offsets().clone();
                Arc::new(MapArray::try_new(entry.into(), offsets, entries, nulls, *is_sorted)?)
            }
            _ => Arc::clone(self.values),
        })
    }
}

fn nearest_double(unscaled: i128, places: i32) -> f64 {
    const EXACT: u64 = 1 << f64::MANTISSA_DIGITS;
    match i64::try_from(unscaled) {
        // Both numbers are exact as doubles, and so their quotient is the nearest.
        Ok(small) if small.unsigned_abs() < EXACT && (0..=22).contains(&places) => {
            small as f64 / 10_f64.powi(places)
        }
        _ => format!("{unscaled}e{}", -places).parse().unwrap_or(f64::NAN),
    }
}

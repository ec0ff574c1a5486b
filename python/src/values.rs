//! Arrow's values as ordinary Python ones, and as text.

use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, Offset, TimeDelta, TimeZone};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::arrow::datatypes::{
    Date32Type, Field, Float64Type, Int64Type, IntervalMonthDayNanoType, IntervalUnit, Schema,
    TimeUnit, UInt64Type,
};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use headwater::{Error, Result};
use itertools::Itertools;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyList, PyTuple, PyType};

use crate::error::{OrRaise, exception};

const NANOS_PER_SECOND: i64 = 1_000_000_000;

type Values<'py> = PyResult<Vec<Bound<'py, PyAny>>>;

/// Its name, the name of its type, and the digits of a decimal.
pub fn describe(field: &Field) -> (String, &'static str, Option<u8>, Option<i8>) {
    let digits = match *field.data_type() {
        Decimal128(precision, scale) | Decimal256(precision, scale) => Some((precision, scale)),
        _ => None,
    };
    let (precision, scale) = digits.unzip();
    (field.name().clone(), type_name(field.data_type()), precision, scale)
}

fn type_name(data_type: &DataType) -> &'static str {
    match data_type {
        Null => "NULL",
        Boolean => "BOOLEAN",
        Int8 => "TINYINT",
        Int16 | UInt8 => "SMALLINT",
        Int32 | UInt16 => "INT",
        Int64 | UInt32 | UInt64 => "BIGINT",
        Float16 | Float32 => "FLOAT",
        Float64 => "DOUBLE",
        Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => "DECIMAL",
        Utf8 | LargeUtf8 | Utf8View => "STRING",
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => "BYTES",
        Date32 | Date64 => "DATE",
        Time32(_) | Time64(_) => "TIME",
        Timestamp(_, None) => "TIMESTAMP",
        Timestamp(_, Some(_)) => "TIMESTAMPTZ",
        Duration(_) | Interval(_) => "INTERVAL",
        List(_) | LargeList(_) | FixedSizeList(..) | ListView(_) | LargeListView(_) => "ARRAY",
        Struct(_) => "ROW",
        Map(..) => "MAP",
        Union(..) => "UNION",
        Dictionary(_, values) => type_name(values),
        RunEndEncoded(_, values) => type_name(values.data_type()),
    }
}

pub fn text(batches: &[RecordBatch], most: usize) -> Result<Vec<Vec<Option<String>>>> {
    let (mut rows, options) = (Vec::new(), FormatOptions::new().with_null("NULL"));
    for batch in batches {
        let column =
            |array| Ok((ArrayFormatter::try_new(array, &options)?, Array::logical_nulls(array)));
        let columns: Vec<_> =
            batch.columns().iter().map(AsRef::as_ref).map(column).collect::<Result<_>>()?;
        for row in 0..batch.num_rows().min(most - rows.len()) {
            let cells = columns.iter().map(|(column, nulls)| {
                nulls
                    .as_ref()
                    .is_none_or(|nulls| nulls.is_valid(row))
                    .then(|| column.value(row).to_string())
            });
            rows.push(cells.collect());
        }
    }
    Ok(rows)
}

pub fn column<'py>(
    py: Python<'py>,
    schema: &Schema,
    batches: &[RecordBatch],
    position: usize,
) -> PyResult<Bound<'py, PyList>> {
    let field = schema.fields().get(position).ok_or_else(|| Error::internal("no such column"));
    let (converter, mut values) =
        (Converter { py, column: field.or_raise(py)?.name() }, Vec::new());
    for batch in batches {
        py.check_signals()?;
        values.extend(converter.values(batch.column(position))?);
    }
    PyList::new(py, values)
}

pub fn tuples<'py>(
    py: Python<'py>,
    schema: &Schema,
    batches: &[RecordBatch],
) -> PyResult<Bound<'py, PyList>> {
    let rows = PyList::empty(py);
    for batch in batches {
        let columns = schema.fields().iter().zip(batch.columns());
        let columns =
            columns.map(|(field, array)| Converter { py, column: field.name() }.values(array));
        let columns: Vec<_> = columns.try_collect()?;
        for row in 0..batch.num_rows() {
            rows.append(PyTuple::new(py, columns.iter().map(|column| &column[row]))?)?;
        }
    }
    Ok(rows)
}

struct Converter<'py, 'a> {
    py: Python<'py>,
    column: &'a str,
}

impl<'py> Converter<'py, '_> {
    fn values(&self, array: &ArrayRef) -> Values<'py> {
        let py = self.py;
        match array.data_type() {
            Null => Ok(vec![py.None().into_bound(py); array.len()]),
            Boolean => self.plain(array.as_boolean()),
            UInt64 => self.plain(array.as_primitive::<UInt64Type>()),
            Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 => {
                self.plain(self.cast(array, &Int64)?.as_primitive::<Int64Type>())
            }
            Float16 | Float32 | Float64 => {
                self.plain(self.cast(array, &Float64)?.as_primitive::<Float64Type>())
            }
            Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => {
                static DECIMAL: PyOnceLock<Py<PyType>> = PyOnceLock::new();
                let decimal = DECIMAL.import(py, "decimal", "Decimal")?;
                self.each(self.cast(array, &Utf8)?.as_string::<i32>(), |text| {
                    decimal.call1((text,))
                })
            }
            Utf8 | LargeUtf8 | Utf8View => {
                self.plain(self.cast(array, &Utf8View)?.as_string_view())
            }
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => {
                self.plain(self.cast(array, &LargeBinary)?.as_binary::<i64>())
            }
            Date32 | Date64 => {
                let days = self.cast(array, &Date32)?;
                self.each(days.as_primitive::<Date32Type>(), |days| {
                    self.in_range(NaiveDate::from_epoch_days(days))?.into_bound_py_any(py)
                })
            }
            Time32(unit) | Time64(unit) => self.counts(array, *unit, |seconds, nanos| {
                let time = NaiveTime::from_num_seconds_from_midnight_opt(seconds as u32, nanos);
                time.ok_or_else(|| self.out_of_range())?.into_bound_py_any(py)
            }),
            Timestamp(unit, zone) => self.timestamps(array, *unit, zone.as_deref()),
            Duration(unit) => self
                .counts(array, *unit, |seconds, nanos| self.span(TimeDelta::new(seconds, nanos))),
            Interval(_) => {
                self.intervals(&self.cast(array, &Interval(IntervalUnit::MonthDayNano))?)
            }
            Dictionary(_, plain) => self.values(&self.cast(array, plain)?),
            RunEndEncoded(_, plain) => self.values(&self.cast(array, plain.data_type())?),
            List(_) => {
                let lists = array.as_list::<i32>();
                let items = self.used(lists.values(), lists.offsets())?;
                self.nested(array, lists.offsets(), |range| {
                    PyList::new(py, &items[range])?.into_bound_py_any(py)
                })
            }
            LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item) => {
                self.values(&self.cast(array, &List(item.clone()))?)
            }
            Struct(_) => self.rows(array),
            Map(..) => self.maps(array),
            Union(..) => {
                let union = array.as_union();
                (0..union.len()).map(|row| self.values(&union.value(row))).flatten_ok().collect()
            }
        }
    }

    fn cast(&self, array: &ArrayRef, to: &DataType) -> PyResult<ArrayRef> {
        if array.data_type() == to {
            return Ok(array.clone());
        }
        let cast = cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() });
        cast.map_err(|error| Error::from(error).in_column(self.column)).or_raise(self.py)
    }

    fn plain<T: IntoPyObject<'py>>(
        &self,
        values: impl IntoIterator<Item = Option<T>>,
    ) -> Values<'py> {
        self.each(values, |value| value.into_bound_py_any(self.py))
    }

    fn each<T>(
        &self,
        values: impl IntoIterator<Item = Option<T>>,
        convert: impl Fn(T) -> PyResult<Bound<'py, PyAny>>,
    ) -> Values<'py> {
        let none = || Ok(self.py.None().into_bound(self.py));
        values.into_iter().map(|value| value.map_or_else(none, &convert)).collect()
    }

    /// `convert` gets each count of the unit as seconds and nanoseconds.
    fn counts(
        &self,
        array: &ArrayRef,
        unit: TimeUnit,
        convert: impl Fn(i64, u32) -> PyResult<Bound<'py, PyAny>>,
    ) -> Values<'py> {
        let per_second = 1000_i64.pow(unit as u32);
        self.each(self.cast(array, &Int64)?.as_primitive::<Int64Type>(), |count| {
            let nanos = count.rem_euclid(per_second) * (NANOS_PER_SECOND / per_second);
            convert(count.div_euclid(per_second), nanos as u32)
        })
    }

    fn timestamps(&self, array: &ArrayRef, unit: TimeUnit, zone: Option<&str>) -> Values<'py> {
        let (py, zone) = (self.py, zone.map(str::parse::<Tz>).transpose().or_raise(self.py)?);
        self.counts(array, unit, |seconds, nanos| {
            let time = self.in_range(DateTime::from_timestamp(seconds, nanos))?.naive_utc();
            let Some(zone) = zone else { return time.into_bound_py_any(py) };
            // A fixed offset needs no database of zones, and compares rightly when clocks go back.
            let offset = zone.offset_from_utc_datetime(&time).fix();
            self.in_range(Some(offset.from_utc_datetime(&time)))?.into_bound_py_any(py)
        })
    }

    fn intervals(&self, array: &ArrayRef) -> Values<'py> {
        let class = self.py.import("headwater._types")?.getattr("Interval")?;
        self.each(array.as_primitive::<IntervalMonthDayNanoType>(), |span| match span.months {
            0 => {
                let days = TimeDelta::days(span.days.into());
                self.span(days.checked_add(&TimeDelta::nanoseconds(span.nanoseconds)))
            }
            months => class.call1((months, span.days, span.nanoseconds)),
        })
    }

    fn span(&self, span: Option<TimeDelta>) -> PyResult<Bound<'py, PyAny>> {
        let span = span.and_then(|span| span.into_bound_py_any(self.py).ok());
        span.ok_or_else(|| self.out_of_range())
    }

    fn rows(&self, array: &ArrayRef) -> Values<'py> {
        let rows = array.as_struct();
        let names: Vec<_> = self.plain(rows.column_names().into_iter().map(Some))?;
        // What lies under a NULL row is no value, and may be out of range.
        let columns = rows.flatten().1;
        let columns: Vec<_> = columns.iter().map(|column| self.values(column)).try_collect()?;
        self.each((0..rows.len()).map(|row| rows.is_valid(row).then_some(row)), |row| {
            self.dict(names.iter().zip(columns.iter().map(|column| &column[row])))
        })
    }

    fn maps(&self, array: &ArrayRef) -> Values<'py> {
        let maps = array.as_map();
        let [keys, values] = [maps.keys(), maps.values()].map(|all| self.used(all, maps.offsets()));
        let (keys, values) = (keys?, values?);
        self.nested(array, maps.offsets(), |range| {
            let pairs = keys[range.clone()].iter().zip(&values[range]);
            match maps.key_type().is_nested() {
                true => PyList::new(self.py, pairs)?.into_bound_py_any(self.py),
                false => self.dict(pairs),
            }
        })
    }

    fn dict<'v>(
        &self,
        mut pairs: impl Iterator<Item = (&'v Bound<'py, PyAny>, &'v Bound<'py, PyAny>)>,
    ) -> PyResult<Bound<'py, PyAny>>
    where
        'py: 'v,
    {
        let dict = PyDict::new(self.py);
        pairs.try_for_each(|(key, value)| dict.set_item(key, value)).map(|()| dict.into_any())
    }

    /// The items that some lists or maps have, of all that their array holds.
    fn used(&self, items: &ArrayRef, offsets: &[i32]) -> Values<'py> {
        let [start, end] =
            [offsets.first(), offsets.last()].map(|at| at.map_or(0, |at| *at as usize));
        self.values(&items.slice(start, end - start))
    }

    /// `convert` gets the place of each value's items among those that are [used](Self::used).
    fn nested(
        &self,
        array: &ArrayRef,
        offsets: &[i32],
        convert: impl Fn(std::ops::Range<usize>) -> PyResult<Bound<'py, PyAny>>,
    ) -> Values<'py> {
        let at = |row: usize| (offsets[row] - offsets[0]) as usize;
        self.each(
            (0..array.len()).map(|row| array.is_valid(row).then(|| at(row)..at(row + 1))),
            convert,
        )
    }

    fn in_range<T: Datelike>(&self, date: Option<T>) -> PyResult<T> {
        date.filter(|date| (1..=9999).contains(&date.year())).ok_or_else(|| self.out_of_range())
    }

    fn out_of_range(&self) -> PyErr {
        let why = "a time lies beyond Python's: cast it to STRING, or read it with arrow()";
        exception(self.py, "DataError", Error::invalid(why).in_column(self.column))
    }
}

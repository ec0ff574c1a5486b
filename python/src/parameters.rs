//! Python values as the parameters of a statement. `_parameters.py` first makes them plain.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Timelike};
use datafusion::arrow::datatypes::{Date32Type, IntervalMonthDayNano};
use datafusion::common::ScalarValue;
use headwater::{Error, Parameter, Parameters};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDate, PyDict, PyFloat, PyInt, PyList, PyString, PyTime};

use crate::error::OrRaise;

/// Of a `list` by position, or a `dict` by name.
pub fn parameters(values: &Bound<'_, PyAny>) -> PyResult<Parameters> {
    let Ok(named) = values.cast::<PyDict>() else { return all(values).map(Parameters::Positional) };
    fields(named).map(Parameters::Named)
}

fn all(values: &Bound<'_, PyAny>) -> PyResult<Vec<Parameter>> {
    values.try_iter()?.map(|value| parameter(&value?)).collect()
}

fn fields<C: FromIterator<(String, Parameter)>>(named: &Bound<'_, PyDict>) -> PyResult<C> {
    named.iter().map(|(name, value)| Ok((name.extract()?, parameter(&value)?))).collect()
}

fn parameter(value: &Bound<'_, PyAny>) -> PyResult<Parameter> {
    Ok(Parameter::Value(match () {
        () if value.is_none() => ScalarValue::Null,
        () if value.is_instance_of::<PyBool>() => value.extract::<bool>()?.into(),
        () if value.is_instance_of::<PyInt>() => value.extract::<i64>()?.into(),
        () if value.is_instance_of::<PyFloat>() => value.extract::<f64>()?.into(),
        () if value.is_instance_of::<PyString>() => value.extract::<String>()?.into(),
        () if value.is_instance_of::<PyBytes>() => ScalarValue::Binary(Some(value.extract()?)),
        () if value.is_instance_of::<PyDate>() => {
            ScalarValue::Date32(Some(Date32Type::from_naive_date(value.extract::<NaiveDate>()?)))
        }
        () if value.is_instance_of::<PyTime>() => {
            let time: NaiveTime = value.extract()?;
            let seconds = i64::from(time.num_seconds_from_midnight());
            ScalarValue::Time64Nanosecond(Some(
                seconds * 1_000_000_000 + i64::from(time.nanosecond()),
            ))
        }
        () if value.is_instance_of::<PyList>() => return all(value).map(Parameter::Array),
        () if let Ok(row) = value.cast::<PyDict>() => return fields(row).map(Parameter::Row),
        () => return tagged(value),
    }))
}

/// A tuple of a kind and its parts.
fn tagged(value: &Bound<'_, PyAny>) -> PyResult<Parameter> {
    let (kind, parts): (String, Bound<'_, PyAny>) = value.extract()?;
    Ok(Parameter::Value(match kind.as_str() {
        "map" => {
            let (keys, values) = parts.extract()?;
            return Ok(Parameter::Map(all(&keys)?.into_iter().zip(all(&values)?).collect()));
        }
        "decimal" => {
            let (unscaled, precision, scale) = parts.extract()?;
            ScalarValue::Decimal128(Some(unscaled), precision, scale)
        }
        "interval" => {
            let (months, days, nanos) = parts.extract()?;
            ScalarValue::IntervalMonthDayNano(Some(IntervalMonthDayNano::new(months, days, nanos)))
        }
        _ => {
            let (time, nanos, is_utc): (NaiveDateTime, i64, bool) = parts.extract()?;
            let (time, zone): (DateTime<_>, _) = (time.and_utc(), is_utc.then(|| "UTC".into()));
            let far = || Error::invalid("a time with nanoseconds lies between 1677 and 2262");
            match nanos {
                0 => ScalarValue::TimestampMicrosecond(Some(time.timestamp_micros()), zone),
                _ => {
                    let count =
                        time.timestamp_nanos_opt().and_then(|count| count.checked_add(nanos));
                    ScalarValue::TimestampNanosecond(
                        Some(count.ok_or_else(far).or_raise(value.py())?),
                        zone,
                    )
                }
            }
        }
    }))
}

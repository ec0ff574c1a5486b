//! `date_trunc`, `date_bin`, `AT TIME ZONE` and `timestamp + interval`, in any year and zone.

use chrono::{Datelike, Months, NaiveDate, NaiveDateTime, TimeDelta};
use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, new_null_array};
use datafusion::arrow::compute::try_binary;
use datafusion::arrow::datatypes::{
    DataType, IntervalMonthDayNano, IntervalMonthDayNanoType, TimeUnit,
};
use datafusion::arrow::error::ArrowError;
use datafusion::common::{Result, ScalarValue, exec_err, plan_err};
use datafusion::logical_expr::{ReturnFieldArgs, Signature, Volatility};

use super::Function;
use super::cast::{OnFailure, convert, convert_value};
use super::definition::{Call, Definition, type_of};
use super::time::{Clock, INTERVAL, NANOS_PER_DAY, NANOS_PER_SECOND, Zone, counts, timestamps};

/// `date_trunc(unit, timestamp)`.
pub static TRUNCATE_TIME: Function =
    Function::new(|| Definition::new("truncate_time", type_of::<1>, truncate).build());

/// `date_bin(stride, timestamp [, origin])`.
pub static BIN_TIME: Function =
    Function::new(|| Definition::new("bin_time", type_of::<1>, bin).build());

/// `timestamp + interval`, where a month and a day are those of the timestamp's zone.
pub static SHIFT_TIME: Function =
    Function::new(|| Definition::new("shift_time", type_of::<0>, shift).build());

/// `timezone(zone, timestamp)`, which is `timestamp AT TIME ZONE zone`.
pub static TIMEZONE: Function = Function::new(|| {
    let signature = Signature::any(2, Volatility::Immutable);
    Definition { signature, ..Definition::new("timezone", with_other_zone, at_time_zone) }.build()
});

pub(super) fn in_range(count: Option<i64>) -> Result<i64, ArrowError> {
    count.ok_or_else(|| ArrowError::ComputeError("a timestamp is out of range".to_owned()))
}

fn truncate(call: &Call) -> Result<ArrayRef> {
    let (unit, clock) = (call.text(0)?.to_lowercase(), Clock::of(call.result)?);
    let counts = counts(&call.array(1)?)?;
    let by_nanos = |nanos: i64| {
        let step = (nanos / (NANOS_PER_SECOND / clock.per_second)).max(1);
        let one = |count: i64| {
            let offset = match clock.zone.is_utc() {
                true => 0,
                false => clock.zone.offset_at(clock.instant(count)?).local_minus_utc(),
            };
            let local = count.checked_add(i64::from(offset) * clock.per_second)?;
            count.checked_sub(local.rem_euclid(step))
        };
        counts.try_unary(|count| in_range(one(count)))
    };
    let by_date = |first: &dyn Fn(NaiveDate) -> Option<NaiveDate>| {
        let one = |count| clock.count_of_local(first(clock.local(count)?.date())?.into());
        counts.try_unary(|count| in_range(one(count)))
    };
    // Centuries and millennia begin with their year 1, and decades with their year 0.
    let by_years = |years: i32, first: i32| {
        by_date(&|day| {
            NaiveDate::from_yo_opt(day.year() - (day.year() - first).rem_euclid(years), 1)
        })
    };
    let truncated = match unit.strip_suffix('s').unwrap_or(&unit) {
        "microsecond" => by_nanos(1_000),
        "millisecond" => by_nanos(1_000_000),
        "second" => by_nanos(NANOS_PER_SECOND),
        "minute" => by_nanos(60 * NANOS_PER_SECOND),
        "hour" => by_nanos(3600 * NANOS_PER_SECOND),
        "day" if clock.zone.is_utc() => by_nanos(NANOS_PER_DAY),
        "day" => by_date(&Some),
        "week" => by_date(&|day| day.week(chrono::Weekday::Mon).checked_first_day()),
        "month" => by_date(&|day| day.with_day(1)),
        "quarter" => by_date(&|day| day.with_day(1)?.with_month0(day.month0() / 3 * 3)),
        "year" => by_years(1, 0),
        "decade" => by_years(10, 0),
        "century" => by_years(100, 1),
        "millennium" => by_years(1000, 1),
        _ => {
            return exec_err!(
                "date_trunc has no unit '{unit}': use one from microsecond to millennium"
            );
        }
    };
    timestamps(truncated?, call.result)
}

fn bin(call: &Call) -> Result<ArrayRef> {
    let clock = Clock::of(call.result)?;
    let origin = match call.arguments.len() {
        2 => Some(0),
        _ => {
            let origin = convert_value(call.constant(2)?, call.result, OnFailure::Fail)?;
            counts(&origin.to_array()?)?.iter().next().flatten()
        }
    };
    let stride = convert_value(call.constant(0)?, &INTERVAL, OnFailure::Fail)?;
    let (ScalarValue::IntervalMonthDayNano(Some(stride)), Some(origin)) = (stride, origin) else {
        return Ok(new_null_array(call.result, call.rows));
    };
    let nanos_per_count = i128::from(NANOS_PER_SECOND / clock.per_second);
    let nanos =
        i128::from(stride.days) * i128::from(NANOS_PER_DAY) + i128::from(stride.nanoseconds);
    let by_nanos = |count: i64| {
        let excess = ((i128::from(count) - i128::from(origin)) * nanos_per_count).rem_euclid(nanos);
        (i128::from(count) * nanos_per_count - excess).div_euclid(nanos_per_count).try_into().ok()
    };
    let by_months = |count: i64| {
        let (time, origin) = (clock.instant(count)?, clock.instant(origin)?);
        let months =
            (time.year() - origin.year()) * 12 + time.month() as i32 - origin.month() as i32;
        let latest = months - months.rem_euclid(stride.months);
        let mut starts = [latest, latest.checked_sub(stride.months)?].into_iter();
        clock.count(starts.find_map(|n| plus_months(origin, n).filter(|start| *start <= time))?)
    };
    let counts = counts(&call.array(1)?)?;
    let starts = match (stride.months, nanos) {
        (0, 1..) => counts.try_unary(|count| in_range(by_nanos(count)))?,
        (1.., 0) => counts.try_unary(|count| in_range(by_months(count)))?,
        _ => return exec_err!("date_bin needs a positive stride, of months or else without them"),
    };
    timestamps(starts, call.result)
}

fn plus_months(time: NaiveDateTime, months: i32) -> Option<NaiveDateTime> {
    let size = Months::new(months.unsigned_abs());
    if months < 0 { time.checked_sub_months(size) } else { time.checked_add_months(size) }
}

fn shift(call: &Call) -> Result<ArrayRef> {
    let clock = Clock::of(call.result)?;
    let one = |count, IntervalMonthDayNano { months, days, nanoseconds }| {
        let mut instant = clock.instant(count)?;
        if months != 0 {
            instant = clock.zone.instant(plus_months(clock.zone.local(instant)?, months)?)?;
        }
        if days != 0 {
            let local =
                clock.zone.local(instant)?.checked_add_signed(TimeDelta::try_days(days.into())?);
            instant = clock.zone.instant(local?)?;
        }
        clock.count(instant.checked_add_signed(TimeDelta::nanoseconds(nanoseconds))?)
    };
    let intervals = convert(&call.array(1)?, &INTERVAL, OnFailure::Fail)?;
    let intervals = intervals.as_primitive::<IntervalMonthDayNanoType>();
    let shifted = try_binary(&counts(&call.array(0)?)?, intervals, |a, b| in_range(one(a, b)))?;
    timestamps(shifted, call.result)
}

/// A timestamp with a zone loses it, and one without gains one. Anything else is first cast to a
/// timestamp with a zone.
fn with_other_zone(arguments: &ReturnFieldArgs) -> Result<DataType> {
    Ok(match type_of::<1>(arguments)? {
        DataType::Timestamp(unit, None) => DataType::Timestamp(unit, Some("UTC".into())),
        DataType::Timestamp(unit, Some(_)) => DataType::Timestamp(unit, None),
        other if other.is_string() || other.is_null() || other == DataType::Date32 => {
            DataType::Timestamp(TimeUnit::Microsecond, None)
        }
        other => return plan_err!("AT TIME ZONE takes a timestamp, and not {other}"),
    })
}

fn at_time_zone(call: &Call) -> Result<ArrayRef> {
    let mut values = call.array(1)?;
    if !matches!(values.data_type(), DataType::Timestamp(..)) {
        let zoned = DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()));
        values = convert(&values, &zoned, OnFailure::Fail)?;
    }
    let (clock, names) = (Clock::of(values.data_type())?, call.strings(0)?);
    let mut last = ("UTC", Zone::default());
    let mut moved = Int64Array::builder(call.rows);
    for (name, count) in names.iter().zip(&counts(&values)?) {
        let (Some(name), Some(count)) = (name, count) else {
            moved.append_null();
            continue;
        };
        if name != last.0 {
            last = (name, Zone::named(name)?);
        }
        let other = |time| if clock.has_zone { last.1.local(time) } else { last.1.instant(time) };
        let count = clock.instant(count).and_then(other).and_then(|time| clock.count(time));
        moved.append_value(in_range(count)?);
    }
    timestamps(moved.finish(), call.result)
}

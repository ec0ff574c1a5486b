//! `date_diff` with a unit, which counts how often that unit begins between two times.

use std::sync::Arc;

use chrono::{Datelike, NaiveDateTime};
use datafusion::arrow::array::{ArrayRef, Int64Array};
use datafusion::arrow::compute::try_binary;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};

use super::Function;
use super::calendar::in_range;
use super::definition::{Call, Definition};
use super::time::{Clock, NANOS_PER_SECOND, counts};

/// `count_units(unit, start, end)`, for two timestamps of one type.
pub static COUNT_UNITS: Function =
    Function::new(|| Definition::new("count_units", |_| Ok(DataType::Int64), count).build());

fn count(call: &Call) -> Result<ArrayRef> {
    let (unit, starts) = (call.text(0)?.to_lowercase(), call.array(1)?);
    let clock = Clock::of(starts.data_type())?;
    let (starts, ends) = (counts(&starts)?, counts(&call.array(2)?)?);
    let between = |place: &dyn Fn(i64) -> Option<i128>, size: i64| {
        let one = |start, end| ((place(end)? - place(start)?) / i128::from(size)).try_into().ok();
        let all: Int64Array = try_binary(&starts, &ends, |start, end| in_range(one(start, end)))?;
        Result::<ArrayRef>::Ok(Arc::new(all))
    };
    // An hour that daylight saving repeats counts twice.
    let by_nanos = |size: i64| {
        let beginning = |count: i64| {
            let offset = clock.zone.offset_at(clock.instant(count)?).local_minus_utc();
            let nanos = i128::from(count) * i128::from(NANOS_PER_SECOND / clock.per_second);
            let local = nanos + i128::from(offset) * i128::from(NANOS_PER_SECOND);
            Some(nanos - local.rem_euclid(size.into()))
        };
        between(&beginning, size)
    };
    let by_days =
        |size| between(&|count| Some(clock.local(count)?.num_days_from_ce().into()), size);
    let by_months = |size: i32| {
        let month = |time: NaiveDateTime| time.year() * 12 + time.month0() as i32;
        between(&|count| Some(month(clock.local(count)?).div_euclid(size).into()), 1)
    };
    match unit.strip_suffix('s').unwrap_or(&unit) {
        "microsecond" => by_nanos(1_000),
        "millisecond" => by_nanos(1_000_000),
        "second" => by_nanos(NANOS_PER_SECOND),
        "minute" => by_nanos(60 * NANOS_PER_SECOND),
        "hour" => by_nanos(3600 * NANOS_PER_SECOND),
        "day" => by_days(1),
        // As in DuckDB, this one counts whole weeks, and not Mondays.
        "week" => by_days(7),
        "month" => by_months(1),
        "quarter" => by_months(3),
        "year" => by_months(12),
        "decade" => by_months(120),
        _ => exec_err!("date_diff has no unit '{unit}': use one from microsecond to decade"),
    }
}

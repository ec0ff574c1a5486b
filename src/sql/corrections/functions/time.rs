//! Timestamps as dates and times on the clock of a zone, in any year.
//!
//! DataFusion's functions go through nanoseconds, which end in 2262. Arrow refuses a time that
//! daylight saving skips or repeats.

use chrono::{DateTime, FixedOffset, NaiveDateTime, Offset, TimeDelta, TimeZone, Timelike};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array, make_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int64Type, IntervalUnit, TimeUnit};
use datafusion::common::{Result, exec_datafusion_err, exec_err};

/// The one type of interval that we compute with.
pub const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
pub const NANOS_PER_SECOND: i64 = 1_000_000_000;
pub const NANOS_PER_DAY: i64 = 24 * 60 * 60 * NANOS_PER_SECOND;

pub fn is_utc(zone: &str) -> bool {
    matches!(zone, "UTC" | "+00:00")
}

/// A time zone. A timestamp that has none is counted as if it were in UTC.
#[derive(Debug, Clone, Copy, Default)]
pub struct Zone(Option<Tz>);

impl Zone {
    pub fn named(name: &str) -> Result<Self> {
        if is_utc(name) || name.eq_ignore_ascii_case("utc") || name.eq_ignore_ascii_case("z") {
            return Ok(Self(None));
        }
        name.parse().map(Some).map(Self).map_err(|_| {
            exec_datafusion_err!(
                "the time zone '{name}' is not known: use a name such as 'Europe/Berlin', or an \
                 offset such as '+02:00'"
            )
        })
    }

    pub fn is_utc(self) -> bool {
        self.0.is_none()
    }

    pub fn offset_at(self, instant: NaiveDateTime) -> FixedOffset {
        self.0.map_or(chrono::Utc.fix(), |zone| zone.offset_from_utc_datetime(&instant).fix())
    }

    /// What the zone's clocks show at an instant, which is given in UTC.
    pub fn local(self, instant: NaiveDateTime) -> Option<NaiveDateTime> {
        instant.checked_add_offset(self.offset_at(instant))
    }

    /// The reverse. As in PostgreSQL, a repeated time is the later one, and a skipped one is read
    /// with the offset before the change.
    pub fn instant(self, local: NaiveDateTime) -> Option<NaiveDateTime> {
        let Some(zone) = self.0 else { return Some(local) };
        local.checked_sub_offset(match zone.offset_from_local_datetime(&local).latest() {
            Some(offset) => offset.fix(),
            None => self.offset_at(local.checked_sub_signed(TimeDelta::days(1))?),
        })
    }
}

/// How a type of timestamp counts, and where.
#[derive(Debug, Clone, Copy)]
pub struct Clock {
    pub per_second: i64,
    pub zone: Zone,
    pub has_zone: bool,
}

impl Clock {
    pub fn of(timestamp: &DataType) -> Result<Self> {
        let DataType::Timestamp(unit, zone) = timestamp else {
            return exec_err!("expected a timestamp, and found {timestamp}");
        };
        let has_zone = zone.is_some();
        let zone = zone.as_deref().map(Zone::named).transpose()?.unwrap_or_default();
        Ok(Self { per_second: per_second(*unit), zone, has_zone })
    }

    pub fn instant(self, count: i64) -> Option<NaiveDateTime> {
        let nanos = count.rem_euclid(self.per_second) * (NANOS_PER_SECOND / self.per_second);
        Some(DateTime::from_timestamp(count.div_euclid(self.per_second), nanos as u32)?.naive_utc())
    }

    pub fn local(self, count: i64) -> Option<NaiveDateTime> {
        self.zone.local(self.instant(count)?)
    }

    /// Finer digits are dropped.
    pub fn count(self, instant: NaiveDateTime) -> Option<i64> {
        let fraction = i64::from(instant.nanosecond()) / (NANOS_PER_SECOND / self.per_second);
        let whole = i128::from(instant.and_utc().timestamp()) * i128::from(self.per_second);
        (whole + i128::from(fraction)).try_into().ok()
    }

    pub fn count_of_local(self, local: NaiveDateTime) -> Option<i64> {
        self.count(self.zone.instant(local)?)
    }
}

pub fn per_second(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => NANOS_PER_SECOND,
    }
}

/// The numbers that timestamps, times or durations are stored as.
pub fn counts(values: &dyn Array) -> Result<Int64Array> {
    Ok(cast(values, &DataType::Int64)?.as_primitive::<Int64Type>().clone())
}

/// The same numbers as timestamps.
pub fn timestamps(counts: Int64Array, timestamp: &DataType) -> Result<ArrayRef> {
    let data = counts.into_data().into_builder().data_type(timestamp.clone()).build()?;
    Ok(make_array(data))
}

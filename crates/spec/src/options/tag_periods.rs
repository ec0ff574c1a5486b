//! The periods of automatic tags, and their names.
//!
//! A period's start is a time on the clock of the table's zone, counted as if that were UTC.

use chrono::{DateTime, Local, NaiveDateTime, TimeZone};
use headwater_base::{Error, Result};

use super::time_format::parts_of;
use super::{Options, TagNames, TagPeriod, Zone};

const HOUR_MILLIS: i64 = 60 * 60 * 1000;

#[derive(Debug, Clone)]
pub struct TagPeriods {
    length_millis: i64,
    delay_millis: i64,
    /// Whether a period in which nothing was committed gets a tag too.
    completes: bool,
    pattern: &'static str,
    /// `None` is the machine's.
    zone: Option<Zone>,
}

impl TagPeriods {
    pub fn new(options: &Options) -> Result<Self> {
        let (period, names) = (options.tag_period()?, options.tag_names()?);
        let (length_millis, pattern) = match (options.tag_period_length()?, period, names) {
            (Some(length), ..) => (length.0, "%Y%m%d%H%M"),
            (_, TagPeriod::Daily, TagNames::WithDashes) => (24 * HOUR_MILLIS, "%Y-%m-%d"),
            (_, TagPeriod::Daily, _) => (24 * HOUR_MILLIS, "%Y%m%d"),
            (_, TagPeriod::TwoHours, _) => (2 * HOUR_MILLIS, "%Y-%m-%d %H"),
            (_, _, TagNames::WithDashes) => (HOUR_MILLIS, "%Y-%m-%d %H"),
            (_, _, TagNames::WithoutDashes) => (HOUR_MILLIS, "%Y%m%d %H"),
            (_, _, TagNames::WithoutDashesAndSpaces) => (HOUR_MILLIS, "%Y%m%d%H"),
        };
        let delay_millis = options.tag_delay()?.0;
        if length_millis < 60_000 || length_millis % 60_000 != 0 || delay_millis >= length_millis {
            return Err(Error::invalid(
                "option 'tag.creation-period-duration' is whole minutes, and 'tag.creation-delay' \
                 is less than a period",
            ));
        }
        let (completes, zone) = (options.tag_completion()?, options.process_time_zone()?);
        Ok(Self { length_millis, delay_millis, completes, pattern, zone })
    }

    /// The start of the period that a name stands for, if it is spelt like an automatic tag's.
    pub fn start_of(&self, name: &str) -> Option<i64> {
        // Java reads a day's name only up to a space.
        let name = if self.pattern.ends_with('d') { name.split(' ').next()? } else { name };
        let parts = parts_of(name, self.pattern)?;
        let start = parts.to_naive_datetime_with_offset(0).ok()?.and_utc().timestamp_millis();
        (self.name_of(start).ok()? == name).then_some(start)
    }

    pub fn name_of(&self, start: i64) -> Result<String> {
        let time = DateTime::from_timestamp_millis(start);
        let time = time.ok_or_else(|| Error::invalid("a tag's period is out of range"))?;
        Ok(time.format(self.pattern).to_string())
    }

    /// From when on a snapshot gets the tag that follows that of the period at `start`.
    pub fn next_due_millis(&self, start: i64) -> i64 {
        let end = start.saturating_add(self.length_millis.saturating_mul(2));
        let due = end.saturating_add(self.delay_millis);
        due.saturating_sub(self.offset_millis(due.saturating_sub(self.offset_millis(due))))
    }

    /// The start of the period whose tag goes on a snapshot of this time, after the one at `last`.
    pub fn to_tag(&self, time_millis: i64, last: Option<i64>) -> i64 {
        let on_clock = time_millis.saturating_add(self.offset_millis(time_millis));
        let previous = on_clock - on_clock.rem_euclid(self.length_millis) - self.length_millis;
        match last.map(|last| last.saturating_add(self.length_millis)) {
            Some(next) if self.completes => next,
            next => previous.max(next.unwrap_or(previous)),
        }
    }

    fn offset_millis(&self, millis: i64) -> i64 {
        let utc = DateTime::from_timestamp_millis(millis).unwrap_or_default().naive_utc();
        let on_clock: NaiveDateTime = match &self.zone {
            Some(zone) => zone.0.from_utc_datetime(&utc).naive_local(),
            None => Local.from_utc_datetime(&utc).naive_local(),
        };
        (on_clock - utc).num_milliseconds()
    }
}

//! Timestamps and intervals as PostgreSQL reads and writes them.

use chrono::{FixedOffset, NaiveDateTime, NaiveTime, TimeDelta, Timelike, Utc};
use datafusion::arrow::compute::kernels::cast_utils::IntervalUnit::Second;
use datafusion::arrow::compute::kernels::cast_utils::{
    IntervalParseConfig, parse_interval_month_day_nano_config, string_to_datetime,
};
use datafusion::arrow::datatypes::IntervalMonthDayNano;

use super::time::{Clock, Zone};

/// The length of `2026-01-05 `.
const TIME_START: usize = 11;

/// A timestamp's text, and the zone or offset that follows it.
fn split_zone(text: &str) -> (&str, &str) {
    let time = text.get(TIME_START..).unwrap_or_default();
    match time.find(|c: char| !c.is_ascii_digit() && !matches!(c, ':' | '.')) {
        Some(end) => (&text[..TIME_START + end], time[end..].trim()),
        None => (text, ""),
    }
}

/// Whether a timestamp's text has digits that microseconds do not hold.
pub fn has_nanoseconds(text: &str) -> bool {
    let fraction = text.rsplit_once(':').and_then(|_| text.rsplit_once('.')).unwrap_or_default().1;
    fraction.bytes().take_while(u8::is_ascii_digit).skip(6).any(|digit| digit != b'0')
}

/// The count of a timestamp's text. A type with no zone ignores one that the text has.
pub fn parse_timestamp(text: &str, clock: Clock) -> Option<i64> {
    let (local, zone) = split_zone(text.trim());
    let local = match local.len() {
        // Arrow wants the seconds.
        16 => string_to_datetime(&Utc, &format!("{local}:00")),
        _ => string_to_datetime(&Utc, local),
    };
    // Before zones were standard, their offsets had seconds.
    let (zone, seconds) = match zone.rsplit_once(':').filter(|(offset, _)| offset.contains(':')) {
        Some((offset, seconds)) => (offset, format!("{}{seconds}", offset.get(..1)?).parse().ok()?),
        None => (zone, 0_i8),
    };
    let named = if zone.is_empty() { clock.zone } else { Zone::named(zone).ok()? };
    let zone = if clock.has_zone { named } else { clock.zone };
    let rest = TimeDelta::seconds(if clock.has_zone { seconds.into() } else { 0 });
    clock.count(zone.instant(local.ok()?.naive_utc())?.checked_sub_signed(rest)?)
}

/// An interval's text may end in a time, as PostgreSQL prints one. A bare number counts seconds.
pub fn parse_interval(text: &str) -> Option<IntervalMonthDayNano> {
    let parse = |text: &str| {
        parse_interval_month_day_nano_config(text, IntervalParseConfig::new(Second)).ok()
    };
    let text = text.trim();
    let (days, time) = text.rsplit_once(' ').unwrap_or(("", text));
    let Some((hours, rest)) = time.split_once(':') else { return parse(text) };
    let (minutes, seconds) = rest.split_once(':').unwrap_or((rest, "0"));
    let hours = hours.strip_prefix('+').unwrap_or(hours);
    let sign = if hours.starts_with('-') { "-" } else { "" };
    parse(
        format!("{days} {hours} hours {sign}{minutes} minutes {sign}{seconds} seconds")
            .trim_start(),
    )
}

pub fn timestamp_text(local: NaiveDateTime, offset: Option<FixedOffset>) -> String {
    let offset = offset.map(offset_text).unwrap_or_default();
    format!("{} {}{offset}", local.date(), time_text(local.time()))
}

pub fn time_text(time: NaiveTime) -> String {
    let fraction = format!(".{:09}", time.nanosecond());
    format!("{}{}", time.format("%H:%M:%S"), fraction.trim_end_matches('0').trim_end_matches('.'))
}

/// `+02`, or `+05:30`.
pub fn offset_text(offset: FixedOffset) -> String {
    let text = offset.to_string();
    text.strip_suffix(":00").unwrap_or(&text).to_owned()
}

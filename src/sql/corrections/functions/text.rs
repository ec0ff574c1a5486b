//! Timestamps and floats as PostgreSQL reads and writes them.

use std::fmt::{Display, LowerExp};

use chrono::{FixedOffset, NaiveDateTime, NaiveTime, Timelike, Utc};
use datafusion::arrow::compute::kernels::cast_utils::string_to_datetime;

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
    let named = if zone.is_empty() { clock.zone } else { Zone::named(zone).ok()? };
    let zone = if clock.has_zone { named } else { clock.zone };
    clock.count(zone.instant(local.ok()?.naive_utc())?)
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

/// The shortest text that reads back the same, with an exponent from `10^digits` on.
pub fn float_text<F: Display + LowerExp>(value: F, digits: u32) -> String {
    let text = format!("{value:e}");
    match text.split_once('e').and_then(|(head, tail)| Some((head, tail.parse::<i32>().ok()?))) {
        Some((_, exponent)) if (-4..digits as i32).contains(&exponent) => value.to_string(),
        Some((head, exponent)) => format!("{head}e{exponent:+03}"),
        None => text.replace("inf", "Infinity"),
    }
}

//! Dates, times and intervals in PostgreSQL's ISO style, and its epoch.

use bytes::{BufMut, BytesMut};
use chrono::{DateTime, Datelike, NaiveDate, Offset, TimeZone, Timelike};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::datatypes::IntervalMonthDayNano;
use headwater::{Error, Result};
use headwater_base::sqlstate;

use crate::errors::error;

/// From 1970 to 2000, where PostgreSQL starts to count.
pub const EPOCH_DAYS: i32 = 10_957;
pub const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * DAY_SECONDS * 1_000_000;
const DAY_SECONDS: i64 = 24 * 60 * 60;
const SECOND_NANOS: i64 = 1_000_000_000;

pub fn out_of_range() -> Error {
    error(sqlstate::DATETIME_FIELD_OVERFLOW, "a date or a time is out of range")
}

pub fn put_date(out: &mut BytesMut, days: i32) -> Result<()> {
    let date = NaiveDate::from_epoch_days(days).ok_or_else(out_of_range)?;
    put_day(out, date);
    put_era(out, date);
    Ok(())
}

/// `count` is in units of which `per_second` make a second. `separator` precedes the time.
pub fn put_timestamp(
    out: &mut BytesMut,
    count: i64,
    per_second: i64,
    zone: Option<Tz>,
    separator: u8,
) -> Result<()> {
    let at = |seconds| DateTime::from_timestamp(seconds, 0).map(|at| at.naive_utc());
    let instant = at(count.div_euclid(per_second)).ok_or_else(out_of_range)?;
    let offset = zone.map(|zone| zone.offset_from_utc_datetime(&instant).fix().local_minus_utc());
    let local = count.div_euclid(per_second) + i64::from(offset.unwrap_or(0));
    let local = at(local).ok_or_else(out_of_range)?;
    put_day(out, local.date());
    out.put_u8(separator);
    let nanos = count.rem_euclid(per_second) * (SECOND_NANOS / per_second);
    put_time(out, (i64::from(local.num_seconds_from_midnight()) * SECOND_NANOS + nanos) as u64);
    if let Some(offset) = offset {
        let seconds = u64::from(offset.unsigned_abs());
        out.put_u8(if offset < 0 { b'-' } else { b'+' });
        put_padded(out, seconds / 3600, 2);
        // JSON's times are to be RFC 3339's, which has the minutes always.
        if seconds % 3600 != 0 || separator == b'T' {
            out.put_u8(b':');
            put_padded(out, seconds / 60 % 60, 2);
        }
        if seconds % 60 != 0 {
            out.put_u8(b':');
            put_padded(out, seconds % 60, 2);
        }
    }
    put_era(out, local.date());
    Ok(())
}

/// The hours may be more than a day's.
pub fn put_time(out: &mut BytesMut, nanos: u64) {
    let (seconds, fraction) = (nanos / SECOND_NANOS as u64, nanos % SECOND_NANOS as u64);
    put_padded(out, seconds / 3600, 2);
    for part in [seconds / 60 % 60, seconds % 60] {
        out.put_u8(b':');
        put_padded(out, part, 2);
    }
    if fraction > 0 {
        out.put_u8(b'.');
        put_padded(out, fraction, 9);
        out.truncate(out.len() - out.iter().rev().take_while(|digit| **digit == b'0').count());
    }
}

/// A difference of two timestamps has whole days, as in PostgreSQL.
pub fn interval_of(count: i64, per_second: i64) -> Result<IntervalMonthDayNano> {
    let per_day = DAY_SECONDS * per_second;
    let days = (count / per_day).try_into().map_err(|_| out_of_range())?;
    Ok(IntervalMonthDayNano::new(0, days, count % per_day * (SECOND_NANOS / per_second)))
}

pub fn put_interval(out: &mut BytesMut, span: IntervalMonthDayNano) {
    let (start, mut follows_negative) = (out.len(), false);
    let mut put_sign = |out: &mut BytesMut, is_negative: bool| {
        out.put_slice(if out.len() > start { b" " } else { b"" });
        out.put_slice(match (is_negative, std::mem::replace(&mut follows_negative, is_negative)) {
            (true, _) => b"-",
            (false, true) => b"+",
            (false, false) => b"",
        });
    };
    let parts = [(span.months / 12, " year"), (span.months % 12, " mon"), (span.days, " day")];
    for (count, unit) in parts.into_iter().filter(|(count, _)| *count != 0) {
        put_sign(out, count < 0);
        put_padded(out, count.unsigned_abs().into(), 1);
        out.put_slice(unit.as_bytes());
        out.put_slice(if count == 1 { b"" } else { b"s" });
    }
    if span.nanoseconds != 0 || out.len() == start {
        put_sign(out, span.nanoseconds < 0);
        put_time(out, span.nanoseconds.unsigned_abs());
    }
}

fn put_day(out: &mut BytesMut, date: NaiveDate) {
    put_padded(out, date.year_ce().1.into(), 4);
    for part in [date.month(), date.day()] {
        out.put_u8(b'-');
        put_padded(out, part.into(), 2);
    }
}

fn put_era(out: &mut BytesMut, date: NaiveDate) {
    out.put_slice(if date.year_ce().0 { b"" } else { b" BC" });
}

fn put_padded(out: &mut BytesMut, number: u64, width: usize) {
    let mut digits = itoa::Buffer::new();
    let digits = digits.format(number).as_bytes();
    out.put_bytes(b'0', width.saturating_sub(digits.len()));
    out.put_slice(digits);
}

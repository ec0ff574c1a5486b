//! Reads dates, times of day and timestamps, in ISO 8601 and as people write them.

use std::ops::RangeInclusive;

use arrow::datatypes::DataType;
use chrono::{Datelike, NaiveDate};

use super::mismatch::agreed;
use super::{Mismatch, Notation, Numeral};
use crate::schema::ValueType;
use crate::{DateOrder, DecimalMark};

const SECOND: i64 = 1_000_000_000;
const DAY: i128 = 86_400 * SECOND as i128;
/// The years 0 to 9999, in days since 1970.
const SQL_DAYS: RangeInclusive<i128> = -719_528..=2_932_896;

/// Dates that can be read in one way only. `%B` takes a month's name in full or in short.
const CLEAR_FORMATS: [&str; 9] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d %B %Y",
    "%d. %B %Y",
    "%d-%B-%Y",
    "%d/%B/%Y",
    "%B %d, %Y",
    "%B %d %Y",
];

/// A date, perhaps with a time of day.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Moment {
    /// Since 1970.
    days: i32,
    pub time: Option<TimeOfDay>,
}

impl Moment {
    pub fn read(text: &str, notation: Notation) -> Result<Self, Mismatch> {
        // Most input has ISO dates, which are read without the cost of a format string.
        if let Some(found) = date_in_order(text, "-") {
            return Self::on(found);
        }
        if let Ok(count) = Numeral::read(text, Some(DecimalMark::Point)) {
            return match notation.epoch {
                Some(unit) => Self::from_nanos(count.scaled(unit.shift())?),
                None => compact_date(text).map_or_else(|| Err(bare_number()), Self::on),
            };
        }
        if let Some(found) = first_match(text, &CLEAR_FORMATS) {
            return Self::on(found);
        }
        let read = |formats: &[&str]| first_match(text, formats).ok_or_else(|| not_a_date(text));
        Self::on(match notation.order {
            Some(DateOrder::Dmy) => read(&["%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y"]),
            Some(DateOrder::Mdy) => read(&["%m/%d/%Y", "%m-%d-%Y", "%m.%d.%Y"]),
            // Those who write dates with points put the day first.
            None => read(&["%d.%m.%Y"]).or_else(|_| {
                agreed([read(&["%d/%m/%Y", "%d-%m-%Y"]), read(&["%m/%d/%Y", "%m-%d-%Y"])])
            }),
        }?)
    }

    pub fn read_in(text: &str, order: DateOrder) -> Option<Self> {
        Self::read(text, Notation { order: Some(order), ..Notation::default() }).ok()
    }

    /// Whichever of day and month comes first.
    pub fn read_any(text: &str) -> Option<Self> {
        Self::read_in(text, DateOrder::Dmy).or_else(|| Self::read_in(text, DateOrder::Mdy))
    }

    /// A date, and the text that follows it.
    fn on((date, rest): (NaiveDate, &str)) -> Result<Self, Mismatch> {
        let time = match rest.strip_prefix(['T', 't', ' ', ',']) {
            Some(text) => Some(TimeOfDay::read(text.trim_start()).ok_or(Mismatch::Malformed)?),
            None if rest.is_empty() => None,
            None => return Err(Mismatch::Malformed),
        };
        Ok(Self { days: date.to_epoch_days(), time })
    }

    fn from_nanos(nanos: i128) -> Result<Self, Mismatch> {
        let days = Some(nanos.div_euclid(DAY)).filter(|days| SQL_DAYS.contains(days));
        let time = TimeOfDay { nanos: nanos.rem_euclid(DAY) as i64, offset: None };
        Ok(Self { days: days.ok_or(Mismatch::OutOfRange)? as i32, time: Some(time) })
    }

    /// Days since 1970. Midnight passes, as spreadsheets add it to dates.
    pub(super) fn date(self) -> Result<i32, Mismatch> {
        match self.time {
            None | Some(TimeOfDay { nanos: 0, .. }) => Ok(self.days),
            Some(_) => Err(Mismatch::other("has a time of day, which DATE would lose")),
        }
    }

    /// The count of the column's unit since 1970, in UTC.
    pub(super) fn timestamp(self, column: &ValueType, notation: Notation) -> Result<i64, Mismatch> {
        let time = self.time.unwrap_or(TimeOfDay { nanos: 0, offset: None });
        let midnight = i64::from(self.days) * 86_400;
        let zone =
            notation.zone.filter(|_| matches!(column.arrow, DataType::Timestamp(_, Some(_))));
        let offset = time.offset.or_else(|| zone?.offset_at(midnight + time.nanos / SECOND));
        let seconds = midnight - offset.unwrap_or(0);
        let count = i128::from(seconds) * 10_i128.pow(column.unit_digits().into());
        i64::try_from(count + i128::from(time.count(column, notation.rounds)?))
            .map_err(|_| Mismatch::OutOfRange)
    }
}

/// A time of day.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TimeOfDay {
    nanos: i64,
    /// Seconds east of UTC.
    pub offset: Option<i64>,
}

impl TimeOfDay {
    /// Reads `9:05`, `09:05:00.25`, `9:05 PM` or `09:05:00+01:00`.
    pub fn read(mut text: &str) -> Option<Self> {
        let mut hour = take_number(&mut text, 1..=2)?;
        text = text.strip_prefix(':')?;
        let minute = take_number(&mut text, 2..=2)?;
        let (mut second, mut nanos) = (0, 0);
        if eat(&mut text, ":") {
            second = take_number(&mut text, 2..=2)?;
            if eat(&mut text, ".") || eat(&mut text, ",") {
                let before = text.len();
                nanos =
                    take_number(&mut text, 1..=9)? * 10_i64.pow((9 + text.len() - before) as u32);
            }
        }
        text = text.trim_start();
        let is_afternoon = eat(&mut text, "pm");
        if is_afternoon || eat(&mut text, "am") {
            let on_dial = Some(hour).filter(|hour| (1..=12).contains(hour))?;
            hour = on_dial % 12 + if is_afternoon { 12 } else { 0 };
        }
        let offset = if text.is_empty() { None } else { Some(utc_offset(text.trim_start())?) };
        (hour < 24 && minute < 60 && second < 60).then_some(Self {
            nanos: ((hour * 60 + minute) * 60 + second) * SECOND + nanos,
            offset,
        })
    }

    /// The digits of a second that it needs.
    pub fn digits(self) -> u8 {
        (0..9).find(|digits| self.nanos % 10_i64.pow(9 - u32::from(*digits)) == 0).unwrap_or(9)
    }

    /// The count of the column's unit since midnight.
    pub(super) fn count(self, column: &ValueType, rounds: bool) -> Result<i64, Mismatch> {
        let nanos_in = |digits: u8| 10_i64.pow(9 - u32::from(digits));
        let step = nanos_in(column.kept_digits());
        if self.nanos % step != 0 && !rounds {
            return Err(Mismatch::TooPrecise);
        }
        Ok((self.nanos + step / 2) / step * step / nanos_in(column.unit_digits()))
    }
}

/// Reads `Z`, `UTC`, `+01`, `+0100` or `GMT+01:00`.
fn utc_offset(mut text: &str) -> Option<i64> {
    let is_named = eat(&mut text, "z") || eat(&mut text, "utc") || eat(&mut text, "gmt");
    if is_named && text.is_empty() {
        return Some(0);
    }
    let sign = if eat(&mut text, "-") { -1 } else { eat(&mut text, "+").then_some(1)? };
    let hours = take_number(&mut text, 2..=2)?;
    let has_minutes = eat(&mut text, ":") || !text.is_empty();
    let minutes = if has_minutes { take_number(&mut text, 2..=2)? } else { 0 };
    (text.is_empty() && hours < 24 && minutes < 60).then_some(sign * (hours * 60 + minutes) * 60)
}

/// `20240131`.
fn compact_date(text: &str) -> Option<(NaiveDate, &str)> {
    date_in_order(text, "").filter(|(_, rest)| rest.is_empty())
}

#[inline(always)]
fn date_in_order<'a>(mut text: &'a str, separator: &str) -> Option<(NaiveDate, &'a str)> {
    let year = take_number(&mut text, 4..=4)?;
    text = text.strip_prefix(separator)?;
    let month = take_number(&mut text, 2..=2)?;
    text = text.strip_prefix(separator)?;
    let day = take_number(&mut text, 2..=2)?;
    Some((NaiveDate::from_ymd_opt(year as i32, month as u32, day as u32)?, text))
}

fn first_match<'a>(text: &'a str, formats: &[&str]) -> Option<(NaiveDate, &'a str)> {
    // `%Y` would take the 24 of 03/04/24 for a year in antiquity.
    matches(text, formats).find(|(date, _)| date.year() >= 1000)
}

fn matches<'a>(text: &'a str, formats: &[&str]) -> impl Iterator<Item = (NaiveDate, &'a str)> {
    formats.iter().filter_map(move |format| NaiveDate::parse_and_remainder(text, format).ok())
}

fn not_a_date(text: &str) -> Mismatch {
    let formats = ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d-%B-%Y"];
    if matches(text, &formats).any(|(date, _)| date.year() < 100) {
        Mismatch::other("does not say which century it means: write the year with four digits")
    } else {
        Mismatch::Malformed
    }
}

fn bare_number() -> Mismatch {
    Mismatch::other(
        "is a number, not a date. If it counts from 1970, name its unit with --epoch-unit; \
         if a spreadsheet wrote it, format the column as dates and save it again",
    )
}

/// Takes as many digits as `lengths` allows.
#[inline(always)]
fn take_number(text: &mut &str, lengths: RangeInclusive<usize>) -> Option<i64> {
    let length = text.bytes().take(*lengths.end()).take_while(u8::is_ascii_digit).count();
    let (digits, rest) = text.split_at(length);
    *text = rest;
    let number = digits.bytes().fold(0, |number, digit| number * 10 + i64::from(digit - b'0'));
    lengths.contains(&length).then_some(number)
}

/// Takes `word` in either case, if the text starts with it.
#[inline]
fn eat(text: &mut &str, word: &str) -> bool {
    let split = text.split_at_checked(word.len());
    let found = split.filter(|(start, _)| start.eq_ignore_ascii_case(word));
    found.inspect(|(_, rest)| *text = rest).is_some()
}

//! `to_char`, `to_date` and `to_timestamp`, with PostgreSQL's patterns or with `strftime`'s.
//!
//! A pattern with a `%` is `strftime`'s. DataFusion knows only those, and returns any other as it
//! was typed.

use std::fmt::Write;
use std::sync::Arc;

use chrono::format::{Parsed, StrftimeItems};
use chrono::{DateTime, Datelike, FixedOffset, NaiveDateTime, Timelike};
use datafusion::arrow::array::{Array, ArrayRef, Int64Array, StringBuilder};
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use itertools::Itertools;

use super::Function;
use super::cast::{OnFailure, convert};
use super::definition::{Call, Definition, type_of};
use super::text::offset_text;
use super::time::{Clock, counts, timestamps};

/// `to_char(date, time or timestamp, pattern)`.
pub static FORMAT_TIME: Function =
    Function::new(|| Definition::new("format_time", |_| Ok(DataType::Utf8), format_all).build());

/// `parse_time(NULL of a timestamp's type, text, pattern…)`. The first pattern that fits counts.
pub static PARSE_TIME: Function =
    Function::new(|| Definition::new("parse_time", type_of::<0>, parse_all).build());

type Time = DateTime<FixedOffset>;

#[derive(Clone, Copy)]
enum Part {
    /// A number with zeros in front, up to a width.
    Number(fn(&Time) -> i64, usize),
    /// What `strftime` writes for this, in the case of the pattern, with spaces up to a width.
    Name(&'static str, usize),
    Other(fn(&Time) -> String),
}

/// PostgreSQL's letters, what they write, and how `strftime` reads that. Longer ones come first.
static PARTS: &[(&str, Part, Option<&str>)] = {
    use Part::*;
    &[
        ("HH24", Number(|t| t.hour().into(), 2), Some("%H")),
        ("HH12", Number(|t| t.hour12().1.into(), 2), Some("%I")),
        ("HH", Number(|t| t.hour12().1.into(), 2), Some("%I")),
        ("MI", Number(|t| t.minute().into(), 2), Some("%M")),
        ("SSSSS", Number(|t| t.num_seconds_from_midnight().into(), 0), None),
        ("SSSS", Number(|t| t.num_seconds_from_midnight().into(), 0), None),
        ("SS", Number(|t| t.second().into(), 2), Some("%S")),
        ("MS", Other(|t| fraction(t, 3)), Some("%3f")),
        ("US", Other(|t| fraction(t, 6)), Some("%6f")),
        ("FF1", Other(|t| fraction(t, 1)), None),
        ("FF2", Other(|t| fraction(t, 2)), None),
        ("FF3", Other(|t| fraction(t, 3)), Some("%3f")),
        ("FF4", Other(|t| fraction(t, 4)), None),
        ("FF5", Other(|t| fraction(t, 5)), None),
        ("FF6", Other(|t| fraction(t, 6)), Some("%6f")),
        ("AM", Name("%p", 0), Some("%p")),
        ("PM", Name("%p", 0), Some("%p")),
        ("A.M.", Other(|t| if t.hour12().0 { "P.M." } else { "A.M." }.to_owned()), None),
        ("P.M.", Other(|t| if t.hour12().0 { "P.M." } else { "A.M." }.to_owned()), None),
        ("AD", Other(|t| if t.year_ce().0 { "AD" } else { "BC" }.to_owned()), None),
        ("BC", Other(|t| if t.year_ce().0 { "AD" } else { "BC" }.to_owned()), None),
        ("Y,YYY", Other(|t| format!("{},{:03}", t.year() / 1000, t.year() % 1000)), None),
        ("YYYY", Number(|t| t.year_ce().1.into(), 4), Some("%Y")),
        ("YYY", Number(|t| (t.year_ce().1 % 1000).into(), 3), None),
        ("YY", Number(|t| (t.year_ce().1 % 100).into(), 2), Some("%y")),
        ("Y", Number(|t| (t.year_ce().1 % 10).into(), 1), None),
        ("IYYY", Number(|t| t.iso_week().year().into(), 4), Some("%G")),
        ("IYY", Number(|t| (t.iso_week().year() % 1000).into(), 3), None),
        ("IY", Number(|t| (t.iso_week().year() % 100).into(), 2), None),
        ("IDDD", Number(|t| (t.iso_week().week0() * 7 + iso_day(t)).into(), 3), None),
        ("ID", Number(|t| iso_day(t).into(), 1), Some("%u")),
        ("IW", Number(|t| t.iso_week().week().into(), 2), Some("%V")),
        ("I", Number(|t| (t.iso_week().year() % 10).into(), 1), None),
        ("MONTH", Name("%B", 9), Some("%B")),
        ("MON", Name("%b", 0), Some("%b")),
        ("MM", Number(|t| t.month().into(), 2), Some("%m")),
        ("RM", Other(|t| format!("{:4}", ROMAN[t.month0() as usize])), None),
        ("DAY", Name("%A", 9), Some("%A")),
        ("DY", Name("%a", 0), Some("%a")),
        ("DDD", Number(|t| t.ordinal().into(), 3), Some("%j")),
        ("DD", Number(|t| t.day().into(), 2), Some("%d")),
        ("D", Number(|t| t.weekday().number_from_sunday().into(), 1), None),
        ("WW", Number(|t| (t.ordinal0() / 7 + 1).into(), 2), None),
        ("W", Number(|t| (t.day0() / 7 + 1).into(), 1), None),
        ("CC", Number(|t| ((t.year() + 99) / 100).into(), 2), None),
        ("J", Number(|t| i64::from(t.num_days_from_ce()) + 1_721_425, 0), None),
        ("Q", Number(|t| t.quarter().into(), 1), None),
        ("TZH:TZM", Other(|t| t.format("%:z").to_string()), Some("%:z")),
        ("TZH", Other(|t| t.format("%:::z").to_string()), Some("%#z")),
        ("TZM", Number(|t| (t.offset().local_minus_utc().abs() / 60 % 60).into(), 2), None),
        ("TZ", Other(zone_text), None),
        ("OF", Other(|t| offset_text(*t.offset())), Some("%#z")),
    ]
};

const ROMAN: [&str; 12] =
    ["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII"];

fn fraction(time: &Time, digits: u32) -> String {
    format!("{:01$}", time.nanosecond() / 10_u32.pow(9 - digits), digits as usize)
}

fn iso_day(time: &Time) -> u32 {
    time.weekday().number_from_monday()
}

/// Arrow has no abbreviations of zones, so any but UTC is written as its offset.
fn zone_text(time: &Time) -> String {
    match time.offset().local_minus_utc() {
        0 => "UTC".to_owned(),
        _ => offset_text(*time.offset()),
    }
}

enum Piece<'a> {
    Text(&'a str),
    Field {
        /// As it was typed, which decides the case of a name.
        letters: &'a str,
        part: Part,
        reads_as: Option<&'static str>,
        /// Without `FM` in front.
        is_padded: bool,
        /// `TH` or `th`, for 1ST or 1st.
        ordinal: Option<&'a str>,
    },
}

fn pieces(pattern: &str) -> Result<Vec<Piece<'_>>> {
    if pattern.contains(":mm") {
        return exec_err!("in the pattern '{pattern}', mm is the month: use HH24:MI:SS for a time");
    }
    /// The first letters of `text`, if they are these in any case, and the rest.
    fn take<'a>(text: &'a str, letters: &str) -> Option<(&'a str, &'a str)> {
        text.split_at_checked(letters.len()).filter(|(head, _)| head.eq_ignore_ascii_case(letters))
    }
    let (mut pieces, mut rest) = (Vec::new(), pattern);
    while let Some(first) = rest.chars().next() {
        let bare = take(rest, "FM").map_or(rest, |(_, bare)| bare);
        let field = PARTS.iter().find_map(|(letters, part, reads_as)| {
            // Only the names of months and days have a spelling in mixed case.
            let is_spelt = |(typed, _): &(&str, &str)| {
                typed == letters
                    || !typed.contains(|c: char| c.is_ascii_uppercase())
                    || matches!(*typed, "Month" | "Mon" | "Day" | "Dy")
            };
            Some((take(bare, letters).filter(is_spelt)?, *part, *reads_as))
        });
        let piece;
        (piece, rest) = match field {
            Some(((letters, after), part, reads_as)) => {
                let ordinal = take(after, "TH");
                let is_padded = bare.len() == rest.len();
                let rest = ordinal.map_or(after, |(_, rest)| rest);
                let ordinal = ordinal.map(|(typed, _)| typed);
                (Piece::Field { letters, part, reads_as, is_padded, ordinal }, rest)
            }
            None if first == '"' => {
                let (text, rest) = rest[1..].split_once('"').unwrap_or((&rest[1..], ""));
                (Piece::Text(text), rest)
            }
            None => (Piece::Text(&rest[..first.len_utf8()]), &rest[first.len_utf8()..]),
        };
        pieces.push(piece);
    }
    Ok(pieces)
}

fn write_piece(piece: &Piece, time: &Time) -> String {
    let (letters, part, is_padded, ordinal) = match *piece {
        Piece::Text(text) => return text.to_owned(),
        Piece::Field { letters, part, is_padded, ordinal, .. } => {
            (letters, part, is_padded, ordinal)
        }
    };
    let in_case_of = |typed: &str, text: String| match typed {
        _ if !typed.contains(|c: char| c.is_ascii_lowercase()) => text.to_uppercase(),
        _ if !typed.contains(|c: char| c.is_ascii_uppercase()) => text.to_lowercase(),
        _ => text,
    };
    let padded = |width| if is_padded { width } else { 0 };
    match part {
        Part::Number(number, width) => {
            let number = number(time);
            let suffix = match (number % 100, number % 10) {
                (11..=13, _) | (_, 0 | 4..) | (_, ..0) => "th",
                (_, 1) => "st",
                (_, 2) => "nd",
                (_, 3) => "rd",
            };
            let suffix = ordinal.map(|typed| in_case_of(typed, suffix.to_owned()));
            format!("{number:00$}{1}", padded(width), suffix.unwrap_or_default())
        }
        Part::Name(format, width) => {
            in_case_of(letters, format!("{:1$}", time.format(format).to_string(), padded(width)))
        }
        Part::Other(text) if is_padded => in_case_of(letters, text(time)),
        Part::Other(text) => in_case_of(letters, text(time).trim_end().to_owned()),
    }
}

fn format_all(call: &Call) -> Result<ArrayRef> {
    let mut values = call.array(0)?;
    let naive = |unit| DataType::Timestamp(unit, None);
    values = match values.data_type() {
        DataType::Timestamp(..) => values,
        DataType::Time32(_) | DataType::Time64(_) => {
            let nanos = convert(&values, &DataType::Time64(TimeUnit::Nanosecond), OnFailure::Fail)?;
            timestamps(counts(&nanos)?, &naive(TimeUnit::Nanosecond))?
        }
        _ => convert(&values, &naive(TimeUnit::Millisecond), OnFailure::Fail)?,
    };
    let (clock, patterns) = (Clock::of(values.data_type())?, call.strings(1)?);
    let mut last = ("", Vec::new());
    let mut texts = StringBuilder::new();
    for (count, pattern) in counts(&values)?.iter().zip(&patterns) {
        let (Some(count), Some(pattern)) = (count, pattern) else {
            texts.append_null();
            continue;
        };
        let unwritable = || exec_datafusion_err!("a time cannot be written as '{pattern}'");
        let instant = clock.instant(count).ok_or_else(unwritable)?;
        let time = Time::from_naive_utc_and_offset(instant, clock.zone.offset_at(instant));
        if pattern.contains('%') {
            write!(texts, "{}", time.format(pattern)).map_err(|_| unwritable())?;
            texts.append_value("");
            continue;
        }
        if pattern != last.0 {
            last = (pattern, pieces(pattern)?);
        }
        texts.append_value(last.1.iter().map(|piece| write_piece(piece, &time)).join(""));
    }
    Ok(Arc::new(texts.finish()))
}

/// The pattern in `strftime`'s letters.
fn for_reading(pattern: &str) -> Result<String> {
    if pattern.contains('%') {
        return Ok(pattern.to_owned());
    }
    let one = |piece| match piece {
        Piece::Text(text) | Piece::Field { reads_as: Some(text), ordinal: None, .. } => Ok(text),
        Piece::Field { letters, .. } => {
            exec_err!("'{letters}' in the pattern '{pattern}' can be written, but not read")
        }
    };
    let format: String = pieces(pattern)?.into_iter().map(one).try_collect()?;
    // After a point, a fraction may have any number of digits.
    Ok(format.replace(".%3f", "%.f").replace(".%6f", "%.f"))
}

fn parse(text: &str, format: &str, clock: Clock) -> Option<i64> {
    let mut parsed = Parsed::new();
    chrono::format::parse(&mut parsed, text, StrftimeItems::new(format)).ok()?;
    if parsed.timestamp().is_none() {
        // Each of these fills a part that the pattern lacks, and fails for one that it has.
        if parsed.hour_mod_12().is_none() {
            parsed.set_hour(0).ok();
        }
        let _ = (parsed.set_ampm(false), parsed.set_minute(0));
        if parsed.to_naive_date().is_err() {
            let _ = (parsed.set_month(1), parsed.set_day(1));
        }
    }
    let local: NaiveDateTime =
        parsed.to_naive_datetime_with_offset(parsed.offset().unwrap_or(0)).ok()?;
    match parsed.offset().or(parsed.timestamp().map(|_| 0)) {
        Some(seconds) if clock.has_zone => {
            clock.count(local.checked_sub_offset(FixedOffset::east_opt(seconds)?)?)
        }
        _ => clock.count_of_local(local),
    }
}

fn parse_all(call: &Call) -> Result<ArrayRef> {
    let (clock, texts) = (Clock::of(call.result)?, call.strings(1)?);
    let patterns: Vec<_> = (2..call.arguments.len()).map(|at| call.strings(at)).try_collect()?;
    let mut formats = vec![("", String::new()); patterns.len()];
    let mut counts = Int64Array::builder(call.rows);
    for (row, text) in texts.iter().enumerate() {
        let given = || patterns.iter().filter(|all| all.is_valid(row)).map(|all| all.value(row));
        let Some(text) = text.filter(|_| given().next().is_some()) else {
            counts.append_null();
            continue;
        };
        let mut count = None;
        for (pattern, format) in given().zip(&mut formats) {
            if pattern != format.0 {
                *format = (pattern, for_reading(pattern)?);
            }
            count = count.or_else(|| parse(text, &format.1, clock));
        }
        let Some(count) = count else {
            return exec_err!("'{text}' is not a time in the pattern '{}'", given().join("' or '"));
        };
        counts.append_value(count);
    }
    timestamps(counts.finish(), call.result)
}

//! Values as Java's cast to a string spells them.

use std::fmt::{Display, LowerExp};

use chrono::{DateTime, NaiveDateTime, Timelike};
use headwater_base::{Error, Result};

use crate::{Datum, TypeKind};

impl Datum {
    /// A scalar that is not null, cast to a string. Zoned timestamps are in UTC.
    pub fn to_java_text(&self, kind: &TypeKind) -> Result<String> {
        Ok(match (kind, self) {
            (TypeKind::Float, Self::Float(x)) => java_float(x.get() as f32, x.get()),
            (_, Self::Float(x)) => java_float(x.get(), x.get()),
            (TypeKind::Time(precision), Self::Int(millis)) => {
                let time = self.to_date_time(3)?;
                let fraction = format!("{:03}", millis.rem_euclid(1000));
                let shown = fraction[..usize::from(*precision).min(3)].trim_end_matches('0');
                match (precision, shown) {
                    (0, _) => time.format("%H:%M:%S").to_string(),
                    (_, "") => time.format("%H:%M:%S.0").to_string(),
                    _ => format!("{}.{shown}", time.format("%H:%M:%S")),
                }
            }
            (TypeKind::Timestamp { precision, .. }, _) => {
                let time = self.to_date_time(*precision)?;
                let fraction = format!(".{:09}", time.nanosecond());
                let length = fraction.trim_end_matches('0').len().max(usize::from(*precision) + 1);
                let shown = fraction[..length].trim_end_matches('.');
                format!("{}{shown}", time.format("%Y-%m-%d %H:%M:%S"))
            }
            (_, Self::Bytes(bytes)) => String::from_utf8_lossy(bytes).into_owned(),
            _ => self.display(kind)?,
        })
    }

    /// A timestamp of this precision, on the calendar.
    pub fn to_date_time(&self, precision: u8) -> Result<NaiveDateTime> {
        let (millis, nanos) = self.to_millis_and_nanos(precision);
        let time = DateTime::from_timestamp_millis(millis).map(|time| time.naive_utc());
        time.and_then(|time| time.checked_add_signed(chrono::Duration::nanoseconds(nanos)))
            .ok_or_else(|| Error::invalid(format!("a time is out of range: {millis} ms")))
    }
}

/// Java's `toString`: plain from 0.001 to 10⁷, else `1.0E10`, and always with a fraction.
fn java_float(digits: impl Display + LowerExp, value: f64) -> String {
    let with_fraction =
        |text: &str| format!("{text}{}", if text.contains('.') { "" } else { ".0" });
    match format!("{digits:e}").split_once('e') {
        None => digits.to_string().replace("inf", "Infinity"),
        _ if value == 0.0 || (1e-3..1e7).contains(&value.abs()) => {
            with_fraction(&digits.to_string())
        }
        Some((mantissa, exponent)) => format!("{}E{exponent}", with_fraction(mantissa)),
    }
}

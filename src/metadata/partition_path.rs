//! A partition's folder, spelt exactly as Java spells it: Java finds files by computing it.

use std::fmt::{Display, LowerExp, Write};

use chrono::{DateTime, NaiveDateTime, Timelike};

use super::Options;
use crate::error::{Error, Result};
use crate::format::{BinaryRow, DataField, Datum, TypeKind};

/// How one table names its partitions.
#[derive(Debug)]
pub struct PartitionNames {
    fields: Vec<DataField>,
    default_name: String,
    legacy: bool,
}

impl PartitionNames {
    pub fn new(fields: Vec<DataField>, options: &Options) -> Result<Self> {
        let (default_name, legacy) =
            (options.partition_default_name()?, options.partition_legacy_name()?);
        Ok(Self { fields, default_name, legacy })
    }

    /// Each partition column with its value as text, not yet escaped.
    pub fn spec(&self, partition: &BinaryRow) -> Result<Vec<(String, String)>> {
        let entry = |(field, value): (&DataField, Datum)| {
            let text = self.text(field.kind(), &value)?;
            let blank = text.chars().all(is_java_whitespace);
            Ok((field.name.clone(), if blank { self.default_name.clone() } else { text }))
        };
        self.fields.iter().zip(partition.decode(&self.fields)?).map(entry).collect()
    }

    /// `name=value/` for each partition column.
    pub fn path(&self, partition: &BinaryRow) -> Result<String> {
        let mut path = String::new();
        for (name, value) in self.spec(partition)? {
            escape(&name, &mut path);
            path.push('=');
            escape(&value, &mut path);
            path.push('/');
        }
        Ok(path)
    }

    fn text(&self, kind: &TypeKind, value: &Datum) -> Result<String> {
        Ok(match (kind, value) {
            (_, Datum::Null) => String::new(),
            (TypeKind::Float, Datum::Float(x)) => java_float(x.get() as f32, x.get()),
            (_, Datum::Float(x)) => java_float(x.get(), x.get()),
            (TypeKind::Date | TypeKind::Time(_), Datum::Int(n)) if self.legacy => n.to_string(),
            (TypeKind::Time(precision), Datum::Int(millis)) => {
                let time = date_time(*millis, 0)?;
                let fraction = format!("{:03}", millis % 1000);
                let shown = fraction[..usize::from(*precision).min(3)].trim_end_matches('0');
                match (precision, shown) {
                    (0, _) => time.format("%H:%M:%S").to_string(),
                    (_, "") => time.format("%H:%M:%S.0").to_string(),
                    _ => format!("{}.{shown}", time.format("%H:%M:%S")),
                }
            }
            (TypeKind::Timestamp { precision, .. }, _) => {
                let (millis, nanos) = value.to_millis_and_nanos(*precision);
                let time = date_time(millis, nanos)?;
                match (self.legacy, time.second(), time.nanosecond()) {
                    (true, 0, 0) => time.format("%Y-%m-%dT%H:%M").to_string(),
                    (true, ..) => time.format("%Y-%m-%dT%H:%M:%S%.f").to_string(),
                    (false, _, nanos) => {
                        let fraction = &format!(".{nanos:09}")[..=usize::from(*precision)];
                        format!(
                            "{}{}",
                            time.format("%Y-%m-%d %H:%M:%S"),
                            fraction.trim_end_matches('.')
                        )
                    }
                }
            }
            (TypeKind::Binary(_) | TypeKind::VarBinary(_), _) if self.legacy => {
                return Err(Error::unsupported(
                    "a binary partition column needs 'partition.legacy-name' = 'false'",
                ));
            }
            (_, Datum::Bytes(bytes)) => String::from_utf8_lossy(bytes).into_owned(),
            _ => value.display(kind)?,
        })
    }
}

fn date_time(millis: i64, nanos: i64) -> Result<NaiveDateTime> {
    let time = DateTime::from_timestamp_millis(millis).map(|time| time.naive_utc());
    time.and_then(|time| time.checked_add_signed(chrono::Duration::nanoseconds(nanos)))
        .ok_or_else(|| Error::invalid(format!("a partition's time is out of range: {millis} ms")))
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

/// Java counts the separator controls as white space, and the no-break spaces not.
fn is_java_whitespace(c: char) -> bool {
    matches!(c, '\x1c'..='\x1f')
        || c.is_whitespace() && !matches!(c, '\u{85}' | '\u{a0}' | '\u{2007}' | '\u{202f}')
}

fn escape(text: &str, path: &mut String) {
    for c in text.chars() {
        if c.is_ascii_control() || "\"#%'*/:=?\\{}[]^".contains(c) {
            let _ = write!(path, "%{:02X}", c as u32);
        } else {
            path.push(c);
        }
    }
}

//! A partition's folder, spelt exactly as Java spells it: Java finds files by computing it.

use std::fmt::Write;

use chrono::Timelike;
use headwater_base::{Error, Result};

use crate::{BinaryRow, DataField, Datum, Options, TypeKind};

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

    /// Whether Java's spelling depends on the zone of its JVM. Ours is that of UTC.
    pub fn depends_on_zone(&self) -> bool {
        let mut kinds = self.fields.iter().map(DataField::kind);
        !self.legacy
            && kinds.any(|kind| matches!(kind, TypeKind::Timestamp { local_zone: true, .. }))
    }

    /// The partition whose spelling in UTC is that of `partition` in a zone with this offset.
    pub fn shifted(&self, partition: &BinaryRow, offset_minutes: i64) -> Result<BinaryRow> {
        let shift = |(field, value): (&DataField, Datum)| match (field.kind(), value) {
            (TypeKind::Timestamp { precision, local_zone: true }, Datum::Int(time)) => {
                let per_second = 10_i64.pow(precision.next_multiple_of(3).max(3).into());
                Datum::Int(time.saturating_add(offset_minutes * 60 * per_second))
            }
            (_, value) => value,
        };
        let values: Vec<_> =
            self.fields.iter().zip(partition.decode(&self.fields)?).map(shift).collect();
        Ok(BinaryRow::encode(&self.fields, &values))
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
        match kind {
            _ if value.is_null() => Ok(String::new()),
            _ if !self.legacy => value.to_java_text(kind),
            _ if kind.is_binary() => Err(Error::unsupported(
                "a binary partition column needs 'partition.legacy-name' = 'false'",
            )),
            _ => stored_text(kind, value),
        }
    }
}

/// How Java prints the object that holds a value: a date as its number of days, for one.
pub fn stored_text(kind: &TypeKind, value: &Datum) -> Result<String> {
    Ok(match (kind, value) {
        (TypeKind::Date | TypeKind::Time(_), Datum::Int(n)) => n.to_string(),
        (TypeKind::Timestamp { precision, .. }, _) => {
            let time = value.to_date_time(*precision)?;
            let has_seconds = time.second() > 0 || time.nanosecond() > 0;
            let format = if has_seconds { "%Y-%m-%dT%H:%M:%S%.f" } else { "%Y-%m-%dT%H:%M" };
            time.format(format).to_string()
        }
        _ => value.to_java_text(kind)?,
    })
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

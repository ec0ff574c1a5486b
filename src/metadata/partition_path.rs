//! A partition's folder, spelt exactly as Java spells it: Java finds files by computing it.

use std::fmt::Write;

use chrono::Timelike;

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
            (TypeKind::Date | TypeKind::Time(_), Datum::Int(n)) if self.legacy => n.to_string(),
            (TypeKind::Timestamp { precision, .. }, _) if self.legacy => {
                let time = value.to_date_time(*precision)?;
                let has_seconds = time.second() > 0 || time.nanosecond() > 0;
                let format = if has_seconds { "%Y-%m-%dT%H:%M:%S%.f" } else { "%Y-%m-%dT%H:%M" };
                time.format(format).to_string()
            }
            (TypeKind::Binary(_) | TypeKind::VarBinary(_), _) if self.legacy => {
                return Err(Error::unsupported(
                    "a binary partition column needs 'partition.legacy-name' = 'false'",
                ));
            }
            _ => value.to_java_text(kind)?,
        })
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

//! Column statistics as manifests store them.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::options::StatsMode;
use crate::format::{BinaryRow, DataField, Datum, TypeKind};

/// What is known of one column in some rows. The bounds may be loose; a null one is unknown.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ColumnStats {
    pub min: Datum,
    pub max: Datum,
    pub null_count: Option<i64>,
}

/// The statistics of several columns.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SimpleStats {
    #[serde(rename = "_MIN_VALUES")]
    pub min: BinaryRow,
    #[serde(rename = "_MAX_VALUES")]
    pub max: BinaryRow,
    #[serde(rename = "_NULL_COUNTS", default)]
    pub null_counts: Option<Vec<Option<i64>>>,
}

impl SimpleStats {
    pub fn encode(fields: &[DataField], columns: Vec<ColumnStats>) -> Self {
        let (min, max, null_counts): (Vec<_>, Vec<_>, _) =
            columns.into_iter().map(|column| (column.min, column.max, column.null_count)).collect();
        Self {
            min: BinaryRow::encode(fields, &min),
            max: BinaryRow::encode(fields, &max),
            null_counts: Some(null_counts),
        }
    }

    /// One column's statistics. They only save work, so what cannot be decoded is unknown.
    pub fn column(&self, index: usize, kind: &TypeKind) -> ColumnStats {
        ColumnStats {
            min: self.min.get(index, kind).unwrap_or_default(),
            max: self.max.get(index, kind).unwrap_or_default(),
            null_count: self.null_counts.as_ref().and_then(|counts| *counts.get(index)?),
        }
    }
}

impl ColumnStats {
    /// The exact statistics of these values.
    pub fn of<'a>(values: impl Iterator<Item = &'a Datum> + Clone) -> Self {
        let present = values.clone().filter(|value| !value.is_null());
        Self {
            min: present.clone().min().cloned().unwrap_or_default(),
            max: present.max().cloned().unwrap_or_default(),
            null_count: Some(values.filter(|value| value.is_null()).count() as i64),
        }
    }

    /// As much of these statistics as `mode` stores.
    pub fn reduced(self, mode: StatsMode, kind: &TypeKind) -> Self {
        let counts = Self { null_count: self.null_count, ..Self::default() };
        match (mode, &self.min, &self.max) {
            (StatsMode::None, ..) => Self::default(),
            (StatsMode::Counts, ..) => counts,
            (StatsMode::Truncate(length), Datum::Bytes(min), Datum::Bytes(max)) => {
                let bounds = match kind.is_string() {
                    true => truncate_text(min, max, length),
                    false => truncate_binary(min, max, length),
                };
                match bounds {
                    Some((min, max)) => Self { min, max, ..counts },
                    None => counts,
                }
            }
            _ => self,
        }
    }
}

fn truncate_text(min: &[u8], max: &[u8], length: usize) -> Option<(Datum, Datum)> {
    let (min, max) = (str::from_utf8(min).ok()?, str::from_utf8(max).ok()?);
    let max = upper_bound(max.chars(), length, |c| (c..=char::MAX).nth(1))?;
    let min: String = min.chars().take(length).collect();
    Some((Datum::bytes(min), Datum::bytes(String::from_iter(max))))
}

fn truncate_binary(min: &Bytes, max: &[u8], length: usize) -> Option<(Datum, Datum)> {
    let max = upper_bound(max.iter().copied(), length, |byte| byte.checked_add(1))?;
    Some((Datum::bytes(&min[..length.min(min.len())]), Datum::bytes(max)))
}

/// At most `length` units that sort at or above `value`, if there are any.
fn upper_bound<T: Copy>(
    mut value: impl Iterator<Item = T>,
    length: usize,
    successor: impl Fn(T) -> Option<T>,
) -> Option<Vec<T>> {
    let mut prefix: Vec<T> = value.by_ref().take(length).collect();
    if value.next().is_some() {
        let raised = std::iter::from_fn(|| prefix.pop()).find_map(successor)?;
        prefix.push(raised);
    }
    Some(prefix)
}

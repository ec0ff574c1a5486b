//! Column statistics as manifests store them.

use super::record::record;
use crate::options::StatsMode;
use crate::{BinaryRow, DataField, Datum, TypeKind};

/// What is known of one column in some rows. The bounds may be loose; a null one is unknown.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ColumnStats {
    pub min: Datum,
    pub max: Datum,
    pub null_count: Option<i64>,
}

record! {
    /// The statistics of several columns.
    #[derive(Eq)]
    pub struct SimpleStats {
        pub min: BinaryRow = "_MIN_VALUES",
        pub max: BinaryRow = "_MAX_VALUES",
        pub null_counts: Option<Vec<Option<i64>>> = "_NULL_COUNTS",
    }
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
            // Java 1.0 compares binary values as signed bytes, and would skip files by such bounds.
            (StatsMode::Truncate(_), Datum::Bytes(_), _) if !kind.is_string() => counts,
            (StatsMode::Truncate(length), Datum::Bytes(min), Datum::Bytes(max)) => {
                let (min, max) = truncate_text(min, max, length).unwrap_or_default();
                Self { min, max, ..counts }
            }
            _ => self,
        }
    }
}

fn truncate_text(min: &[u8], max: &[u8], length: usize) -> Option<(Datum, Datum)> {
    let (min, max) = (str::from_utf8(min).ok()?, str::from_utf8(max).ok()?);
    let max = upper_bound(max, length)?;
    let min: String = min.chars().take(length).collect();
    Some((Datum::bytes(min), Datum::bytes(max)))
}

/// At most `length` characters that sort at or above `text`, if there are any.
fn upper_bound(text: &str, length: usize) -> Option<String> {
    let mut prefix: String = text.chars().take(length).collect();
    if prefix.len() < text.len() {
        let raised = std::iter::from_fn(|| prefix.pop()).find_map(|c| (c..=char::MAX).nth(1))?;
        prefix.push(raised);
    }
    Some(prefix)
}

//! Keys in a form that compares without looking at types.

use std::hint::select_unpredictable;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray};
use arrow::buffer::ScalarBuffer;
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::{DataType as ArrowType, Int64Type};
use arrow::row::{RowConverter, SortField};
use headwater_base::Result;
use headwater_spec::{DataField, TypeKind};

/// Turns key columns into [`Keys`].
#[derive(Debug)]
pub struct KeyEncoder(Option<RowConverter>);

/// The keys of some rows. Keys from encoders of the same fields can be compared.
#[derive(Debug, Clone)]
pub enum Keys {
    /// One column that is an integer at heart, as it is.
    Ints(ScalarBuffer<i64>),
    /// Anything else, in Arrow's row format, which sorts as bytes.
    Rows(BinaryArray),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key<'a> {
    Int(i64),
    Row(&'a [u8]),
}

impl KeyEncoder {
    pub fn new(fields: &[DataField]) -> Result<Self> {
        let is_int = |kind: &TypeKind| {
            kind.is_integer() || matches!(kind, TypeKind::Date | TypeKind::Timestamp { .. })
        };
        match fields {
            [only] if is_int(only.kind()) && !only.data_type.nullable => Ok(Self(None)),
            _ => Self::ordering(fields, false),
        }
    }

    /// For columns that order a key's versions. NULL is oldest in either direction.
    pub fn ordering(fields: &[DataField], descending: bool) -> Result<Self> {
        let options = SortOptions { descending, nulls_first: true };
        let fields =
            fields.iter().map(|f| SortField::new_with_options(f.kind().to_arrow(), options));
        Ok(Self(Some(RowConverter::new(fields.collect())?)))
    }

    pub fn encode(&self, columns: &[ArrayRef]) -> Result<Keys> {
        Ok(match &self.0 {
            Some(converter) => Keys::Rows(converter.convert_columns(columns)?.try_into_binary()?),
            None => {
                let ints = cast(&columns[0], &ArrowType::Int64)?;
                Keys::Ints(ints.as_primitive::<Int64Type>().values().clone())
            }
        })
    }
}

impl Keys {
    pub fn len(&self) -> usize {
        match self {
            Self::Ints(ints) => ints.len(),
            Self::Rows(rows) => rows.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(&self, row: usize) -> Key<'_> {
        match self {
            Self::Ints(ints) => Key::Int(ints[row]),
            Self::Rows(rows) => Key::Row(rows.value(row)),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Key<'_>> {
        (0..self.len()).map(|row| self.get(row))
    }

    pub fn last(&self) -> Option<Key<'_>> {
        Some(self.get(self.len().checked_sub(1)?))
    }

    pub fn slice(&self, offset: usize, length: usize) -> Self {
        match self {
            Self::Ints(ints) => Self::Ints(ints.slice(offset, length)),
            Self::Rows(rows) => Self::Rows(rows.slice(offset, length)),
        }
    }

    /// Whether each key is above the one before it.
    pub fn ascend(&self) -> bool {
        (1..self.len()).all(|row| self.get(row - 1) < self.get(row))
    }

    /// In sorted keys, the first row from `start` on that is not `before`.
    pub fn seek(&self, start: usize, before: impl Fn(Key<'_>) -> bool) -> usize {
        gallop(start..self.len(), 1, |row| before(self.get(row)))
    }

    /// Calls `found` with the row of each of `probes` that is among these keys, and its own row.
    /// Both are sorted.
    pub fn find_all(&self, probes: &Self, mut found: impl FnMut(usize, usize)) {
        let step = (self.len() / probes.len().max(1)).max(1);
        if let (Self::Ints(keys), Self::Ints(probes), true) = (self, probes, step > 2) {
            return find_sparse(keys, probes, step, found);
        }
        let mut row = 0;
        for probe in 0..probes.len() {
            let key = probes.get(probe);
            row = match (self, key) {
                (Self::Ints(ints), Key::Int(key)) => {
                    gallop(row..ints.len(), step, |row| ints[row] < key)
                }
                _ => gallop(row..self.len(), step, |row| self.get(row) < key),
            };
            if row < self.len() && self.get(row) == key {
                found(row, probe);
            }
        }
    }

    pub fn memory_size(&self) -> usize {
        match self {
            Self::Ints(ints) => ints.inner().capacity(),
            Self::Rows(rows) => rows.get_buffer_memory_size(),
        }
    }
}

/// Searches for several probes in step, so that their waits for memory overlap.
fn find_sparse(keys: &[i64], probes: &[i64], step: usize, mut found: impl FnMut(usize, usize)) {
    const AT_ONCE: usize = 16;
    let mut start = 0;
    for (probes, first) in probes.chunks(AT_ONCE).zip((0..).step_by(AT_ONCE)) {
        let last = probes[probes.len() - 1];
        let end = gallop(start..keys.len(), step * AT_ONCE, |row| keys[row] < last);
        let (mut rows, mut count) = ([start; AT_ONCE], end - start);
        while count > 0 {
            let half = count / 2;
            for (row, probe) in rows.iter_mut().zip(probes) {
                *row = select_unpredictable(keys[*row + half] < *probe, *row + count - half, *row);
            }
            count = half;
        }
        for (at, (row, probe)) in rows.into_iter().zip(probes).enumerate() {
            if keys.get(row) == Some(probe) {
                found(row, first + at);
            }
        }
        start = end;
    }
}

/// The first of `rows` that is not `before`. Its steps double, so that stepping through many keys
/// costs only the logarithm of each step.
pub fn gallop(rows: Range<usize>, mut step: usize, before: impl Fn(usize) -> bool) -> usize {
    let mut low = rows.start;
    while low + step <= rows.end && before(low + step - 1) {
        low += step;
        step *= 2;
    }
    let mut count = (step - 1).min(rows.end - low);
    while count > 0 {
        let half = count / 2;
        // Which half it is cannot be predicted, so a branch would be slower.
        low = select_unpredictable(before(low + half), low + count - half, low);
        count = half;
    }
    low
}

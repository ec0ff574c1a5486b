//! Keys in a form that compares without looking at types.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BinaryArray};
use datafusion::arrow::buffer::ScalarBuffer;
use datafusion::arrow::compute::{SortOptions, cast};
use datafusion::arrow::datatypes::{DataType as ArrowType, Int64Type};
use datafusion::arrow::row::{RowConverter, SortField};

use crate::error::Result;
use crate::format::{DataField, TypeKind};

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

    #[inline]
    pub fn get(&self, row: usize) -> Key<'_> {
        match self {
            Self::Ints(ints) => Key::Int(ints[row]),
            Self::Rows(rows) => Key::Row(rows.value(row)),
        }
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

    /// In sorted keys, the first row from `start` on that is not `before`. It gallops, so that
    /// stepping through many keys costs only the logarithm of each step.
    pub fn seek(&self, start: usize, before: impl Fn(Key<'_>) -> bool) -> usize {
        let (mut low, mut step) = (start, 1);
        while low + step <= self.len() && before(self.get(low + step - 1)) {
            low += step;
            step *= 2;
        }
        let mut high = (low + step - 1).min(self.len());
        while low < high {
            let middle = low.midpoint(high);
            if before(self.get(middle)) { low = middle + 1 } else { high = middle }
        }
        low
    }

    pub fn memory_size(&self) -> usize {
        match self {
            Self::Ints(ints) => ints.inner().capacity(),
            Self::Rows(rows) => rows.get_buffer_memory_size(),
        }
    }
}

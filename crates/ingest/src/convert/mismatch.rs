//! The values that would not come back the same from their column, and why.

use arrow::array::ArrayRef;

use crate::Problem;
use crate::rows::{Cell, Kind};
use crate::schema::{Column, ValueType};

const EITHER_MARK: &str = "may have a decimal mark or a thousands mark. \
                           Pass --decimal-mark point or --decimal-mark comma";
const EITHER_ORDER: &str =
    "may have the day or the month first. Pass --date-order dmy or --date-order mdy";

/// An array with an entry for each value, and the values whose entries must not be used.
#[derive(Debug)]
pub struct Converted {
    pub array: ArrayRef,
    pub bad_cells: Vec<BadCell>,
}

/// A value that does not fit its column.
#[derive(Debug)]
pub struct BadCell {
    pub row: usize,
    pub kind: Kind,
    pub value: String,
    pub mismatch: Mismatch,
}

impl BadCell {
    pub fn new(row: usize, cell: &Cell, mismatch: Mismatch) -> Self {
        Self { row, kind: cell.kind, value: cell.text.to_string(), mismatch }
    }

    pub fn problem(&self, column: &Column) -> Problem {
        Problem::of_value(&column.name, &self.value, self.mismatch.explain(&column.value_type))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Mismatch {
    Malformed,
    OutOfRange,
    TooPrecise,
    TooLong,
    /// Its meaning depends on a part of its notation that is not known.
    Ambiguous,
    /// The rest of a sentence about the value.
    Other(Box<str>),
}

impl Mismatch {
    pub fn other(reason: impl Into<Box<str>>) -> Self {
        Self::Other(reason.into())
    }

    /// The rest of a sentence about the value.
    pub fn explain(&self, column: &ValueType) -> String {
        match self {
            Self::Malformed => format!("is not a value of type {column}"),
            Self::OutOfRange => format!("is outside the range of {column}"),
            Self::TooPrecise => format!("would be rounded to fit {column}"),
            Self::TooLong => format!("is too long for {column}"),
            Self::Ambiguous if column.arrow.is_numeric() => EITHER_MARK.to_owned(),
            Self::Ambiguous => EITHER_ORDER.to_owned(),
            Self::Other(reason) => reason.to_string(),
        }
    }
}

/// The value of two readings that agree. Even where only one succeeds the value is ambiguous, so
/// that the column is decided once, and one way.
pub fn agreed<T: PartialEq>(readings: [Result<T, Mismatch>; 2]) -> Result<T, Mismatch> {
    match readings {
        [Ok(first), Ok(second)] if first == second => Ok(first),
        [Err(mismatch), Err(_)] => Err(mismatch),
        _ => Err(Mismatch::Ambiguous),
    }
}

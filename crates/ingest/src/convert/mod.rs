//! Gives values the type of their column. One that would not come back the same is a [`Flaw`].

mod arrays;
mod nested;
mod number;
mod scalar;
mod spelling;
mod temporal;
#[cfg(test)]
mod tests;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use headwater_base::Result;

pub use self::number::Numeral;
pub use self::spelling::{DateOrder, DecimalMark, EpochUnit, Spelling, Votes};
pub use self::temporal::{Clock, Moment, Zone};
use super::rows::{Cell, Cells, Kind, Values};
use super::schema::ValueType;

/// An array with an entry for each value, and the values whose entries must not be used.
#[derive(Debug)]
pub struct Converted {
    pub array: ArrayRef,
    pub flaws: Vec<Flaw>,
}

/// A value that does not fit its column.
#[derive(Debug)]
pub struct Flaw {
    pub row: usize,
    pub kind: Kind,
    pub value: String,
    pub misfit: Misfit,
}

impl Flaw {
    fn new(row: usize, cell: &Cell, misfit: Misfit) -> Self {
        Self { row, kind: cell.kind, value: cell.text.to_string(), misfit }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Misfit {
    Malformed,
    OutOfRange,
    TooPrecise,
    TooLong,
    /// Its meaning depends on a part of the [`Spelling`] that is not settled.
    Ambiguous,
    /// The rest of a sentence about the value.
    Other(Box<str>),
}

impl Misfit {
    fn other(reason: impl Into<Box<str>>) -> Self {
        Self::Other(reason.into())
    }

    /// The rest of a sentence about the value.
    pub fn explain(&self, column: &ValueType) -> String {
        match self {
            Self::Malformed => format!("is not a value of type {column}"),
            Self::OutOfRange => format!("is outside the range of {column}"),
            Self::TooPrecise => format!("would be rounded to fit {column}"),
            Self::TooLong => format!("is too long for {column}"),
            Self::Ambiguous if column.arrow.is_numeric() => {
                "may have a decimal mark or a thousands mark. \
                 Pass --decimal-mark point or --decimal-mark comma"
                    .to_owned()
            }
            Self::Ambiguous => {
                "may have the day or the month first. Pass --date-order dmy or --date-order mdy"
                    .to_owned()
            }
            Self::Other(reason) => reason.to_string(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Converter {
    pub spelling: Spelling,
    /// Whether a `ROW` drops the fields that it lacks, instead of refusing the value.
    pub drops_unknown: bool,
}

impl Converter {
    pub fn convert(self, values: &Values, to: &ValueType) -> Result<Converted> {
        match values {
            Values::Cells(cells) => self.cells(cells, to),
            Values::Array(array) => self.array(array, to),
        }
    }

    fn cells(self, cells: &Cells, to: &ValueType) -> Result<Converted> {
        match &to.arrow {
            DataType::List(item) => self.json_lists(cells, item),
            DataType::Map(entries, _) => self.json_maps(cells, entries),
            DataType::Struct(fields) => self.json_rows(cells, fields),
            _ => scalar::convert(cells, to, self.spelling),
        }
    }
}

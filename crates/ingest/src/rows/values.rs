//! The values of one field in a run of rows.

use std::borrow::Cow;
use std::{iter, mem};

use arrow::array::{Array, ArrayRef};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use headwater_base::Result;

use super::{Cell, Kind};

/// The cells of one field, end to end.
#[derive(Debug, Default, Clone)]
pub struct Cells {
    text: String,
    ends: Vec<usize>,
    kinds: Vec<Kind>,
}

impl Cells {
    /// Spells out typed values, so that they pass the same checks as text does.
    pub fn from_array(array: &dyn Array) -> Result<Self> {
        let options = FormatOptions::new().with_display_error(false);
        let formatter = ArrayFormatter::try_new(array, &options)?;
        let kind = if array.data_type().is_numeric() { Kind::Number } else { Kind::String };
        let nulls = array.logical_nulls();
        let mut cells = Self::default();
        for row in 0..array.len() {
            if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                cells.push(&Cell::NULL);
            } else {
                formatter.value(row).write(&mut cells.text)?;
                cells.push(&Cell::new(kind, ""));
            }
        }
        Ok(cells)
    }

    pub fn len(&self) -> usize {
        self.kinds.len()
    }

    /// The size of all their text.
    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    /// Makes room for this many times the cells that it has.
    pub fn reserve_times(&mut self, factor: usize) {
        self.text.reserve(self.text.len() * factor);
        self.ends.reserve(self.len() * factor);
        self.kinds.reserve(self.len() * factor);
    }

    #[inline]
    pub fn push(&mut self, cell: &Cell) {
        self.text.push_str(&cell.text);
        self.ends.push(self.text.len());
        self.kinds.push(cell.kind);
    }

    /// Adds absent cells until there are `count` in all.
    #[inline]
    pub fn pad(&mut self, count: usize) {
        while self.len() < count {
            self.push(&Cell::ABSENT);
        }
    }

    pub fn get(&self, row: usize) -> Cell<'_> {
        let start = row.checked_sub(1).map_or(0, |before| self.ends[before]);
        Cell::new(self.kinds[row], &self.text[start..self.ends[row]])
    }

    pub fn iter(&self) -> impl Iterator<Item = Cell<'_>> {
        let mut start = 0;
        iter::zip(&self.kinds, &self.ends).map(move |(kind, end)| {
            Cell::new(*kind, &self.text[mem::replace(&mut start, *end)..*end])
        })
    }
}

/// A field's value in every row.
#[derive(Debug)]
pub enum Values {
    Cells(Cells),
    Array(ArrayRef),
}

impl Values {
    /// The kind of each cell, or none if no NULL stands for a value that is left out.
    pub fn kinds_if_any_left_out(&self) -> Vec<Kind> {
        let is_left_out = |k: &Kind| matches!(k, Kind::Absent | Kind::Unchanged | Kind::Unsure);
        match self {
            Self::Cells(cells) if cells.kinds.iter().any(is_left_out) => cells.kinds.clone(),
            _ => Vec::new(),
        }
    }

    pub fn cells(&self) -> Result<Cow<'_, Cells>> {
        match self {
            Self::Cells(cells) => Ok(Cow::Borrowed(cells)),
            Self::Array(array) => Cells::from_array(array).map(Cow::Owned),
        }
    }
}

//! Tells whether two rows have the same values.

use arrow::array::{DynComparator, RecordBatch, make_comparator};
use arrow::compute::SortOptions;
use headwater_base::Result;
use itertools::Itertools;

/// Compares rows of two batches by value. NULL equals NULL and NaN equals NaN, at any depth.
pub struct RowComparer(Vec<(usize, DynComparator)>);

impl RowComparer {
    pub fn new(left: &RecordBatch, right: &RecordBatch, columns: &[usize]) -> Result<Self> {
        let compare = |&column: &usize| {
            make_comparator(left.column(column), right.column(column), SortOptions::default())
                .map(|compare| (column, compare))
        };
        Ok(Self(columns.iter().map(compare).try_collect()?))
    }

    /// The first column in which the rows differ.
    pub fn difference(&self, left: usize, right: usize) -> Option<usize> {
        self.0.iter().find(|(_, compare)| compare(left, right).is_ne()).map(|(column, _)| *column)
    }
}

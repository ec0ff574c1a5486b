//! The part of a query's filter that can skip data.
//!
//! A predicate holds for every row that the filter accepts, and perhaps for more: whatever cannot
//! be expressed becomes TRUE. DataFusion applies the filter itself afterwards.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use headwater_base::Result;
use headwater_spec::{ColumnStats, DataField};
use serde::{Deserialize, Serialize};

use super::ValueSet;
use crate::merge::filter_rows;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Predicate {
    And(Vec<Predicate>),
    Or(Vec<Predicate>),
    /// The column with this field id has one of these values.
    In(i32, ValueSet),
}

impl Default for Predicate {
    fn default() -> Self {
        Self::TRUE
    }
}

impl Predicate {
    pub const TRUE: Self = Self::And(Vec::new());
    pub const FALSE: Self = Self::Or(Vec::new());

    pub fn is_true(&self) -> bool {
        matches!(self, Self::And(all) if all.is_empty())
    }

    pub fn is_false(&self) -> bool {
        matches!(self, Self::Or(any) if any.is_empty())
    }

    pub fn column(id: i32, values: ValueSet) -> Self {
        match values {
            _ if values.is_empty() => Self::FALSE,
            _ if values.is_all() => Self::TRUE,
            _ => Self::In(id, values),
        }
    }

    pub fn and(terms: impl IntoIterator<Item = Self>) -> Self {
        let flat =
            terms.into_iter().flat_map(|t| if let Self::And(all) = t { all } else { vec![t] });
        let mut terms = by_column(flat, ValueSet::intersection);
        terms.retain(|term| !term.is_true());
        if terms.iter().any(Self::is_false) { Self::FALSE } else { Self::lone_or(terms, Self::And) }
    }

    pub fn or(terms: impl IntoIterator<Item = Self>) -> Self {
        let flat =
            terms.into_iter().flat_map(|t| if let Self::Or(any) = t { any } else { vec![t] });
        let terms = by_column(flat, ValueSet::union);
        if terms.iter().any(Self::is_true) { Self::TRUE } else { Self::lone_or(terms, Self::Or) }
    }

    fn lone_or(terms: Vec<Self>, join: fn(Vec<Self>) -> Self) -> Self {
        <[Self; 1]>::try_from(terms).map_or_else(join, |[only]| only)
    }

    /// What this says of the columns whose ids `keep` accepts.
    pub fn only(&self, keep: &impl Fn(i32) -> bool) -> Self {
        match self {
            Self::And(all) => Self::and(all.iter().map(|term| term.only(keep))),
            Self::Or(any) => Self::or(any.iter().map(|term| term.only(keep))),
            Self::In(id, _) if keep(*id) => self.clone(),
            Self::In(..) => Self::TRUE,
        }
    }

    /// What this says of these columns.
    pub fn on(&self, fields: &[DataField]) -> Self {
        self.only(&|id| fields.iter().any(|field| field.id == id))
    }

    /// The values that one column can have in a matching row.
    pub fn values_of(&self, column: i32) -> ValueSet {
        match self {
            Self::And(all) => ValueSet::intersection(all.iter().map(|term| term.values_of(column))),
            Self::Or(any) => ValueSet::union(any.iter().map(|term| term.values_of(column))),
            Self::In(id, values) if *id == column => values.clone(),
            Self::In(..) => ValueSet::all(),
        }
    }

    /// Whether any term is about this column.
    pub fn mentions(&self, column: i32) -> bool {
        match self {
            Self::And(terms) | Self::Or(terms) => terms.iter().any(|term| term.mentions(column)),
            Self::In(id, _) => *id == column,
        }
    }

    /// The terms that must all hold.
    pub fn conjuncts(&self) -> &[Self] {
        if let Self::And(all) = self { all } else { std::slice::from_ref(self) }
    }

    /// Whether `rows` rows may have a match, given their statistics by field id.
    pub fn may_match(&self, rows: i64, stats: &impl Fn(i32) -> ColumnStats) -> bool {
        match self {
            Self::And(all) => all.iter().all(|term| term.may_match(rows, stats)),
            Self::Or(any) => any.iter().any(|term| term.may_match(rows, stats)),
            Self::In(id, values) => values.may_match(&stats(*id), rows),
        }
    }

    /// The rows that [match](Self::mask).
    pub fn filter(&self, fields: &[DataField], batch: &RecordBatch) -> Result<RecordBatch> {
        filter_rows(batch, self.mask(fields, batch)?)
    }

    /// Which rows of a batch of `fields` match. A term on any other column holds.
    pub fn mask(&self, fields: &[DataField], batch: &RecordBatch) -> Result<BooleanBuffer> {
        let (all_rows, no_rows) = (BooleanBuffer::new_set, BooleanBuffer::new_unset);
        let rows = batch.num_rows();
        match self {
            Self::And(all) => {
                all.iter().try_fold(all_rows(rows), |m, t| Ok(&m & &t.mask(fields, batch)?))
            }
            Self::Or(any) => {
                any.iter().try_fold(no_rows(rows), |m, t| Ok(&m | &t.mask(fields, batch)?))
            }
            Self::In(id, values) => match fields.iter().position(|field| field.id == *id) {
                Some(position) => values.mask(batch.column(position), fields[position].kind()),
                None => Ok(all_rows(rows)),
            },
        }
    }
}

/// The terms, with those on one column combined into one.
fn by_column(
    terms: impl Iterator<Item = Predicate>,
    combine: fn(Vec<ValueSet>) -> ValueSet,
) -> Vec<Predicate> {
    let (mut columns, mut others) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for term in terms {
        match term {
            Predicate::In(id, values) => columns.entry(id).or_default().push(values),
            other => others.push(other),
        }
    }
    let combined = |sets| <[ValueSet; 1]>::try_from(sets).map_or_else(combine, |[only]| only);
    let columns = columns.into_iter().map(|(id, sets)| Predicate::column(id, combined(sets)));
    columns.chain(others).collect()
}

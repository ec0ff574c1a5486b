//! Sums and products of integers and decimals, which may outgrow their column.
//!
//! Only the result has to fit, so it does not matter how the versions were grouped on the way. A
//! [`Reach`] tells from bounds alone that it will, which spares most writes a look at the rows.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::i256;
use headwater_base::{Error, Result};
use headwater_spec::{DataField, DataFileMeta, Datum, RowKind, TableSchema, TypeKind};
use itertools::Itertools;

use super::steps::{Step, run};

/// A column that is summed or multiplied exactly.
#[derive(Debug, Clone)]
pub struct Total {
    pub field: DataField,
    is_product: bool,
    /// The number 1 and the bounds of the type, as they are stored.
    one: i128,
    least: i128,
    most: i128,
}

impl Total {
    /// `None` for floats, which have infinity.
    pub(super) fn new(field: &DataField, is_product: bool) -> Option<Self> {
        let integer = |bits: u32| (1, -(1 << (bits - 1)), (1 << (bits - 1)) - 1);
        let (one, least, most) = match *field.kind() {
            TypeKind::TinyInt => integer(8),
            TypeKind::SmallInt => integer(16),
            TypeKind::Int => integer(32),
            TypeKind::BigInt => integer(64),
            TypeKind::Decimal { precision, scale } => {
                let most = 10_i128.checked_pow(precision.into())? - 1;
                (10_i128.checked_pow(scale.into())?, -most, most)
            }
            _ => return None,
        };
        Some(Self { field: field.clone(), is_product, one, least, most })
    }

    /// Whether another type has the same digits after the point, and room for every value.
    pub fn fits_in(&self, wider: &DataField) -> bool {
        Self::new(wider, self.is_product).is_some_and(|wider| {
            wider.one == self.one && wider.least <= self.least && wider.most >= self.most
        })
    }

    pub(super) fn fold(&self, values: &dyn Array, steps: Vec<Step>) -> Result<ArrayRef> {
        let (kind, one) = (self.field.kind(), i256::from_i128(self.one));
        let checked = |result: Option<i256>| result.map(Some).ok_or_else(|| self.outgrown());
        let add = |held: Option<i256>, new| match (held, new) {
            (Some(a), Some(b)) if self.is_product => {
                checked(a.checked_mul(b).and_then(|product| divide_half_up(product, one)))
            }
            (Some(a), Some(b)) => checked(a.checked_add(b)),
            _ => Ok(held.or(new)),
        };
        let retract = |held: Option<i256>, old| match (held, old) {
            (_, Some(b)) if !self.is_product => checked(held.unwrap_or_default().checked_sub(b)),
            (Some(_), Some(i256::ZERO)) => Err(Error::constraint(
                &self.field.name,
                format!("the product in column '{}' cannot take back a 0", self.field.name),
            )),
            (Some(a), Some(b)) if kind.is_integer() => checked(a.checked_div(b)),
            (Some(a), Some(b)) => checked(a.checked_mul(one).and_then(|a| divide_half_up(a, b))),
            _ => Ok(held),
        };
        let load = |row| Ok(stored(&Datum::at(values, row)?).map(i256::from_i128));
        let datum = |result: Option<i256>| {
            let Some(result) = result else { return Ok(Datum::Null) };
            match result.to_i128().filter(|n| (self.least..=self.most).contains(n)) {
                Some(n) if kind.is_integer() => Ok(Datum::Int(n as i64)),
                Some(n) => Ok(Datum::Decimal(n)),
                None => Err(self.outgrown()),
            }
        };
        let results: Vec<_> =
            run(steps, load, add, retract)?.into_iter().map(datum).try_collect()?;
        Datum::to_array(kind, &results)
    }

    fn outgrown(&self) -> Error {
        let (name, kind) = (&self.field.name, self.field.kind());
        let message = format!(
            "aggregating column '{name}' gives a value that {kind} cannot hold: change the column \
             to a wider type"
        );
        Error::constraint(name, message)
    }
}

fn stored(value: &Datum) -> Option<i128> {
    value.as_decimal().or(value.as_int().map(i128::from))
}

fn divide_half_up(dividend: i256, divisor: i256) -> Option<i256> {
    let two = i256::from_i128(2);
    let half = divisor.wrapping_abs().checked_div(two)?.checked_mul(dividend.signum())?;
    dividend.checked_add(half)?.checked_div(divisor)
}

/// How far from zero some versions of a key can take each total, in any order and any selection.
#[derive(Debug, Clone, Default)]
pub struct Reach {
    totals: Vec<(Total, u128)>,
    /// Whether they may leave a `NOT NULL` column without a value. `None` if no versions can.
    may_clear: Option<bool>,
}

impl Reach {
    pub(super) fn new(totals: Vec<Total>, may_clear: Option<bool>) -> Self {
        let start = |total: &Total| if total.is_product { total.one.unsigned_abs() } else { 0 };
        let totals = totals.into_iter().map(|total| (total.clone(), start(&total))).collect();
        Self { totals, may_clear }
    }

    /// Whether no merge of those versions can fail.
    pub fn fits(&self) -> bool {
        self.may_clear != Some(true)
            && self.totals.iter().all(|(total, reach)| *reach <= total.most.unsigned_abs())
    }

    /// Counts in a file, which has one version of a key.
    pub fn add_file(&mut self, file: &DataFileMeta, written: &TableSchema) {
        self.may_clear = self.may_clear.map(|may| may || file.may_have_deletes());
        for (total, reach) in &mut self.totals {
            let stats = file.column_stats(written, &total.field);
            if stats.null_count != Some(file.row_count) {
                let bounds = stored(&stats.min).zip(stored(&stats.max));
                let most = bounds.map(|(min, max)| min.unsigned_abs().max(max.unsigned_abs()));
                *reach = extended(total, *reach, most, file.may_have_deletes());
            }
        }
    }

    /// Counts in rows that may all be of one key. `columns` start with those of the totals.
    pub fn add_rows(&mut self, columns: &[ArrayRef], kinds: &[i8]) -> Result<()> {
        self.may_clear =
            self.may_clear.map(|may| may || kinds.iter().copied().any(RowKind::retracts));
        for ((total, reach), column) in self.totals.iter_mut().zip(columns) {
            for (row, kind) in kinds.iter().enumerate() {
                if let Some(value) = stored(&Datum::at(column, row)?) {
                    let size = Some(value.unsigned_abs());
                    *reach = extended(total, *reach, size, RowKind::retracts(*kind));
                }
            }
        }
        Ok(())
    }

    /// Becomes the reach of a key that has these versions or else those of `other`.
    pub fn or(&mut self, other: &Self) {
        self.may_clear = self.may_clear.max(other.may_clear);
        for ((_, reach), (_, other)) in self.totals.iter_mut().zip(&other.totals) {
            *reach = (*reach).max(*other);
        }
    }
}

/// The reach with one more version, whose size may be unknown.
fn extended(total: &Total, reach: u128, size: Option<u128>, retracts: bool) -> u128 {
    let one = total.one.unsigned_abs();
    let reach = match size {
        Some(size) if !total.is_product => reach.checked_add(size),
        // Taking a factor back divides by it, and it may be as good as zero.
        Some(size) if !retracts => reach.checked_mul(size.max(one)).map(|n| n.div_ceil(one)),
        _ => None,
    };
    reach.unwrap_or(u128::MAX)
}

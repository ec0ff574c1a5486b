//! The accumulators of [`super::aggregates`]. They keep exact numbers in 128 bits, and floats as
//! doubles.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, PrimitiveArray,
};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal128Type, Float64Type, Int64Type, i256,
};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Result, ScalarValue, exec_datafusion_err};
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};
use headwater_core::read::with_canonical_nans;

use super::cast::{OnFailure, convert};
use super::decimal::{Digits, fits, scaled};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Fold {
    Sum,
    Mean,
    Min,
    Max,
}

/// What is to be worked out.
#[derive(Debug, Clone)]
pub struct Total {
    pub fold: Fold,
    /// Those of the input, if it is a decimal.
    pub places: i32,
    pub result: DataType,
}

impl Total {
    pub fn state_type(&self) -> DataType {
        if self.result.is_floating() { Float64Type::DATA_TYPE } else { Decimal128Type::DATA_TYPE }
    }

    fn of_one_group<T: Number>(&self, total: T::Native, count: usize) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&T::finish(self, vec![total], &[count as i64])?, 0)
    }
}

/// The type in which values are folded.
pub trait Number: ArrowPrimitiveType + Sized + Debug + Send + Sync {
    fn read(values: &ArrayRef) -> Result<PrimitiveArray<Self>>;
    /// The total of no values.
    fn start(fold: Fold) -> Self::Native;
    fn add(fold: Fold, total: Self::Native, value: Self::Native) -> Self::Native;
    /// The same for equal values.
    fn key(value: Self::Native) -> i128;
    fn finish(total: &Total, totals: Vec<Self::Native>, counts: &[i64]) -> Result<ArrayRef>;
}

/// Stands for a total that has left 128 bits, from then on.
const OVERFLOW: i128 = i128::MIN;

impl Number for Decimal128Type {
    fn read(values: &ArrayRef) -> Result<PrimitiveArray<Self>> {
        if let Some(integers) = values.as_primitive_opt::<Int64Type>() {
            return Ok(integers.unary(i128::from));
        }
        Ok(match values.data_type() {
            DataType::Decimal128(..) => values.as_primitive().clone(),
            other => {
                let decimal = Digits::of(other).map_or(Self::DATA_TYPE, Digits::data_type);
                convert(values, &decimal, OnFailure::Fail)?.as_primitive().clone()
            }
        })
    }

    fn start(_: Fold) -> i128 {
        0
    }

    fn add(_: Fold, total: i128, value: i128) -> i128 {
        match total.checked_add(value) {
            Some(sum) if total != OVERFLOW && value != OVERFLOW => sum,
            _ => OVERFLOW,
        }
    }

    fn key(value: i128) -> i128 {
        value
    }

    fn finish(total: &Total, totals: Vec<i128>, counts: &[i64]) -> Result<ArrayRef> {
        let overflow = || {
            exec_datafusion_err!(
                "overflow: a sum is out of range for {}: CAST its argument to DECIMAL(38, 0) \
                 or DOUBLE",
                total.result
            )
        };
        let places = Digits::of(&total.result).map_or(0, |digits| digits.places);
        let one = |(sum, count): (i128, &i64)| {
            let value = match total.fold {
                Fold::Mean if *count > 0 && sum != OVERFLOW => {
                    scaled(i256::from_i128(sum), places - total.places, (*count).into())
                }
                _ => Some(sum),
            };
            value.filter(|value| fits(*value)).ok_or_else(overflow)
        };
        let values = totals.into_iter().zip(counts).map(one).collect::<Result<Vec<_>>>()?;
        let values = PrimitiveArray::<Self>::new(values.into(), present(counts));
        if let DataType::Decimal128(..) = total.result {
            return Ok(Arc::new(values.with_data_type(total.result.clone())));
        }
        let values: ArrayRef =
            Arc::new(values.with_data_type(DataType::Decimal128(38, places as i8)));
        convert(&values, &total.result, OnFailure::Fail).map_err(|_| overflow())
    }
}

impl Number for Float64Type {
    fn read(values: &ArrayRef) -> Result<PrimitiveArray<Self>> {
        Ok(convert(values, &Self::DATA_TYPE, OnFailure::Fail)?.as_primitive().clone())
    }

    fn start(fold: Fold) -> f64 {
        match fold {
            Fold::Sum | Fold::Mean => -0.0,
            Fold::Min => f64::NAN,
            Fold::Max => f64::NEG_INFINITY,
        }
    }

    fn add(fold: Fold, total: f64, value: f64) -> f64 {
        match fold {
            Fold::Sum | Fold::Mean => total + value,
            // NaN is above every number, and `min` passes over it.
            Fold::Min => total.min(value),
            Fold::Max if total.is_nan() || value.is_nan() => f64::NAN,
            Fold::Max => total.max(value),
        }
    }

    fn key(value: f64) -> i128 {
        (value + 0.0).to_bits().into()
    }

    fn finish(total: &Total, mut totals: Vec<f64>, counts: &[i64]) -> Result<ArrayRef> {
        if total.fold == Fold::Mean {
            totals.iter_mut().zip(counts).for_each(|(sum, count)| *sum /= *count as f64);
        }
        let values = PrimitiveArray::<Self>::new(totals.into(), present(counts));
        convert(&with_canonical_nans(Arc::new(values)), &total.result, OnFailure::Fail)
    }
}

/// Which groups have had a value.
fn present(counts: &[i64]) -> Option<NullBuffer> {
    counts.contains(&0).then(|| counts.iter().map(|count| *count > 0).collect())
}

/// The rows that have a value and pass the filter. `None` is all of them.
fn counted(values: &dyn Array, filter: Option<&BooleanArray>) -> Option<NullBuffer> {
    let passing = filter.map(|filter| match filter.nulls() {
        Some(nulls) => NullBuffer::new(filter.values() & nulls.inner()),
        None => NullBuffer::new(filter.values().clone()),
    });
    NullBuffer::union(values.nulls(), passing.as_ref())
}

/// The total and the count of each group. Without `GROUP BY` there is one.
#[derive(Debug)]
pub struct Groups<T: Number> {
    total: Total,
    totals: Vec<T::Native>,
    counts: Vec<i64>,
}

impl<T: Number> Groups<T> {
    pub fn new(total: Total) -> Self {
        Self { total, totals: Vec::new(), counts: Vec::new() }
    }

    fn grow(&mut self, groups: usize) {
        self.totals.resize(groups, T::start(self.total.fold));
        self.counts.resize(groups, 0);
    }

    fn add(&mut self, group: usize, value: T::Native, count: i64) {
        self.totals[group] = T::add(self.total.fold, self.totals[group], value);
        self.counts[group] += count;
    }

    fn state_of(totals: Vec<T::Native>, counts: Vec<i64>) -> Vec<ArrayRef> {
        let totals = PrimitiveArray::<T>::new(totals.into(), None);
        vec![Arc::new(totals), Arc::new(Int64Array::from(counts))]
    }
}

impl<T: Number> GroupsAccumulator for Groups<T> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.grow(group_count);
        let values = T::read(&values[0])?;
        let mut add = |group, value| self.add(group, value, 1);
        match counted(&values, filter) {
            Some(rows) => rows.valid_indices().for_each(|row| add(groups[row], values.value(row))),
            None => groups.iter().zip(values.values()).for_each(|(at, value)| add(*at, *value)),
        }
        Ok(())
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.grow(group_count);
        let (totals, counts) =
            (states[0].as_primitive::<T>(), states[1].as_primitive::<Int64Type>());
        for (group, total, count) in itertools::izip!(groups, totals.values(), counts.values()) {
            self.add(*group, *total, *count);
        }
        Ok(())
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let totals = emit.take_needed(&mut self.totals);
        T::finish(&self.total, totals, &emit.take_needed(&mut self.counts))
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(Self::state_of(emit.take_needed(&mut self.totals), emit.take_needed(&mut self.counts)))
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let values = T::read(&values[0])?;
        let rows = counted(&values, filter);
        let one = |(row, value): (usize, &T::Native)| match &rows {
            Some(rows) if rows.is_null(row) => (T::start(self.total.fold), 0),
            _ => (*value, 1),
        };
        let (totals, counts) = values.values().iter().enumerate().map(one).unzip();
        Ok(Self::state_of(totals, counts))
    }

    fn size(&self) -> usize {
        self.totals.capacity() * size_of::<T::Native>() + self.counts.capacity() * size_of::<i64>()
    }
}

impl<T: Number> Accumulator for Groups<T> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.grow(1);
        let (values, fold) = (T::read(&values[0])?, self.total.fold);
        let add = |total, value| T::add(fold, total, value);
        self.totals[0] = match values.null_count() {
            0 => values.values().iter().copied().fold(self.totals[0], add),
            _ => values.iter().flatten().fold(self.totals[0], add),
        };
        self.counts[0] += (values.len() - values.null_count()) as i64;
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        GroupsAccumulator::merge_batch(self, states, &vec![0; states[0].len()], 1)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.grow(1);
        self.total.of_one_group::<T>(self.totals[0], self.counts[0] as usize)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.grow(1);
        let total = ScalarValue::new_primitive::<T>(Some(self.totals[0]), &T::DATA_TYPE)?;
        Ok(vec![total, self.counts[0].into()])
    }

    fn size(&self) -> usize {
        size_of_val(self) + GroupsAccumulator::size(self)
    }
}

/// The total of the values that differ.
#[derive(Debug)]
pub struct Distinct<T: Number> {
    total: Total,
    values: HashMap<i128, T::Native>,
}

impl<T: Number> Distinct<T> {
    pub fn new(total: Total) -> Self {
        Self { total, values: HashMap::new() }
    }
}

impl<T: Number> Accumulator for Distinct<T> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.values
            .extend(T::read(&values[0])?.iter().flatten().map(|value| (T::key(value), value)));
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let mut lists = states[0].as_list::<i32>().iter().flatten();
        lists.try_for_each(|values| self.update_batch(&[values]))
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let fold = self.total.fold;
        let total =
            self.values.values().fold(T::start(fold), |total, value| T::add(fold, total, *value));
        self.total.of_one_group::<T>(total, self.values.len())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let values = PrimitiveArray::<T>::from_iter_values(self.values.values().copied());
        Ok(vec![SingleRowListArrayBuilder::new(Arc::new(values)).build_list_scalar()])
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.values.capacity() * size_of::<(i128, T::Native)>()
    }
}

/// The total of a window that loses its first rows. Nothing is subtracted, so a value that has
/// left has no say.
#[derive(Debug)]
pub struct Sliding<T: Number> {
    total: Total,
    /// For each of the older values, from the last to the first: its total with those after it.
    older: Vec<T::Native>,
    newer: Vec<T::Native>,
    total_of_newer: T::Native,
}

impl<T: Number> Sliding<T> {
    pub fn new(total: Total) -> Self {
        Self { total_of_newer: T::start(total.fold), total, older: Vec::new(), newer: Vec::new() }
    }
}

impl<T: Number> Accumulator for Sliding<T> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for value in T::read(&values[0])?.iter().flatten() {
            self.newer.push(value);
            self.total_of_newer = T::add(self.total.fold, self.total_of_newer, value);
        }
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let fold = self.total.fold;
        for _ in 0..values[0].len() - values[0].null_count() {
            if self.older.is_empty() {
                let mut total = T::start(fold);
                self.total_of_newer = total;
                for value in self.newer.drain(..).rev() {
                    total = T::add(fold, total, value);
                    self.older.push(total);
                }
            }
            self.older.pop();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let fold = self.total.fold;
        let older = self.older.last().copied().unwrap_or(T::start(fold));
        let count = self.older.len() + self.newer.len();
        self.total.of_one_group::<T>(T::add(fold, older, self.total_of_newer), count)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        datafusion::common::internal_err!("a window's total is never split")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        self.state().map(drop)
    }

    fn size(&self) -> usize {
        size_of_val(self) + (self.older.capacity() + self.newer.capacity()) * size_of::<T::Native>()
    }
}

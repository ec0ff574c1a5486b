//! `percentile_cont`, of which DataFusion's cuts the way between two values off after six places.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{ArrayRef, AsArray, Float64Array, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Float64Type, Schema};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::format_state_name;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, ColumnarValue, Signature, Volatility,
};

/// `exact_percentile(value, fraction, whether the order is descending)`.
pub static PERCENTILE: LazyLock<Arc<AggregateUDF>> = LazyLock::new(|| {
    let arguments = vec![DataType::Float64, DataType::Float64, DataType::Boolean];
    Arc::new(Percentile(Signature::exact(arguments, Volatility::Immutable)).into())
});

#[derive(Debug, PartialEq, Eq, Hash)]
struct Percentile(Signature);

impl AggregateUDFImpl for Percentile {
    fn name(&self) -> &str {
        "exact_percentile"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let name = format_state_name(arguments.name, "values");
        Ok(vec![Arc::new(Field::new(name, DataType::new_list(DataType::Float64, true), true))])
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let no_rows = RecordBatch::new_empty(Arc::new(Schema::empty()));
        let constant = |position: usize| match arguments.exprs.get(position)?.evaluate(&no_rows) {
            Ok(ColumnarValue::Scalar(value)) => Some(value),
            _ => None,
        };
        let Some(ScalarValue::Float64(Some(fraction @ 0.0..=1.0))) = constant(1) else {
            return plan_err!("percentile_cont takes a constant from 0 to 1");
        };
        Ok(Box::new(Values {
            fraction,
            is_descending: constant(2) == Some(true.into()),
            is_distinct: arguments.is_distinct,
            values: Vec::new(),
        }))
    }
}

#[derive(Debug)]
struct Values {
    fraction: f64,
    is_descending: bool,
    is_distinct: bool,
    /// In no order.
    values: Vec<f64>,
}

impl Accumulator for Values {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.values.extend(values[0].as_primitive::<Float64Type>().iter().flatten());
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for gone in values[0].as_primitive::<Float64Type>().iter().flatten() {
            if let Some(position) = self.values.iter().position(|x| x.total_cmp(&gone).is_eq()) {
                self.values.swap_remove(position);
            }
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        !self.is_distinct
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let mut lists = states[0].as_list::<i32>().iter().flatten();
        lists.try_for_each(|values| self.update_batch(&[values]))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let values = Float64Array::from(std::mem::take(&mut self.values));
        Ok(vec![SingleRowListArrayBuilder::new(Arc::new(values)).build_list_scalar()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let is_descending = self.is_descending;
        let order = |a: &f64, b: &f64| if is_descending { b.total_cmp(a) } else { a.total_cmp(b) };
        if self.is_distinct {
            self.values.sort_unstable_by(order);
            self.values.dedup_by(|a, b| a == b || a.is_nan() && b.is_nan());
        }
        let Some(last) = self.values.len().checked_sub(1) else {
            return Ok(ScalarValue::Float64(None));
        };
        let place = self.fraction * last as f64;
        let (_, before, later) = self.values.select_nth_unstable_by(place as usize, order);
        Ok(match later.iter().copied().min_by(order) {
            Some(after) if place.fract() > 0.0 => *before + (after - *before) * place.fract(),
            _ => *before,
        }
        .into())
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.values.capacity() * size_of::<f64>()
    }
}

//! `sum` and `avg` of numbers, and `min` and `max` of floats and text.
//!
//! DataFusion's sums wrap around, and its mean of decimals is cut off after four more places. In a
//! sliding window, one infinity spoils its sums of floats for good. By group, its `min` and `max`
//! miss NaN and the infinities.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::{DataType, Decimal128Type, Field, FieldRef, Float64Type};
use datafusion::common::Result;
use datafusion::functions_aggregate::average::Avg;
use datafusion::functions_aggregate::min_max::{Max, Min};
use datafusion::functions_aggregate::sum::Sum;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, ReversedUDAF, Signature,
};

use super::decimal::Digits;
use super::extremes::TextExtremes;
use super::totals::{Distinct, Fold, Groups, Sliding, Total};
use crate::plans::delegate;

pub static ALL: LazyLock<[Arc<AggregateUDF>; 6]> = LazyLock::new(|| {
    let ours = |name, fold, theirs: AggregateUDF| {
        Arc::new(AggregateUDF::from(Aggregate { name, fold, theirs }))
    };
    [
        // The optimizer knows by its name that a sum of sums is the sum.
        ours("sum", Fold::Sum, Sum::new().into()),
        ours("exact_avg", Fold::Mean, Avg::new().into()),
        ours("float_min", Fold::Min, Min::new().into()),
        ours("float_max", Fold::Max, Max::new().into()),
        ours("text_min", Fold::Min, Min::new().into()),
        ours("text_max", Fold::Max, Max::new().into()),
    ]
});

/// Ours, if `function` is one of DataFusion's that can go wrong, or is slow, for this type.
pub fn replacement_of(function: &AggregateUDF, input: &DataType) -> Option<Arc<AggregateUDF>> {
    let theirs: &dyn std::any::Any = function.inner().as_ref();
    let position = match input {
        // A worker knows one function by this name, and its states must be the coordinator's.
        _ if theirs.is::<Sum>() => 0,
        _ if theirs.is::<Avg>() && super::is_number(input) => 1,
        DataType::Float32 | DataType::Float64 if theirs.is::<Min>() => 2,
        DataType::Float32 | DataType::Float64 if theirs.is::<Max>() => 3,
        DataType::Utf8View if theirs.is::<Min>() => 4,
        DataType::Utf8View if theirs.is::<Max>() => 5,
        _ => return None,
    };
    Some(Arc::clone(&ALL[position]))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Aggregate {
    name: &'static str,
    fold: Fold,
    /// It coerces the argument, and takes the sums that it gets right.
    theirs: AggregateUDF,
}

impl Aggregate {
    fn total(&self, inputs: &[FieldRef], result: &FieldRef) -> Option<Total> {
        let input = inputs.first()?.data_type();
        let places = Digits::of(input).map_or(0, |digits| digits.places);
        // With 28 digits, it takes ten billion rows to reach 38.
        let is_safe = self.fold == Fold::Sum && matches!(input, DataType::Decimal128(..=28, _));
        let (fold, result) = (self.fold, result.data_type().clone());
        (super::is_number(input) && !is_safe).then_some(Total { fold, places, result })
    }
}

impl AggregateUDFImpl for Aggregate {
    fn name(&self) -> &str {
        self.name
    }

    delegate! {
        to self.theirs;
        fn signature(&self) -> &Signature;
        fn coerce_types(&self, inputs: &[DataType]) -> Result<Vec<DataType>>;
    }

    fn return_type(&self, inputs: &[DataType]) -> Result<DataType> {
        match inputs.first().and_then(Digits::of) {
            Some(digits) if self.fold == Fold::Mean => {
                Ok(digits.after('/', Digits { whole: 0, places: 0 }).data_type())
            }
            _ => self.theirs.return_type(inputs),
        }
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let Some(total) = self.total(arguments.input_fields, &arguments.return_field) else {
            return self.theirs.state_fields(arguments);
        };
        let field = |part, data_type| {
            Arc::new(Field::new(format_state_name(arguments.name, part), data_type, true))
        };
        Ok(match arguments.is_distinct {
            true => vec![field("values", DataType::new_list(total.state_type(), true))],
            false => vec![field("total", total.state_type()), field("count", DataType::Int64)],
        })
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let Some(total) = self.total(arguments.expr_fields, &arguments.return_field) else {
            return self.theirs.accumulator(arguments);
        };
        Ok(match (total.result.is_floating(), arguments.is_distinct) {
            (true, true) => Box::new(Distinct::<Float64Type>::new(total)),
            (true, false) => Box::new(Groups::<Float64Type>::new(total)),
            (false, true) => Box::new(Distinct::<Decimal128Type>::new(total)),
            (false, false) => Box::new(Groups::<Decimal128Type>::new(total)),
        })
    }

    fn groups_accumulator_supported(&self, arguments: AccumulatorArgs) -> bool {
        !arguments.is_distinct
    }

    fn create_groups_accumulator(
        &self,
        arguments: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(match self.total(arguments.expr_fields, &arguments.return_field) {
            Some(total) if total.result.is_floating() => {
                Box::new(Groups::<Float64Type>::new(total))
            }
            Some(total) => Box::new(Groups::<Decimal128Type>::new(total)),
            None if matches!(self.fold, Fold::Min | Fold::Max) => {
                let theirs = self.theirs.create_groups_accumulator(arguments)?;
                Box::new(TextExtremes::new(theirs, self.fold == Fold::Min))
            }
            None => self.theirs.create_groups_accumulator(arguments)?,
        })
    }

    fn create_sliding_accumulator(
        &self,
        arguments: AccumulatorArgs,
    ) -> Result<Box<dyn Accumulator>> {
        if arguments.is_distinct {
            return datafusion::common::not_impl_err!(
                "DISTINCT needs a window that starts at UNBOUNDED PRECEDING"
            );
        }
        Ok(match self.total(arguments.expr_fields, &arguments.return_field) {
            Some(total) if total.result.is_floating() => {
                Box::new(Sliding::<Float64Type>::new(total))
            }
            Some(total) => Box::new(Sliding::<Decimal128Type>::new(total)),
            None => self.theirs.create_sliding_accumulator(arguments)?,
        })
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

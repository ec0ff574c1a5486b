//! `count_if`, `max_by` and `min_by`, which are other spellings of aggregates that we have.
//!
//! They are written out when their types are corrected, and give what DuckDB's give.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::functions_window::nth_value::first_value_udwf;
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Expr, Signature, Volatility, WindowFrame,
    WindowFunctionDefinition, when,
};

use super::scope::Scope;

pub static SHORT_AGGREGATES: LazyLock<[Arc<AggregateUDF>; 5]> = LazyLock::new(|| {
    let all = [
        ("count_if", Meaning::Count),
        ("max_by", Meaning::AtGreatest),
        ("arg_max", Meaning::AtGreatest),
        ("min_by", Meaning::AtLeast),
        ("arg_min", Meaning::AtLeast),
    ];
    all.map(|(name, meaning)| {
        let signature = Signature::variadic_any(Volatility::Immutable);
        Arc::new(ShortAggregate { name, meaning, signature }.into())
    })
});

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Meaning {
    Count,
    AtGreatest,
    AtLeast,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct ShortAggregate {
    name: &'static str,
    meaning: Meaning,
    signature: Signature,
}

impl AggregateUDFImpl for ShortAggregate {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        match (self.meaning, arguments) {
            (Meaning::Count, [DataType::Boolean | DataType::Null]) => Ok(DataType::Int64),
            (Meaning::Count, _) => plan_err!("{} takes one condition", self.name),
            (_, [value, _]) => Ok(value.clone()),
            _ => plan_err!("{} takes a value, and what to compare its rows by", self.name),
        }
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        plan_err!("{} runs only in a plan that has been analyzed: use it in a query", self.name)
    }
}

fn meaning_of(function: &AggregateUDF) -> Option<Meaning> {
    function.inner().downcast_ref::<ShortAggregate>().map(|ours| ours.meaning)
}

/// `max_by` is the value of the first row, in an order. A row with a NULL does not count.
pub fn write_out_choice(call: &mut AggregateFunction) {
    let (Some(meaning @ (Meaning::AtGreatest | Meaning::AtLeast)), [value, key]) =
        (meaning_of(&call.func), &call.params.args[..])
    else {
        return;
    };
    let (value, key, params) = (value.clone(), key.clone(), &mut call.params);
    params.filter = Some(row_counts(&value, &key, params.filter.take()).into());
    // The call's own order settles ties.
    params.order_by.insert(0, key.sort(meaning == Meaning::AtLeast, false));
    (params.args, params.distinct) = (vec![value], false);
    call.func = first_value_udaf();
}

/// The same in a window, which has only one order.
pub fn write_out_choice_in_window(call: &mut WindowFunction) -> Result<()> {
    let WindowFunctionDefinition::AggregateUDF(function) = &call.fun else { return Ok(()) };
    let (Some(meaning @ (Meaning::AtGreatest | Meaning::AtLeast)), [value, key]) =
        (meaning_of(function), &call.params.args[..])
    else {
        return Ok(());
    };
    let frame = &call.params.window_frame;
    if !frame.start_bound.is_unbounded() || !frame.end_bound.is_unbounded() {
        return not_impl_err!(
            "the window of {} must be a whole partition: leave out its ORDER BY and its frame",
            function.name()
        );
    }
    let (value, key, params) = (value.clone(), key.clone(), &mut call.params);
    let counts = row_counts(&value, &key, params.filter.take());
    let first = [counts.clone().sort(false, false), key.sort(meaning == Meaning::AtLeast, false)];
    params.order_by.splice(..0, first);
    (params.args, params.distinct) = (vec![when(counts, value).end()?], false);
    params.window_frame = WindowFrame::new(None);
    call.fun = first_value_udwf().into();
    Ok(())
}

fn row_counts(value: &Expr, key: &Expr, filter: Option<Box<Expr>>) -> Expr {
    let has_both = value.clone().is_not_null().and(key.clone().is_not_null());
    filter.into_iter().fold(has_both, |has_both, asked| has_both.and(asked.is_true()))
}

impl Scope<'_> {
    /// `count_if` is a sum of ones and zeros, in a grouping or in a window.
    pub(super) fn write_out_count(
        &self,
        function: &mut Arc<AggregateUDF>,
        arguments: &mut [Expr],
    ) -> Result<()> {
        let (Some(Meaning::Count), [condition]) = (meaning_of(function), arguments) else {
            return Ok(());
        };
        *function = sum_udaf();
        self.coerce_in_place(condition, &DataType::Int64)
    }
}

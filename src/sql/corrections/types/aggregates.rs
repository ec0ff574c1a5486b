//! Calls of aggregate functions, and the keys by which rows are sorted.

use std::any::Any;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType::*;
use datafusion::common::{Result, not_impl_err};
use datafusion::functions_aggregate::correlation::Correlation;
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::functions_aggregate::percentile_cont::PercentileCont;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{AggregateUDF, Expr, SortExpr, lit};

use super::scope::Scope;
use super::short_aggregates::write_out_choice;
use crate::plans::replace;
use crate::sql::corrections::functions::{CORRELATION, PERCENTILE, SORT_KEY, replacement_of};

/// Those of casts were only for the name of the call.
pub fn without_names(arguments: &mut [Expr]) {
    for argument in arguments {
        *argument = std::mem::take(argument).unalias();
    }
}

impl Scope<'_> {
    /// A value in the form in which it is sorted, or told from others.
    pub(super) fn as_key(&self, value: Expr) -> Result<Expr> {
        let needs_form = matches!(self.type_of(&value), Float32 | Float64 | Interval(_));
        if !needs_form {
            return Ok(value);
        }
        let value = value.unalias();
        Ok(if SORT_KEY.arguments(&value).is_some() { value } else { SORT_KEY.call([value]) })
    }

    pub(super) fn order(&self, keys: &mut [SortExpr]) -> Result<()> {
        for (later_keys, key) in keys.iter_mut().rev().enumerate() {
            // The order of the two zeros matters only to the keys after them.
            if later_keys > 0 || !self.type_of(&key.expr).is_floating() {
                replace(&mut key.expr, |key| self.as_key(key))?;
            }
        }
        Ok(())
    }

    pub(super) fn aggregate(&self, mut call: AggregateFunction) -> Result<Expr> {
        without_names(&mut call.params.args);
        write_out_choice(&mut call);
        self.correct_aggregate(&mut call.func, &mut call.params.args, call.params.distinct)?;
        if call.func == *PERCENTILE
            && let Some(order) = call.params.order_by.pop()
        {
            call.params.args.pop();
            call.params.args.push(lit(!order.asc));
        }
        if let (name @ ("min" | "max"), [interval]) = (call.func.name(), &call.params.args[..])
            && matches!(self.type_of(interval), Interval(_))
        {
            call.params.order_by = vec![self.as_key(interval.clone())?.sort(name == "min", false)];
            (call.func, call.params.distinct) = (first_value_udaf(), false);
        }
        self.order(&mut call.params.order_by)?;
        Ok(Expr::AggregateFunction(call))
    }

    pub(super) fn correct_aggregate(
        &self,
        function: &mut Arc<AggregateUDF>,
        arguments: &mut Vec<Expr>,
        is_distinct: bool,
    ) -> Result<()> {
        self.write_out_count(function, arguments)?;
        // These have no exact result, or take a fraction that they want as a double.
        if ["median", "percentile"].iter().any(|name| function.name().contains(name)) {
            for argument in arguments.iter_mut() {
                replace(argument, |argument| self.without_decimal(argument))?;
            }
        }
        let name = function.name();
        if is_distinct && ["corr", "covar", "regr_"].iter().any(|start| name.starts_with(start)) {
            return not_impl_err!(
                "{name} would ignore DISTINCT: use SELECT DISTINCT in a subquery"
            );
        }
        let theirs: &dyn Any = function.inner().as_ref();
        if theirs.is::<Correlation>() {
            *function = Arc::clone(&CORRELATION);
        } else if theirs.is::<PercentileCont>() {
            *function = Arc::clone(&PERCENTILE);
            arguments.push(lit(false));
        }
        let [argument] = &mut arguments[..] else { return Ok(()) };
        let own = self.type_of(argument);
        if is_distinct && own.is_floating() && function.name() != "array_agg" {
            replace(argument, |argument| self.as_key(argument))?;
        }
        if let Some(ours) = replacement_of(function, &own) {
            *function = ours;
        }
        Ok(())
    }
}

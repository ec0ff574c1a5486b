//! The fresh names and the small plans that subqueries are rebuilt from.

use std::cell::Cell;
use std::sync::Arc;

use datafusion::common::{Column, DFSchema, JoinType, NullEquality, Result};
use datafusion::functions::expr_fn::coalesce;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    Expr, ExprSchemable, Filter, Join, JoinConstraint, LogicalPlan, SubqueryAlias, Union, lit,
};
use itertools::Itertools;

use crate::plans::project;

/// How the names of the inputs that were subqueries begin.
pub const ALIAS: &str = "__subquery_";

/// Gives out names that the statement has not.
#[derive(Default)]
pub struct Names {
    pub(super) given: Cell<usize>,
    /// Whether the input of the node at hand has been put in a second place.
    pub(super) reads_twice: Cell<bool>,
}

impl Names {
    pub fn next(&self) -> String {
        self.given.set(self.given.get() + 1);
        format!("{ALIAS}{}", self.given.get())
    }

    pub(super) fn note_second_reading(&self) {
        self.reads_twice.set(true);
    }

    /// Some values of each of several inputs, one after the other.
    pub(super) fn union(&self, inputs: Vec<(Vec<Expr>, LogicalPlan)>) -> Result<LogicalPlan> {
        let name = self.next();
        let named = |(values, input)| project(input, numbered(&name, 0, values)).map(Arc::new);
        let inputs: Vec<_> = inputs.into_iter().map(named).try_collect()?;
        match &inputs[..] {
            [only] => Ok(LogicalPlan::clone(only)),
            _ => Union::try_new_with_loose_types(inputs).map(LogicalPlan::Union),
        }
    }

    /// The same rows, with names that nothing else has.
    pub(super) fn renamed(
        &self,
        input: impl Into<Arc<LogicalPlan>>,
        values: Vec<Expr>,
    ) -> Result<LogicalPlan> {
        let name = self.next();
        let named = numbered(&name, 0, values.into_iter().map(Expr::unalias).collect());
        SubqueryAlias::try_new(project(input, named)?.into(), name).map(LogicalPlan::SubqueryAlias)
    }
}

/// The values as `name_n`, where `n` counts from `first`.
pub fn numbered(name: &str, first: usize, values: Vec<Expr>) -> Vec<Expr> {
    values.into_iter().zip(first..).map(|(value, n)| value.alias(format!("{name}_{n}"))).collect()
}

pub fn join(
    left: impl Into<Arc<LogicalPlan>>,
    right: impl Into<Arc<LogicalPlan>>,
    kind: JoinType,
    conditions: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan> {
    // DataFusion's planner takes any join without a condition for a cross join.
    let always = (kind != JoinType::Inner).then(|| lit(true));
    let (on, nulls) = (JoinConstraint::On, NullEquality::NullEqualsNothing);
    let condition = conjunction(conditions).or(always);
    Join::try_new(left.into(), right.into(), Vec::new(), condition, kind, on, nulls, false)
        .map(LogicalPlan::Join)
}

pub fn filter(
    input: LogicalPlan,
    conditions: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan> {
    match conjunction(conditions) {
        Some(condition) => Filter::try_new(condition, input.into()).map(LogicalPlan::Filter),
        None => Ok(input),
    }
}

/// A plan with only these of its columns.
pub fn narrowed(plan: LogicalPlan, wanted: Vec<Column>) -> Result<LogicalPlan> {
    match plan.schema().columns() == wanted {
        true => Ok(plan),
        false => project(plan, wanted.into_iter().map(Expr::Column)),
    }
}

/// What each aggregate gives for no rows, unless that is NULL.
pub fn values_for_no_rows(calls: &[Expr], input: &DFSchema) -> Result<Vec<Option<Expr>>> {
    let one = |call: &Expr| {
        let Expr::AggregateFunction(function) = call.clone().unalias_nested().data else {
            return Ok(None);
        };
        let value = function.func.default_value(&call.get_type(input)?)?;
        Ok((!value.is_null()).then(|| lit(value)))
    };
    calls.iter().map(one).collect()
}

pub fn or_else(values: Vec<Expr>, defaults: Vec<Option<Expr>>) -> Vec<Expr> {
    let either = |value, default| coalesce(vec![value, default]);
    let pairs = values.into_iter().zip(defaults);
    pairs.map(|(value, default)| default.into_iter().fold(value, either)).collect()
}

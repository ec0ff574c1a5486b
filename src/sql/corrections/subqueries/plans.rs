//! The fresh names and the small plans that subqueries are rebuilt from.

use std::cell::Cell;
use std::sync::Arc;

use datafusion::common::{Column, DFSchema, JoinType, NullEquality};
use datafusion::error::Result;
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
    pub(super) fn union(&self, inputs: Vec<(LogicalPlan, Vec<Expr>)>) -> Result<LogicalPlan> {
        let name = self.next();
        let named = |(input, values): (LogicalPlan, Vec<Expr>)| {
            project(
                input,
                values.into_iter().enumerate().map(|(n, value)| value.alias(format!("{name}_{n}"))),
            )
            .map(Arc::new)
        };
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
        let named = values
            .into_iter()
            .enumerate()
            .map(|(position, value)| value.unalias().alias(format!("{name}_{position}")));
        SubqueryAlias::try_new(project(input, named)?.into(), name).map(LogicalPlan::SubqueryAlias)
    }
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
    Join::try_new(
        left.into(),
        right.into(),
        Vec::new(),
        conjunction(conditions).or(always),
        kind,
        on,
        nulls,
        false,
    )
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
    if plan.schema().columns() == wanted {
        Ok(plan)
    } else {
        project(plan, wanted.into_iter().map(Expr::Column))
    }
}

/// What an aggregate gives for no rows, unless that is NULL.
pub fn value_for_no_rows(call: &Expr, input: &DFSchema) -> Result<Option<Expr>> {
    let Expr::AggregateFunction(function) = call.clone().unalias_nested().data else {
        return Ok(None);
    };
    let value = function.func.default_value(&call.get_type(input)?)?;
    Ok((!value.is_null()).then(|| lit(value)))
}

pub fn or_else(value: Expr, default: Option<Expr>) -> Expr {
    default.into_iter().fold(value, |value, default| coalesce(vec![value, default]))
}

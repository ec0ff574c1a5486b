//! The rules for physical plans that are left out where they would go wrong.

use datafusion::common::Result;
use datafusion::config::ConfigOptions;
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::SortMergeJoinExec;
use datafusion::physical_plan::projection::{ProjectionExec, update_expr};

use crate::plans::{PhysicalRule, Plan, delegate, has_operator};

/// Runs a rule, unless it would go wrong at some node of the plan.
#[derive(Debug)]
pub struct Unless(pub fn(&Plan) -> bool, pub PhysicalRule);

impl PhysicalOptimizerRule for Unless {
    delegate! {
        to self.1;
        fn name(&self) -> &str;
        fn schema_check(&self) -> bool;
    }

    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        if has_operator(&plan, self.0) { Ok(plan) } else { self.1.optimize(plan, config) }
    }
}

/// An aggregate with a `FILTER` would be given the count of another below it. A constant column is
/// said to have one distinct value and a sum, even if it is NULL or has no rows.
pub fn misreads_statistics(node: &Plan) -> bool {
    let Some(all) = node.downcast_ref::<AggregateExec>() else { return false };
    let has_constant = |below: &Plan| {
        let items = below.downcast_ref().map(ProjectionExec::expr).unwrap_or_default();
        items.iter().any(|item| item.expr.is::<Literal>())
    };
    all.filter_expr().iter().any(Option::is_some)
        || all.group_expr().is_empty() && has_operator(node, has_constant)
}

pub fn misplaces_projection(node: &Plan) -> bool {
    merges_with_filter(node) || would_pass_filter(node)
}

/// Its filter would keep the old positions of its columns.
fn merges_with_filter(node: &Plan) -> bool {
    node.downcast_ref::<SortMergeJoinExec>().is_some_and(|join| join.filter().is_some())
}

/// Below the filter, `a / b` would meet the rows that `b <> 0` is there to drop.
fn would_pass_filter(node: &Plan) -> bool {
    let Some(projection) = node.downcast_ref::<ProjectionExec>() else { return false };
    let (items, schema) = (projection.expr(), projection.input().schema());
    let computes = items.iter().any(|item| !item.expr.is::<Column>() && !item.expr.is::<Literal>());
    let mut below = std::iter::successors(Some(projection.input()), |node| {
        node.children().pop().filter(|child| child.schema() == schema)
    });
    let is_passed = |filter: &FilterExec| {
        update_expr(filter.predicate(), items, false).is_ok_and(|moved| moved.is_some())
    };
    computes
        && items.len() < schema.fields().len()
        && below.any(|node| node.downcast_ref().is_some_and(is_passed))
}

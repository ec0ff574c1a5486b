//! Turns subqueries into joins, in the place of DataFusion's rules for that.
//!
//! Those take `IN` for true or false where it is NULL, lose the row that an aggregate gives for no
//! input, and refuse much. Here a subquery is first taken apart, if its ties to the outer row can
//! become the condition of a join ([`unfold`]). If not, it is run for each distinct outer value
//! ([`domain`]). Only the scalar subquery that needs no outer row is left, which DataFusion runs
//! once.

mod attach;
mod domain;
mod groups;
mod joins;
mod references;
mod unfold;

use std::cell::Cell;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    Expr, Filter, Join, JoinConstraint, LogicalPlan, LogicalPlanBuilder, SubqueryAlias, Union,
    Values, lit,
};
use itertools::Itertools;

use self::attach::Outer;
use super::plans::{columns, has_expression, has_part, map_expressions, project, project_as};
use super::shared::{is_repeatable, shared};

/// How the names of the inputs that were subqueries begin.
pub const ALIAS: &str = "__subquery_";

/// One node, whose inputs and subqueries have been through this already.
pub fn without_subqueries(node: LogicalPlan, names: &Names) -> Result<LogicalPlan> {
    let is_lateral = matches!(&node, LogicalPlan::Join(both) if joins::is_lateral(&both.right));
    if !is_lateral && !has_subquery(&node) {
        return Ok(node);
    }
    names.reads_twice.set(false);
    let rewritten = as_joins(node.clone(), names)?;
    let is_safe = |input: &LogicalPlan| joins::is_lateral(input) || is_repeatable(input);
    if !names.reads_twice.get() || node.inputs().into_iter().all(is_safe) {
        return Ok(rewritten);
    }
    let once = |input| {
        if is_safe(&input) {
            Ok(Transformed::no(input))
        } else {
            shared(input).map(Transformed::yes)
        }
    };
    as_joins(node.map_children(once)?.data.recompute_schema()?, names)
}

fn as_joins(node: LogicalPlan, names: &Names) -> Result<LogicalPlan> {
    match node {
        LogicalPlan::Join(both) => joins::without_subqueries(both, names),
        LogicalPlan::Filter(filter) => filtered(filter.input, filter.predicate, names),
        LogicalPlan::Values(values) => as_union(values, names),
        _ => with_attached_values(node, names),
    }
}

pub fn has_subquery(node: &LogicalPlan) -> bool {
    has_expression(node, is_subquery)
}

fn is_subquery(expr: &Expr) -> bool {
    matches!(
        expr,
        Expr::ScalarSubquery(_) | Expr::Exists(_) | Expr::InSubquery(_) | Expr::SetComparison(_)
    )
}

/// Gives out names that the statement has not.
#[derive(Default)]
pub struct Names {
    given: Cell<usize>,
    /// Whether the input of the node at hand has been put in a second place.
    reads_twice: Cell<bool>,
}

impl Names {
    pub fn next(&self) -> String {
        self.given.set(self.given.get() + 1);
        format!("{ALIAS}{}", self.given.get())
    }

    fn note_second_reading(&self) {
        self.reads_twice.set(true);
    }

    /// Some values of each of several inputs, one after the other.
    fn union(&self, inputs: Vec<(LogicalPlan, Vec<Expr>)>) -> Result<LogicalPlan> {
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
    fn renamed(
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

fn join(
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

fn filter(input: LogicalPlan, conditions: impl IntoIterator<Item = Expr>) -> Result<LogicalPlan> {
    match conjunction(conditions) {
        Some(condition) => Filter::try_new(condition, input.into()).map(LogicalPlan::Filter),
        None => Ok(input),
    }
}

/// A plan with only these of its columns.
fn narrowed(plan: LogicalPlan, wanted: Vec<Column>) -> Result<LogicalPlan> {
    if plan.schema().columns() == wanted {
        Ok(plan)
    } else {
        project(plan, wanted.into_iter().map(Expr::Column))
    }
}

fn filtered(input: Arc<LogicalPlan>, condition: Expr, names: &Names) -> Result<LogicalPlan> {
    let wanted = input.schema().columns();
    let (tests, plain): (Vec<_>, Vec<_>) = split_conjunction_owned(condition)
        .into_iter()
        .partition(|term| has_part(term, is_subquery));
    // What ties these rows to a query around them stays on top, where it can be taken out.
    let (mut last, first): (Vec<_>, Vec<_>) =
        plain.into_iter().partition(|term| term.contains_outer() || term.is_volatile());
    let mut outer = Outer::new(filter(Arc::unwrap_or_clone(input), first)?, names);
    for test in tests {
        last.extend(outer.keep_where(test)?);
    }
    narrowed(filter(outer.rows, last)?, wanted)
}

fn with_attached_values(node: LogicalPlan, names: &Names) -> Result<LogicalPlan> {
    let [input] = node.inputs()[..] else { return Ok(node) };
    let (wanted, mut outer) = (node.schema().columns(), Outer::new(input.clone(), names));
    let node = map_expressions(node, |expr| outer.with_values(expr))?;
    let node = node.map_children(|_| Ok(Transformed::yes(std::mem::take(&mut outer.rows))))?.data;
    narrowed(node.recompute_schema()?, wanted)
}

/// DataFusion works out `VALUES` as it plans, before any subquery has run.
fn as_union(Values { schema, values }: Values, names: &Names) -> Result<LogicalPlan> {
    let row = |cells: Vec<Expr>| {
        let mut outer = Outer::new(LogicalPlanBuilder::empty(true).build()?, names);
        let cells = cells.into_iter().map(|cell| outer.with_values(cell)).try_collect()?;
        Result::<_>::Ok((outer.rows, cells))
    };
    let rows = names.union(values.into_iter().map(row).try_collect()?)?;
    let cells = columns(&rows);
    project_as(rows, cells, &schema)
}

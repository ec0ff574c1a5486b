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
mod lists;
mod plans;
mod references;
mod unfold;

use datafusion::common::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Values};
use itertools::Itertools;

use self::attach::{Outer, filtered};
use self::plans::narrowed;
pub use self::plans::{ALIAS, Names};
use super::shared::{is_repeatable, shared};
use crate::plans::{has_expression, is_subquery, map_expressions, map_inputs, named_like};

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
    let once = |input| if is_safe(&input) { Ok(input) } else { shared(input) };
    as_joins(map_inputs(node, once)?.recompute_schema()?, names)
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

fn with_attached_values(node: LogicalPlan, names: &Names) -> Result<LogicalPlan> {
    let [input] = node.inputs()[..] else { return Ok(node) };
    let (wanted, mut outer) = (node.schema().columns(), Outer::new(input.clone(), names));
    let node = map_expressions(node, |expr| outer.with_values(expr))?;
    let node = map_inputs(node, |_| Ok(std::mem::take(&mut outer.rows)))?;
    narrowed(node.recompute_schema()?, wanted)
}

/// DataFusion works out `VALUES` as it plans, before any subquery has run.
fn as_union(Values { schema, values }: Values, names: &Names) -> Result<LogicalPlan> {
    let row = |cells: Vec<Expr>| {
        let mut outer = Outer::new(LogicalPlanBuilder::empty(true).build()?, names);
        let cells = cells.into_iter().map(|cell| outer.with_values(cell)).try_collect()?;
        Result::<_>::Ok((cells, outer.rows))
    };
    named_like(names.union(values.into_iter().map(row).try_collect()?)?, &schema)
}

//! Walks over logical plans and expressions.
//!
//! DataFusion's walks are compiled anew for each type of closure, so these hand it trait objects.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{DmlStatement, Expr, LogicalPlan};

type Visit<'a, T> = &'a mut dyn FnMut(&T) -> Result<TreeNodeRecursion>;
type Rewrite<'a, T> = &'a mut dyn FnMut(T) -> Result<Transformed<T>>;

fn stop_if(is_found: bool) -> Result<TreeNodeRecursion> {
    Ok(if is_found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
}

pub fn has_part(expr: &Expr, mut test: impl FnMut(&Expr) -> bool) -> bool {
    let test: &mut dyn FnMut(&Expr) -> Result<bool> = &mut |part| Ok(test(part));
    expr.exists(test).unwrap_or_default()
}

/// Whether any part of a node's own expressions passes `test`.
pub fn has_expression(node: &LogicalPlan, test: impl Fn(&Expr) -> bool) -> bool {
    let search: Visit<Expr> = &mut |expr| stop_if(has_part(expr, &test));
    matches!(node.apply_expressions(search), Ok(TreeNodeRecursion::Stop))
}

/// Whether any node of a plan or of its subqueries passes `test`.
pub fn has_node(plan: &LogicalPlan, mut test: impl FnMut(&LogicalPlan) -> bool) -> bool {
    let search: Visit<LogicalPlan> = &mut |node| stop_if(test(node));
    matches!(plan.apply_with_subqueries(search), Ok(TreeNodeRecursion::Stop))
}

/// Puts what `rewrite` makes of an expression in its place.
pub fn replace(place: &mut Expr, rewrite: impl FnOnce(Expr) -> Result<Expr>) -> Result<()> {
    *place = rewrite(std::mem::take(place))?;
    Ok(())
}

/// Rewrites every part of an expression, from the inside out.
pub fn map_parts(expr: Expr, mut rewrite: impl FnMut(Expr) -> Result<Expr>) -> Result<Expr> {
    let rewrite: Rewrite<Expr> = &mut |part| rewrite(part).map(Transformed::yes);
    Ok(expr.transform_up(rewrite)?.data)
}

/// The same, from the outside in.
pub fn map_parts_down(expr: Expr, mut rewrite: impl FnMut(Expr) -> Result<Expr>) -> Result<Expr> {
    let rewrite: Rewrite<Expr> = &mut |part| rewrite(part).map(Transformed::yes);
    Ok(expr.transform_down(rewrite)?.data)
}

/// Rewrites the parts directly below an expression.
pub fn map_operands(expr: Expr, mut rewrite: impl FnMut(Expr) -> Result<Expr>) -> Result<Expr> {
    let rewrite: Rewrite<Expr> = &mut |part| rewrite(part).map(Transformed::yes);
    Ok(expr.map_children(rewrite)?.data)
}

/// Rewrites a node's expressions, and keeps the names of the columns that they compute.
pub fn map_expressions(
    node: LogicalPlan,
    mut rewrite: impl FnMut(Expr) -> Result<Expr>,
) -> Result<LogicalPlan> {
    use LogicalPlan::{Aggregate, Distinct, Extension, Projection, Window};
    let names =
        matches!(node, Projection(_) | Aggregate(_) | Window(_) | Distinct(_) | Extension(_))
            .then(|| NamePreserver::new(&node));
    let mut named = |expr: Expr| match names.as_ref().map(|names| names.save(&expr)) {
        Some(name) => Ok(name.restore(rewrite(expr)?)),
        None => rewrite(expr),
    };
    let rewrite: Rewrite<Expr> = &mut |expr| match expr {
        Expr::GroupingSet(_) => map_operands(expr, &mut named).map(Transformed::yes),
        _ => named(expr).map(Transformed::yes),
    };
    Ok(node.map_expressions(rewrite)?.data)
}

/// Rewrites the inputs of a node, whose schema stays as it is.
pub fn map_inputs(
    node: LogicalPlan,
    mut rewrite: impl FnMut(LogicalPlan) -> Result<LogicalPlan>,
) -> Result<LogicalPlan> {
    let rewrite: Rewrite<LogicalPlan> = &mut |input| rewrite(input).map(Transformed::yes);
    Ok(node.map_children(rewrite)?.data)
}

/// Rewrites every node of a plan and of its subqueries, from the scans up.
pub fn map_nodes(
    plan: LogicalPlan,
    mut rewrite: impl FnMut(LogicalPlan) -> Result<LogicalPlan>,
) -> Result<LogicalPlan> {
    let rewrite: Rewrite<LogicalPlan> = &mut |node| rewrite(node).map(Transformed::yes);
    Ok(plan.transform_up_with_subqueries(rewrite)?.data)
}

/// Replaces each node that `new` gives another for, from the root down and in subqueries too.
pub fn replace_nodes(
    plan: LogicalPlan,
    new: impl Fn(&LogicalPlan) -> Result<Option<LogicalPlan>>,
) -> Result<LogicalPlan> {
    let rewrite: Rewrite<LogicalPlan> =
        &mut |node| Ok(new(&node)?.map_or(Transformed::no(node), Transformed::yes));
    Ok(plan.transform_down_with_subqueries(rewrite)?.data)
}

/// Rewrites the write of a statement, which may be under an `EXPLAIN`.
pub fn map_writes(
    plan: LogicalPlan,
    new: impl Fn(DmlStatement) -> Result<DmlStatement>,
) -> Result<LogicalPlan> {
    let rewrite: Rewrite<LogicalPlan> = &mut |node| match node {
        LogicalPlan::Dml(write) => Ok(Transformed::yes(LogicalPlan::Dml(new(write)?))),
        other => Ok(Transformed::no(other)),
    };
    Ok(plan.transform_down(rewrite)?.data)
}

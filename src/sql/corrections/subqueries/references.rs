//! The columns that a subquery takes from the queries around it.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, Result};
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::plans::map_parts;

/// Each once. The subqueries that a plan still has take none.
pub fn references(plan: &LogicalPlan) -> Vec<Column> {
    let mut found = Vec::new();
    let mut note = |part: &Expr| {
        if let Expr::OuterReferenceColumn(_, column) = part
            && !found.contains(column)
        {
            found.push(column.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    };
    // Nothing in here fails.
    let _ = plan.apply(|node| node.apply_expressions(|expr| expr.apply(&mut note)));
    found
}

pub fn is_correlated(plan: &LogicalPlan, outer: &DFSchema) -> bool {
    references(plan).iter().any(|column| outer.has_column(column))
}

/// An expression of a subquery, for a place where the columns of `outer` are at hand.
pub fn bound(expr: Expr, outer: &DFSchema) -> Result<Expr> {
    map_parts(expr, |part| match part {
        Expr::OuterReferenceColumn(_, column) if outer.has_column(&column) => Ok(column.into()),
        other => Ok(other),
    })
}

//! Refuses the plans that DataFusion would answer wrongly, and that no rewrite can put right.

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{JoinConstraint, JoinType, Result, not_impl_err};
use datafusion::logical_expr::{BinaryExpr, Expr, Join, LogicalPlan, Operator};

use crate::plans::{has_expression, has_node};

pub fn check(plan: &LogicalPlan) -> Result<()> {
    let check = |node: &LogicalPlan| match node {
        LogicalPlan::Join(join) if join.join_constraint == JoinConstraint::Using => {
            check_keys(plan, join)
        }
        _ => Ok(TreeNodeRecursion::Continue),
    };
    plan.apply_with_subqueries(check).map(drop)
}

/// The parser reads `a IS DISTINCT FROM b AND c` as if `b AND c` were in brackets, and a plan does
/// not say whether they were. Our parser leaves no such comparison.
pub fn may_lack_brackets(expr: &Expr) -> bool {
    use Operator::{And, IsDistinctFrom, IsNotDistinctFrom, Or};
    matches!(
        expr,
        Expr::BinaryExpr(BinaryExpr { op: IsDistinctFrom | IsNotDistinctFrom, right, .. })
            if matches!(**right, Expr::BinaryExpr(BinaryExpr { op: And | Or, .. }))
    )
}

pub fn check_brackets(plan: &LogicalPlan) -> Result<()> {
    if has_node(plan, |node| has_expression(node, may_lack_brackets)) {
        return not_impl_err!(
            "DataFusion's parser takes an AND or OR after IS DISTINCT FROM into its operand: \
             write (a IS DISTINCT FROM b) AND c, or (b AND c) IS DISTINCT FROM a, or run the \
             statement with Headwater::sql"
        );
    }
    Ok(())
}

/// The key of a `USING` join is taken from one side, even where that has no row: a bare name from
/// the left, and `*` from the table whose name sorts first. Our parser leaves no such join.
fn check_keys(plan: &LogicalPlan, join: &Join) -> Result<TreeNodeRecursion> {
    let has_column = |node: &LogicalPlan, key: &Expr| match node {
        LogicalPlan::Projection(all) => all.expr.contains(key),
        _ => false,
    };
    let is_at_risk = |(left, right): &(Expr, Expr)| match join.join_type {
        JoinType::Left => has_node(plan, |node| {
            has_column(node, right)
                && !has_column(node, left)
                && right.try_as_col() < left.try_as_col()
        }),
        JoinType::Right => has_node(plan, |node| {
            !matches!(node, LogicalPlan::Join(other) if other.on == join.on)
                && has_expression(node, |part| part == left)
        }),
        JoinType::Full => true,
        _ => false,
    };
    if join.on.iter().any(is_at_risk) {
        return not_impl_err!(
            "DataFusion's parser gives this outer join's USING or NATURAL key the wrong value: \
             write ON, or run the statement with Headwater::sql"
        );
    }
    Ok(TreeNodeRecursion::Continue)
}

//! Keeps from DataFusion's simplifier the expressions that it would change the value of.
//!
//! - It does set algebra on `IN` lists, as if neither the value nor an item could be NULL, and as
//!   if different items were different values. It makes lists of `a = 1 OR a = 2` too.
//! - It takes `a # a` for 0 where `a` is NULL.
//! - It turns `floor(random()) = 0` into two comparisons, each with a value of its own.
//! - It turns a `CASE` of conditions into `AND` and `OR`, which guard against no division by zero.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result};
use datafusion::logical_expr::expr::Case;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, binary_expr, lit};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

use super::comparisons::{compares_cast, with_exact_comparisons};
use crate::plans::{has_expression, has_part, input_schema, map_expressions, map_parts};
use crate::sql::corrections::functions::HIDDEN;
use crate::sql::corrections::types::is_comparison;

/// It takes two lists to go wrong, and two comparisons to make a list.
const COMPARISONS_IN_TWO_LISTS: usize = 4;

pub fn simplify_node(
    rule: &dyn OptimizerRule,
    mut node: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    if has_expression(&node, compares_cast) {
        let context = SimplifyContext::builder()
            .with_schema(input_schema(&node)?)
            .with_config_options(config.options())
            .with_query_execution_start_time(config.query_execution_start_time())
            .build();
        node = map_expressions(node, |expr| with_exact_comparisons(expr, &context))?;
    }
    let mut is_at_risk = false;
    node.apply_expressions(|expr| {
        is_at_risk |= needs_hiding(expr);
        Ok(TreeNodeRecursion::Continue)
    })?;
    let simple = match is_at_risk {
        true => map_expressions(rule.rewrite(map_expressions(node, hide)?, config)?.data, reveal)
            .map(Transformed::yes)?,
        false => rule.rewrite(node, config)?,
    };
    // The simplifier does this for every node but a join, and the next rules count on it.
    let has_literal_first = |part: &Expr| match part {
        Expr::BinaryExpr(both) => is_comparison(both.op) && both.left.as_literal().is_some(),
        _ => false,
    };
    if !matches!(simple.data, LogicalPlan::Join(_))
        || !has_expression(&simple.data, has_literal_first)
    {
        return Ok(simple);
    }
    let swap = |part| match part {
        Expr::BinaryExpr(BinaryExpr { left, op, right })
            if left.as_literal().is_some()
                && is_comparison(op)
                && let Some(swapped) = op.swap() =>
        {
            Ok(binary_expr(*right, swapped, *left))
        }
        other => Ok(other),
    };
    map_expressions(simple.data, |expr| map_parts(expr, swap)).map(Transformed::yes)
}

/// One expression, with its types coerced and its constants worked out.
pub fn simplified(expr: Expr, context: SimplifyContext) -> Result<Expr> {
    let (schema, simplifier) = (Arc::clone(context.schema()), ExprSimplifier::new(context.clone()));
    let exact = with_exact_comparisons(simplifier.coerce(expr, &schema)?, &context)?;
    reveal(simplifier.simplify(hide(exact)?)?)
}

/// What a list or a comparison is about, and how many comparisons it stands for.
fn membership(expr: &Expr) -> Option<(&Expr, usize)> {
    match expr {
        Expr::InList(list) => Some((&list.expr, 2)),
        Expr::Like(like) => Some((&like.expr, 1)),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq | Operator::NotEq, right }) => {
            match (left.any_column_refs(), right.any_column_refs()) {
                (true, false) => Some((left, 1)),
                (false, true) => Some((right, 1)),
                _ => None,
            }
        }
        _ => None,
    }
}

fn has_two_lists(expr: &Expr) -> bool {
    let mut counts = HashMap::<Option<&Column>, usize>::new();
    let mut count = |part| {
        if let Some((subject, comparisons)) = membership(part) {
            *counts.entry(subject.column_refs().into_iter().min()).or_default() += comparisons;
        }
        Ok(TreeNodeRecursion::Continue)
    };
    expr.apply(&mut count).is_ok()
        && counts.values().any(|count| *count >= COMPARISONS_IN_TWO_LISTS)
}

fn is_xor(expr: &Expr) -> bool {
    matches!(expr, Expr::BinaryExpr(BinaryExpr { op: Operator::BitwiseXor, .. }))
}

fn is_random_call(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if matches!(call.name(), "floor" | "date_part"))
        && expr.is_volatile()
}

/// Whether it is a `CASE` with a condition for a result, of which a part may fail.
fn is_guard(expr: &Expr) -> bool {
    let Expr::Case(Case { expr: None, when_then_expr, else_expr }) = expr else { return false };
    let is_condition = |then: &Expr| match then {
        Expr::BinaryExpr(binary) => is_comparison(binary.op) || binary.op.is_logic_operator(),
        Expr::Literal(value, _) => value.data_type() == DataType::Boolean,
        other => matches!(
            other,
            Expr::Not(_) | Expr::InList(_) | Expr::Like(_) | Expr::IsNull(_) | Expr::IsNotNull(_)
        ),
    };
    let may_fail = |part: &Expr| matches!(part, Expr::ScalarFunction(_) | Expr::Cast(_));
    let later =
        when_then_expr.iter().flat_map(|(when, then)| [when, then]).skip(1).chain(else_expr);
    when_then_expr.iter().any(|(_, then)| is_condition(then))
        && later.into_iter().any(|part| has_part(part, may_fail))
}

fn needs_hiding(expr: &Expr) -> bool {
    !matches!(expr, Expr::Column(_))
        && (has_part(expr, |part| is_xor(part) || is_guard(part) || is_random_call(part))
            || has_two_lists(expr))
}

fn hide(expr: Expr) -> Result<Expr> {
    let hides_lists = has_two_lists(&expr);
    // Alternatives may become one list, which is safe as long as that meets no other.
    let is_alternative = |side: &Expr| match HIDDEN.arguments(side) {
        Some([Expr::InList(list)]) => !list.negated,
        Some([Expr::BinaryExpr(binary)]) => matches!(binary.op, Operator::Eq | Operator::Or),
        _ => false,
    };
    map_parts(expr, |part| {
        Ok(match part {
            _ if hides_lists && membership(&part).is_some() => HIDDEN.call([part]),
            _ if is_random_call(&part) => HIDDEN.call([part]),
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right })
                if is_alternative(&left) && is_alternative(&right) =>
            {
                HIDDEN.call([revealed(*left).or(revealed(*right))])
            }
            Expr::BinaryExpr(BinaryExpr { left, op: op @ Operator::BitwiseXor, right }) => {
                binary_expr(HIDDEN.call([*left]), op, HIDDEN.call([HIDDEN.call([*right])]))
            }
            Expr::Case(case) if is_guard(&part) => {
                Expr::Case(Case { expr: Some(Box::new(lit(true))), ..case })
            }
            other => other,
        })
    })
}

fn revealed(expr: Expr) -> Expr {
    // A subquery is hidden for good.
    let is_hidden = !matches!(HIDDEN.arguments(&expr), None | Some([Expr::ScalarSubquery(_)]));
    match expr {
        Expr::ScalarFunction(mut call) if is_hidden => call.args.pop().unwrap_or_default(),
        other => other,
    }
}

fn reveal(expr: Expr) -> Result<Expr> {
    map_parts(expr, |part| Ok(revealed(part)))
}

//! JSON's `->` and `->>`, which bind more tightly than a comparison and than `||`.
//!
//! DataFusion's parser binds them loosely, and reads `j ->> 'a' = 'x'` as `j ->> ('a' = 'x')`. The
//! operands are put right in the syntax tree, or else as they are planned.

use std::mem::{replace, take};

use datafusion::common::{DFSchema, Result, not_impl_err};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator};

use super::functions::{JSON_STEP, JSON_STEP_TO_TEXT};
use super::types::is_comparison;

/// The end of an expression that an arrow stands beside.
#[derive(Clone, Copy)]
enum End {
    First,
    Last,
}

impl End {
    fn of<'a, T>(self, first: &'a mut T, last: Option<&'a mut Box<T>>) -> Option<&'a mut T> {
        match self {
            Self::First => Some(first),
            Self::Last => last.map(Box::as_mut),
        }
    }
}

/// Gives the operand at that end, if the expression is of a certain kind.
type Inward<T> = fn(&mut T, End) -> Option<&mut T>;

/// Visits the innermost operand at one end.
fn at<T>(end: End, place: &mut T, inward: Inward<T>, visit: impl FnOnce(&mut T)) {
    match inward(place, end) {
        Some(inner) => at(end, inner, inward, visit),
        None => visit(place),
    }
}

/// Plans the operators, unless an application's planner has.
#[derive(Debug)]
pub struct Arrows;

impl ExprPlanner for Arrows {
    fn plan_binary_op(
        &self,
        expr: RawBinaryExpr,
        _: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        let function = match expr.op {
            BinaryOperator::Arrow => &JSON_STEP,
            BinaryOperator::LongArrow => &JSON_STEP_TO_TEXT,
            _ => return Ok(PlannerResult::Original(expr)),
        };
        let RawBinaryExpr { mut left, mut right, op } = expr;
        let is_joined = |operand: &Expr| {
            matches!(operand, Expr::BinaryExpr(BinaryExpr { op: Operator::StringConcat, .. }))
        };
        let mut is_unclear = false;
        at(End::First, &mut right, tested, |key| {
            at(End::Last, &mut left, tested, |json| {
                is_unclear = is_joined(json) || is_joined(key);
                *json = function.call([take(json), take(key)]);
            });
            *key = left;
        });
        // A plan does not say whether there were brackets.
        if is_unclear {
            return not_impl_err!(
                "DataFusion's parser takes a || beside {op} into its operand: write \
                 (j {op} 'a') || b, or j {op} concat(a, b), or run the statement with Headwater::sql"
            );
        }
        Ok(PlannerResult::Planned(right))
    }
}

/// A condition is never JSON or a key, so it cannot have been in brackets.
fn tested(expr: &mut Expr, end: End) -> Option<&mut Expr> {
    use Operator::{RegexIMatch, RegexMatch, RegexNotIMatch, RegexNotMatch};
    let (first, last) = match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            let is_match = matches!(op, RegexMatch | RegexIMatch | RegexNotMatch | RegexNotIMatch);
            (is_comparison(*op) || is_match).then_some((left, Some(right)))?
        }
        Expr::Like(like) | Expr::SimilarTo(like) => (&mut like.expr, Some(&mut like.pattern)),
        Expr::Between(between) => (&mut between.expr, Some(&mut between.high)),
        Expr::IsNull(value) | Expr::IsNotNull(value) => (value, None),
        Expr::InList(list) => (&mut list.expr, None),
        Expr::InSubquery(within) => (&mut within.expr, None),
        _ => return None,
    };
    end.of(first.as_mut(), last)
}

/// Gives each arrow of a chain the operands next to it.
pub fn bind_tightly(expr: &mut ast::Expr) {
    use BinaryOperator::{Arrow, LongArrow};
    let mut steps = Vec::new();
    while let ast::Expr::BinaryOp { left, op: op @ (Arrow | LongArrow), right } = expr {
        steps.push((op.clone(), taken(right)));
        *expr = taken(left);
    }
    for (op, mut right) in steps.into_iter().rev() {
        at(End::First, &mut right, written_test, |after| {
            at(End::Last, expr, written_test, |before| {
                at(End::First, after, joined, |key| {
                    at(End::Last, before, joined, |json| {
                        let (left, right) = (kept_together(json), kept_together(key));
                        *json = ast::Expr::BinaryOp { left, op, right };
                    });
                    *key = taken(before);
                });
                *before = taken(after);
            });
            *after = taken(expr);
        });
        *expr = right;
    }
}

fn written_test(expr: &mut ast::Expr, end: End) -> Option<&mut ast::Expr> {
    use BinaryOperator::*;
    use ast::Expr::*;
    let (first, last) = match expr {
        BinaryOp { left, op: Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship, right }
        | BinaryOp { left, op: PGRegexMatch | PGRegexIMatch, right }
        | BinaryOp { left, op: PGRegexNotMatch | PGRegexNotIMatch, right }
        | BinaryOp { left, op: PGLikeMatch | PGILikeMatch, right }
        | BinaryOp { left, op: PGNotLikeMatch | PGNotILikeMatch, right }
        | Between { expr: left, high: right, .. }
        | Like { expr: left, pattern: right, .. }
        | ILike { expr: left, pattern: right, .. }
        | RLike { expr: left, pattern: right, .. }
        | SimilarTo { expr: left, pattern: right, .. } => (left, Some(right)),
        IsNull(left) | IsNotNull(left) | IsTrue(left) | IsNotTrue(left) | IsFalse(left)
        | IsNotFalse(left) | IsUnknown(left) | IsNotUnknown(left) => (left, None),
        IsDistinctFrom(left, _) | IsNotDistinctFrom(left, _) => (left, None),
        InList { expr: left, .. } | InSubquery { expr: left, .. } => (left, None),
        AnyOp { left, .. } | AllOp { left, .. } => (left, None),
        _ => return None,
    };
    end.of(first.as_mut(), last)
}

fn joined(expr: &mut ast::Expr, end: End) -> Option<&mut ast::Expr> {
    let ast::Expr::BinaryOp { left, op: BinaryOperator::StringConcat, right } = expr else {
        return None;
    };
    end.of(left.as_mut(), Some(right))
}

/// A cast shows the planner that `(a || b)` had its brackets.
fn kept_together(operand: &mut ast::Expr) -> Box<ast::Expr> {
    let mut inner = &mut *operand;
    while let ast::Expr::Nested(within) = inner {
        inner = within;
    }
    if joined(inner, End::First).is_some() {
        let (kind, data_type) = (ast::CastKind::Cast, ast::DataType::Text);
        let expr = taken(inner).into();
        *inner = ast::Expr::Cast { kind, expr, data_type, array: false, format: None };
    }
    taken(operand).into()
}

fn taken(expr: &mut ast::Expr) -> ast::Expr {
    replace(expr, ast::Expr::value(ast::Value::Null))
}

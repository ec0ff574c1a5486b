//! Keeps comparisons with a cast exact.
//!
//! DataFusion turns `CAST(x AS T) < constant` into `x < constant`, with the constant in the type
//! of `x`, so that scans can prune. That changes the answer in two cases:
//!
//! - The constant is a timestamp with finer digits than `x` has, and they would be cut off. It is
//!   moved to the neighbour that gives the same answer.
//! - The cast rounds or shifts its values, as that of 7.25 to `INT` does. It is hidden.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Result, ScalarValue};
use datafusion::functions::expr_fn::nullif;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    Between, BinaryExpr, Cast, Expr, ExprSchemable, Operator, TryCast, binary_expr, lit,
};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;

use crate::plans::{has_part, map_parts};
use crate::sql::corrections::functions::{NANOS_PER_SECOND, is_utc, per_second};

/// An expression, whose types have been coerced, in a form that is safe to simplify.
pub fn with_exact_comparisons(expr: Expr, context: &SimplifyContext) -> Result<Expr> {
    map_parts(expr, |expr| {
        let exact = compares_cast(&expr).then(|| Rewriter(context).comparison(&expr)).flatten();
        Ok(exact.unwrap_or(expr))
    })
}

pub fn compares_cast(expr: &Expr) -> bool {
    let is_cast = |expr| operand(expr).is_some();
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            op.supports_propagation() && (is_cast(left) || is_cast(right))
        }
        Expr::Between(Between { expr, .. }) | Expr::InList(InList { expr, .. }) => is_cast(expr),
        _ => false,
    }
}

/// What a cast converts, unless that is a constant.
fn operand(cast: &Expr) -> Option<&Expr> {
    match cast {
        Expr::Cast(Cast { expr, .. }) | Expr::TryCast(TryCast { expr, .. }) => {
            Some(expr.as_ref()).filter(|expr| !is_constant(expr))
        }
        _ => None,
    }
}

fn is_constant(expr: &Expr) -> bool {
    use Expr::{AggregateFunction, Column, OuterReferenceColumn, WindowFunction};
    !has_part(expr, |part| match part {
        Column(_) | OuterReferenceColumn(..) | AggregateFunction(_) | WindowFunction(_) => true,
        _ => part.is_volatile_node(),
    })
}

/// Each method gives `None` where the expression is safe as it stands.
struct Rewriter<'a>(&'a SimplifyContext);

impl Rewriter<'_> {
    fn comparison(&self, comparison: &Expr) -> Option<Expr> {
        match comparison {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_constant(right) => {
                self.binary(left, *op, right)
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_constant(left) => {
                self.binary(right, op.swap()?, left)
            }
            Expr::Between(Between { expr, negated, low, high }) => {
                let bounds = [(Operator::GtEq, low), (Operator::LtEq, high)].map(|(op, bound)| {
                    let plain = binary_expr(*expr.clone(), op, *bound.clone());
                    self.comparison(&plain).map_or(Transformed::no(plain), Transformed::yes)
                });
                let [low, high] = Some(bounds).filter(|both| both.iter().any(|b| b.transformed))?;
                let within = low.data.and(high.data);
                Some(if *negated { !within } else { within })
            }
            Expr::InList(InList { expr, list, negated }) => {
                if let Some(hidden) = self.hidden(expr) {
                    return Some(hidden.in_list(list.clone(), *negated));
                }
                let grain = self.grain(expr)?;
                let may_equal = |item: &&Expr| self.neighbours(item, grain).is_none();
                match list.iter().filter(may_equal).cloned().collect::<Vec<_>>() {
                    kept if kept.len() == list.len() => None,
                    kept if kept.is_empty() => Some(unless_null(operand(expr)?, *negated)),
                    kept => Some(expr.clone().in_list(kept, *negated)),
                }
            }
            _ => None,
        }
    }

    fn binary(&self, cast: &Expr, op: Operator, constant: &Expr) -> Option<Expr> {
        let value = operand(cast)?;
        if let Some(hidden) = self.hidden(cast) {
            return Some(binary_expr(hidden, op, constant.clone()));
        }
        let [below, above] = self.neighbours(constant, self.grain(cast)?)?;
        Some(match op {
            Operator::Lt | Operator::GtEq if let Some(above) = above => {
                binary_expr(cast.clone(), op, above)
            }
            Operator::LtEq | Operator::Gt if let Some(below) = below => {
                binary_expr(cast.clone(), op, below)
            }
            Operator::Eq | Operator::NotEq => unless_null(value, op == Operator::NotEq),
            _ => binary_expr(self.opaque(cast)?, op, constant.clone()),
        })
    }

    /// The cast in disguise, if it or one inside it changes values.
    fn hidden(&self, cast: &Expr) -> Option<Expr> {
        let mut casts = std::iter::successors(Some(cast), |cast| operand(cast));
        casts.any(|cast| self.changes_values(cast) == Some(true)).then(|| self.opaque(cast))?
    }

    fn changes_values(&self, cast: &Expr) -> Option<bool> {
        let (from, to) = (self.type_of(operand(cast)?)?, self.type_of(cast)?);
        let is_exact = |number: &DataType| number.is_integer() || number.is_decimal();

        Some(match (&from, &to) {
            (DataType::Timestamp(_, None), DataType::Timestamp(_, Some(zone))) => !is_utc(zone),
            // A number that is out of range becomes NULL.
            _ if matches!(cast, Expr::TryCast(_)) => is_exact(&from) && is_exact(&to) && from != to,
            _ => scale(&from) > scale(&to) && (is_exact(&to) || to.is_temporal()),
        })
    }

    /// The same values, from an expression that is no cast.
    fn opaque(&self, cast: &Expr) -> Option<Expr> {
        Some(nullif(cast.clone(), lit(ScalarValue::try_new_null(&self.type_of(cast)?).ok()?)))
    }

    /// The nanoseconds between the values that a cast of timestamps can give.
    fn grain(&self, cast: &Expr) -> Option<i64> {
        let casts = std::iter::successors(Some(cast), |cast| operand(cast));
        casts.map_while(|expr| nanos_in_unit(&self.type_of(expr)?)).max()
    }

    /// The multiples of `grain` on either side of a constant timestamp that is not one itself.
    /// One may be missing at the end of the type's range.
    fn neighbours(&self, constant: &Expr, grain: i64) -> Option<[Option<Expr>; 2]> {
        let step =
            Some(grain / nanos_in_unit(&self.type_of(constant)?)?).filter(|step| *step > 1)?;
        let constant = Some(constant).filter(|constant| is_constant(constant))?;
        let value = ExprSimplifier::new(self.0.clone()).simplify(constant.clone()).ok()?;
        let value = value.as_literal()?;
        let ScalarValue::Int64(Some(count)) = value.cast_to(&DataType::Int64).ok()? else {
            return None;
        };
        let excess = Some(count.rem_euclid(step)).filter(|excess| *excess > 0)?;
        let timestamp = |count: i64| ScalarValue::from(count).cast_to(&value.data_type()).ok();
        let neighbours = [count.checked_sub(excess), count.checked_add(step - excess)];
        Some(neighbours.map(|count| timestamp(count?).map(lit)))
    }

    fn type_of(&self, expr: &Expr) -> Option<DataType> {
        expr.get_type(self.0.schema()).ok()
    }
}

/// `outcome`, or NULL where `value` is.
fn unless_null(value: &Expr, outcome: bool) -> Expr {
    let null = lit(ScalarValue::Boolean(None));
    if outcome { value.clone().is_not_null().or(null) } else { value.clone().is_null().and(null) }
}

fn scale(number: &DataType) -> i8 {
    match number {
        DataType::Decimal32(_, scale)
        | DataType::Decimal64(_, scale)
        | DataType::Decimal128(_, scale)
        | DataType::Decimal256(_, scale) => *scale,
        _ => 0,
    }
}

fn nanos_in_unit(timestamp: &DataType) -> Option<i64> {
    let DataType::Timestamp(unit, _) = timestamp else { return None };
    Some(NANOS_PER_SECOND / per_second(*unit))
}

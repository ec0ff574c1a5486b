//! `x = ANY (array)`, and the same with other comparisons.
//!
//! DataFusion plans them as calls that pass over a NULL in the array. They are known here by their
//! shape, since a context that parses its own statements shows us nothing earlier.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::functions_nested::array_has::array_has_udf;
use datafusion::functions_nested::expr_fn::{array_empty, array_position};
use datafusion::logical_expr::expr::{Case, ScalarFunction};
use datafusion::logical_expr::{Expr, lit};

use super::elements::{named_array_has, original};
use crate::plans::has_part;

pub fn is_any(expr: &Expr) -> bool {
    array_of(expr).is_some()
}

/// The same comparison, which is unknown if it fails and the array has a NULL.
pub fn with_nulls(any: Expr) -> Expr {
    let Some(array) = array_of(&any).cloned() else { return any };
    let found = match any {
        Expr::ScalarFunction(ScalarFunction { args, .. }) => {
            named_array_has().call(args).and(!array_empty(array.clone()))
        }
        Expr::Case(case) => Expr::Case(Case { else_expr: None, ..case }),
        other => other,
    };
    let has_null = array_position(array, lit(ScalarValue::Null), lit(1_i64)).is_not_null();
    found.or(has_null.and(lit(ScalarValue::Boolean(None))))
}

fn array_of(any: &Expr) -> Option<&Expr> {
    match any {
        Expr::ScalarFunction(call) => {
            let function = original(Arc::clone(&call.func));
            call.args.first().filter(|_| Arc::ptr_eq(function.inner(), array_has_udf().inner()))
        }
        // CASE WHEN least IS NOT NULL THEN least < x WHEN array IS NOT NULL THEN false ELSE NULL END
        Expr::Case(Case { expr: None, when_then_expr, else_expr: Some(otherwise) })
            if let [(has_bound, comparison), (has_array, no)] = &when_then_expr[..]
                && let (Expr::IsNotNull(bound), Expr::IsNotNull(array)) =
                    (has_bound.as_ref(), has_array.as_ref())
                && let Expr::ScalarFunction(call) = bound.as_ref() =>
        {
            let is_any = matches!(call.name(), "array_min" | "array_max")
                && call.args.first() == Some(array)
                && has_part(comparison, |part| part == bound.as_ref())
                && **no == lit(false)
                && **otherwise == lit(ScalarValue::Boolean(None));
            is_any.then_some(array)
        }
        _ => None,
    }
}

//! Stores a number as it was typed.
//!
//! DataFusion reads `1.1` as a double and casts it by multiplying, which gives a `DECIMAL(38, 18)`
//! the value 1.100000000000000128. Casting through the literal's text is exact.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{Cast, Expr, LogicalPlan, cast};
use datafusion::scalar::ScalarValue;

pub fn with_exact_literals(plan: LogicalPlan) -> Result<LogicalPlan> {
    plan.transform_up(|node| {
        let names = datafusion::logical_expr::expr_rewriter::NamePreserver::new(&node);
        node.map_expressions(|expr| {
            let name = names.save(&expr);
            Ok(expr
                .transform_up(|expr| Ok(through_text(expr)))?
                .update_data(|expr| name.restore(expr)))
        })
    })
    .data()
}

fn through_text(expr: Expr) -> Transformed<Expr> {
    let Expr::Cast(Cast { expr: value, field }) = &expr else { return Transformed::no(expr) };
    let target = field.data_type();
    match literal_type(value) {
        Some(source)
            if source.is_floating() && target.is_decimal()
                || source.is_decimal() && target.is_floating() =>
        {
            Transformed::yes(cast(cast(Expr::clone(value), DataType::Utf8), target.clone()))
        }
        _ => Transformed::no(expr),
    }
}

/// The type of a number that stands in the statement, perhaps as the cast of a string.
fn literal_type(expr: &Expr) -> Option<DataType> {
    match expr {
        Expr::Literal(value, _) => Some(value.data_type()),
        Expr::Negative(inner) => literal_type(inner),
        Expr::Cast(Cast { expr, field })
            if matches!(**expr, Expr::Literal(ScalarValue::Utf8(_), _)) =>
        {
            Some(field.data_type().clone())
        }
        _ => None,
    }
}

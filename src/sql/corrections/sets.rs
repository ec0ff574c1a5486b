//! `INTERSECT ALL` and `EXCEPT ALL`, which count how often a row comes.
//!
//! DataFusion plans them as joins that only ask whether it comes at all. With the copies of each
//! row numbered, that is the same question.

use std::sync::Arc;

use datafusion::common::{JoinType, NullEquality, Result};
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{Expr, ExprFunctionExt, ExprSchemable, Join, LogicalPlan, Window};
use itertools::Itertools;

use super::functions::SORT_KEY;
use super::subqueries::{ALIAS, Names};
use crate::plans::{columns, project};

pub fn with_counted_copies(node: LogicalPlan, names: &Names) -> Result<LogicalPlan> {
    let LogicalPlan::Join(join) = &node else { return Ok(node) };
    if !is_set_operation(join) || matches!(*join.left, LogicalPlan::Distinct(_)) {
        return Ok(node);
    }
    // The keys become columns, since a window does not always see that a cast is in order.
    let numbered = |rows: &Arc<LogicalPlan>, keys: Vec<Expr>| {
        // A window would tell the two zeros apart.
        let with_one_zero = |key: Expr| match key.get_type(rows.schema()) {
            Ok(own) if own.is_floating() => SORT_KEY.call([key]),
            _ => key,
        };
        let named =
            keys.into_iter().map(|key| with_one_zero(key).alias(names.next())).collect_vec();
        let keyed = project(Arc::clone(rows), [columns(rows), named].concat())?;
        let width = rows.schema().fields().len();
        let keys = columns(&keyed).split_off(width);
        let number = row_number().partition_by(keys).build()?.alias(names.next());
        let window = LogicalPlan::Window(Window::try_new(vec![number], keyed.into())?);
        Result::<_>::Ok((columns(&window).split_off(width), Arc::new(window)))
    };
    let (left_keys, right_keys) = join.on.iter().cloned().unzip();
    let (left_keys, left) = numbered(&join.left, left_keys)?;
    let (right_keys, right) = numbered(&join.right, right_keys)?;
    let on = left_keys.into_iter().zip(right_keys).collect();
    let counted = LogicalPlan::Join(Join { left, right, on, ..join.clone() }).recompute_schema()?;
    project(counted, columns(&node))
}

fn is_set_operation(join: &Join) -> bool {
    // A plan that has been optimized can have such a join for an EXISTS.
    let is_subquery =
        || join.right.schema().fields().iter().any(|field| field.name().starts_with(ALIAS));
    matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
        && join.null_equality == NullEquality::NullEqualsNull
        && join.filter.is_none()
        && join.on.len() == join.left.schema().fields().len()
        && !is_subquery()
}

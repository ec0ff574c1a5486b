//! An `ORDER BY` of results that are computed and have no alias.
//!
//! DataFusion refuses their positions after `GROUP BY`, and their expressions after `DISTINCT`. It
//! takes the positions of a `SELECT` in brackets.

use datafusion::sql::sqlparser::ast::{
    Distinct, Expr, OrderByKind, Query, Select, SelectItem, SetExpr,
};
use itertools::Itertools;

use super::parts::{Names, number, placed_results};

/// A query that also sorts by something that it does not return stays as it is.
pub fn sort_outside(query: &mut Query, names: Names) {
    let (SetExpr::Select(select), Some(OrderByKind::Expressions(keys))) =
        (query.body.as_ref(), query.order_by.as_mut().map(|order| &mut order.kind))
    else {
        return;
    };
    let indexes: Option<Vec<_>> =
        keys.iter().map(|key| index_of(&key.expr, select, names)).collect();
    let Some(indexes) = indexes else { return };
    let is_computed = |index: &usize| match select.projection.get(*index) {
        Some(SelectItem::UnnamedExpr(expr)) => {
            !matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
        }
        _ => false,
    };
    let is_plain = select.into.is_none() && !matches!(select.distinct, Some(Distinct::On(_)));
    if !is_plain || !indexes.iter().any(is_computed) {
        return;
    }
    for (key, index) in keys.iter_mut().zip(indexes) {
        key.expr = number(index + 1);
    }
    let inner = Query {
        with: None,
        body: query.body.clone(),
        order_by: None,
        limit_clause: None,
        fetch: None,
        locks: Vec::new(),
        for_clause: None,
        settings: None,
        format_clause: None,
        pipe_operators: Vec::new(),
    };
    *query.body = SetExpr::Query(inner.into());
}

/// The result that a key counts, repeats or names. An alias has been made a position already.
fn index_of(key: &Expr, select: &Select, names: Names) -> Option<usize> {
    if let Expr::Value(position) = key {
        return position.to_string().parse::<usize>().ok()?.checked_sub(1);
    }

    let is_key = |item: &SelectItem| match (key, item) {
        (Expr::Identifier(name), SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts))) => {
            parts.last().is_some_and(|last| names.are_same(last, name))
        }
        _ => matches!(item, SelectItem::UnnamedExpr(expr) if expr == key),
    };
    placed_results(select).positions(is_key).exactly_one().ok()
}

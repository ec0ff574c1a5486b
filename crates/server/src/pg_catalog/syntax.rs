//! Reading and building pieces of a statement's tree.

use std::ops::ControlFlow;
use std::sync::LazyLock;

use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::sql::sqlparser::ast::{
    Array, DataType, Expr, Ident, ObjectName, Query, SetExpr, TableAlias, TableFactor, Value,
    visit_expressions_mut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use itertools::Itertools;

use super::state::SCHEMA;
use crate::values::Item;

fn folded(name: &Ident) -> String {
    if name.quote_style.is_some() { name.value.clone() } else { name.value.to_lowercase() }
}

pub fn last_name(name: &ObjectName) -> Option<String> {
    name.0.last()?.as_ident().map(folded)
}

/// A name that has no schema, or the catalog's.
pub fn in_catalog(name: &ObjectName) -> Option<String> {
    match &name.0[..] {
        [_] => last_name(name),
        [schema, _] if folded(schema.as_ident()?) == SCHEMA => last_name(name),
        _ => None,
    }
}

pub fn column_name(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Identifier(name) => Some(&name.value),
        Expr::CompoundIdentifier(parts) => Some(&parts.last()?.value),
        _ => None,
    }
}

/// One in a subquery is that query's own.
pub fn has_aggregate(expr: &Expr) -> bool {
    static NAMES: LazyLock<Vec<String>> = LazyLock::new(|| {
        all_default_aggregate_functions().iter().map(|own| own.name().into()).collect()
    });
    let mut copy = expr.clone();
    each_part(&mut copy, &mut |part| {
        if matches!(part, Expr::Subquery(_)) {
            *part = null();
        }
    });
    let mut is_found = false;
    each_part(&mut copy, &mut |part| {
        is_found |= matches!(part, Expr::Function(call) if last_name(&call.name).is_some_and(|own| NAMES.contains(&own)));
    });
    is_found
}

/// Inner parts come first.
fn each_part(expr: &mut Expr, change: &mut dyn FnMut(&mut Expr)) {
    let _ = visit_expressions_mut(expr, |part| {
        change(part);
        ControlFlow::<()>::Continue(())
    });
}

pub fn null() -> Expr {
    Expr::value(Value::Null)
}

pub fn text(value: impl Into<String>) -> Expr {
    Expr::value(Value::SingleQuotedString(value.into()))
}

pub fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, null())
}

pub fn array_of(items: Vec<Item>) -> Expr {
    let item = |item| match item {
        Item::Null => null(),
        Item::Text(own) => text(own),
        Item::Array(items) => array_of(items),
    };
    Expr::Array(Array { elem: items.into_iter().map(item).collect(), named: true })
}

fn parser(sql: &str) -> Option<Parser<'static>> {
    Parser::new(&GenericDialect).try_with_sql(sql).ok()
}

/// `None` unless it is a plain word.
pub fn parsed_type(name: &str) -> Option<DataType> {
    let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric());
    parser(name).filter(|_| is_word)?.parse_data_type().ok()
}

/// An expression of ours, with `values` for its `$1`, `$2` and so on.
pub fn filled<const N: usize>(template: &str, values: [Expr; N]) -> Expr {
    let mut expr = parser(template).and_then(|mut own| own.parse_expr().ok()).unwrap_or_else(null);
    each_part(&mut expr, &mut |part| {
        if let Expr::Value(literal) = part
            && let Value::Placeholder(marker) = &literal.value
            && let Some(value) = marker[1..].parse::<usize>().ok().and_then(|n| values.get(n - 1))
        {
            *part = value.clone();
        }
    });
    expr
}

pub fn call<const N: usize>(function: &str, arguments: [Expr; N]) -> Expr {
    filled(&format!("{function}({})", (1..=N).map(|n| format!("${n}")).join(", ")), arguments)
}

/// A subquery of ours, which selects from `source` in the place of its own.
pub fn subquery(template: &str, source: Query, name: TableAlias) -> Option<Expr> {
    let mut query = parser(template)?.parse_query().ok()?;
    let SetExpr::Select(select) = query.body.as_mut() else { return None };
    let TableFactor::Derived { subquery, alias, .. } = &mut select.from.first_mut()?.relation
    else {
        return None;
    };
    (**subquery, *alias) = (source, Some(name));
    Some(Expr::Subquery(query))
}

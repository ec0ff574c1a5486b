//! Results of one name, as in `SELECT d, d::text`.
//!
//! DataFusion finds a column by its name, and so refuses a second. Each further one is planned as
//! `d__copy_1`, and gets its name back at the top of the plan.

use std::ops::ControlFlow;

use datafusion::common::{Result, TableReference, plan_err};
use datafusion::logical_expr::{self, LogicalPlan};
use datafusion::sql::sqlparser::ast::{
    Expr, Ident, ObjectName, OrderByKind, Query, Select, SelectItem,
    SelectItemQualifiedWildcardKind, SetExpr, SetQuantifier, Value, WildcardAdditionalOptions,
    visit_expressions_mut,
};
use itertools::Itertools;

use super::parts::{Names, first_select, for_own_expressions, name_of};
use crate::plans::project;

pub fn copy_of(name: &str, number: usize) -> String {
    format!("{name}__copy_{number}")
}

fn original_of(copy: &str) -> Option<&str> {
    let (name, number) = copy.rsplit_once("__copy_")?;
    number.parse::<usize>().is_ok().then_some(name)
}

/// A query whose results have the names that its statement gave them, even if those repeat.
pub fn with_result_names(query: LogicalPlan) -> Result<LogicalPlan> {
    if !query.schema().fields().iter().any(|field| original_of(field.name()).is_some()) {
        return Ok(query);
    }
    let columns = query.schema().columns();
    let names = columns.iter().map(|it| original_of(&it.name).unwrap_or(&it.name)).collect_vec();
    let uses = names.iter().counts();
    let results = columns.iter().zip(&names).enumerate().map(|(position, (column, name))| {
        let value = logical_expr::Expr::Column(column.clone());
        // A name may repeat among different tables.
        let is_repeated = uses.get(name) > Some(&1);
        match is_repeated.then(|| TableReference::bare(format!("__result_{position}"))) {
            None if column.name == *name => value,
            table => value.alias_qualified(table, *name),
        }
    });
    project(query, results)
}

/// Gives the results of a statement names that differ.
pub struct Copies {
    pub names: Names,
    pub made: usize,
    /// How many `LATERAL` queries are being visited.
    pub lateral_depth: usize,
}

/// The name of a table, where it is written.
type Table = Option<String>;

/// What DataFusion's name for a result comes from. It leaves out casts and brackets.
struct Shape {
    text: String,
    /// That of each column in it.
    tables: Vec<Table>,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// A column or an alias, which other clauses may name.
    Named,
    CastColumn,
    Computed,
}

impl Shape {
    fn may_equal(&self, other: &Self) -> bool {
        let may_be_one = |(a, b): (&Option<_>, &Option<_>)| a.is_none() || b.is_none() || a == b;
        self.text == other.text && self.tables.iter().zip(&other.tables).all(may_be_one)
    }
}

impl Copies {
    /// The results of a query's own `SELECT`s. Those of its subqueries have their own turn.
    pub fn rename(&mut self, query: &mut Query) -> Result<()> {
        let mut order = query.order_by.as_ref().map(|order| &order.kind);
        let mut bodies = vec![(query.body.as_mut(), false)];
        while let Some((body, is_nameless)) = bodies.pop() {
            match body {
                SetExpr::Select(select) => self.rename_results(select, order, is_nameless)?,
                SetExpr::SetOperation { left, right, set_quantifier, .. } => {
                    use SetQuantifier::{AllByName, ByName, DistinctByName};
                    let by_name = matches!(set_quantifier, ByName | AllByName | DistinctByName);
                    order = None;
                    bodies.extend([(right.as_mut(), !by_name), (left.as_mut(), is_nameless)]);
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// A `SELECT` is nameless if an earlier one of a `UNION` names the results.
    fn rename_results(
        &mut self,
        select: &mut Select,
        order: Option<&OrderByKind>,
        is_nameless: bool,
    ) -> Result<()> {
        if select.projection.len() < 2 {
            return Ok(());
        }
        let own = select.from.iter().flat_map(|from| {
            std::iter::once(&from.relation).chain(from.joins.iter().map(|join| &join.relation))
        });
        let own = own.map(|table| name_of(table).map(|name| self.names.of(&name))).collect_vec();
        let shapes = select.projection.iter().map(|item| self.shape_of(item, &own)).collect_vec();
        let all = shapes.iter().enumerate().filter_map(|(at, shape)| Some((at, shape.as_ref()?)));
        let alike = all.clone().into_group_map_by(|(_, shape)| &shape.text);
        // There, DataFusion gives a computed result the name above it, which a column may have.
        let takes_names = is_nameless && all.clone().any(|(_, shape)| shape.kind == Kind::Named);
        let has_wildcard = shapes.iter().any(Option::is_none);
        let is_copy = |(at, shape): &(usize, &Shape)| {
            // The first that can be named keeps its name.
            let yields_to = |(other_at, other): &(usize, &Shape)| {
                let is_named = [shape, other].map(|it| it.kind == Kind::Named);
                shape.may_equal(other)
                    && (is_named[1] && other_at < at || !is_named[0] && other_at != at)
            };
            alike.get(&shape.text).is_some_and(|others| others.iter().any(yields_to))
                || takes_names && shape.kind != Kind::Named
                || has_wildcard && self.is_under_wildcard(select, &own, *at, shape)
        };
        for (at, shape) in all.filter(is_copy).collect_vec() {
            let Some(item) = select.projection.get_mut(at) else { continue };
            let (expr, name) = match &*item {
                SelectItem::ExprWithAlias { expr, alias } => {
                    self.check_order(order, expr, alias)?;
                    (expr.clone(), shape.text.clone())
                }
                SelectItem::UnnamedExpr(expr) if shape.kind == Kind::Computed => {
                    (expr.clone(), expr.to_string())
                }
                SelectItem::UnnamedExpr(expr) => (expr.clone(), shape.text.clone()),
                _ => continue,
            };
            self.made += 1;
            let alias = Ident::with_quote('"', copy_of(&name, self.made));
            *item = SelectItem::ExprWithAlias { expr, alias };
        }
        Ok(())
    }

    fn check_order(&self, order: Option<&OrderByKind>, expr: &Expr, alias: &Ident) -> Result<()> {
        let Some(OrderByKind::Expressions(keys)) = order else { return Ok(()) };
        let is_alias =
            |key: &Expr| matches!(key, Expr::Identifier(name) if self.names.are_same(name, alias));
        if !is_alias(expr) && keys.iter().any(|key| is_alias(&key.expr)) {
            return plan_err!("ORDER BY {alias} could mean two results: give its position");
        }
        Ok(())
    }

    /// `None` for a `*`. `own` has the tables of its `FROM`.
    fn shape_of(&self, item: &SelectItem, own: &[Table]) -> Option<Shape> {
        let named = |name: &Ident, table: Option<&Ident>| Shape {
            text: self.names.of(name),
            tables: vec![table.map(|table| self.names.of(table))],
            kind: Kind::Named,
        };
        match item {
            SelectItem::ExprWithAlias { alias: name, .. }
            | SelectItem::UnnamedExpr(Expr::Identifier(name)) => Some(named(name, None)),
            SelectItem::UnnamedExpr(expr @ Expr::CompoundIdentifier(path)) => {
                let column = named(path.last()?, path.iter().nth_back(1));
                // The field of a row has its whole path for a name.
                let field =
                    || Shape { text: expr.to_string(), tables: Vec::new(), kind: Kind::Computed };
                Some(if column.tables.iter().all(|it| own.contains(it)) { column } else { field() })
            }
            SelectItem::UnnamedExpr(Expr::Nested(inner)) => {
                self.shape_of(&SelectItem::UnnamedExpr(Expr::clone(inner)), own)
            }
            SelectItem::UnnamedExpr(expr) => Some(self.computed_shape(expr.clone())),
            _ => None,
        }
    }

    fn computed_shape(&self, mut expr: Expr) -> Shape {
        let (mut tables, word) = (Vec::new(), |text: String| Expr::Identifier(Ident::new(text)));
        let mut has_subquery = false;
        let _ = visit_expressions_mut(&mut expr, |part| {
            *part = match std::mem::replace(part, Expr::value(Value::Null)) {
                Expr::Nested(inner) | Expr::Cast { expr: inner, .. } => *inner,
                Expr::TypedString(typed) => Expr::Value(typed.value),
                Expr::Identifier(name) => {
                    tables.push(None);
                    word(self.names.of(&name))
                }
                Expr::CompoundIdentifier(path) => {
                    tables.push(path.iter().nth_back(1).map(|table| self.names.of(table)));
                    word(path.last().map(|name| self.names.of(name)).unwrap_or_default())
                }
                Expr::Function(mut call) => {
                    call.name = Ident::new(call.name.to_string().to_lowercase()).into();
                    Expr::Function(call)
                }
                // It has the name of its result.
                Expr::Subquery(query) => {
                    has_subquery = true;
                    match first_select(&query).and_then(|select| select.projection.first()) {
                        Some(SelectItem::ExprWithAlias { alias, .. }) => word(self.names.of(alias)),
                        other => word(other.map(ToString::to_string).unwrap_or_default()),
                    }
                }
                test @ (Expr::Exists { .. } | Expr::InSubquery { .. }) => {
                    has_subquery = true;
                    word(if matches!(test, Expr::Exists { .. }) { "EXISTS" } else { "IN" }.into())
                }
                other => other,
            };
            ControlFlow::<()>::Continue(())
        });
        if has_subquery {
            tables.clear();
        }
        let is_column = matches!(expr, Expr::Identifier(_)) && !has_subquery;
        let kind = if is_column { Kind::CastColumn } else { Kind::Computed };
        Shape { text: expr.to_string(), tables, kind }
    }

    /// Whether a `*` among the results has a column of this one's name, as far as the text shows.
    fn is_under_wildcard(&self, select: &Select, own: &[Table], at: usize, shape: &Shape) -> bool {
        let mut tables = Vec::new();
        match select.projection.get(at) {
            Some(SelectItem::ExprWithAlias { expr, .. }) => {
                for_own_expressions(&mut expr.clone(), |part| {
                    if matches!(part, Expr::Identifier(_) | Expr::CompoundIdentifier(_)) {
                        let column = self.computed_shape(part.clone());
                        tables.extend(
                            column.tables.into_iter().filter(|_| column.text == shape.text),
                        );
                    }
                });
            }
            _ if shape.kind != Kind::Computed => tables.clone_from(&shape.tables),
            _ => {}
        }
        let last = |name: &ObjectName| Some(self.names.of(name.0.last()?.as_ident()?));
        // In a `LATERAL` query, a column may be one of an earlier table.
        let is_own = |table: &Table| match table {
            Some(_) => own.contains(table),
            None => self.lateral_depth == 0,
        };
        let is_whole = |options: &WildcardAdditionalOptions| {
            options.opt_exclude.is_none() && options.opt_except.is_none()
        };
        tables.iter().filter(|table| is_own(table)).any(|table| {
            select.projection.iter().any(|item| match item {
                SelectItem::Wildcard(options) => is_whole(options),
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(name),
                    options,
                ) => is_whole(options) && (own.len() == 1 || last(name) == *table),
                _ => false,
            })
        })
    }
}

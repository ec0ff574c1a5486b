//! `USING` and `NATURAL` joins, spelled with `ON`.
//!
//! Their key is one column, which comes first and has the value of whichever side has a row.
//! DataFusion keeps both, and takes one or the other where the key is asked for.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, Result, not_impl_datafusion_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, Cte, ExcludeSelectItem, Expr, GroupByExpr, Ident, JoinConstraint,
    JoinOperator, OrderByKind, Query, Select, SelectItem, SetExpr, TableAlias, TableFactor,
    TableWithJoins, VisitMut, VisitorMut, WildcardAdditionalOptions, With,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use itertools::Itertools;

use super::parts::{Names, binary, call, first_select, for_own_expressions, name_of};

/// A first visit finds the tables whose columns the second needs to know.
pub async fn respell(
    state: &SessionState,
    names: Names,
    part: &mut (impl VisitMut + Clone),
) -> Result<()> {
    let empty = Parser::new(&GenericDialect).try_with_sql("SELECT *")?.parse_query()?;
    let (scopes, wanted, known) = Default::default();
    let mut joins = Joins { names, empty: *empty, scopes, wanted, known, aliases: 0 };
    let _ = part.clone().visit(&mut joins);
    for query in std::mem::take(&mut joins.wanted) {
        let text = query.to_string();
        let statement = Statement::Statement(ast::Statement::Query(query.into()).into());
        // A table that needs the row of an outer query cannot be planned by itself.
        let plan = state.statement_to_plan(statement).await.ok();
        let names =
            |plan: LogicalPlan| plan.schema().columns().into_iter().map(|c| c.name).collect();
        joins.known.insert(text, plan.map(names));
    }
    (joins.scopes, joins.aliases) = (Vec::new(), 0);
    part.visit(&mut joins).break_value().map_or(Ok(()), Err)
}

pub fn is_in(from: &TableWithJoins) -> bool {
    let is_nested = |table: &TableFactor| match table {
        TableFactor::NestedJoin { table_with_joins, .. } => is_in(table_with_joins),
        _ => false,
    };
    is_nested(&from.relation)
        || from.joins.iter().any(|join| {
            is_nested(&join.relation)
                || matches!(
                    constraint_of(&mut join.join_operator.clone()),
                    Some((JoinConstraint::Using(_) | JoinConstraint::Natural, _))
                )
        })
}

/// The sides whose rows a join keeps without a partner. `None` for one that gives a single side.
fn constraint_of(join: &mut JoinOperator) -> Option<(&mut JoinConstraint, [bool; 2])> {
    use JoinOperator::*;
    Some(match join {
        Join(constraint) | Inner(constraint) | CrossJoin(constraint) => {
            (constraint, [false, false])
        }
        Left(constraint) | LeftOuter(constraint) => (constraint, [true, false]),
        Right(constraint) | RightOuter(constraint) => (constraint, [false, true]),
        FullOuter(constraint) => (constraint, [true, true]),
        _ => return None,
    })
}

/// A column that `*` stands for.
#[derive(Clone)]
struct Column {
    name: String,
    value: Expr,
    is_key: bool,
}

struct Joins {
    names: Names,
    empty: Query,
    /// The `WITH` of each query that is being visited.
    scopes: Vec<Option<With>>,
    wanted: Vec<Query>,
    /// The columns of each table, by the text of a query of it.
    known: HashMap<String, Option<Vec<String>>>,
    aliases: usize,
}

impl VisitorMut for Joins {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<DataFusionError> {
        self.scopes.push(query.with.clone());
        let mut order = query.order_by.as_mut().map(|order| &mut order.kind);
        let mut bodies = vec![query.body.as_mut()];
        while let Some(body) = bodies.pop() {
            match body {
                SetExpr::Select(select) if select.from.iter().any(is_in) => {
                    if let Err(error) = self.select(select, order.take()) {
                        return ControlFlow::Break(error);
                    }
                }
                SetExpr::SetOperation { left, right, .. } => {
                    order = None;
                    bodies.extend([left.as_mut(), right.as_mut()]);
                }
                _ => {}
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<DataFusionError> {
        self.scopes.pop();
        ControlFlow::Continue(())
    }
}

impl Joins {
    /// A statement whose columns are not known is left as it is, and is refused if it matters.
    fn select(&mut self, select: &mut Select, order: Option<&mut OrderByKind>) -> Result<()> {
        let mut respelled = select.clone();
        let columns: Vec<_> = respelled.from.iter_mut().map(|f| self.joined(f)).try_collect()?;
        let Some(columns) = all_known(columns).map(|all| all.concat()) else { return Ok(()) };
        self.check_grouping_sets(&mut respelled.group_by, &columns)?;
        let item = |Column { name, value, .. }: &Column| match value {
            Expr::CompoundIdentifier(_) => SelectItem::UnnamedExpr(value.clone()),
            _ => SelectItem::ExprWithAlias { expr: value.clone(), alias: quoted(name) },
        };
        let mut items = Vec::new();
        for selected in std::mem::take(&mut respelled.projection) {
            match &selected {
                SelectItem::Wildcard(options)
                    if options.opt_ilike.is_some() || options.opt_rename.is_some() =>
                {
                    return Ok(());
                }
                SelectItem::Wildcard(options) => {
                    let kept = self.chosen(&columns, options);
                    items.extend(kept.iter().map(item));
                }
                SelectItem::UnnamedExpr(bare) if let Some(key) = self.key(bare, &columns) => {
                    items.push(item(key))
                }
                _ => items.push(selected),
            }
        }
        let is_output = |expr: &Expr| match expr {
            Expr::Identifier(name) => items.iter().any(|item| self.names.is_alias_of(item, name)),
            _ => false,
        };
        if let Some(OrderByKind::Expressions(keys)) = order {
            keys.iter_mut()
                .filter(|key| !is_output(&key.expr))
                .for_each(|key| self.qualify(key, &columns));
        }
        let from = std::mem::take(&mut respelled.from);
        respelled.projection = items;
        self.qualify(&mut respelled, &columns);
        *select = Select { from, ..respelled };
        Ok(())
    }

    /// PostgreSQL takes the key and a side's column for one key of the sets or for two, by their
    /// types, which are not known here.
    fn check_grouping_sets(&self, keys: &mut GroupByExpr, columns: &[Column]) -> Result<()> {
        let (mut has_sets, mut bare, mut qualified) = (false, Vec::new(), Vec::new());
        for_own_expressions(keys, |expr| match expr {
            Expr::Rollup(_) | Expr::Cube(_) | Expr::GroupingSets(_) => has_sets = true,
            Expr::CompoundIdentifier(parts) => {
                qualified.extend(parts.last().map(|name| self.names.of(name)))
            }
            _ => bare.extend(self.key(expr, columns)),
        });
        match bare.iter().find(|key| has_sets && qualified.contains(&key.name)) {
            Some(Column { name, .. }) => Err(not_impl_datafusion_err!(
                "grouping sets have the key '{name}' of USING beside a table's own '{name}': \
                 write each with its table"
            )),
            None => Ok(()),
        }
    }

    /// The columns of `* EXCLUDE (…) REPLACE (…)`.
    fn chosen(&self, columns: &[Column], options: &WildcardAdditionalOptions) -> Vec<Column> {
        let excluded = options.opt_exclude.iter().flat_map(|all| match all {
            ExcludeSelectItem::Single(name) => std::slice::from_ref(name),
            ExcludeSelectItem::Multiple(names) => names,
        });
        let excluded = excluded.filter_map(|name| name.0.last()?.as_ident());
        let excepted = options
            .opt_except
            .iter()
            .flat_map(|all| std::iter::once(&all.first_element).chain(&all.additional_elements));
        let dropped = excluded.chain(excepted).map(|name| self.names.of(name)).collect_vec();
        let mut kept =
            columns.iter().filter(|column| !dropped.contains(&column.name)).cloned().collect_vec();
        for new in options.opt_replace.iter().flat_map(|all| &all.items) {
            let name = self.names.of(&new.column_name);
            for column in kept.iter_mut().filter(|column| column.name == name) {
                column.value = Expr::Nested(new.expr.clone().into());
            }
        }
        kept
    }

    fn key<'c>(&self, expr: &Expr, columns: &'c [Column]) -> Option<&'c Column> {
        let Expr::Identifier(name) = expr else { return None };
        let name = self.names.of(name);
        let named = columns.iter().filter(|column| column.name == name);
        named.exactly_one().ok().filter(|column| column.is_key)
    }

    fn qualify(&self, part: &mut impl VisitMut, columns: &[Column]) {
        for_own_expressions(part, |expr| {
            if let Some(key) = self.key(expr, columns) {
                *expr = key.value.clone();
            }
        });
    }

    fn joined(&mut self, from: &mut TableWithJoins) -> Result<Option<Vec<Column>>> {
        let first = self.table(&mut from.relation)?;
        let others: Vec<_> =
            from.joins.iter_mut().map(|join| self.table(&mut join.relation)).try_collect()?;
        let Some((mut left, others)) = first.zip(all_known(others)) else { return Ok(None) };
        for (join, mut right) in from.joins.iter_mut().zip(others) {
            let Some((constraint, keeps)) = constraint_of(&mut join.join_operator) else {
                return Ok(None);
            };
            let keys: Vec<String> = match constraint {
                JoinConstraint::Using(names) => {
                    let name = |name: &ast::ObjectName| match &name.0[..] {
                        [part] if let Some(bare) = part.as_ident() => Ok(self.names.of(bare)),
                        _ => Err(not_impl_datafusion_err!(
                            "USING takes the bare name of a column, and not {name}"
                        )),
                    };
                    names.iter().map(name).try_collect()?
                }
                JoinConstraint::Natural => left
                    .iter()
                    .map(|column| column.name.clone())
                    .filter(|name| right.iter().any(|column| column.name == *name))
                    .collect(),
                _ => {
                    left.extend(right);
                    self.qualify(constraint, &left);
                    continue;
                }
            };
            let (mut merged, mut conditions) = (Vec::new(), Vec::new());
            for name in keys {
                let (a, b) = (remove(&mut left, &name)?, remove(&mut right, &name)?);
                conditions.push(binary(a.clone(), BinaryOperator::Eq, b.clone()));
                let value = match keeps {
                    [true, true] => call("coalesce", [a, b]),
                    [false, true] => b,
                    _ => a,
                };
                merged.push(Column { name, value, is_key: true });
            }
            let condition = conditions.into_iter().reduce(|a, b| binary(a, BinaryOperator::And, b));
            *constraint =
                JoinConstraint::On(condition.unwrap_or(Expr::value(ast::Value::Boolean(true))));
            left = [merged, left, right].concat();
        }
        Ok(Some(left))
    }

    fn table(&mut self, table: &mut TableFactor) -> Result<Option<Vec<Column>>> {
        match table {
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                return self.joined(table_with_joins);
            }
            TableFactor::Derived { alias: alias @ None, .. }
            | TableFactor::Table { alias: alias @ None, args: Some(_), .. } => {
                self.aliases += 1;
                let name = Ident::new(format!("__table_{}", self.aliases));
                *alias = Some(TableAlias { explicit: true, name, columns: Vec::new(), at: None });
            }
            _ => {}
        }
        let Some((name, query)) = name_of(table).zip(self.query_of(table)) else { return Ok(None) };
        let written = self.written_names(table).map(Some);
        let Some(names) = written.or_else(|| self.known.get(&query.to_string()).cloned()) else {
            self.wanted.push(query);
            return Ok(None);
        };
        let column = |column: &String| Column {
            name: column.clone(),
            value: Expr::CompoundIdentifier(vec![name.clone(), quoted(column)]),
            is_key: false,
        };
        Ok(names.map(|names| names.iter().map(column).collect()))
    }

    /// The columns of a subquery that names them all.
    fn written_names(&self, table: &TableFactor) -> Option<Vec<String>> {
        let TableFactor::Derived { subquery, alias: Some(alias), .. } = table else { return None };
        if !alias.columns.is_empty() {
            return Some(alias.columns.iter().map(|column| self.names.of(&column.name)).collect());
        }
        let name = |item: &SelectItem| match item {
            SelectItem::ExprWithAlias { alias: name, .. }
            | SelectItem::UnnamedExpr(Expr::Identifier(name)) => Some(self.names.of(name)),
            SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts)) => {
                parts.last().filter(|_| parts.len() == 2).map(|name| self.names.of(name))
            }
            _ => None,
        };
        first_select(subquery)?.projection.iter().map(name).collect()
    }

    /// `SELECT * FROM table`, after every `WITH` around it.
    fn query_of(&self, table: &TableFactor) -> Option<Query> {
        let mut query = self.empty.clone();
        let SetExpr::Select(select) = query.body.as_mut() else { return None };
        select.from = vec![TableWithJoins { relation: table.clone(), joins: Vec::new() }];
        let all = self.scopes.iter().flatten().cloned();
        query.with = all.reduce(|outer, inner| {
            let is_hidden = |query: &Cte| {
                inner.cte_tables.iter().any(|other| other.alias.name == query.alias.name)
            };
            let mut cte_tables = outer.cte_tables;
            cte_tables.retain(|query| !is_hidden(query));
            cte_tables.extend(inner.cte_tables.clone());
            With { recursive: outer.recursive || inner.recursive, cte_tables, ..inner }
        });
        // The query that is being respelled may be among them, and may not plan as it stands.
        if let (TableFactor::Table { name, args: None, .. }, Some(with)) = (table, &mut query.with)
        {
            let bare = name.0.iter().exactly_one().ok().and_then(|only| only.as_ident());
            let bare = bare.map(|only| self.names.of(only));
            let is_table = |query: &Cte| bare == Some(self.names.of(&query.alias.name));
            with.cte_tables
                .truncate(with.cte_tables.iter().rposition(is_table).map_or(0, |last| last + 1));
        }
        query.with.take_if(|with| with.cte_tables.is_empty());
        Some(query)
    }
}

fn all_known(tables: Vec<Option<Vec<Column>>>) -> Option<Vec<Vec<Column>>> {
    tables.into_iter().collect()
}

fn quoted(name: &str) -> Ident {
    Ident::with_quote('"', name)
}

/// Takes a key out of one side's columns.
fn remove(columns: &mut Vec<Column>, name: &str) -> Result<Expr> {
    let position = columns.iter().positions(|column| column.name == name).exactly_one().ok();
    match position {
        Some(position) => Ok(columns.remove(position).value),
        None => plan_err!("each side of a join with USING must have one column '{name}': write ON"),
    }
}

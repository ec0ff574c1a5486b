//! Statements that are parsed or planned wrongly, respelled before DataFusion sees them.
//!
//! A context that parses a statement itself does not come by here.

mod clauses;
mod copies;
mod order;
mod parts;
mod using;

use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::execution::SessionState;
use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement};
use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, Distinct, Expr, Function, FunctionArguments, GroupByExpr, Ident,
    NamedWindowDefinition, NamedWindowExpr, OrderByKind, Query, Select, SelectItem, SetExpr,
    TableFactor, TableWithJoins, UnaryOperator, Value, VisitMut, VisitorMut, WindowSpec,
    WindowType,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use itertools::Itertools;

use self::copies::Copies;
pub use self::copies::{copy_of, with_result_names};
pub use self::parts::{Names, call, for_own_expressions};
use self::parts::{binary, first_select, number, placed_results};
use super::arrows::bind_tightly;
use super::types::EQUALS_ANY;

pub async fn respell(state: &SessionState, statement: &mut Statement) -> Result<()> {
    match statement {
        Statement::Statement(inner) => respell_part(state, inner).await,
        Statement::Explain(explain) => Box::pin(respell(state, &mut explain.statement)).await,
        Statement::CopyTo(CopyToStatement { source: CopyToSource::Query(query), .. }) => {
            respell_part(state, query).await
        }
        _ => Ok(()),
    }
}

async fn respell_part(state: &SessionState, part: &mut (impl VisitMut + Clone)) -> Result<()> {
    let names = Names { folds_case: state.config_options().sql_parser.enable_ident_normalization };
    let copies = Copies { names, made: 0, lateral_depth: 0 };
    let mut spellings = Spellings { names, copies, has_using: false, ambiguous: None };
    if let ControlFlow::Break(error) = part.visit(&mut spellings) {
        return Err(error);
    }
    if let Some(name) = spellings.ambiguous {
        return plan_err!(
            "{name} in an expression of ORDER BY is both a column and an alias: rename the alias"
        );
    }
    if spellings.has_using { using::respell(state, names, part).await } else { Ok(()) }
}

struct Spellings {
    names: Names,
    copies: Copies,
    has_using: bool,
    ambiguous: Option<Ident>,
}

type Visited = ControlFlow<DataFusionError>;

fn visited(outcome: Result<()>) -> Visited {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

impl VisitorMut for Spellings {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> Visited {
        visited(clauses::fetch_as_limit(query).and_then(|()| self.copies.rename(query)))
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> Visited {
        visited(clauses::modifier_as_grouping_sets(select))?;
        visited(clauses::lateral_views_as_joins(select))
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> Visited {
        self.copies.lateral_depth += usize::from(is_lateral_query(table));
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, table: &mut TableFactor) -> Visited {
        self.copies.lateral_depth -= usize::from(is_lateral_query(table));
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> Visited {
        bind_tightly(expr);
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> Visited {
        let respelled = match expr {
            Expr::AtTimeZone { timestamp, time_zone } => {
                call("timezone", [take(time_zone), take(timestamp)])
            }
            Expr::IsDistinctFrom(..) | Expr::IsNotDistinctFrom(..) => {
                with_narrow_operand(take(expr))
            }
            Expr::InSubquery { expr: row, subquery, .. } if let Some(width) = width_of(row) => {
                with_one_column(subquery, width);
                return ControlFlow::Continue(());
            }
            // In `(address).city` and `places[1].city`, DataFusion wants the field as a string.
            Expr::CompoundFieldAccess { root, access_chain } => {
                let is_name = matches!(**root, Expr::Identifier(_) | Expr::CompoundIdentifier(_));
                let continues_name = |step: &&mut _| is_name && matches!(step, AccessExpr::Dot(_));
                for step in access_chain.iter_mut().skip_while(continues_name) {
                    if let AccessExpr::Dot(Expr::Identifier(field)) = step {
                        let name = Value::SingleQuotedString(self.names.of(field));
                        *step = AccessExpr::Dot(Expr::value(name));
                    }
                }
                return ControlFlow::Continue(());
            }
            // DataFusion takes a row in brackets only if it begins with a name or a literal.
            Expr::Tuple(fields)
                if !matches!(
                    fields.first(),
                    None | Some(Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Value(_))
                ) =>
            {
                call("struct", std::mem::take(fields))
            }
            // DataFusion would negate only the first part of `'1 day 2 hours'`.
            Expr::UnaryOp { op: UnaryOperator::Minus, expr: interval }
                if matches!(**interval, Expr::Interval(_)) =>
            {
                **interval = Expr::Nested(take(interval).into());
                return ControlFlow::Continue(());
            }
            // A row number is unsigned.
            Expr::UnaryOp { op: UnaryOperator::Minus, expr: rank } if is_row_number(rank) => {
                binary(number(0), BinaryOperator::Minus, take(rank))
            }
            // DataFusion refuses `=` between a decimal and an array's floats.
            Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. }
                if !matches!(**right, Expr::Subquery(_)) =>
            {
                call(EQUALS_ANY, [take(right), take(left)])
            }
            Expr::BinaryOp { op: BinaryOperator::And, .. } => with_or_outermost(take(expr)),
            Expr::UnaryOp { op: UnaryOperator::Not, expr: operand } if is_junction(operand) => {
                let op = UnaryOperator::Not;
                on_first_term(take(operand), |term| Expr::UnaryOp { op, expr: term.into() })
            }
            _ => return ControlFlow::Continue(()),
        };
        *expr = respelled;
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> Visited {
        self.has_using |= select.from.iter().any(using::is_in);
        if !select.named_window.is_empty() {
            let windows = select.named_window.clone();
            for_own_expressions(select, |expr| self.resolve_window(expr, &windows));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> Visited {
        if let (SetExpr::Select(select), Some(OrderByKind::Expressions(keys))) =
            (query.body.as_ref(), query.order_by.as_mut().map(|order| &mut order.kind))
        {
            for key in keys {
                if let Some(position) = self.position_of(&key.expr, select) {
                    key.expr = number(position);
                }
                if matches!(key.expr, Expr::Identifier(_)) {
                    continue;
                }
                for_own_expressions(&mut key.expr, |expr| {
                    self.resolve_window(expr, &select.named_window);
                    self.check_sort_key(expr, select);
                });
            }
        }
        order::sort_outside(query, self.names);
        ControlFlow::Continue(())
    }
}

impl Spellings {
    /// DataFusion ignores `w` in `OVER (w ORDER BY …)`.
    fn resolve_window(&self, expr: &mut Expr, windows: &[NamedWindowDefinition]) {
        let Expr::Function(Function { over: Some(over), .. }) = expr else { return };
        let named = |name: &Ident| WindowSpec {
            window_name: Some(name.clone()),
            partition_by: Vec::new(),
            order_by: Vec::new(),
            window_frame: None,
        };
        let mut own = match over {
            WindowType::WindowSpec(own) => own.clone(),
            WindowType::NamedWindow(name) => named(name),
        };
        // A window can only build on one that comes before it.
        for NamedWindowDefinition(name, base) in windows.iter().rev() {
            if own.window_name.as_ref().is_some_and(|wanted| self.names.are_same(wanted, name)) {
                let base = match base {
                    NamedWindowExpr::WindowSpec(base) => base.clone(),
                    NamedWindowExpr::NamedWindow(name) => named(name),
                };
                own = WindowSpec {
                    window_name: base.window_name,
                    partition_by: [base.partition_by, own.partition_by].concat(),
                    order_by: [base.order_by, own.order_by].concat(),
                    window_frame: own.window_frame.or(base.window_frame),
                };
            }
        }
        // DataFusion reports a name that is not defined.
        *over =
            own.window_name.clone().map_or(WindowType::WindowSpec(own), WindowType::NamedWindow);
    }

    /// The result that a key of `ORDER BY` names or repeats. Where two tables have a column of an
    /// alias's name, DataFusion sorts by an outer query's, and in `sum(n) AS n … ORDER BY sum(n)` by
    /// a sum of the alias.
    fn position_of(&self, key: &Expr, select: &Select) -> Option<usize> {
        let is_key = |item: &SelectItem| match key {
            Expr::Identifier(name) => self.names.is_alias_of(item, name),
            Expr::Value(_) => false,
            _ => matches!(item, SelectItem::ExprWithAlias { expr, .. } if expr == key),
        };
        let position = placed_results(select).position(is_key)?;
        (!matches!(select.distinct, Some(Distinct::On(_)))).then_some(position + 1)
    }

    /// In `SELECT -k AS k … ORDER BY k + 1`, PostgreSQL takes the column and DataFusion the alias.
    fn check_sort_key(&mut self, expr: &Expr, select: &Select) {
        let Expr::Identifier(name) = expr else { return };
        let is_name = |other: &Ident| self.names.are_same(other, name);
        let is_column = |part: &Expr| match part {
            Expr::Identifier(bare) => is_name(bare),
            Expr::CompoundIdentifier(parts) => parts.last().is_some_and(is_name),
            _ => false,
        };
        let hides_column = |item: &SelectItem| match item {
            SelectItem::ExprWithAlias { expr, alias } if is_name(alias) && !is_column(expr) => {
                let mut is_used = false;
                for_own_expressions(&mut expr.clone(), |part| is_used |= is_column(part));
                is_used
            }
            _ => false,
        };
        // A grouping leaves only its keys.
        let is_left = matches!(
            &select.group_by,
            GroupByExpr::Expressions(keys, _) if keys.is_empty() || keys.iter().any(is_column)
        );
        if is_left && select.projection.iter().any(hides_column) {
            self.ambiguous = Some(name.clone());
        }
    }
}

fn is_lateral_query(table: &TableFactor) -> bool {
    matches!(table, TableFactor::Derived { lateral: true, .. })
}

fn is_row_number(expr: &Expr) -> bool {
    let is_numbering = |name: String| {
        ["row_number", "rank", "dense_rank", "ntile"].contains(&name.to_lowercase().as_str())
    };
    matches!(expr, Expr::Function(call) if is_numbering(call.name.to_string()))
}

/// How many fields a row has that is written out.
fn width_of(row: &Expr) -> Option<usize> {
    match row {
        Expr::Tuple(fields) => Some(fields.len()),
        Expr::Function(Function { name, args: FunctionArguments::List(fields), .. }) => {
            let name = name.to_string().to_lowercase();
            matches!(name.as_str(), "struct" | "row").then_some(fields.args.len())
        }
        _ => None,
    }
}

/// DataFusion wants one column in the subquery of `(a, b) IN (…)`, which a row can be.
fn with_one_column(query: &mut Query, wanted: usize) {
    let listed = first_select(query).filter(|it| placed_results(it).count() == it.projection.len());
    let width = listed.map_or(wanted, |select| select.projection.len());
    let fields = (0..width).map(|n| format!("__field_{n}")).join(", ");
    let text = format!("SELECT ({fields}) FROM (SELECT 1) AS __rows ({fields})");
    if width > 1
        && let Ok(mut outer) = Parser::new(&GenericDialect)
            .try_with_sql(&text)
            .and_then(|mut parser| parser.parse_query())
        && let SetExpr::Select(select) = outer.body.as_mut()
        && let [TableWithJoins { relation: TableFactor::Derived { subquery, .. }, .. }] =
            &mut select.from[..]
    {
        std::mem::swap(query, subquery);
        *query = *outer;
    }
}

/// The parser reads `a IS DISTINCT FROM b AND c` as if `b AND c` were in brackets.
fn with_narrow_operand(expr: Expr) -> Expr {
    // A plan shows no brackets, and `refusals` would take these for missing.
    let operand = |term: Expr| match term {
        Expr::Nested(_) if is_junction(without_brackets(&term)) => {
            Box::new(binary(term, BinaryOperator::Eq, Expr::value(Value::Boolean(true))))
        }
        _ => Box::new(term),
    };
    match expr {
        Expr::IsDistinctFrom(left, right) => {
            on_first_term(*right, |term| Expr::IsDistinctFrom(left, operand(term)))
        }
        Expr::IsNotDistinctFrom(left, right) => {
            on_first_term(*right, |term| Expr::IsNotDistinctFrom(left, operand(term)))
        }
        other => other,
    }
}

fn without_brackets(mut expr: &Expr) -> &Expr {
    while let Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}

fn is_junction(expr: &Expr) -> bool {
    matches!(expr, Expr::BinaryOp { op: BinaryOperator::And | BinaryOperator::Or, .. })
}

fn on_first_term(mut terms: Expr, apply: impl FnOnce(Expr) -> Expr) -> Expr {
    let mut first = &mut terms;
    while is_junction(first) {
        let Expr::BinaryOp { left, .. } = first else { break };
        first = left;
    }
    *first = apply(take(first));
    terms
}

/// After that, `a AND b OR c` may have an `OR` without brackets under its `AND`.
fn with_or_outermost(expr: Expr) -> Expr {
    match expr {
        Expr::BinaryOp { left, op: BinaryOperator::And, right }
            if matches!(*right, Expr::BinaryOp { op: BinaryOperator::Or, .. }) =>
        {
            on_first_term(*right, |term| binary(*left, BinaryOperator::And, term))
        }
        other => other,
    }
}

fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}

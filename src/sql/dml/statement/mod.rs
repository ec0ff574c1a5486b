//! From the syntax of a write to DataFusion's plan of one.
//!
//! DataFusion's planner lacks most clauses of a write, and gets some of the others wrong. But it
//! plans any `SELECT`, so a write's expressions are planned in one, and then put in their places.

mod assignments;
mod copy_from;
mod edits;
mod from_file;
mod insert;
mod merge;
mod partitions;
mod target;
mod upsert;

use std::sync::Arc;

use datafusion::common::display::{PlanType, ToStringifiedPlan};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{
    Analyze, Explain, Expr, LogicalPlan, Prepare, Projection, Statement as PlanStatement,
};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, SetExpr};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use headwater_base::{Error, Result};

pub use self::copy_from::plan_copy;
use crate::provider::Lookups;
use crate::sql::Session;
use crate::sql::corrections::{Names, respell};
use crate::sql::parser::{check_copies, check_plan};

/// Plans any statement that DataFusion parses. `label` is what the history calls it, if it is a
/// write that stands for another statement.
pub async fn plan_statement(
    session: &Session,
    state: &SessionState,
    mut statement: Statement,
    label: Option<&'static str>,
) -> Result<LogicalPlan> {
    let mut planning = Planning { session, state, parameter_types: Vec::new(), with: None, label };
    let Some(write) = planning.take_write(&mut statement)? else {
        return plan_query(state, statement).await;
    };
    let write = Arc::new(Lookups::default()).during(Box::pin(planning.write(write))).await?;
    if matches!(&statement, Statement::Statement(bare) if matches!(**bare, ast::Statement::Query(_)))
    {
        return Ok(write);
    }
    Ok(around(state.statement_to_plan(statement).await?, write))
}

/// Plans a statement as DataFusion would, but for our corrections.
pub async fn plan_query(state: &SessionState, mut statement: Statement) -> Result<LogicalPlan> {
    check_copies(&statement)?;
    respell(state, &mut statement).await?;
    let plan = state.statement_to_plan(statement).await?;
    check_plan(&plan)?;
    Ok(plan)
}

/// Puts a write under the `EXPLAIN` or `PREPARE` that it was taken from.
fn around(outer: LogicalPlan, write: LogicalPlan) -> LogicalPlan {
    let inner = |plan, write| Arc::new(around(Arc::unwrap_or_clone(plan), write));
    match outer {
        LogicalPlan::Statement(PlanStatement::Prepare(prepare)) => {
            let input = inner(prepare.input, write);
            LogicalPlan::Statement(PlanStatement::Prepare(Prepare { input, ..prepare }))
        }
        LogicalPlan::Analyze(analyze) => {
            LogicalPlan::Analyze(Analyze { input: inner(analyze.input, write), ..analyze })
        }
        LogicalPlan::Explain(explain) => {
            let plan = inner(explain.plan, write);
            let stringified_plans = vec![plan.to_stringified(PlanType::InitialLogicalPlan)];
            LogicalPlan::Explain(Explain { plan, stringified_plans, ..explain })
        }
        _ => write,
    }
}

/// What stands around a write.
struct Planning<'a> {
    session: &'a Session,
    state: &'a SessionState,
    parameter_types: Vec<ast::DataType>,
    with: Option<ast::With>,
    label: Option<&'static str>,
}

/// The expressions of a write, gathered to be planned together.
#[derive(Default)]
struct Slots(Vec<ast::SelectItem>);

impl Slots {
    /// Returns where the planned expression will be.
    fn add(&mut self, expr: ast::Expr) -> usize {
        let alias = ast::Ident::new(format!("__slot_{}", self.0.len()));
        self.0.push(ast::SelectItem::ExprWithAlias { expr, alias });
        self.0.len() - 1
    }
}

impl Planning<'_> {
    /// Takes out the statement's write, if it has one, and leaves a query in its place.
    fn take_write(&mut self, statement: &mut Statement) -> Result<Option<ast::Statement>> {
        use ast::Statement::{Delete, Insert, Merge, Prepare, Query, Truncate, Update};
        let place = match statement {
            Statement::Explain(explain) => return self.take_write(&mut explain.statement),
            Statement::Statement(inner) => inner.as_mut(),
            _ => return Ok(None),
        };
        let place = match place {
            Prepare { data_types, statement, .. } => {
                self.parameter_types.clone_from(data_types);
                statement
            }
            other => other,
        };
        let is_write = match &*place {
            Query(query) => matches!(
                *query.body,
                SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_)
            ),
            other => matches!(other, Insert(_) | Update(_) | Delete(_) | Merge(_) | Truncate(_)),
        };
        if !is_write {
            return Ok(None);
        }
        let query = match std::mem::replace(place, Query(parsed("SELECT 1")?)) {
            Query(query) => query,
            write => return Ok(Some(write)),
        };
        refuse(
            query.order_by.is_some() || query.limit_clause.is_some(),
            "ORDER BY or LIMIT after a write",
        )?;
        self.with = query.with;
        Ok(match *query.body {
            SetExpr::Insert(write)
            | SetExpr::Update(write)
            | SetExpr::Delete(write)
            | SetExpr::Merge(write) => Some(write),
            _ => None,
        })
    }

    async fn write(&self, write: ast::Statement) -> Result<LogicalPlan> {
        match write {
            ast::Statement::Insert(insert) => self.insert(insert).await,
            ast::Statement::Update(update) => self.update(update).await,
            ast::Statement::Delete(delete) => self.delete(delete).await,
            ast::Statement::Merge(merge) => self.merge(merge).await,
            ast::Statement::Truncate(truncate) => self.truncate(truncate).await,
            other => self.plan(other).await,
        }
    }

    fn names(&self) -> Names {
        Names { folds_case: self.state.config_options().sql_parser.enable_ident_normalization }
    }

    async fn plan(&self, mut statement: ast::Statement) -> Result<LogicalPlan> {
        if !self.parameter_types.is_empty() {
            let (name, data_types) = (ast::Ident::new("write"), self.parameter_types.clone());
            statement = ast::Statement::Prepare { name, data_types, statement: statement.into() };
        }
        Ok(match plan_query(self.state, Statement::Statement(statement.into())).await? {
            LogicalPlan::Statement(PlanStatement::Prepare(prepare)) => {
                Arc::unwrap_or_clone(prepare.input)
            }
            plan => plan,
        })
    }

    /// Plans a query that sees the write's `WITH`.
    async fn query(&self, mut query: Box<ast::Query>) -> Result<LogicalPlan> {
        if let Some(with) = &self.with {
            if query.with.is_some() {
                query = ast::Query { body: SetExpr::Query(query).into(), ..*parsed("SELECT 1")? }
                    .into();
            }
            query.with = Some(with.clone());
        }
        self.plan(ast::Statement::Query(query)).await
    }

    /// Plans `SELECT items FROM tables WHERE condition`, which may work on single rows only.
    async fn select(
        &self,
        items: Vec<ast::SelectItem>,
        from: Vec<ast::TableWithJoins>,
        selection: Option<ast::Expr>,
    ) -> Result<Projection> {
        let mut query = parsed("SELECT 1")?;
        if let SetExpr::Select(select) = query.body.as_mut() {
            (select.from, select.selection) = (from, selection);
            if !items.is_empty() {
                select.projection = items;
            }
        }
        use LogicalPlan::{Aggregate, Unnest, Window};
        match self.query(query).await? {
            LogicalPlan::Projection(rows)
                if !matches!(*rows.input, Aggregate(_) | Window(_) | Unnest(_)) =>
            {
                Ok(rows)
            }
            _ => Err(Error::invalid(
                "a write's values and conditions cannot have an aggregate, a window or unnest: \
                 put that in a subquery",
            )),
        }
    }

    /// The planned expressions, and the rows that they are over.
    async fn fill(
        &self,
        slots: Slots,
        from: Vec<ast::TableWithJoins>,
        selection: Option<ast::Expr>,
    ) -> Result<(Vec<Expr>, LogicalPlan)> {
        let Projection { expr, input, .. } = self.select(slots.0, from, selection).await?;
        Ok((expr.into_iter().map(Expr::unalias).collect(), Arc::unwrap_or_clone(input)))
    }
}

fn parsed(query: &str) -> Result<Box<ast::Query>> {
    Ok(Parser::new(&GenericDialect).try_with_sql(query)?.parse_query()?)
}

/// A clause that is dropped in silence could change other rows than were meant.
fn refuse(is_present: bool, clause: &str) -> Result<()> {
    match is_present {
        true => Err(Error::unsupported(format!("{clause} is not supported: leave it out"))),
        false => Ok(()),
    }
}

//! [`Prepared`]: a statement as a server runs it, often and with other values each time.
//!
//! A value always means what a literal would, so most statements are planned for each run. A lookup
//! by key and an insert of values keep a shortcut instead, which gives up whenever it is in doubt.

mod describe;
mod executed;
mod insert;
mod lookup;
mod parameter_types;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, WriteOp};
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt};
use headwater_base::Result;
use parking_lot::Mutex;

pub use self::executed::Executed;
use self::insert::Insert;
use self::lookup::Lookup;
use super::parser::{Command, Parameter, Parameters, Statement};
use super::run::Ran;
use super::{Session, dml};

/// Changes statements that are in another dialect, before they are planned.
#[async_trait]
pub trait Rewriter: Send + Sync {
    /// It is given the queries and writes that DataFusion's parser reads, with their values.
    async fn rewrite(&self, statement: &mut ast::Statement) -> Result<()>;
}

/// One statement of one session, from [`Headwater::prepare`](crate::Headwater::prepare).
#[derive(derive_more::Debug)]
#[debug("Prepared({})", command.tag)]
pub struct Prepared {
    session: Session,
    sql: String,
    command: Command,
    rewriter: Option<Arc<dyn Rewriter>>,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    has_run: bool,
    /// The session's meanings when a shortcut was last looked for.
    meanings: Option<u64>,
    shortcut: Option<Shortcut>,
}

#[derive(Clone)]
enum Shortcut {
    Lookup(Arc<Lookup>),
    Insert(Arc<Insert>),
}

impl Prepared {
    pub(crate) fn new(session: Session, sql: String) -> Result<Self> {
        let command = Command::of(&sql)?;
        Ok(Self { session, sql, command, rewriter: None, kept: Mutex::default() })
    }

    /// Has `rewriter` see the statement each time that it is planned.
    #[must_use]
    pub fn with_rewriter(self, rewriter: Arc<dyn Rewriter>) -> Self {
        Self { rewriter: Some(rewriter), ..self }
    }

    /// What PostgreSQL calls such a statement, as `SELECT` or `CREATE TABLE`.
    pub fn command(&self) -> &str {
        &self.command.tag
    }

    /// The highest `n` of its `$n`.
    pub fn parameter_count(&self) -> usize {
        self.command.has_parameter.len()
    }

    /// The type of each parameter, where what stands around it tells.
    pub async fn parameter_types(&self) -> Vec<Option<DataType>> {
        let mut types = vec![None; self.parameter_count()];
        if !types.is_empty()
            && let Ok(Some(plan)) = self.plan_with_markers(|_| {}).await
        {
            parameter_types::infer(&plan, &mut types);
        }
        types
    }

    /// The columns that it would give for values of these types, unless it gives no rows. It
    /// changes nothing.
    pub async fn describe(&self, values: &[Parameter]) -> Result<Option<SchemaRef>> {
        let state = self.session.context.state();
        let statement = self.parse(self.parameters(values).as_ref(), &state).await?;
        Box::pin(describe::columns(&self.session, &state, statement)).await
    }

    /// Runs it if that takes no planning, and so no more than a lookup or a small insert takes.
    pub async fn execute_quickly(&self, values: &[Parameter]) -> Result<Option<Executed>> {
        let shortcut = {
            let kept = self.kept.lock();
            kept.shortcut.clone().filter(|_| kept.meanings == Some(self.session.catalog.meanings()))
        };
        let Some(shortcut) = shortcut else { return Ok(None) };
        let step = self.session.catalog.transaction().map(|open| open.step());
        let outcome = match shortcut {
            Shortcut::Lookup(lookup) => lookup.run(values).await,
            Shortcut::Insert(insert) => insert.run(values).await,
        };
        let outcome = match outcome {
            Err(_) if self.commits_for_another().await? => return Ok(None),
            outcome => outcome?,
        };
        step.into_iter().for_each(|step| step.succeed());
        if outcome.is_none() {
            *self.kept.lock() = Kept::default();
        }
        Ok(outcome)
    }

    /// Runs it with a value for each `$n`.
    pub async fn execute(&self, values: &[Parameter]) -> Result<Executed> {
        if let Some(executed) = self.execute_quickly(values).await? {
            return Ok(executed);
        }
        let parameters = self.parameters(values);
        let run = || self.session.start(|state| self.parse(parameters.as_ref(), state));
        let ran = match run().await {
            Err(_) if self.commits_for_another().await? => run().await?,
            ran => ran?,
        };
        self.keep_shortcut().await;
        Ok(match ran {
            Ran::Counted(WriteOp::Truncate, _) | Ran::Done => Executed::Done,
            Ran::Counted(op, count) => Executed::Counted(self.tag_of(&op), count.unwrap_or(0)),
            Ran::Rows(frame)
                if frame.schema().fields().is_empty() && self.command() != "SELECT" =>
            {
                Executed::Done
            }
            Ran::Rows(frame) => {
                let schema = Arc::clone(frame.schema().inner());
                Executed::Rows(schema, frame.execute_stream().await?.err_into().boxed())
            }
        })
    }

    /// Commits an implicit transaction that the statement could not join, and begins another.
    async fn commits_for_another(&self) -> Result<bool> {
        if !self.session.catalog.transaction().is_some_and(|open| open.take_refusal()) {
            return Ok(false);
        }
        self.session.end_transaction(true).await?;
        self.session.begin_implicit();
        Ok(true)
    }

    fn tag_of(&self, op: &WriteOp) -> &'static str {
        // `ON CONFLICT` and `UPDATE … FROM` are planned as a `MERGE`.
        let written = ["INSERT", "UPDATE", "DELETE"].into_iter().find(|tag| *tag == self.command());
        written.unwrap_or(match op {
            WriteOp::Update => "UPDATE",
            WriteOp::Delete => "DELETE",
            WriteOp::MergeInto(_) => "MERGE",
            _ => "INSERT",
        })
    }

    fn parameters(&self, values: &[Parameter]) -> Option<Parameters> {
        let used = &values[..values.len().min(self.parameter_count())];
        (!used.is_empty()).then(|| Parameters::Positional(used.to_vec()))
    }

    fn parse<'a>(
        &'a self,
        parameters: Option<&Parameters>,
        state: &SessionState,
    ) -> BoxFuture<'a, Result<Statement>> {
        let parsed = self.session.parse(&self.sql, parameters, state);
        async move {
            let mut statement = parsed?;
            if let Some((rewriter, inner)) = self.rewriter.as_ref().zip(syntax_of(&mut statement)) {
                rewriter.rewrite(inner).await?;
            }
            Ok(statement)
        }
        .boxed()
    }

    /// The plan that still has its `$n`, after `change` has seen the statement.
    async fn plan_with_markers(
        &self,
        change: impl FnOnce(&mut ast::Statement),
    ) -> Result<Option<LogicalPlan>> {
        let state = self.session.context.state();
        let mut statement = self.parse(None, &state).await?;
        syntax_of(&mut statement).map(change);
        let Statement::DataFusion(statement) = statement else { return Ok(None) };
        Box::pin(dml::plan_statement(&self.session, &state, statement, None)).await.map(Some)
    }

    /// A statement that runs once is not planned a second time for nothing.
    async fn keep_shortcut(&self) {
        let meanings = Some(self.session.catalog.meanings());
        let is_due = {
            let mut kept = self.kept.lock();
            std::mem::replace(&mut kept.has_run, true) && kept.meanings != meanings
        };
        if is_due && matches!(self.command(), "SELECT" | "INSERT") {
            let shortcut = self.find_shortcut().await.ok().flatten();
            *self.kept.lock() = Kept { has_run: true, meanings, shortcut };
        }
    }

    async fn find_shortcut(&self) -> Result<Option<Shortcut>> {
        let mut conflict = None;
        let take_conflict = |statement: &mut ast::Statement| {
            if let ast::Statement::Insert(insert) = statement {
                conflict = insert.on.take();
            }
        };
        let Some(plan) = self.plan_with_markers(take_conflict).await? else { return Ok(None) };
        Ok(match &plan {
            LogicalPlan::Dml(write) => Insert::of(&self.session, write, conflict)
                .await?
                .map(Arc::new)
                .map(Shortcut::Insert),
            _ => Lookup::of(plan)?.map(Arc::new).map(Shortcut::Lookup),
        })
    }
}

fn syntax_of(statement: &mut Statement) -> Option<&mut ast::Statement> {
    let Statement::DataFusion(statement) = statement else { return None };
    let mut statement = statement;
    loop {
        match statement {
            DataFusionStatement::Explain(explain) => statement = &mut explain.statement,
            DataFusionStatement::Statement(inner) => return Some(inner),
            _ => return None,
        }
    }
}

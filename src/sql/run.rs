//! Runs one statement: ours here, and all others through DataFusion.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::datasource::MemTable;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{
    DdlStatement, LogicalPlan, LogicalPlanBuilder, ResetVariable, SetVariable,
    Statement as PlanStatement, WriteOp,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::DataFrame;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast;
use futures::FutureExt;
use futures::future::{self, BoxFuture};
use headwater_base::{Error, Result};
use tracing::Instrument;

use super::parser::{self, Parameters, Statement};
use super::{Session, corrections, ddl, dml, procedures, restrictions};
use crate::exec::{OpenTransaction, Outcome, count_batch};
use crate::plans::{numbered, scan_as};
use crate::provider::Deferred;

/// What came of a statement.
pub enum Ran {
    Done,
    /// How many rows a write has affected, if it knows.
    Counted(WriteOp, Option<u64>),
    Rows(Box<DataFrame>),
}

impl Session {
    pub fn run<'a>(
        &'a self,
        sql: &'a str,
        parameters: Option<&'a Parameters>,
    ) -> BoxFuture<'a, Result<DataFrame>> {
        let ran =
            self.start(move |state| future::ready(self.parse(sql, parameters, state)).boxed());
        ran.map(|ran| self.frame_of(ran?)).boxed()
    }

    pub fn run_parsed(&self, statement: DataFusionStatement) -> BoxFuture<'_, Result<DataFrame>> {
        let ran = self.start(|state| {
            let adopted =
                parser::adopt(statement, state.config_options(), &|expr| self.constant(expr));
            future::ready(adopted).boxed()
        });
        ran.map(|ran| self.frame_of(ran?)).boxed()
    }

    pub(super) fn parse(
        &self,
        sql: &str,
        parameters: Option<&Parameters>,
        state: &SessionState,
    ) -> Result<Statement> {
        parser::parse(sql, parameters, state.config_options(), &|expr| self.constant(expr))
    }

    pub(super) fn start<'a>(
        &'a self,
        parse: impl FnOnce(&SessionState) -> BoxFuture<'a, Result<Statement>> + Send + 'a,
    ) -> BoxFuture<'a, Result<Ran>> {
        // The text is left out, since it may hold a secret.
        let span = tracing::info_span!("statement", session = self.context.session_id());
        let run = async move {
            let (state, open) = (self.context.state(), self.catalog.transaction());
            let step = open.as_ref().map(OpenTransaction::step);
            let statement = parse(&state).await?;
            if let Some(open) = open.filter(|_| !matches!(statement, Statement::Transaction(_))) {
                open.check_usable()?;
            }
            let ran = self.run_statement(state, statement).await?;
            step.into_iter().for_each(|step| step.succeed());
            Ok(ran)
        };
        run.instrument(span).boxed()
    }

    async fn run_statement(&self, state: SessionState, statement: Statement) -> Result<Ran> {
        let (plan, has_types) = match statement {
            Statement::Transaction(control) => {
                Box::pin(self.control(control)).await?;
                return Ok(Ran::Done);
            }
            Statement::Ddl(statement) => {
                let rows = Box::pin(ddl::run(self, statement)).await;
                self.catalog.note_new_meanings();
                return rows?.map_or(Ok(Ran::Done), |rows| self.rows_of(rows));
            }
            Statement::Call(call) => {
                return self.rows_of(procedures::run(self, call).await?);
            }
            Statement::CopyFrom(copy) => {
                restrictions::check_files(self.warehouse())?;
                (Box::pin(dml::plan_copy(self, &state, copy)).await?, false)
            }
            Statement::DropPartitions(truncate) => {
                (dml::plan_statement(self, &state, truncate, Some("DROP PARTITION")).await?, false)
            }
            Statement::DataFusion(statement) => {
                let has_types = declares_types(&statement);
                (dml::plan_statement(self, &state, statement, None).await?, has_types)
            }
        };
        restrictions::check_statement(self.warehouse(), &plan)?;
        if matches!(
            plan,
            LogicalPlan::Ddl(_)
                | LogicalPlan::Statement(
                    PlanStatement::SetVariable(_) | PlanStatement::ResetVariable(_)
                )
        ) {
            self.catalog.note_new_meanings();
        }
        let frame = match plan {
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(_)) => {
                return Err(Error::unsupported(
                    "this would make a table in memory only: use CREATE TABLE … AS SELECT",
                ));
            }
            LogicalPlan::Ddl(DdlStatement::CreateExternalTable(ref table))
                if table.or_replace && self.is_stored(&table.name).await? =>
            {
                return Err(Error::unsupported(format!(
                    "an external table cannot replace {}, which the warehouse keeps: DROP it first",
                    table.name
                )));
            }
            LogicalPlan::Ddl(_) => self.context.execute_logical_plan(plan).await?,
            LogicalPlan::Statement(
                PlanStatement::SetVariable(SetVariable { variable, .. })
                | PlanStatement::ResetVariable(ResetVariable { variable }),
            ) if variable.starts_with("datafusion.runtime.") && !self.owns_runtime => {
                return Err(Error::invalid(format!(
                    "all sessions share {variable}: set it in the one that opened the warehouse"
                )));
            }
            LogicalPlan::Statement(statement) => {
                let statement = corrections::with_exact_parameters(statement, has_types, &state)?;
                self.context.execute_logical_plan(LogicalPlan::Statement(statement)).await?
            }
            plan => DataFrame::new(state, plan),
        };
        Ok(match self.finish(frame).await? {
            Ran::Rows(frame) => {
                let (state, plan) = frame.into_parts();
                rows(state, corrections::with_result_names(plan)?)
            }
            other => other,
        })
    }

    /// A change that waited for `collect` would be lost by a caller who has no use for its result.
    pub(super) async fn finish(&self, frame: DataFrame) -> Result<Ran> {
        let plan = frame.logical_plan();
        let has_own_columns = matches!(
            plan,
            LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) | LogicalPlan::Copy(_)
        );
        if has_own_columns || !plan.get_parameter_names()?.is_empty() {
            return Ok(Ran::Rows(frame.into()));
        }
        let (state, plan) = frame.into_parts();
        if let Some(write) = dml::prepare(&state, &plan).await? {
            let schema = write.schema();
            // Only a server has so many sessions that it pays.
            let shares = self.warehouse().resources.access.is_some() && dml::is_plain_insert(&plan);
            let outcome = match shares {
                true => write.run_shared(state.task_ctx()).await?,
                false => write.run(state.task_ctx()).await?,
            };
            let replay = match (outcome, &plan) {
                (Outcome::Returned(rows), _) => Arc::new(move || rows.replay()),
                (Outcome::Count(count), LogicalPlan::Dml(write)) => {
                    return Ok(Ran::Counted(write.op.clone(), count));
                }
                (Outcome::Count(_), _) => return Err(Error::internal("a write gave no rows")),
            };
            let returned = Arc::new(Deferred { schema, rows: replay, has_effect: false });
            return Ok(rows(state, scan_as(returned, plan.schema())?));
        }
        if matches!(plan, LogicalPlan::Dml(_)) {
            let count = DataFrame::new(state, plan).collect().await?.pop();
            return count.map_or(Ok(Ran::Done), |count| self.rows_of(count));
        }
        let query = corrections::with_final_types(plan, state.config_options())?;
        if !Deferred::has_effect_in(&query) {
            return Ok(rows(state, query));
        }
        let (names, batches) =
            (Arc::clone(query.schema()), DataFrame::new(state.clone(), query).collect().await?);
        let schema = numbered(batches.first().map_or(names.as_arrow(), |batch| batch.schema_ref()));
        let renamed = |batch: &RecordBatch| {
            RecordBatch::try_new(Arc::clone(&schema), batch.columns().to_vec())
        };
        let batches = batches.iter().map(renamed).collect::<Result<_, _>>()?;
        Ok(rows(state, scan_as(Arc::new(MemTable::try_new(schema, vec![batches])?), &names)?))
    }

    fn rows_of(&self, batch: RecordBatch) -> Result<Ran> {
        Ok(Ran::Rows(self.context.read_batch(batch)?.into()))
    }

    fn frame_of(&self, ran: Ran) -> Result<DataFrame> {
        Ok(match ran {
            Ran::Rows(frame) => *frame,
            Ran::Counted(_, count) => self.context.read_batch(count_batch(count)?)?,
            Ran::Done => {
                DataFrame::new(self.context.state(), LogicalPlanBuilder::empty(false).build()?)
            }
        })
    }
}

fn rows(state: SessionState, query: LogicalPlan) -> Ran {
    Ran::Rows(DataFrame::new(state, query).into())
}

fn declares_types(statement: &DataFusionStatement) -> bool {
    let DataFusionStatement::Statement(inner) = statement else { return false };
    matches!(inner.as_ref(), ast::Statement::Prepare { data_types, .. } if !data_types.is_empty())
}

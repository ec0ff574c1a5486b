//! Runs one statement: ours here, and all others through DataFusion.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::datasource::MemTable;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{
    DdlStatement, LogicalPlan, LogicalPlanBuilder, ResetVariable, SetVariable,
    Statement as PlanStatement,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::DataFrame;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast;
use futures::FutureExt;
use futures::future::BoxFuture;
use headwater_base::{Error, Result};
use tracing::Instrument;

use super::parser::{self, Parameters, Statement};
use super::{Session, corrections, ddl, dml, procedures};
use crate::exec::{OpenTransaction, Outcome};
use crate::plans::{numbered, scan_as};
use crate::provider::Deferred;

impl Session {
    pub fn run<'a>(
        &'a self,
        sql: &'a str,
        parameters: Option<&'a Parameters>,
    ) -> BoxFuture<'a, Result<DataFrame>> {
        self.start(move |state| {
            parser::parse(sql, parameters, state.config_options(), &|expr| self.constant(expr))
        })
    }

    pub fn run_parsed(&self, statement: DataFusionStatement) -> BoxFuture<'_, Result<DataFrame>> {
        self.start(|state| {
            parser::adopt(statement, state.config_options(), &|expr| self.constant(expr))
        })
    }

    fn start<'a>(
        &'a self,
        parse: impl FnOnce(&SessionState) -> Result<Statement> + Send + 'a,
    ) -> BoxFuture<'a, Result<DataFrame>> {
        // The text is left out, since it may hold a secret.
        let span = tracing::info_span!("statement", session = self.context.session_id());
        let run = async move {
            let (state, open) = (self.context.state(), self.catalog.transaction());
            let step = open.as_ref().map(OpenTransaction::step);
            let statement = parse(&state)?;
            if let Some(open) = open.filter(|_| !matches!(statement, Statement::Transaction(_))) {
                open.check_usable()?;
            }
            let frame = self.run_statement(state, statement).await?;
            step.into_iter().for_each(|step| step.succeed());
            Ok(frame)
        };
        run.instrument(span).boxed()
    }

    async fn run_statement(&self, state: SessionState, statement: Statement) -> Result<DataFrame> {
        let (plan, has_types) = match statement {
            Statement::Transaction(control) => {
                Box::pin(self.control(control)).await?;
                return self.frame_of(None);
            }
            Statement::Ddl(statement) => {
                return self.frame_of(Box::pin(ddl::run(self, statement)).await?);
            }
            Statement::Call(call) => {
                return self.frame_of(Some(procedures::run(self, call).await?));
            }
            Statement::CopyFrom(copy) => {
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
        let (state, plan) = self.finish(frame).await?.into_parts();
        Ok(DataFrame::new(state, corrections::with_result_names(plan)?))
    }

    /// A change that waited for `collect` would be lost by a caller who has no use for its result.
    pub(super) async fn finish(&self, frame: DataFrame) -> Result<DataFrame> {
        let plan = frame.logical_plan();
        let has_own_columns = matches!(
            plan,
            LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) | LogicalPlan::Copy(_)
        );
        if has_own_columns || !plan.get_parameter_names()?.is_empty() {
            return Ok(frame);
        }
        let (state, plan) = frame.into_parts();
        if let Some(write) = dml::prepare(&state, &plan).await? {
            let schema = write.schema();
            let rows = match write.run(state.task_ctx()).await? {
                Outcome::Count(count) => return self.frame_of(Some(count)),
                Outcome::Returned(rows) => Arc::new(move || rows.replay()),
            };
            let rows = Arc::new(Deferred { schema, rows, has_effect: false });
            return Ok(DataFrame::new(state, scan_as(rows, plan.schema())?));
        }
        if matches!(plan, LogicalPlan::Dml(_)) {
            return self.frame_of(DataFrame::new(state, plan).collect().await?.pop());
        }
        let query = corrections::with_final_types(plan, state.config_options())?;
        if !Deferred::has_effect_in(&query) {
            return Ok(DataFrame::new(state, query));
        }
        let (names, batches) =
            (Arc::clone(query.schema()), DataFrame::new(state.clone(), query).collect().await?);
        let schema = numbered(batches.first().map_or(names.as_arrow(), |batch| batch.schema_ref()));
        let renamed = |batch: &RecordBatch| {
            RecordBatch::try_new(Arc::clone(&schema), batch.columns().to_vec())
        };
        let batches = batches.iter().map(renamed).collect::<Result<_, _>>()?;
        Ok(DataFrame::new(
            state,
            scan_as(Arc::new(MemTable::try_new(schema, vec![batches])?), &names)?,
        ))
    }

    fn frame_of(&self, result: Option<RecordBatch>) -> Result<DataFrame> {
        Ok(match result {
            Some(batch) => self.context.read_batch(batch)?,
            None => DataFrame::new(self.context.state(), LogicalPlanBuilder::empty(false).build()?),
        })
    }
}

fn declares_types(statement: &DataFusionStatement) -> bool {
    let DataFusionStatement::Statement(inner) = statement else { return false };
    matches!(inner.as_ref(), ast::Statement::Prepare { data_types, .. } if !data_types.is_empty())
}

//! Runs one statement: ours here, and all others through DataFusion.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::datasource::ViewTable;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{
    CreateView, DdlStatement, LogicalPlan, LogicalPlanBuilder, ResetVariable, SetVariable,
    Statement as PlanStatement,
};
use datafusion::physical_plan::collect;
use datafusion::prelude::DataFrame;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast;
use futures::FutureExt;
use futures::future::BoxFuture;
use headwater_base::{Error, Result};
use tracing::Instrument;

use super::parser::{self, Statement};
use super::{Session, corrections, ddl, dml, procedures};

impl Session {
    pub fn run<'a>(&'a self, sql: &'a str) -> BoxFuture<'a, Result<DataFrame>> {
        // The text is left out, since it may hold a secret.
        let span = tracing::info_span!("statement", session = self.context.session_id());
        self.run_statement(sql).instrument(span).boxed()
    }

    async fn run_statement(&self, sql: &str) -> Result<DataFrame> {
        let state = self.context.state();
        let statement = parser::parse(sql, state.config_options(), &|expr| self.constant(expr))?;
        let result = match statement {
            Statement::DataFusion(statement) => {
                return self.run_in_datafusion(state, statement).await;
            }
            Statement::Ddl(statement) => ddl::run(self, statement).await?,
            Statement::Call(call) => Some(procedures::run(self, call).await?.to_batch()?),
        };
        self.frame_of(result)
    }

    async fn run_in_datafusion(
        &self,
        state: SessionState,
        mut statement: DataFusionStatement,
    ) -> Result<DataFrame> {
        corrections::respell(&state, &mut statement).await?;
        let has_types = declares_types(&statement);
        let plan = dml::plan_statement(&state, statement).await?;
        let frame = match plan {
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(_)) => {
                return Err(Error::unsupported(
                    "this would make a table in memory only: use CREATE TABLE … AS SELECT",
                ));
            }
            LogicalPlan::Ddl(DdlStatement::CreateView(view)) => {
                return self.create_view(view).await;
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
        let (state, plan) = frame.into_parts();
        let frame = DataFrame::new(state, corrections::with_result_names(plan)?);
        let plan = frame.logical_plan();
        let has_own_columns = matches!(
            plan,
            LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) | LogicalPlan::Copy(_)
        );
        if has_own_columns || !plan.get_parameter_names()?.is_empty() {
            return Ok(frame);
        }
        let (state, plan) = frame.into_parts();
        if !matches!(plan, LogicalPlan::Dml(_)) {
            let query = corrections::with_final_types(plan, state.config_options())?;
            return Ok(DataFrame::new(state, query));
        }
        // A write that waited for `collect` would be lost by a caller who has no use for its count.
        let write = dml::physical_plan(&state, plan).await?;
        self.frame_of(collect(write, state.task_ctx()).await?.pop())
    }

    /// DataFusion would keep the query with its own choice of types.
    async fn create_view(&self, view: CreateView) -> Result<DataFrame> {
        let query = ViewTable::new(LogicalPlan::clone(&view.input), view.definition.clone());
        let name = view.name.clone();
        let create = LogicalPlan::Ddl(DdlStatement::CreateView(view));
        let done = self.context.execute_logical_plan(create).await?;
        self.context.deregister_table(name.clone())?;
        self.context.register_table(name, Arc::new(query))?;
        Ok(done)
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

//! Runs one statement: ours here, and all others through DataFusion.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::DataType as ArrowType;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, TableReference};
use datafusion::datasource::ViewTable;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{
    CreateView, DdlStatement, Expr, LogicalPlan, LogicalPlanBuilder, Volatility,
};
use datafusion::physical_plan::collect;
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::scalar::ScalarValue;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast;
use futures::FutureExt;
use futures::future::BoxFuture;
use headwater_base::{Error, Result};
use headwater_core::table::Table;

use super::parser::{self, Statement};
use super::{corrections, ddl, dml, procedures};
use crate::provider::Warehouse;

/// A DataFusion context and the warehouse that is registered with it.
#[derive(Clone)]
pub struct Session {
    pub context: SessionContext,
    pub warehouse: Warehouse,
}

impl Session {
    pub fn run<'a>(&'a self, sql: &'a str) -> BoxFuture<'a, Result<DataFrame>> {
        self.run_statement(sql).boxed()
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

    pub(super) async fn run_in_datafusion(
        &self,
        state: SessionState,
        mut statement: DataFusionStatement,
    ) -> Result<DataFrame> {
        corrections::respell(&state, &mut statement).await?;
        let has_types = match &statement {
            DataFusionStatement::Statement(inner)
                if let ast::Statement::Prepare { data_types, .. } = inner.as_ref() =>
            {
                !data_types.is_empty()
            }
            _ => false,
        };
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
            LogicalPlan::Statement(statement) => {
                let statement = corrections::with_exact_parameters(statement, has_types, &state)?;
                self.context.execute_logical_plan(LogicalPlan::Statement(statement)).await?
            }
            plan => DataFrame::new(state, plan),
        };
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
        let done = self
            .context
            .execute_logical_plan(LogicalPlan::Ddl(DdlStatement::CreateView(view)))
            .await?;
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

    /// The database and the table that a name stands for.
    pub(super) fn resolve(&self, name: &TableReference) -> Result<(String, String)> {
        Warehouse::resolve(&self.current_database(), name)
    }

    /// The latest version of the table that text such as `t`, `db.t` or `db."T"` names.
    pub async fn table(&self, text: &str) -> Result<Table> {
        self.warehouse.table_named(&self.current_database(), text).await
    }

    /// Like [`Self::table`], for a table that may not exist.
    pub async fn find_table(&self, text: &str) -> Result<Option<Table>> {
        self.warehouse.find_named(&self.current_database(), text).await
    }

    fn current_database(&self) -> String {
        self.context.state_ref().read().config_options().catalog.default_schema.clone()
    }

    /// Plans an expression over `schema`, with its types coerced and its constants worked out.
    pub(super) fn expression(&self, expr: ast::Expr, schema: DFSchema) -> Result<Expr> {
        let expr = ast::ExprWithAlias { expr, alias: None };
        let state = self.context.state();
        Ok(corrections::simplified(
            &state,
            state.create_logical_expr_from_sql_expr(expr, &schema)?,
            schema,
        )?)
    }

    /// The value of an expression that needs no row.
    pub(super) fn constant(&self, expr: ast::Expr) -> Result<ScalarValue> {
        let text = expr.to_string();
        let expr = self.expression(expr, DFSchema::empty())?;
        let physical = self.context.create_physical_expr(expr, &DFSchema::empty())?;
        let one_row = RecordBatch::try_from_iter([(
            "",
            ScalarValue::Null.cast_to(&ArrowType::Int8)?.to_array()?,
        )])?;
        let value = physical
            .evaluate(&one_row)
            .and_then(|value| ScalarValue::try_from_array(&value.into_array(1)?, 0));
        value.map_err(|error| Error::from(error).context(text))
    }

    /// Whether an expression gives the same value whenever it runs.
    pub(super) fn is_immutable(&self, expr: ast::Expr) -> Result<bool> {
        let expr = ast::ExprWithAlias { expr, alias: None };
        let expr =
            self.context.state().create_logical_expr_from_sql_expr(expr, &DFSchema::empty())?;
        let varies = |e: &Expr| matches!(e, Expr::ScalarFunction(f) if f.func.signature().volatility != Volatility::Immutable);
        Ok(!expr.exists(|e| Ok(varies(e)))?)
    }
}

//! `INSERT`, `UPDATE`, `DELETE`, `MERGE` and `TRUNCATE` on Paimon tables.
//!
//! [`take_out_writes`] removes each such statement from the plan before the optimizer sees it, and
//! leaves an insert into a stand-in. The stand-in keeps the statement, and turns it into a query for
//! the changed rows, as often as the write has to be redone.

mod checkpoints;
mod edit_rows;
mod from_file;
mod insert_rows;
mod merge;
mod merge_source;
mod planner;
mod row_fields;
mod statement;
mod values;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result as DataFusionResult;
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{
    DmlStatement, Expr, LogicalPlan, LogicalPlanBuilder, TableType, WriteOp,
};
use headwater_base::{Error, Result};
use headwater_core::warehouse::Warehouse;

use self::planner::DmlPlanner;
pub use self::statement::plan_statement;
pub use self::values::ValuesPlanner;
use crate::exec::WriteExec;
use crate::plans::{Plan, map_writes, provider_of};
use crate::provider::PaimonTable;

pub fn take_out_writes(warehouse: &Warehouse, plan: LogicalPlan) -> DataFusionResult<LogicalPlan> {
    map_writes(plan, |statement| {
        let Some(target) = provider_of(&statement.target).cloned() else { return Ok(statement) };
        let (name, warehouse) = (statement.table_name.clone(), warehouse.clone());
        let stand_in = provider_as_source(Arc::new(StandIn { warehouse, statement, target }));
        let no_rows = Arc::new(LogicalPlanBuilder::empty(false).build()?);
        Ok(DmlStatement::new(name, stand_in, WriteOp::Insert(InsertOp::Append), no_rows))
    })
}

#[derive(Debug)]
struct StandIn {
    warehouse: Warehouse,
    statement: DmlStatement,
    target: PaimonTable,
}

#[async_trait]
impl TableProvider for StandIn {
    fn schema(&self) -> SchemaRef {
        Arc::new(Schema::empty())
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> DataFusionResult<Plan> {
        Err(Error::internal("a write was scanned").into())
    }

    async fn insert_into(
        &self,
        session: &dyn Session,
        _: Plan,
        _: InsertOp,
    ) -> DataFusionResult<Plan> {
        let state = session.as_any().downcast_ref::<SessionState>();
        let state = state
            .ok_or_else(|| Error::unsupported("writing needs DataFusion's own SessionState"))?;
        Ok(self.plan(state).await?)
    }
}

impl StandIn {
    async fn plan(&self, state: &SessionState) -> Result<Plan> {
        let planner = DmlPlanner::new(state, &self.statement, &self.target)?;
        let table = match inserts_values(&self.statement) {
            true => self.target.committed_version(state).await?.into(),
            false => Arc::unwrap_or_clone(self.target.version(state).await?),
        };
        Ok(Arc::new(WriteExec::new(&self.warehouse, Arc::new(planner), table).await?))
    }
}

fn inserts_values(statement: &DmlStatement) -> bool {
    matches!(statement.op, WriteOp::Insert(_))
        && matches!(statement.input.inputs()[..], [LogicalPlan::Values(_)])
}

/// The physical plan of a write. For an `INSERT … VALUES` it leaves out the optimizers, which
/// would find only the stand-in, and take longer over it than a realtime table over the rows.
pub async fn physical_plan(state: &SessionState, write: LogicalPlan) -> Result<Plan> {
    if matches!(&write, LogicalPlan::Dml(statement) if inserts_values(statement))
        && let LogicalPlan::Dml(analyzed) =
            state.analyzer().execute_and_check(write.clone(), state.config_options(), |_, _| {})?
        && let Some(stand_in) = provider_of::<StandIn>(&analyzed.target)
    {
        return stand_in.plan(state).await;
    }
    Ok(state.create_physical_plan(&write).await?)
}

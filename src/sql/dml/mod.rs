//! `INSERT`, `UPDATE`, `DELETE`, `MERGE` and `TRUNCATE` on Paimon tables.
//!
//! [`take_out_writes`] removes each such statement from the plan before the optimizer sees it, and
//! leaves an insert into a stand-in. The stand-in keeps the statement, and turns it into a query for
//! the changed rows, as often as the write has to be redone.

mod checkpoints;
mod edit_rows;
mod insert_rows;
mod merge;
mod merge_source;
mod planner;
mod returning;
mod row_fields;
mod statement;
mod values;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result as DataFusionResult;
use datafusion::config::ConfigOptions;
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{
    DmlStatement, Expr, LogicalPlan, LogicalPlanBuilder, TableType, WriteOp,
};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::projection::ProjectionExec;
use headwater_base::{Error, Result};
use headwater_core::warehouse::Warehouse;

use self::planner::DmlPlanner;
pub use self::statement::{plan_copy, plan_query, plan_statement};
pub use self::values::ValuesPlanner;
use crate::exec::WriteExec;
use crate::plans::{Plan, has_expression, is_subquery, provider_of, replace_nodes, scan_as};
use crate::provider::PaimonTable;

pub fn take_out_writes(
    warehouse: &Warehouse,
    plan: LogicalPlan,
    options: &ConfigOptions,
) -> DataFusionResult<LogicalPlan> {
    replace_nodes(plan, |node| {
        let Some((write, target, returning)) = returning::split(node) else { return Ok(None) };
        let returns =
            returning.map(|values| returning::schema(write, values, options)).transpose()?;
        let stand_in = Arc::new(StandIn {
            warehouse: warehouse.clone(),
            statement: node.clone(),
            target: target.clone(),
            reads: returns.is_some() || !inserts_constants(write),
            returns,
        });
        if returning.is_some() {
            return scan_as(stand_in, node.schema()).map(Some);
        }
        let (name, no_rows) = (write.table_name.clone(), LogicalPlanBuilder::empty(false).build()?);
        let insert = WriteOp::Insert(InsertOp::Append);
        Ok(Some(LogicalPlan::Dml(DmlStatement::new(
            name,
            provider_as_source(stand_in),
            insert,
            no_rows.into(),
        ))))
    })
}

/// The operator of a write to a Paimon table that is about to run, or `None` for any other plan.
/// It leaves out the optimizers, which would find only the stand-in.
pub async fn prepare(state: &SessionState, plan: &LogicalPlan) -> Result<Option<WriteExec>> {
    if returning::split(plan).is_none() {
        return Ok(None);
    }
    let analyzed =
        state.analyzer().execute_and_check(plan.clone(), state.config_options(), |_, _| {})?;
    let stand_in =
        std::iter::successors(Some(&analyzed), |node| node.inputs().pop()).find_map(|node| {
            match node {
                LogicalPlan::Dml(write) => provider_of::<StandIn>(&write.target),
                LogicalPlan::TableScan(scan) => provider_of(&scan.source),
                _ => None,
            }
        });
    let stand_in = stand_in.ok_or_else(|| Error::internal("the analyzer has lost a write"))?;
    stand_in.plan(state, true).await.map(Some)
}

/// Whether a plan is an `INSERT … VALUES` that reads nothing and returns no rows.
pub fn is_plain_insert(plan: &LogicalPlan) -> bool {
    matches!(returning::split(plan), Some((write, _, None)) if inserts_constants(write))
}

/// If a plan is a write, the columns that it returns.
pub fn describe(plan: &LogicalPlan, options: &ConfigOptions) -> Result<Option<Option<SchemaRef>>> {
    let Some((write, _, returning)) = returning::split(plan) else { return Ok(None) };
    returning.map(|values| returning::schema(write, values, options)).transpose().map(Some)
}

fn inserts_constants(write: &DmlStatement) -> bool {
    matches!(write.op, WriteOp::Insert(_))
        && matches!(write.input.inputs()[..], [rows @ LogicalPlan::Values(_)] if !has_expression(rows, is_subquery))
}

/// It is scanned if the write returns rows, and inserted into otherwise.
#[derive(Debug)]
struct StandIn {
    warehouse: Warehouse,
    statement: LogicalPlan,
    target: PaimonTable,
    /// Whether the statement may read a table.
    reads: bool,
    returns: Option<SchemaRef>,
}

impl StandIn {
    async fn plan(&self, session: &dyn Session, runs_at_once: bool) -> Result<WriteExec> {
        let state = session.as_any().downcast_ref::<SessionState>();
        let state = state
            .ok_or_else(|| Error::unsupported("writing needs DataFusion's own SessionState"))?;
        let planner = Arc::new(DmlPlanner::new(state, self.statement.clone(), &self.target));
        let target = self.target.write_target(state, self.reads).await?;
        WriteExec::new(&self.warehouse, planner, target, self.returns.clone(), runs_at_once).await
    }
}

#[async_trait]
impl TableProvider for StandIn {
    fn schema(&self) -> SchemaRef {
        self.returns.clone().unwrap_or_else(|| Schema::empty().into())
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> DataFusionResult<Plan> {
        let write = Arc::new(self.plan(session, false).await?);
        let Some(positions) = projection else { return Ok(write) };
        let column =
            |at: &usize| (Arc::new(Column::new(&at.to_string(), *at)) as _, at.to_string());
        Ok(Arc::new(ProjectionExec::try_new(positions.iter().map(column), write)?))
    }

    async fn insert_into(
        &self,
        session: &dyn Session,
        _: Plan,
        _: InsertOp,
    ) -> DataFusionResult<Plan> {
        Ok(Arc::new(self.plan(session, false).await?))
    }
}

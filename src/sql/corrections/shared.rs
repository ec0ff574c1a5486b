//! Rows that a plan reads twice, and that could come out differently the second time.
//!
//! DataFusion runs a part of a plan once for each place where it stands. These rows are worked out
//! once and kept.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err, not_impl_err};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::provider_as_source;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::{
    Aggregate, Distinct, Expr, LogicalPlan, LogicalPlanBuilder, SubqueryAlias, TableType,
};
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::{TryFutureExt, TryStreamExt};
use headwater_core::memory::{Budget, Spill, Spool};
use headwater_spec::batch_of;
use tokio::sync::OnceCell;

use crate::plans::{
    Plan, SharedResult, has_expression, has_node, named_like, provider_of, replace_nodes, run_once,
};

/// Whether a plan gives the same rows each time. Ties, and the order of a sum of floats, are open.
pub fn is_repeatable(plan: &LogicalPlan) -> bool {
    let depends_on_order = |part: &Expr| match part {
        Expr::AggregateFunction(call) => {
            !matches!(call.func.name(), "count" | "min" | "max" | "sum" | "exact_avg")
        }
        _ => part.is_volatile_node(),
    };
    let gives_float = |all: &Aggregate| {
        let mut results = all.schema.fields().iter().rev().take(all.aggr_expr.len());
        results.any(|field| field.data_type().is_floating())
    };
    !has_node(plan, |node| match node {
        LogicalPlan::Limit(_) | LogicalPlan::Window(_) => true,
        LogicalPlan::Distinct(Distinct::On(_)) => true,
        LogicalPlan::Aggregate(all) if gives_float(all) => true,
        _ => has_expression(node, depends_on_order),
    })
}

/// The same columns, from a table that runs `plan` once however often it is scanned.
pub fn shared(plan: LogicalPlan) -> Result<LogicalPlan> {
    let is_open = |node: &LogicalPlan| match node {
        LogicalPlan::TableScan(scan) => provider_of::<CteWorkTable>(&scan.source).is_some(),
        _ => node.contains_outer_reference(),
    };
    if has_node(&plan, is_open) {
        return not_impl_err!(
            "rows from a LIMIT, a window or random() are needed twice within a correlated or \
             recursive query: work them out outside it"
        );
    }
    let names = Arc::clone(plan.schema());
    let types = names.fields().iter().map(|field| field.data_type().clone()).enumerate();
    let fields: Fields =
        types.map(|(n, own)| Field::new(format!("__shared_{n}"), own, true)).collect();
    let table = Table { schema: Schema::new(fields).into(), plan, rows: OnceCell::new() };
    let scan = LogicalPlanBuilder::scan("shared", provider_as_source(Arc::new(table)), None)?;
    named_like(scan.build()?, &names)
}

pub fn is_random(plan: &LogicalPlan) -> bool {
    has_node(plan, |node| has_expression(node, Expr::is_volatile_node))
}

/// A query of `WITH` has the same random values wherever it is used.
pub fn with_shared_queries(
    plan: LogicalPlan,
    finish: impl Fn(LogicalPlan) -> Result<LogicalPlan>,
) -> Result<LogicalPlan> {
    if !is_random(&plan) {
        return Ok(plan);
    }
    let (mut seen, mut repeated) =
        (Vec::<SubqueryAlias>::new(), Vec::<(SubqueryAlias, LogicalPlan)>::new());
    plan.apply_with_subqueries(|node| {
        match node {
            LogicalPlan::SubqueryAlias(query) if seen.contains(query) => {
                if repeated.iter().all(|(known, _)| known != query) {
                    repeated.push((query.clone(), shared(finish(node.clone())?)?));
                }
                return Ok(TreeNodeRecursion::Jump);
            }
            LogicalPlan::SubqueryAlias(query) if is_random(node) => seen.push(query.clone()),
            _ => {}
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    replace_nodes(plan, |node| {
        let LogicalPlan::SubqueryAlias(query) = node else { return Ok(None) };
        Ok(repeated.iter().find(|(known, _)| known == query).map(|(_, rows)| rows.clone()))
    })
}

#[derive(Debug)]
struct Table {
    schema: SchemaRef,
    /// It has been analyzed.
    plan: LogicalPlan,
    rows: OnceCell<Rows>,
}

#[async_trait]
impl TableProvider for Table {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Plan> {
        let plan = || async {
            let state = session.as_any().downcast_ref::<SessionState>();
            let state =
                state.ok_or_else(|| internal_datafusion_err!("shared rows need a SessionState"))?;
            let plan = state.optimizer().optimize(self.plan.clone(), state, |_, _| {})?;
            let plan = state.query_planner().create_physical_plan(&plan, state).await?;
            Result::<_>::Ok(Rows { schema: self.schema(), plan, run: Arc::default() })
        };
        let rows = self.rows.get_or_try_init(plan).await?.clone();
        StreamingTable::try_new(self.schema(), vec![Arc::new(rows)])?
            .scan(session, projection, filters, limit)
            .await
    }
}

#[derive(Debug, Clone)]
struct Rows {
    schema: SchemaRef,
    plan: Plan,
    /// Whichever reader is there takes it further.
    run: Arc<OnceLock<SharedResult<Spool>>>,
}

async fn collect(plan: Plan, schema: SchemaRef, context: Arc<TaskContext>) -> Result<Spool> {
    let runtime = context.runtime_env();
    let mut rows = Spool::new(Budget::new(&runtime, "SharedRows", 1), Spill::new(runtime));
    let mut stream = execute_stream(plan, context)?;
    while let Some(batch) = stream.try_next().await? {
        rows.push(batch_of(Arc::clone(&schema), batch.columns().to_vec(), batch.num_rows())?)?;
    }
    Ok(rows)
}

impl PartitionStream for Rows {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let start = || run_once(collect(Arc::clone(&self.plan), Arc::clone(&self.schema), context));
        let all = self.run.get_or_init(start).clone().map_err(DataFusionError::Shared);
        let batches = all.map_ok(|all| all.replay()).try_flatten_stream();
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches))
    }
}

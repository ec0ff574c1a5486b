//! Walks over physical plans, and what our operators have in common.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DataFusionError, Result};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildrenPropertiesMode, ExecutionPlan, Partitioning, PhysicalExpr, PlanProperties,
    ReplaceChildrenOptions, SendableRecordBatchStream,
};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, Stream, TryFutureExt};

pub type Plan = Arc<dyn ExecutionPlan>;
/// One partition of an operator, started.
pub type Execution = Result<SendableRecordBatchStream>;
/// What an operator shows its expressions to.
pub type Visitor<'a> = &'a mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Visited;
pub type Visited = Result<TreeNodeRecursion>;

pub type SharedResult<T> = Shared<BoxFuture<'static, Result<Arc<T>, Arc<DataFusionError>>>>;

/// Work that several readers wait for. Whichever is there takes it further.
pub fn run_once<T: Send + Sync + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> SharedResult<T> {
    work.map_ok(Arc::new).map_err(Arc::new).boxed().shared()
}

pub fn stream_of(
    schema: SchemaRef,
    batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
) -> Execution {
    Ok(Box::pin(RecordBatchStreamAdapter::new(schema, batches)))
}

/// Of an operator that gives its rows as it goes, and has an end.
pub fn properties_of(rows: EquivalenceProperties, partitions: usize) -> PlanProperties {
    let partitioning = Partitioning::UnknownPartitioning(partitions);
    PlanProperties::new(rows, partitioning, EmissionType::Incremental, Boundedness::Bounded)
}

pub fn with_children(node: &Plan, children: Vec<Plan>) -> Result<Plan> {
    let options = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute);
    Arc::clone(node).replace_children(children, options)
}

/// The children whose rows flow through an operator. Scalar subqueries end before its first row.
pub fn row_inputs(node: &Plan) -> Vec<&Plan> {
    let count = if node.is::<ScalarSubqueryExec>() { 1 } else { usize::MAX };
    node.children().into_iter().take(count).collect()
}

/// Whether any operator of a plan passes `test`.
pub fn has_operator(plan: &Plan, test: impl Fn(&Plan) -> bool) -> bool {
    let test: &dyn Fn(&Plan) -> Result<bool> = &|node| Ok(test(node));
    plan.exists(test).unwrap_or_default()
}

/// Replaces each operator that `new` gives another for, from the leaves up.
pub fn replace_operators(plan: Plan, new: impl Fn(&Plan) -> Result<Option<Plan>>) -> Result<Plan> {
    let rewrite: &dyn Fn(Plan) -> Result<Transformed<Plan>> =
        &|node| Ok(new(&node)?.map_or(Transformed::no(node), Transformed::yes));
    Ok(plan.transform_up(rewrite)?.data)
}

//! Runs DataFusion's operators within the memory limit.
//!
//! Once a plan is final, a [`BoundedExec`] stands in for each operator that would fail, hang or
//! outgrow the limit. To everything else it looks like that operator, so plans are shown and sent to
//! workers as they are. While the rows fit, DataFusion's own code does the work.

mod aggregate;
mod exchange;
mod join;
mod ranks;
mod sorts;
#[cfg(test)]
mod tests;
mod wide_rows;
mod window;

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Statistics;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{OrderingRequirements, PhysicalExpr};
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput, SpillMetrics,
};
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildrenPropertiesMode, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties,
    InputDistributionRequirements, PlanProperties, ReplaceChildrenOptions,
};
use futures::{StreamExt, TryStreamExt, future, stream};
use headwater_core::memory::{Batches, Budget, Feed, Spill};
use headwater_core::table::limit_of;
use parking_lot::Mutex;

type Plan = Arc<dyn ExecutionPlan>;

/// What cannot spill gets this much under any limit, rather than fail.
const LEAST_ASSURED: usize = 1 << 20;

/// The same plan, to be run within the memory limit of its context.
pub fn bounded(plan: Plan) -> Result<Plan> {
    let stand_in = |node: Plan| {
        let new = BoundedExec::around(Arc::clone(&node));
        Ok(if Arc::ptr_eq(&new, &node) { Transformed::no(node) } else { Transformed::yes(new) })
    };
    Ok(plan.transform_up(stand_in)?.data)
}

/// How one kind of operator is run.
trait Operator: Send + Sync {
    fn run(&self, task: Task) -> Result<Batches>;
}

/// One partition of an operator.
#[derive(Clone)]
struct Task {
    plan: Plan,
    partition: usize,
    context: Arc<TaskContext>,
    metrics: ExecutionPlanMetricsSet,
}

impl Task {
    fn partitions(&self) -> usize {
        self.plan.output_partitioning().partition_count()
    }

    fn batch_rows(&self) -> usize {
        self.context.session_config().batch_size()
    }

    fn budget(&self) -> Budget {
        let name = format!("{}[{}]", self.plan.name(), self.partition);
        let ways = self.context.session_config().target_partitions();
        Budget::new(&self.context.runtime_env(), name, ways)
    }

    fn spill(&self) -> Spill {
        let metrics = SpillMetrics::new(&self.metrics, self.partition);
        Spill::new(self.context.runtime_env()).with_metrics(metrics)
    }

    fn read(&self, input: &Plan, partition: usize) -> Result<Batches> {
        Ok(input.execute(partition, Arc::clone(&self.context))?.boxed())
    }

    /// A copy of an operator with one input, whose partition is `input`.
    fn fed(&self, original: &Plan, input: Batches) -> Result<Plan> {
        let feed = Feed::instead_of(original);
        feed.hand(self.partition, input);
        Arc::clone(&self.plan).replace_children(vec![feed], same_properties())
    }

    /// Runs a copy of the operator, whose metrics then count as the operator's.
    fn run_copy(&self, copy: &Plan, context: Arc<TaskContext>) -> Result<Batches> {
        let batches = copy.execute(self.partition, context)?;
        let shown = self.plan.metrics().unwrap_or_default();
        for metric in copy.metrics().iter().flat_map(MetricsSet::iter) {
            if metric.partition() == Some(self.partition)
                && !shown.iter().any(|shown| Arc::ptr_eq(shown, metric))
            {
                self.metrics.register(Arc::clone(metric));
            }
        }
        Ok(batches.boxed())
    }

    /// Counts rows that no operator of DataFusion has counted.
    fn counted(&self, batches: Batches) -> Batches {
        let metrics = BaselineMetrics::new(&self.metrics, self.partition);
        batches.map_ok(move |batch| batch.record_output(&metrics)).boxed()
    }
}

fn same_properties() -> ReplaceChildrenOptions {
    ReplaceChildrenOptions::new(ChildrenPropertiesMode::Keep)
}

/// The first batch that has rows, and all of the batches.
async fn peek(mut input: Batches) -> Result<(Option<RecordBatch>, Batches)> {
    while let Some(batch) = input.try_next().await? {
        if batch.num_rows() > 0 {
            return Ok((Some(batch.clone()), stream::once(future::ok(batch)).chain(input).boxed()));
        }
    }
    Ok((None, stream::empty().boxed()))
}

/// The first `fetch` rows. The input is dropped as soon as they are there.
fn limited(input: Batches, fetch: Option<usize>) -> Batches {
    let Some(fetch) = fetch else { return input };
    let next = |rest: Option<(Batches, usize)>| async move {
        let Some((mut input, wanted @ 1..)) = rest else { return Ok(None) };
        let Some(batch) = input.try_next().await? else { return Ok(None) };
        let rows = wanted.min(batch.num_rows());
        Ok(Some((batch.slice(0, rows), (rows < wanted).then(|| (input, wanted - rows)))))
    };
    stream::try_unfold(Some((input, fetch)), next).boxed()
}

/// What the partitions of an operator share. The plan lets go of it when all have started, and a
/// partition that starts again starts a new one.
struct Round<T>(Mutex<Option<(Arc<T>, Vec<bool>)>>);

impl<T> Round<T> {
    fn new() -> Self {
        Self(Mutex::new(None))
    }

    fn enter(&self, task: &Task, start: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let mut round = self.0.lock();
        let current =
            round.take().filter(|(_, started)| started.get(task.partition) == Some(&false));
        let (shared, mut started) = match current {
            Some(current) => current,
            None => (Arc::new(start()?), vec![false; task.partitions()]),
        };
        started.iter_mut().skip(task.partition).take(1).for_each(|started| *started = true);
        *round = started.contains(&false).then(|| (Arc::clone(&shared), started));
        Ok(shared)
    }
}

struct BoundedExec {
    plan: Plan,
    operator: Box<dyn Operator>,
    metrics: ExecutionPlanMetricsSet,
}

impl BoundedExec {
    fn around(plan: Plan) -> Plan {
        let kinds = [
            join::of,
            exchange::of,
            sorts::of,
            aggregate::of,
            window::of,
            ranks::of,
            wide_rows::of,
        ];
        let is_endless = plan.children().iter().any(|input| input.boundedness().is_unbounded());
        if is_endless || (plan.as_ref() as &dyn Any).is::<Self>() {
            return plan;
        }
        match kinds.iter().find_map(|of| of(&plan)) {
            Some(operator) => Arc::new(Self { plan, operator, metrics: Default::default() }),
            None => plan,
        }
    }
}

impl fmt::Debug for BoundedExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plan.fmt(f)
    }
}

impl DisplayAs for BoundedExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plan.fmt_as(format, f)
    }
}

impl ExecutionPlan for BoundedExec {
    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        if limit_of(&context.runtime_env()).is_none() {
            return self.plan.execute(partition, context);
        }
        let (plan, metrics) = (Arc::clone(&self.plan), self.metrics.clone());
        let batches = self.operator.run(Task { plan, partition, context, metrics })?;
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.fuse())))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        let mut all = self.plan.metrics().unwrap_or_default();
        self.metrics.clone_inner().iter().for_each(|metric| all.push(Arc::clone(metric)));
        Some(all)
    }

    fn downcast_delegate(&self) -> Option<&dyn ExecutionPlan> {
        Some(self.plan.as_ref())
    }

    fn replace_children(
        self: Arc<Self>,
        children: Vec<Plan>,
        options: ReplaceChildrenOptions,
    ) -> Result<Plan> {
        Arc::clone(&self.plan).replace_children(children, options).map(Self::around)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        self.replace_children(
            children,
            ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute),
        )
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        Arc::clone(&self.plan).reset_state().map(Self::around)
    }

    fn with_fetch(&self, fetch: Option<usize>) -> Option<Plan> {
        self.plan.with_fetch(fetch).map(Self::around)
    }

    fn name(&self) -> &str {
        self.plan.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.plan.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.plan.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.plan.apply_expressions(visit)
    }

    fn dynamic_expressions_produced(&self) -> Vec<Arc<dyn PhysicalExpr>> {
        self.plan.dynamic_expressions_produced()
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        self.plan.input_distribution_requirements()
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        self.plan.required_input_ordering()
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        self.plan.maintains_input_order()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        self.plan.benefits_from_input_partitioning()
    }

    fn fetch(&self) -> Option<usize> {
        self.plan.fetch()
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        self.plan.cardinality_effect()
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        self.plan.child_stats_requests(partition)
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        self.plan.statistics_from_inputs(inputs, args)
    }
}

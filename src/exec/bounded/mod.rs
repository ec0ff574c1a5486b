//! Runs DataFusion's operators within the memory limit.
//!
//! Once a plan is final, a [`BoundedExec`] stands in for each operator that would fail, hang or
//! outgrow the limit. To everything else it looks like that operator, so plans are shown and sent to
//! workers as they are. While the rows fit, DataFusion's own code does the work.

mod aggregate;
mod exchange;
mod join;
mod operator;
mod ranks;
mod sorts;
#[cfg(test)]
mod tests;
mod wide_rows;
mod window;

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use datafusion::common::Statistics;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{OrderingRequirements, PhysicalExpr};
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildrenPropertiesMode, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties,
    InputDistributionRequirements, PlanProperties, ReplaceChildrenOptions,
};
use futures::StreamExt;
use headwater_core::table::limit_of;

use self::operator::{Operator, Plan, Task};

/// The same plan, to be run within the memory limit of its context.
pub fn bounded(plan: Plan) -> Result<Plan> {
    let stand_in = |node: Plan| {
        let new = BoundedExec::around(Arc::clone(&node));
        Ok(if Arc::ptr_eq(&new, &node) { Transformed::no(node) } else { Transformed::yes(new) })
    };
    Ok(plan.transform_up(stand_in)?.data)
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

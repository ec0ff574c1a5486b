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

use datafusion::common::{Result, Statistics};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::{OrderingRequirements, PhysicalExpr};
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties,
    InputDistributionRequirements, PlanProperties, ReplaceChildrenOptions, StatisticsArgs,
};
use futures::StreamExt;
use headwater_core::table::limit_of;

use self::operator::{Operator, Task};
use crate::plans::{
    Execution, Plan, Visited, Visitor, delegate, replace_operators, stream_of, with_children,
};

/// The same plan, to be run within the memory limit of its context.
pub fn bounded(plan: Plan) -> Result<Plan> {
    replace_operators(plan, |node| {
        Ok(Some(BoundedExec::around(Arc::clone(node))).filter(|new| !Arc::ptr_eq(new, node)))
    })
}

#[derive(derive_more::Debug)]
#[debug("{plan:?}")]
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

impl DisplayAs for BoundedExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plan.fmt_as(format, f)
    }
}

impl ExecutionPlan for BoundedExec {
    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Execution {
        if limit_of(&context.runtime_env()).is_none() {
            return self.plan.execute(partition, context);
        }
        let (plan, metrics) = (Arc::clone(&self.plan), self.metrics.clone());
        let batches = self.operator.run(Task { plan, partition, context, metrics })?;
        stream_of(self.schema(), batches.fuse())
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
        with_children(&self.plan, children).map(Self::around)
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        Arc::clone(&self.plan).reset_state().map(Self::around)
    }

    fn with_fetch(&self, fetch: Option<usize>) -> Option<Plan> {
        self.plan.with_fetch(fetch).map(Self::around)
    }

    delegate! {
        to self.plan;
        fn name(&self) -> &str;
        fn properties(&self) -> &Arc<PlanProperties>;
        fn children(&self) -> Vec<&Plan>;
        fn apply_expressions(&self, visit: Visitor) -> Visited;
        fn dynamic_expressions_produced(&self) -> Vec<Arc<dyn PhysicalExpr>>;
        fn input_distribution_requirements(&self) -> InputDistributionRequirements;
        fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>>;
        fn maintains_input_order(&self) -> Vec<bool>;
        fn benefits_from_input_partitioning(&self) -> Vec<bool>;
        fn fetch(&self) -> Option<usize>;
        fn cardinality_effect(&self) -> CardinalityEffect;
        fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats>;
        fn statistics_from_inputs(&self, inputs: &[Arc<Statistics>], args: &StatisticsArgs)
            -> Result<Arc<Statistics>>;
    }
}

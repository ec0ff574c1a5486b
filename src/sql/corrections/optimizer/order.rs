//! Keeps the order of a sorted subquery on its way to the end of the plan.
//!
//! DataFusion deals the rows out to several cores for any computation above the sort, such as the
//! casts of an `INSERT … ORDER BY`, where the order decides between the rows of one key.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, Partitioning};

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
pub struct KeepOrder;

impl PhysicalOptimizerRule for KeepOrder {
    fn name(&self) -> &str {
        "KeepOrder"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        in_order(plan)
    }
}

fn in_order(node: Plan) -> Result<Plan> {
    match node.downcast_ref::<RepartitionExec>() {
        Some(deal) if matches!(deal.partitioning(), Partitioning::RoundRobinBatch(_)) => {
            let input = in_order(Arc::clone(deal.input()))?;
            Ok(if input.output_partitioning().partition_count() == 1 && is_sorted(&input) {
                input
            } else {
                node
            })
        }
        None if passes_order_on(&node) || node.is::<CoalescePartitionsExec>() => {
            Ok(node.map_children(|input| in_order(input).map(Transformed::yes))?.data)
        }
        _ => Ok(node),
    }
}

fn passes_order_on(node: &Plan) -> bool {
    node.maintains_input_order() == [true]
}

fn is_sorted(node: &Plan) -> bool {
    let mut below = std::iter::successors(Some(node), |node| {
        node.children().pop().filter(|_| passes_order_on(node))
    });
    below.any(|node| node.is::<SortExec>() || node.is::<SortPreservingMergeExec>())
}

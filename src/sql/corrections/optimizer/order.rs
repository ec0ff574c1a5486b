//! Rows that have to stay in order.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_expr::OrderingRequirements;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{
    ExecutionPlanProperties, Partitioning, replace_children_if_necessary,
};
use itertools::Itertools;

use crate::plans::Plan;

/// DataFusion deals a sorted subquery's rows out to several cores for any computation above it,
/// such as the casts of an `INSERT … ORDER BY`, whose order decides between the rows of one key.
pub fn in_order(node: Plan) -> Result<Plan> {
    match node.downcast_ref::<RepartitionExec>() {
        Some(deal) if matches!(deal.partitioning(), Partitioning::RoundRobinBatch(_)) => {
            let input = in_order(Arc::clone(deal.input()))?;
            let is_in_order =
                input.output_partitioning().partition_count() == 1 && is_sorted(&input);
            Ok(if is_in_order { input } else { node })
        }
        None if passes_order_on(&node) || node.is::<CoalescePartitionsExec>() => {
            let mut children = node.children().into_iter().cloned().collect_vec();
            if let Some(first) = children.first_mut() {
                *first = in_order(Arc::clone(first))?;
            }
            replace_children_if_necessary(node, children)
        }
        _ => Ok(node),
    }
}

fn passes_order_on(node: &Plan) -> bool {
    node.maintains_input_order() == [true] || node.is::<ScalarSubqueryExec>()
}

/// A sort is left out above rows that are in order already, so its operator tells nothing.
fn is_sorted(node: &Plan) -> bool {
    let mut below = std::iter::successors(Some(node), |node| {
        node.children().first().copied().filter(|_| passes_order_on(node))
    });
    below.any(|node| node.output_ordering().is_some())
}

/// DataFusion leaves a key out of a sort for a constant that a later rule forgets, and then refuses
/// its own plan. This sorts again there.
pub fn with_restored_order(plan: Plan) -> Result<Plan> {
    let restore = |node: Plan| {
        let mut orders = node.required_input_ordering().into_iter();
        node.map_children(|input| {
            let Some(order) = orders.next().flatten().map(OrderingRequirements::into_single) else {
                return Ok(Transformed::no(input));
            };
            if input.equivalence_properties().ordering_satisfy_requirement(order.clone())? {
                return Ok(Transformed::no(input));
            }
            let sort = SortExec::new(order.into(), input).with_preserve_partitioning(true);
            Ok(Transformed::yes(Arc::new(sort) as Plan))
        })
    };
    Ok(plan.transform_up(restore)?.data)
}

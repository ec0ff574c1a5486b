//! Keeps on the coordinator the operators that cannot leave it, and all those above them.
//!
//! The scheduler may send any stage to a worker, even one of a single task. But it joins such a
//! stage to a reader of a single task, and the last stage is the coordinator's. So all that stays
//! is limited to one task, and what may leave is gathered below it, which starts a new stage.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::joins::{CrossJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};
use datafusion::prelude::SessionConfig;
use datafusion_distributed::{DesiredTaskCountEvent, DesiredTaskCountEventResponse};
use headwater_core::storage::Location;
use itertools::Itertools;

use super::deal::Leaf;
use super::portable::is_portable;
use crate::plans::{Plan, has_operator, replace_operators, with_children};

pub struct Placement {
    pub warehouse: Location,
    /// Whether the rows must arrive in the order of their partitions.
    pub keeps_order: bool,
}

impl Placement {
    /// The plan as the scheduler may have it, or `None` if all of it runs here. If only some does,
    /// that is noted in `config` for [`limit_tasks`].
    pub fn place(self, plan: &Plan, config: &mut SessionConfig) -> Result<Option<Plan>> {
        let is_divisible = |node: &Plan| Leaf::divisible(node).is_some();
        // These share state with the operators below them, or run those again and again.
        let is_tied =
            |node: &Plan| node.is::<RecursiveQueryExec>() || node.is::<ScalarSubqueryExec>();
        let mixes_rows = |node: &Plan| node.children().len() > 1 || node.is::<RepartitionExec>();
        let is_stranded = |node: &Plan| is_divisible(node) && !is_portable(node, &self.warehouse);
        if !has_operator(plan, is_divisible)
            || has_operator(plan, is_tied)
            || self.keeps_order && has_operator(plan, mixes_rows)
            || has_operator(plan, is_stranded)
        {
            return Ok(None);
        }
        let plan = Arc::clone(plan).transform_up(limit_once).data()?;
        let plan = replace_operators(plan, take_turns)?;
        if is_portable(&plan, &self.warehouse) {
            return Ok(Some(plan));
        }
        let placed = self.kept(&plan)?;
        config.set_extension(Arc::new(self));
        Ok(Some(placed))
    }

    /// An operator that runs here, with its inputs placed.
    fn kept(&self, node: &Plan) -> Result<Plan> {
        let inputs: Vec<_> =
            node.children().into_iter().map(|input| self.input(input)).try_collect()?;
        if inputs.is_empty() { Ok(Arc::clone(node)) } else { with_children(node, inputs) }
    }

    fn input(&self, input: &Plan) -> Result<Plan> {
        if !has_operator(input, |node| Leaf::divisible(node).is_some()) {
            return Ok(Arc::clone(input));
        }
        let partitioning = input.output_partitioning();
        let partitions = partitioning.partition_count();
        // Gathering would undo the hashing or the order that the operator above counts on.
        let is_arranged = matches!(partitioning, Partitioning::Hash(..))
            || input.is::<RepartitionExec>()
            || partitions > 1 && input.output_ordering().is_some();
        if is_arranged || !is_portable(input, &self.warehouse) {
            return self.kept(input);
        }
        if partitions == 1 {
            return Ok(Arc::clone(input));
        }
        let gathered = Arc::new(CoalescePartitionsExec::new(Arc::clone(input)));
        if self.keeps_order {
            return Ok(gathered);
        }
        Ok(Arc::new(RepartitionExec::try_new(gathered, Partitioning::RoundRobinBatch(partitions))?))
    }
}

/// The scheduler moves the operator that gathers a join's side into every task. If that has a
/// `LIMIT`, each task would pick other rows, so it gets one without a limit to move.
fn limit_once(node: Plan) -> Result<Transformed<Plan>> {
    if node.children().len() < 2 {
        return Ok(Transformed::no(node));
    }
    node.map_children(|side| {
        Ok(match side.is::<CoalescePartitionsExec>() && side.fetch().is_some() {
            true => Transformed::yes(Arc::new(CoalescePartitionsExec::new(side)) as Plan),
            false => Transformed::no(side),
        })
    })
}

/// These joins can make rows for hours from one batch, without ever waiting. A worker whose
/// threads they held would answer no ping, and could not drop the task of a query that has ended.
fn take_turns(node: &Plan) -> Result<Option<Plan>> {
    let never_waits = node.is::<CrossJoinExec>() || node.is::<NestedLoopJoinExec>();
    Ok(never_waits.then(|| Arc::new(CooperativeExec::new(Arc::clone(node))) as _))
}

pub fn limit_tasks(event: DesiredTaskCountEvent) -> Option<Result<DesiredTaskCountEventResponse>> {
    let placement = event.session_config.get_extension::<Placement>()?;
    let stays = !is_portable(event.plan, &placement.warehouse);
    stays.then(|| Ok(DesiredTaskCountEventResponse::maximum(1)))
}

//! Deals the work of a scan, or of a net difference, out to tasks.
//!
//! A split is never taken apart by file, so runs that must merge stay together. Tasks and their
//! partitions get consecutive stretches, which keeps the order of the rows.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion_distributed::{
    DesiredTaskCountEvent, DesiredTaskCountEventResponse, DistributedLeafExec,
    ScaleUpLeafNodeEvent, ScaleUpLeafNodeEventResponse,
};
use headwater_core::changes::Task;
use headwater_core::scan::{Part, Split, spread};

use crate::exec::{ChangesExec, ScanExec, Work};
use crate::plans::{Plan, replace_operators};

/// A leaf whose work can be divided.
pub enum Leaf<'a> {
    Scan(&'a ScanExec),
    Changes(&'a ChangesExec, &'a [Vec<Task>]),
}

impl<'a> Leaf<'a> {
    pub fn of(node: &'a Plan) -> Option<Self> {
        if let Some(scan) = node.downcast_ref() {
            return Some(Self::Scan(scan));
        }
        let changes = node.downcast_ref::<ChangesExec>()?;
        let (_, Work::Net(shares), _) = changes.parts() else { return None };
        Some(Self::Changes(changes, shares))
    }

    /// Only a leaf of several partitions is divided. Above one, DataFusion has left out the
    /// operators that bring partial results together.
    pub fn divisible(node: &'a Plan) -> Option<Self> {
        Self::of(node).filter(|_| node.output_partitioning().partition_count() > 1)
    }

    /// How many tasks it can keep busy.
    fn pieces(&self) -> usize {
        match self {
            Self::Scan(scan) => last_parts(scan).count().max(scan.shares().len()),
            Self::Changes(_, shares) => shares.iter().flatten().count(),
        }
    }

    /// The leaf of each task.
    fn deal(&self, tasks: usize, partitions: usize) -> Vec<Plan> {
        match self {
            Self::Scan(scan) => {
                let leaf = |shares| Arc::new(scan.with_shares(shares)) as Plan;
                regroup(scan_shares(scan, tasks, partitions), tasks, partitions).map(leaf).collect()
            }
            Self::Changes(changes, shares) => {
                let singly = shares.iter().flatten().map(|task| vec![task.clone()]).collect();
                let leaf =
                    |shares| Arc::new(changes.with_work(Work::Net(Arc::new(shares)))) as Plan;
                regroup(singly, tasks, partitions).map(leaf).collect()
            }
        }
    }
}

/// One part of each split.
fn last_parts(scan: &ScanExec) -> impl Iterator<Item = &Split> {
    scan.shares().iter().flatten().filter(|split| split.part.end == Part::WHOLE.end)
}

/// Shares of equal bytes or, if there are too few bytes to give each task some, single splits.
fn scan_shares(scan: &ScanExec, tasks: usize, partitions: usize) -> Vec<Vec<Split>> {
    let whole = || last_parts(scan).map(|split| Split { part: Part::WHOLE, ..split.clone() });
    let shares = spread(whole().collect(), tasks * partitions);
    if shares.iter().filter(|share| !share.is_empty()).count() >= tasks.min(whole().count()) {
        return shares;
    }
    whole().map(|split| vec![split]).collect()
}

/// The same items in the same order, as exactly `partitions` shares for each task.
fn regroup<T>(
    shares: Vec<Vec<T>>,
    tasks: usize,
    partitions: usize,
) -> impl Iterator<Item = Vec<Vec<T>>> {
    let join = |shares: Vec<Vec<T>>| shares.into_iter().flatten().collect();
    stretches(shares, tasks).map(move |own| stretches(own, partitions).map(join).collect())
}

/// Exactly `count` consecutive stretches, whose lengths differ by at most one.
fn stretches<T>(items: Vec<T>, count: usize) -> impl Iterator<Item = Vec<T>> {
    let (total, mut items) = (items.len(), items.into_iter());
    let length = move |index| total / count + usize::from(index < total % count);
    (0..count).map(move |index| items.by_ref().take(length(index)).collect())
}

/// Gives a second partition to a small leaf with several pieces, which makes it divisible.
pub fn divide_small_leaves(plan: Plan) -> Result<Plan> {
    replace_operators(plan, |node| {
        let small = Leaf::of(node).filter(|_| Leaf::divisible(node).is_none());
        Ok(small.filter(|leaf| leaf.pieces() > 1).and_then(|leaf| leaf.deal(1, 2).pop()))
    })
}

pub fn count_tasks(event: DesiredTaskCountEvent) -> Option<Result<DesiredTaskCountEventResponse>> {
    let count = match Leaf::divisible(event.plan) {
        Some(leaf) => DesiredTaskCountEventResponse::desired(leaf.pieces().max(1)),
        None => DesiredTaskCountEventResponse::maximum(1),
    };
    event.plan.children().is_empty().then_some(Ok(count))
}

pub fn divide_leaf(event: ScaleUpLeafNodeEvent) -> Option<Result<ScaleUpLeafNodeEventResponse>> {
    let leaf = Leaf::divisible(event.plan).filter(|_| event.task_count > 1)?;
    let variants = leaf.deal(event.task_count, event.plan.output_partitioning().partition_count());
    let divided = DistributedLeafExec::try_new(Arc::clone(event.plan), variants);
    Some(divided.map(|leaf| ScaleUpLeafNodeEventResponse::new(Arc::new(leaf))))
}

#[cfg(test)]
mod tests {
    use itertools::{Itertools, iproduct};

    use super::*;

    #[test]
    fn regrouping_keeps_every_item_in_order_and_leaves_no_task_idle() {
        for (count, tasks, partitions) in iproduct!(0..20, 1..6, 1..5) {
            let shares = (0..count).map(|item| vec![item]).collect();
            let dealt = regroup(shares, tasks, partitions).collect_vec();
            assert_eq!(dealt.iter().map(Vec::len).collect_vec(), vec![partitions; tasks]);
            let busy = dealt.iter().filter(|shares| !shares.concat().is_empty()).count();
            assert_eq!(busy, tasks.min(count));
            assert_eq!(dealt.concat().concat(), (0..count).collect_vec());
        }
    }
}

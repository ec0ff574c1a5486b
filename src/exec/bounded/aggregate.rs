//! Groupings. DataFusion spills them, but then fails if others have filled the pool meanwhile.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;

use datafusion::common::{Result, resources_err};
use datafusion::execution::memory_pool::{MemoryPool, MemoryReservation};
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::aggregates::AggregateExec;
use futures::{StreamExt, TryFutureExt, stream};
use headwater_core::memory::{Batches, Budget, without_limit};
use headwater_core::merge::row_bytes;
use parking_lot::Mutex;

use super::operator::{LEAST_ASSURED, Operator, Task, peek};
use crate::plans::Plan;

pub fn of(plan: &Plan) -> Option<Box<dyn Operator>> {
    let all = plan.downcast_ref::<AggregateExec>().filter(|all| !all.group_expr().is_empty())?;
    let can_spill = *all.input_order_mode() != InputOrderMode::Sorted;
    Some(Box::new(Grouping { input: Arc::clone(all.input()), can_spill }))
}

struct Grouping {
    input: Plan,
    can_spill: bool,
}

impl Operator for Grouping {
    fn run(&self, task: Task) -> Result<Batches> {
        let (original, can_spill) = (Arc::clone(&self.input), self.can_spill);
        let input = task.read(&original, task.partition)?;
        let groups = async move {
            let ((first, input), budget) = (peek(input).await?, task.budget());
            let width = first.as_ref().map_or(1, row_bytes);
            let rows = task.batch_rows().min(budget.batch_bytes() / width);
            let share = Arc::new(Share {
                assured: (budget.share() / 2).max(LEAST_ASSURED),
                // One group may have most of the rows.
                budget: budget.greedy(),
                used: Mutex::new(0),
                can_spill: AtomicBool::new(can_spill),
            });
            let context = without_limit(&task.context, rows, Some(Arc::clone(&share) as _));
            let end = stream::poll_fn(move |_| {
                share.can_spill.store(false, Ordering::Relaxed);
                Poll::Ready(None)
            });
            task.run_copy(&task.fed(&original, input.chain(end).boxed())?, context)
        };
        Ok(groups.try_flatten_stream().boxed())
    }
}

/// The pool of one partition.
#[derive(Debug, derive_more::Display)]
#[display("{}", self.name())]
struct Share {
    budget: Budget,
    used: Mutex<usize>,
    /// Whether a refusal has it spill. After the end of its input, a refusal may have it fail.
    can_spill: AtomicBool,
    /// What each of its reservations gets then, even from a full pool.
    assured: usize,
}

impl Share {
    /// A table that grows or spills is there twice for a while, which DataFusion does not count.
    fn weight(&self, used: usize) -> usize {
        if self.can_spill.load(Ordering::Relaxed) { 2 * used } else { used }
    }

    fn change(&self, change: impl FnOnce(usize) -> usize) {
        let mut used = self.used.lock();
        *used = change(*used);
        self.budget.resize(self.weight(*used));
    }
}

impl MemoryPool for Share {
    fn name(&self) -> &str {
        "share"
    }

    fn grow(&self, _: &MemoryReservation, bytes: usize) {
        self.change(|used| used + bytes);
    }

    fn shrink(&self, _: &MemoryReservation, bytes: usize) {
        self.change(|used| used.saturating_sub(bytes));
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let wanted = reservation.size() + bytes;
        let is_assured = !self.can_spill.load(Ordering::Relaxed) && wanted <= self.assured;
        if !is_assured && !self.budget.try_resize(self.weight(self.reserved() + bytes)) {
            return resources_err!(
                "some groups need {wanted} bytes at once: raise the memory limit"
            );
        }
        self.grow(reservation, bytes);
        Ok(())
    }

    fn reserved(&self) -> usize {
        *self.used.lock()
    }
}

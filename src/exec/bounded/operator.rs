//! What every bounded operator is, and what each is given to run with.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{TaskContext, TryEmitter};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput, SpillMetrics,
};
use datafusion::physical_plan::{
    ChildrenPropertiesMode, ExecutionPlanProperties, ReplaceChildrenOptions,
};
use futures::{StreamExt, TryStreamExt, future, stream};
use headwater_core::memory::{Batches, Budget, Feed, Spill};
use parking_lot::Mutex;

use crate::plans::Plan;

/// What cannot spill gets this much under any limit, rather than fail.
pub const LEAST_ASSURED: usize = 1 << 20;

/// How one kind of operator is run.
pub trait Operator: Send + Sync {
    fn run(&self, task: Task) -> Result<Batches>;
}

/// One partition of an operator.
#[derive(Clone)]
pub struct Task {
    pub plan: Plan,
    pub partition: usize,
    pub context: Arc<TaskContext>,
    pub metrics: ExecutionPlanMetricsSet,
}

impl Task {
    pub(super) fn partitions(&self) -> usize {
        self.plan.output_partitioning().partition_count()
    }

    pub(super) fn batch_rows(&self) -> usize {
        self.context.session_config().batch_size()
    }

    pub(super) fn budget(&self) -> Budget {
        let name = format!("{}[{}]", self.plan.name(), self.partition);
        let ways = self.context.session_config().target_partitions();
        Budget::new(&self.context.runtime_env(), name, ways)
    }

    pub(super) fn spill(&self) -> Spill {
        let metrics = SpillMetrics::new(&self.metrics, self.partition);
        Spill::new(self.context.runtime_env()).with_metrics(metrics)
    }

    pub(super) fn read(&self, input: &Plan, partition: usize) -> Result<Batches> {
        Ok(input.execute(partition, Arc::clone(&self.context))?.boxed())
    }

    /// A copy of an operator with one input, whose partition is `input`.
    pub(super) fn fed(&self, original: &Plan, input: Batches) -> Result<Plan> {
        let feed = Feed::instead_of(original);
        feed.hand(self.partition, input);
        Arc::clone(&self.plan).replace_children(vec![feed], same_properties())
    }

    /// Runs a copy of the operator, whose metrics then count as the operator's.
    pub(super) fn run_copy(&self, copy: &Plan, context: Arc<TaskContext>) -> Result<Batches> {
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
    pub(super) fn counted(&self, batches: Batches) -> Batches {
        let metrics = BaselineMetrics::new(&self.metrics, self.partition);
        batches.map_ok(move |batch| batch.record_output(&metrics)).boxed()
    }
}

pub fn same_properties() -> ReplaceChildrenOptions {
    ReplaceChildrenOptions::new(ChildrenPropertiesMode::Keep)
}

pub type Emitter = TryEmitter<RecordBatch, DataFusionError>;

pub async fn emit_all(output: &mut Emitter, mut batches: Batches) -> Result<()> {
    while let Some(batch) = batches.try_next().await? {
        output.emit(batch).await;
    }
    Ok(())
}

/// The first batch that has rows, and all of the batches.
pub async fn peek(mut input: Batches) -> Result<(Option<RecordBatch>, Batches)> {
    while let Some(batch) = input.try_next().await? {
        if batch.num_rows() > 0 {
            return Ok((Some(batch.clone()), stream::once(future::ok(batch)).chain(input).boxed()));
        }
    }
    Ok((None, stream::empty().boxed()))
}

/// The first `fetch` rows. The input is dropped as soon as they are there.
pub fn limited(input: Batches, fetch: Option<usize>) -> Batches {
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
pub struct Round<T>(Mutex<Option<(Arc<T>, Vec<bool>)>>);

impl<T> Round<T> {
    pub(super) fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub(super) fn enter(&self, task: &Task, start: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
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

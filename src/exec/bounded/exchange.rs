//! Deals rows out to partitions, in place of `RepartitionExec`.
//!
//! That one hangs once it spills: a reader waits at the end of one file for a batch that went to
//! another. Here each batch in a queue says where it is.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::runtime::{JoinSet, SpawnedTask};
use datafusion::common::{DataFusionError, Result};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::metrics::Time;
use datafusion::physical_plan::repartition::{BatchPartitioner, RepartitionExec};
use futures::{StreamExt, TryStreamExt, stream};
use headwater_core::memory::{Batches, Budget, Gatherer, Spill, Stored};
use itertools::Itertools;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::operator::{Operator, Round, Task};
use crate::plans::Plan;

pub fn of(plan: &Plan) -> Option<Box<dyn Operator>> {
    let input =
        plan.downcast_ref::<RepartitionExec>().filter(|deal| !deal.preserve_order())?.input();
    Some(Box::new(Exchange { input: Arc::clone(input), round: Round::new() }))
}

struct Exchange {
    input: Plan,
    round: Round<Dealing>,
}

/// Dropping it stops the inputs.
struct Dealing {
    queues: Arc<Queues>,
    inputs: Mutex<Vec<(Batches, BatchPartitioner)>>,
    dealer: OnceLock<SpawnedTask<()>>,
}

struct Queues {
    state: Mutex<State>,
    gatherers: Vec<Mutex<Gatherer>>,
    /// One for each output.
    arrived: Vec<Notify>,
    drained: Notify,
    spill: Spill,
}

struct State {
    /// `None` once its reader has gone.
    waiting: Vec<Option<VecDeque<Stored>>>,
    budget: Budget,
    outcome: Option<Result<(), Arc<DataFusionError>>>,
}

impl Operator for Exchange {
    fn run(&self, task: Task) -> Result<Batches> {
        let dealing = self.round.enter(&task, || self.start(&task))?;
        let next =
            |reader: Reader| async move { Ok(reader.next().await?.map(|rows| (rows, reader))) };
        let reader = Reader { dealing, output: task.partition };
        Ok(task.counted(stream::try_unfold(reader, next).boxed()))
    }
}

impl Exchange {
    fn start(&self, task: &Task) -> Result<Dealing> {
        /// Rows wait here only while one reader is slower than another.
        const WAYS: usize = 4;
        let (outputs, inputs) =
            (task.partitions(), self.input.output_partitioning().partition_count());
        let input = |input| {
            let partitioning = task.plan.output_partitioning().clone();
            let partitioner = BatchPartitioner::try_new(partitioning, Time::new(), input, inputs)?;
            Result::<_>::Ok((task.read(&self.input, input)?, partitioner))
        };
        let bytes = task.budget().batch_bytes();
        let gatherer = |_| Mutex::new(Gatherer::new(task.plan.schema(), task.batch_rows(), bytes));
        let budget = Budget::new(&task.context.runtime_env(), task.plan.name(), WAYS);
        let waiting = vec![Some(VecDeque::new()); outputs];
        let queues = Queues {
            state: Mutex::new(State { waiting, budget, outcome: None }),
            gatherers: (0..outputs).map(gatherer).collect(),
            arrived: (0..outputs).map(|_| Notify::new()).collect(),
            drained: Notify::new(),
            spill: task.spill(),
        };
        let inputs = Mutex::new((0..inputs).map(input).try_collect()?);
        Ok(Dealing { queues: Arc::new(queues), inputs, dealer: OnceLock::new() })
    }
}

impl Queues {
    async fn deal_all(self: Arc<Self>, inputs: Vec<(Batches, BatchPartitioner)>) {
        let mut running = JoinSet::new();
        for (input, partitioner) in inputs {
            running.spawn(Arc::clone(&self).deal(input, partitioner));
        }
        let outcome = async {
            while let Some(finished) = running.join_next().await {
                finished.map_err(|panic| DataFusionError::ExecutionJoin(Box::new(panic)))??;
            }
            let mut gatherers = self.gatherers.iter().enumerate();
            gatherers
                .try_for_each(|(output, gatherer)| self.send(output, gatherer.lock().finish()?))
        };
        let outcome = outcome.await.map_err(Arc::new);
        self.state.lock().outcome = Some(outcome);
        self.arrived.iter().for_each(Notify::notify_one);
    }

    async fn deal(
        self: Arc<Self>,
        mut input: Batches,
        mut partitioner: BatchPartitioner,
    ) -> Result<()> {
        for turn in (0..=self.gatherers.len()).cycle() {
            self.until_wanted().await;
            let Some(batch) = input.try_next().await? else { break };
            if batch.num_rows() > 0 {
                partitioner.partition(batch, |output, rows| {
                    let complete = self.gatherers[output].lock().push(rows)?;
                    self.send(output, complete)
                })?;
            }
            if turn == self.gatherers.len() {
                tokio::task::yield_now().await;
            }
        }
        Ok(())
    }

    /// Inputs wait only while every reader has rows, so readers that wait for each other go on.
    async fn until_wanted(&self) {
        loop {
            let drained = self.drained.notified();
            if self.state.lock().waiting.iter().flatten().any(VecDeque::is_empty) {
                return;
            }
            drained.await;
        }
    }

    fn send(&self, output: usize, batches: Vec<RecordBatch>) -> Result<()> {
        for batch in batches {
            let room = batch.get_array_memory_size();
            let (mut stored, mut state) = (Stored::in_memory(batch), self.state.lock());
            // A gathered batch has room to spare, and a slice only seems to.
            stored.bytes = room.min(4 * stored.bytes);
            let Some(queue) = &state.waiting[output] else { break };
            if queue.is_empty() {
                state.budget.resize(state.budget.size() + stored.bytes);
            } else if !state.budget.try_grow(stored.bytes) {
                drop(state);
                stored = self.spill.put(&stored.load()?)?;
                state = self.state.lock();
            }
            if let Some(queue) = &mut state.waiting[output] {
                queue.push_back(stored);
            }
            drop(state);
            self.arrived[output].notify_one();
        }
        Ok(())
    }
}

impl State {
    fn release(&self, stored: &Stored) {
        if stored.is_in_memory() {
            self.budget.resize(self.budget.size().saturating_sub(stored.bytes));
        }
    }
}

struct Reader {
    dealing: Arc<Dealing>,
    output: usize,
}

impl Reader {
    async fn next(&self) -> Result<Option<RecordBatch>> {
        let Dealing { queues, inputs, dealer } = &*self.dealing;
        let inputs = || std::mem::take(&mut *inputs.lock());
        dealer.get_or_init(|| SpawnedTask::spawn(Arc::clone(queues).deal_all(inputs())));
        tokio::task::coop::consume_budget().await;
        loop {
            match self.take()? {
                (Some(stored), _) => return stored.load().map(Some),
                (None, true) => return Ok(None),
                (None, false) => queues.arrived[self.output].notified().await,
            }
        }
    }

    /// The first batch that waits, and whether the inputs have ended.
    fn take(&self) -> Result<(Option<Stored>, bool)> {
        let queues = &self.dealing.queues;
        let mut state = queues.state.lock();
        let has_ended =
            state.outcome.clone().transpose().map_err(DataFusionError::Shared)?.is_some();
        let Some(Some(queue)) = state.waiting.get_mut(self.output) else { return Ok((None, true)) };
        let (first, is_drained) = (queue.pop_front(), queue.is_empty());
        first.iter().for_each(|stored| state.release(stored));
        drop(state);
        if is_drained && first.is_some() {
            queues.drained.notify_waiters();
        }
        Ok((first, has_ended))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let mut state = self.dealing.queues.state.lock();
        let unread = state.waiting.get_mut(self.output).and_then(Option::take);
        unread.iter().flatten().for_each(|stored| state.release(stored));
    }
}

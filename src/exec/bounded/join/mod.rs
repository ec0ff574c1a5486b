//! Hash, nested-loop and cross joins that spill when they have to.
//!
//! The left input is collected first. If it fits, and the rows of both inputs are narrow,
//! DataFusion's join runs on it, with its filters for the scans below. Otherwise [`parts`] divides
//! both inputs by their keys, and [`matches`] joins as much at a time as fits.

mod definition;
mod matches;
mod parts;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Poll, ready};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::{
    DataFusionError, JoinType, NullEquality, Result, internal_datafusion_err,
};
use datafusion::execution::async_try_stream;
use datafusion::physical_expr::expressions::DynamicFilterPhysicalExpr;
use datafusion::physical_plan::joins::utils::{JoinFilter, build_join_schema};
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode,
};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use headwater_core::memory::{Batches, Feed, Stored, replay, without_limit};
use headwater_core::merge::{pieces, widest_row_bytes};
use parking_lot::Mutex;

use self::definition::{Collected, Join};
use self::parts::Parts;
use super::operator::{Operator, Round, Task, limited, same_properties};
use crate::exec::bounded::operator::emit_all;
use crate::plans::{Plan, SharedResult, run_once};

pub fn of(plan: &Plan) -> Option<Box<dyn Operator>> {
    let [left, right] = plan.children()[..] else { return None };
    let looped = |join_type, filter: Option<&JoinFilter>, projection: Option<&[usize]>| {
        let (_, all) = build_join_schema(&left.schema(), &right.schema(), &join_type);
        let kept = projection.map(|kept| kept.iter().map(|at| all[*at].clone()).collect());
        Join {
            left: Arc::clone(left),
            right: Arc::clone(right),
            left_keys: Vec::new(),
            right_keys: Vec::new(),
            filter: filter.cloned(),
            join_type,
            nulls_match: false,
            is_null_aware: false,
            columns: kept.unwrap_or(all),
            shares_left: true,
        }
    };
    let join = if let Some(hash) = plan.downcast_ref::<HashJoinExec>() {
        let (left_keys, right_keys) = hash.on().iter().cloned().unzip();
        Join {
            left_keys,
            right_keys,
            nulls_match: hash.null_equality() == NullEquality::NullEqualsNull,
            is_null_aware: hash.null_aware,
            shares_left: *hash.partition_mode() != PartitionMode::Partitioned,
            ..looped(*hash.join_type(), hash.filter(), hash.projection.as_deref())
        }
    } else if let Some(nested) = plan.downcast_ref::<NestedLoopJoinExec>() {
        looped(*nested.join_type(), nested.filter(), nested.projection().as_deref())
    } else {
        plan.is::<CrossJoinExec>().then(|| looped(JoinType::Inner, None, None))?
    };
    Some(Box::new(Joining { join: Arc::new(join), round: Round::new() }))
}

struct Joining {
    join: Arc<Join>,
    round: Round<InMemory>,
}

/// DataFusion's join, on inputs that we hand it.
struct InMemory {
    copy: Plan,
    feeds: [Arc<Feed>; 2],
    /// If the partitions share it.
    left: Option<Arc<Left>>,
}

/// The left rows that one partition joins, or all do.
struct Left {
    collected: SharedResult<Collected>,
    /// Whether DataFusion's join gives the rows. The first right rows decide that for all.
    is_in_memory: OnceLock<bool>,
    parts: OnceLock<SharedResult<Parts>>,
    /// The partitions that have not seen all their right rows.
    unfinished: AtomicUsize,
}

impl Operator for Joining {
    fn run(&self, task: Task) -> Result<Batches> {
        let join = Arc::clone(&self.join);
        let in_memory = self.round.enter(&task, || InMemory::new(&join, &task))?;
        let left = match &in_memory.left {
            Some(left) => Arc::clone(left),
            None => Left::start(&join, &task, &in_memory.feeds[0], task.partition, 1)?,
        };
        let right = Arc::new(Mutex::new(task.read(&join.right, task.partition)?));
        in_memory.feeds[1].hand(task.partition, narrow_rows(&left, &right));
        // Started even if it is not read: dropping it tells the others not to wait for its filter.
        let context = without_limit(&task.context, task.batch_rows(), None);
        let mut joined = task.run_copy(&in_memory.copy, context)?;
        drop(in_memory);

        let rows = async_try_stream(|mut output| async move {
            let collected = left.collected.clone().await.map_err(DataFusionError::Shared)?;
            if !collected.fits || collected.width > collected.most_width {
                left.is_in_memory.get_or_init(|| false);
            }
            let mut has_ended = false;
            while !has_ended && left.is_in_memory.get() != Some(&false) {
                match joined.next().await {
                    Some(Err(_)) if left.is_in_memory.get() == Some(&false) => {}
                    Some(batch) => {
                        for piece in pieces(batch?, collected.budget.batch_bytes()) {
                            output.emit(piece).await;
                        }
                    }
                    None => has_ended = true,
                }
            }
            drop(joined);
            if left.is_in_memory.get() == Some(&true) {
                return Ok(());
            }
            let right = std::mem::replace(&mut *right.lock(), stream::empty().boxed());
            let right = (!has_ended).then_some(right);
            let rest = limited(in_parts(join, left, right, &task), task.plan.fetch());
            emit_all(&mut output, task.counted(rest)).await
        });
        Ok(rows.boxed())
    }
}

impl InMemory {
    fn new(join: &Arc<Join>, task: &Task) -> Result<Self> {
        let feeds = [&join.left, &join.right].map(Feed::instead_of);
        let inputs = feeds.iter().map(|feed| Arc::clone(feed) as Plan).collect();
        // A hash table that the plan shared would last as long as the plan.
        let copy = Arc::clone(&task.plan).replace_children(inputs, same_properties())?;
        let mut copy = copy.reset_state()?;
        if let Some(filter) = task.plan.dynamic_expressions_produced().pop()
            && let Ok(filter) = Arc::downcast::<DynamicFilterPhysicalExpr>(filter)
            && let Some(hash) = copy.downcast_ref::<HashJoinExec>()
        {
            copy = Arc::new(hash.builder().build()?.with_dynamic_filter_expr(filter)?);
        }
        let left = || Left::start(join, task, &feeds[0], 0, task.partitions());
        Ok(Self { left: join.shares_left.then(left).transpose()?, copy, feeds })
    }
}

impl Left {
    /// Starts on a partition of the left input, which `readers` partitions join.
    fn start(
        join: &Arc<Join>,
        task: &Task,
        feed: &Feed,
        partition: usize,
        readers: usize,
    ) -> Result<Arc<Self>> {
        let input = task.read(&join.left, partition)?;
        let collected = run_once(collect(Arc::clone(join), task.clone(), input));
        let batches = collected.clone().map_ok(|all| replay(all.batches.lock().clone()));
        feed.hand(partition, batches.map_err(DataFusionError::Shared).try_flatten_stream().boxed());
        let (is_in_memory, parts) = Default::default();
        Ok(Arc::new(Self { collected, is_in_memory, parts, unfinished: readers.into() }))
    }

    /// Whether DataFusion's join, which has its table by now, may have these right rows.
    fn takes(&self, right: &RecordBatch) -> bool {
        *self.is_in_memory.get_or_init(|| {
            let Some(Ok(left)) = self.collected.peek() else { return false };
            let is_narrow = left.width + widest_row_bytes(right) <= left.most_width;
            if is_narrow {
                left.batches.lock().clear();
            }
            is_narrow
        })
    }
}

async fn collect(join: Arc<Join>, task: Task, mut input: Batches) -> Result<Collected> {
    let (budget, mut batches, mut spill) = (task.budget().greedy(), Vec::<Stored>::new(), None);
    let mut width = 0;
    while let Some(batch) = input.try_next().await? {
        width = width.max(widest_row_bytes(&batch));
        for piece in pieces(batch, budget.batch_bytes()) {
            let stored = Stored::in_memory(budget.to_hold(&piece)?);
            if spill.is_none() && !budget.try_grow(join.need(&stored)) {
                let spill = spill.insert(task.spill());
                for kept in &mut batches {
                    *kept = spill.put(&kept.load()?)?;
                }
                budget.resize(0);
            }
            batches.push(match &spill {
                Some(spill) => spill.put(&stored.load()?)?,
                None => stored,
            });
        }
    }
    let (fits, most_width) = (spill.is_none(), 8 * budget.batch_bytes() / task.batch_rows());
    Ok(Collected { batches: Mutex::new(batches), budget, fits, width, most_width })
}

/// The right rows for DataFusion's join. If they are too wide for it, this fails before it has any,
/// and leaves them in `right`.
fn narrow_rows(left: &Arc<Left>, right: &Arc<Mutex<Batches>>) -> Batches {
    let (left, right) = (Arc::clone(left), Arc::clone(right));
    let next = move |context: &mut std::task::Context<'_>| loop {
        let mut input = right.lock();
        return Poll::Ready(match ready!(input.poll_next_unpin(context)) {
            Some(Ok(batch)) if batch.num_rows() == 0 => continue,
            Some(Ok(batch)) if left.takes(&batch) => Some(Ok(batch)),
            Some(taken) => {
                // A failure of the input is kept too, since the reader may take it for ours.
                let taken = taken.map_err(Arc::new);
                let failure = taken.as_ref().err().map(DataFusionError::from);
                let rest = std::mem::replace(&mut *input, stream::empty().boxed());
                *input = stream::iter([taken.map_err(DataFusionError::Shared)]).chain(rest).boxed();
                Some(Err(failure.unwrap_or_else(|| internal_datafusion_err!("rows are too wide"))))
            }
            None => {
                *input = stream::empty().boxed();
                None
            }
        });
    };
    stream::poll_fn(next).boxed()
}

/// The rows of a partition that DataFusion's join does not give. With no `right`, it had none.
fn in_parts(join: Arc<Join>, left: Arc<Left>, right: Option<Batches>, task: &Task) -> Batches {
    let task = task.clone();
    let rows = async_try_stream(|mut output| async move {
        let parts = || {
            let (join, task, collected) = (Arc::clone(&join), task.clone(), left.collected.clone());
            let divide = async move {
                Parts::new(&join, &task, &*collected.await.map_err(DataFusionError::Shared)?).await
            };
            left.parts.get_or_init(|| run_once(divide)).clone().map_err(DataFusionError::Shared)
        };
        if let Some(right) = right {
            emit_all(&mut output, parts().await?.join(Arc::clone(&join), right, &task)).await?;
        }
        let is_last = left.unfinished.fetch_sub(1, Ordering::SeqCst) == 1;
        if is_last && left.is_in_memory.get() == Some(&false) && join.ends_with_left_rows() {
            emit_all(&mut output, parts().await?.left_rows(Arc::clone(&join), &task)).await?;
        }
        Ok(())
    });
    rows.boxed()
}

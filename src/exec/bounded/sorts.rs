//! Sorts, top-k sorts, and the merge of sorted partitions.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::async_try_stream;
use datafusion::physical_plan::common::spawn_buffered;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use headwater_core::memory::{Batches, Sorter, merge_sorted, without_limit};
use headwater_core::merge::{pieces, row_bytes};
use itertools::Itertools;
use tokio::sync::oneshot;

use super::operator::{Operator, Task, limited, peek};
use crate::plans::Plan;

pub fn of(plan: &Plan) -> Option<Box<dyn Operator>> {
    if let Some(merge) = plan.downcast_ref::<SortPreservingMergeExec>() {
        let has_several = merge.input().output_partitioning().partition_count() > 1;
        return has_several.then(|| Box::new(merge.clone()) as _);
    }
    let sort = plan.downcast_ref::<SortExec>()?;
    let is_sorted = sort.input().equivalence_properties().ordering_satisfy(sort.expr().clone());
    (!is_sorted.ok()?).then(|| Box::new(sort.clone()) as _)
}

impl Operator for SortExec {
    fn run(&self, task: Task) -> Result<Batches> {
        let (sort, mut input) = (self.clone(), task.read(self.input(), task.partition)?);
        let sorted = async move {
            if let Some(fetch) = sort.fetch() {
                match top_rows(&sort, fetch, input, &task).await? {
                    (top, None) => return Result::<_>::Ok(top),
                    (top, Some(rest)) => input = top.chain(rest).boxed(),
                }
            }
            let budget = task.budget();
            let budget = if task.partitions() == 1 { budget.greedy() } else { budget };
            let (schema, order) = (sort.schema(), sort.expr().clone());
            let sorter = Sorter::new(schema, order, &task.context, budget, task.spill());
            Ok(task.counted(limited(sorter.sort(input), sort.fetch())))
        };
        Ok(sorted.try_flatten_stream().boxed())
    }
}

/// DataFusion's top-k sort of the input, up to where its rows get too wide for that, and the rest.
async fn top_rows(
    sort: &SortExec,
    fetch: usize,
    mut input: Batches,
    task: &Task,
) -> Result<(Batches, Option<Batches>)> {
    /// It keeps each batch that it has a row of, until there are about this many.
    const BATCHES_KEPT: usize = 20;
    let (budget, rows) = (Arc::new(task.budget().greedy()), task.batch_rows());
    let ((hand_back, mut rest), reserved) = (oneshot::channel(), Arc::clone(&budget));
    let narrow = async_try_stream(move |mut output| async move {
        let mut widest = 0;
        while let Some(batch) = input.try_next().await? {
            let width = row_bytes(&batch);
            if width > widest {
                widest = width;
                let each = reserved.batch_bytes().min(width * rows);
                let kept = fetch.saturating_mul(each).min(BATCHES_KEPT * rows * width);
                if !reserved.try_resize(fetch.saturating_mul(3 * width + 64).saturating_add(kept)) {
                    let _ = hand_back.send(stream::iter([Ok(batch)]).chain(input).boxed());
                    break;
                }
            }
            output.emit(batch).await;
        }
        Ok(())
    });
    let context = without_limit(&task.context, rows, None);
    // It gives no row before it has read all that it is going to.
    let (_, top) = peek(task.run_copy(&task.fed(sort.input(), narrow.boxed())?, context)?).await?;
    let cut = move |rows| stream::iter(pieces(rows, budget.batch_bytes())).map(Ok);
    Ok((top.map_ok(cut).try_flatten().boxed(), rest.try_recv().ok()))
}

impl Operator for SortPreservingMergeExec {
    fn run(&self, task: Task) -> Result<Batches> {
        let read = |partition| {
            let input = self.input().execute(partition, Arc::clone(&task.context))?;
            Result::<_>::Ok(spawn_buffered(input, 1).boxed())
        };
        let partitions = 0..self.input().output_partitioning().partition_count();
        let (inputs, most) = (partitions.map(read).try_collect()?, task.budget().batch_bytes());
        let merged = merge_sorted(self.schema(), self.expr(), inputs, task.batch_rows());
        let merged = merged.map_ok(move |rows| stream::iter(pieces(rows, most)).map(Ok));
        Ok(task.counted(limited(merged.try_flatten().boxed(), self.fetch())))
    }
}

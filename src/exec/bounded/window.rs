//! Windows whose frames reach to the end of their partition.
//!
//! DataFusion holds their whole input, and does not count it. The input is sorted by `PARTITION BY`,
//! so it is worked off here a few partitions at a time.

use std::mem;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::partition;
use datafusion::common::{Result, resources_err};
use datafusion::execution::async_try_stream;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_plan::windows::WindowAggExec;
use futures::{StreamExt, TryStreamExt, stream};
use headwater_core::memory::Batches;
use headwater_core::merge::{batch_bytes, pieces};
use itertools::Itertools;

use super::operator::{LEAST_ASSURED, Operator, Task};
use crate::plans::Plan;

pub fn of(plan: &Plan) -> Option<Box<dyn Operator>> {
    let window = plan.downcast_ref::<WindowAggExec>()?;
    let keys = window.partition_by_sort_keys().ok()?;
    Some(Box::new(Window { input: Arc::clone(window.input()), keys }))
}

struct Window {
    input: Plan,
    keys: Vec<PhysicalSortExpr>,
}

impl Operator for Window {
    fn run(&self, task: Task) -> Result<Batches> {
        let (original, keys) = (Arc::clone(&self.input), self.keys.clone());
        let mut input = task.read(&original, task.partition)?.fuse();
        let counter = task.clone();
        let rows = async_try_stream(|mut output| async move {
            let (budget, mut buffered, mut has_ended) = (task.budget().greedy(), Vec::new(), false);
            let assured = task.budget().share().max(LEAST_ASSURED);
            // The rows, their copy in one batch, and the results.
            let need = |batch: &RecordBatch| 2 * batch_bytes(batch) + 64 * batch.num_rows();
            while !has_ended {
                let mut rest = None;
                while rest.is_none()
                    && let Some(mut batch) = input.try_next().await?
                {
                    let bytes = budget.size() + need(&batch);
                    if !budget.try_resize(bytes) && bytes > assured {
                        return resources_err!(
                            "one partition of a window does not fit in memory: raise the memory \
                             limit, or join with a GROUP BY instead"
                        );
                    }
                    budget.resize(bytes);
                    if bytes >= budget.floor() / 2
                        && let Some(start) = last_start(&keys, buffered.last(), &batch)?
                    {
                        rest = Some(batch.slice(start, batch.num_rows() - start));
                        batch = batch.slice(0, start);
                    }
                    buffered.extend(Some(batch).filter(|batch| batch.num_rows() > 0));
                }
                let whole = stream::iter(mem::take(&mut buffered)).map(Ok).boxed();
                let copy = task.fed(&original, whole)?;
                let mut results = copy.execute(task.partition, Arc::clone(&task.context))?;
                while let Some(batch) = results.try_next().await? {
                    for piece in pieces(batch, budget.batch_bytes()) {
                        output.emit(piece).await;
                    }
                }
                has_ended = rest.is_none();
                budget.resize(rest.as_ref().map_or(0, need));
                buffered.extend(rest);
            }
            Ok(())
        });
        Ok(counter.counted(rows.boxed()))
    }
}

/// The last row of `batch` that starts a partition.
fn last_start(
    keys: &[PhysicalSortExpr],
    before: Option<&RecordBatch>,
    batch: &RecordBatch,
) -> Result<Option<usize>> {
    let Some(before) = before.map(|rows| rows.slice(rows.num_rows() - 1, 1)) else {
        return Ok(None);
    };
    let column = |key: &PhysicalSortExpr| {
        let [before, own] = [&before, batch].map(|rows| key.evaluate_to_sort_column(rows));
        Result::<_>::Ok(datafusion::arrow::compute::concat(&[&before?.values, &own?.values])?)
    };
    let columns: Vec<_> = keys.iter().map(column).try_collect()?;
    if columns.is_empty() {
        return Ok(None);
    }
    Ok(partition(&columns)?.ranges().last().and_then(|last| last.start.checked_sub(1)))
}

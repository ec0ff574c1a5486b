//! Windows that are worked out as their rows come, such as `row_number` and `lag`.
//!
//! DataFusion drops the rows that it is done with, but keeps the buffers of their strings until the
//! partition ends. So the strings that no function looks at go past it.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringViewArray};
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::functions_window::row_number::RowNumber;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, StandardWindowExpr, WindowUDFExpr};
use futures::StreamExt;
use headwater_core::memory::Batches;
use itertools::Itertools;
use parking_lot::Mutex;

use super::operator::{Operator, Task};
use crate::plans::Plan;

pub fn of(plan: &Plan) -> Option<Box<dyn Operator>> {
    let window = plan.downcast_ref::<BoundedWindowAggExec>()?;
    let mut used = HashSet::new();
    for call in window.window_expr() {
        // An aggregate does not show the columns of its `FILTER`.
        let function = call.as_any().downcast_ref::<StandardWindowExpr>()?.get_standard_func_expr();
        let function = function.as_any().downcast_ref::<WindowUDFExpr>()?.fun();
        let only_counts =
            function.inner().is::<RowNumber>() && window.input_order_mode == InputOrderMode::Sorted;

        // A key that is computed might fail on other strings.
        let order = call.order_by().iter().map(|key| Arc::clone(&key.expr));
        let order = order.filter(|key| !only_counts || !key.children().is_empty());
        let all = call.expressions().into_iter().chain(call.partition_by().to_vec()).chain(order);
        used.extend(all.flat_map(|expr| collect_columns(&expr)).map(|column| column.index()));
    }
    let (input, schema) = (Arc::clone(window.input()), window.input().schema());
    let strings = schema.fields().iter().positions(|f| *f.data_type() == DataType::Utf8View);
    let passed: Arc<[_]> = strings.filter(|position| !used.contains(position)).collect();
    (!passed.is_empty()).then(|| Box::new(Ranks { input, passed }) as _)
}

struct Ranks {
    input: Plan,
    /// The positions of the columns that go past.
    passed: Arc<[usize]>,
}

impl Operator for Ranks {
    fn run(&self, task: Task) -> Result<Batches> {
        let waiting = Arc::new(Mutex::new(VecDeque::<RecordBatch>::new()));
        let (queue, passed) = (Arc::clone(&waiting), Arc::clone(&self.passed));
        let input = task.read(&self.input, task.partition)?.map(move |batch| {
            let batch = batch?;
            queue.lock().push_back(batch.project(&passed)?);
            let blank = StringViewArray::new(vec![0; batch.num_rows()].into(), Vec::new(), None);
            with_columns(&batch, &passed, &vec![Arc::new(blank) as _; passed.len()])
        });
        let output =
            task.run_copy(&task.fed(&self.input, input.boxed())?, Arc::clone(&task.context))?;
        let (schema, passed) =
            (Arc::new(self.input.schema().project(&self.passed)?), Arc::clone(&self.passed));
        let restored = output.map(move |batch| {
            let (batch, mut waiting, mut taken) = (batch?, waiting.lock(), Vec::new());
            let mut missing = batch.num_rows();
            while missing > 0 {
                let next = waiting
                    .pop_front()
                    .ok_or_else(|| internal_datafusion_err!("a window made rows"))?;
                let rows = missing.min(next.num_rows());
                if rows < next.num_rows() {
                    waiting.push_front(next.slice(rows, next.num_rows() - rows));
                }
                taken.push(next.slice(0, rows));
                missing -= rows;
            }
            with_columns(&batch, &passed, concat_batches(&schema, &taken)?.columns())
        });
        Ok(restored.boxed())
    }
}

fn with_columns(batch: &RecordBatch, positions: &[usize], new: &[ArrayRef]) -> Result<RecordBatch> {
    let mut columns = batch.columns().to_vec();
    positions.iter().zip(new).for_each(|(position, new)| columns[*position] = Arc::clone(new));
    Ok(RecordBatch::try_new(batch.schema(), columns)?)
}

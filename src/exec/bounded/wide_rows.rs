//! Operators that make batches of so many rows, which are gigabytes if the rows are wide.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::async_try_stream;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::metrics::BaselineMetrics;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, StatisticsArgs, StatisticsContext};
use futures::{StreamExt, TryStreamExt};
use headwater_core::memory::{Batches, Gatherer, gathered, without_limit};
use headwater_core::merge::{is_unbounded, row_bytes};
use headwater_spec::batch_of;

use super::operator::{Operator, Task};
use crate::plans::Plan;

pub fn of(plan: &Plan) -> Option<Box<dyn Operator>> {
    if let Some(files) = WideFiles::of(plan) {
        return Some(Box::new(files));
    }
    let schema = plan.schema();
    let mut may_be_wide = schema.fields().iter().map(|field| is_unbounded(field.data_type()));
    if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        return may_be_wide.any(|is| is).then(|| Box::new(filter.clone()) as _);
    }
    let projection = plan.downcast_ref::<ProjectionExec>()?;
    let mut items = projection.expr().iter().zip(may_be_wide);
    let widens = items.any(|(item, may_be_wide)| may_be_wide && !item.expr.is::<Column>());
    widens.then(|| Box::new(projection.clone()) as _)
}

/// A scan of files outside any table, whose statistics show wide rows.
struct WideFiles {
    row_bytes: usize,
}

impl WideFiles {
    fn of(plan: &Plan) -> Option<Self> {
        const NARROW_BYTES: usize = 512;
        plan.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref::<FileScanConfig>()?;
        let statistics =
            StatisticsContext::new().compute(plan.as_ref(), &StatisticsArgs::new()).ok()?;
        let columns = statistics.column_statistics.iter().filter_map(|c| c.byte_size.get_value());
        let bytes = columns.copied().fold(0, usize::saturating_add);
        let row_bytes = bytes.checked_div(*statistics.num_rows.get_value()?)?;
        (row_bytes > NARROW_BYTES).then_some(Self { row_bytes })
    }
}

impl Operator for WideFiles {
    fn run(&self, task: Task) -> Result<Batches> {
        let rows = task.batch_rows().min(task.budget().batch_bytes() / self.row_bytes);
        let context =
            without_limit(&task.context, rows, Some(Arc::clone(task.context.memory_pool())));
        Ok(task.plan.execute(task.partition, context)?.boxed())
    }
}

impl Operator for FilterExec {
    fn run(&self, task: Task) -> Result<Batches> {
        // With batches of one row in view, it passes on whatever it has.
        let rows = self.with_batch_size(1)?.execute(task.partition, Arc::clone(&task.context))?;
        let gatherer = Gatherer::new(self.schema(), self.batch_size(), task.budget().batch_bytes());
        Ok(gathered(rows.boxed(), gatherer))
    }
}

impl Operator for ProjectionExec {
    /// Works on a few rows first, and then on as many as their width allows.
    fn run(&self, task: Task) -> Result<Batches> {
        const FIRST_ROWS: usize = 8;
        const GROWTH: usize = 32;
        let (projection, most) = (self.clone(), task.budget().batch_bytes());
        let mut input = task.read(self.input(), task.partition)?;
        let metrics = BaselineMetrics::new(&task.metrics, task.partition);
        let project = move |rows: &RecordBatch| {
            let _timer = metrics.elapsed_compute().timer();
            let values = projection.expr().iter().map(|item| item.expr.evaluate(rows));
            let columns = values.map(|value| value?.into_array(rows.num_rows()));
            let columns = columns.collect::<Result<_>>()?;
            metrics.record_output(rows.num_rows());
            Result::<_>::Ok(batch_of(projection.schema(), columns, rows.num_rows())?)
        };
        let projected = async_try_stream(move |mut output| async move {
            let mut step = FIRST_ROWS;
            while let Some(mut batch) = input.try_next().await? {
                while batch.num_rows() > 0 {
                    // In even steps, or a few rows would be left over from each batch.
                    let rows = batch.num_rows().div_ceil(batch.num_rows().div_ceil(step));
                    let projected = project(&batch.slice(0, rows))?;
                    batch = batch.slice(rows, batch.num_rows() - rows);
                    step = (most / row_bytes(&projected)).clamp(1, step.max(rows * GROWTH));
                    output.emit(projected).await;
                }
            }
            Ok(())
        });
        Ok(projected.boxed())
    }
}

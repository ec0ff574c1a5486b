//! Sorts any number of rows within the memory pool, with DataFusion's own external sort.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::execution::config::SessionConfig;
use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use crate::error::Result;
use crate::merge::{BatchStream, release_unused};
use crate::table::Table;

/// The rows of `input`, ascending by the columns at these positions, with NULL first.
pub fn sort_batches(
    table: &Table,
    schema: &SchemaRef,
    input: BatchStream,
    by: &[usize],
) -> Result<BatchStream> {
    let context = TaskContext::default().with_runtime(Arc::clone(&table.environment().runtime));
    sort(context, schema, input, by)
}

/// Like [`sort_batches`], in memory that is already reserved. Sorts that run side by side would
/// otherwise take the whole pool from each other.
pub fn sort_batches_within(
    table: &Table,
    reservation: MemoryReservation,
    schema: &SchemaRef,
    input: BatchStream,
    by: &[usize],
) -> Result<BatchStream> {
    /// With less, a merge cannot hold a batch of each of two runs.
    const LEAST_BYTES: usize = 8 << 20;
    let bytes = reservation.size().max(LEAST_BYTES);
    let runtime = RuntimeEnvBuilder::from_runtime_env(&table.environment().runtime)
        .with_memory_pool(Arc::new(GreedyMemoryPool::new(bytes)))
        .build_arc()?;
    let config = SessionConfig::new().with_sort_spill_reservation_bytes(bytes / 4);
    let context = TaskContext::default().with_runtime(runtime).with_session_config(config);
    let sorted = sort(context, schema, input, by)?.inspect(move |_| {
        let _held_until_the_end = &reservation;
    });
    Ok(sorted.boxed())
}

fn sort(
    context: TaskContext,
    schema: &SchemaRef,
    input: BatchStream,
    by: &[usize],
) -> Result<BatchStream> {
    let key = |position: &usize| {
        let column = Column::new(schema.field(*position).name(), *position);
        PhysicalSortExpr::new(Arc::new(column), SortOptions::default())
    };
    let Some(ordering) = LexOrdering::new(by.iter().map(key)) else { return Ok(input) };
    // The sort charges each batch for all the buffers that it points into.
    let input = input.map(|batch| release_unused(&batch?)).boxed();
    let source = Arc::new(OneShot { schema: Arc::clone(schema), input: Mutex::new(Some(input)) });
    let source =
        StreamingTableExec::try_new(Arc::clone(schema), vec![source], None, [], false, None)?;
    Ok(SortExec::new(ordering, Arc::new(source)).execute(0, Arc::new(context))?.err_into().boxed())
}

/// A stream as the source of a plan that runs once.
struct OneShot {
    schema: SchemaRef,
    input: Mutex<Option<BatchStream>>,
}

impl PartitionStream for OneShot {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = stream::iter(self.input.lock().take()).flatten().err_into();
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches))
    }
}

impl fmt::Debug for OneShot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OneShot")
    }
}

//! Sorts any number of a table's rows within the memory pool.

use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use futures::{StreamExt, TryStreamExt};
use headwater_base::Result;

use crate::memory::{Budget, Sorter, Spill};
use crate::merge::BatchStream;
use crate::table::Table;

/// The rows of `input`, ascending by the columns at these positions, with NULL first.
pub fn sort_batches(
    table: &Table,
    schema: &SchemaRef,
    input: BatchStream,
    by: &[usize],
) -> Result<BatchStream> {
    Ok(match sorter(table, schema, by) {
        Some(sorter) => sorter.sort(input.err_into().boxed()).err_into().boxed(),
        None => input,
    })
}

/// What does that for rows that are handed to it. `None` if there is nothing to sort by.
pub fn sorter(table: &Table, schema: &SchemaRef, by: &[usize]) -> Option<Sorter> {
    let key = |position: &usize| {
        let column = Column::new(schema.field(*position).name(), *position);
        PhysicalSortExpr::new(Arc::new(column), SortOptions::default())
    };
    let (ordering, runtime) = (LexOrdering::new(by.iter().map(key))?, table.compute().runtime());
    let context = TaskContext::default().with_runtime(Arc::clone(&runtime));
    let (budget, spill) = (Budget::of(table, "Sort"), Spill::new(runtime));
    Some(Sorter::new(Arc::clone(schema), ordering, &context, budget, spill))
}

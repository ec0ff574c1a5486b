//! A server's small inserts, which share their commit with those of other sessions.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::concat_batches;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::collect;
use headwater_base::{ErrorKind, Result};
use headwater_core::operation::SmallInsert;
use headwater_core::warehouse::Warehouse;

use super::plan::{Input, WritePlan};
use super::transaction::{OpenTransaction, UsedTable};

/// The open transaction, and the table as that has it.
pub type InTransaction<'a> = Option<(&'a Arc<OpenTransaction>, &'a Arc<UsedTable>)>;

/// Stores rows of the table's columns. Returns false, having done nothing, if they are to take the
/// way of any other write, which also knows best what is wrong with a row.
pub async fn insert_small(
    insert: &SmallInsert,
    columns: &[ArrayRef],
    transaction: InTransaction<'_>,
) -> Result<bool> {
    let is_small = |rows: &RecordBatch| rows.get_array_memory_size() <= SmallInsert::MAX_BYTES;
    let Some(rows) = insert.admit(columns).ok().filter(is_small) else { return Ok(false) };
    match transaction {
        Some((_, used)) if used.base.schema() != insert.table().schema() => Ok(false),
        Some((open, used)) => open.insert(used, insert, rows).await.map(|()| true),
        None => match insert.commit(vec![rows]).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            outcome => outcome,
        },
    }
}

/// The same for the plan of an insert of constants. Returns how many rows it has stored.
pub(super) async fn insert_constants(
    warehouse: &Warehouse,
    plan: &WritePlan,
    context: &Arc<TaskContext>,
    transaction: InTransaction<'_>,
) -> Result<Option<u64>> {
    let Input::Rows(query) = &plan.input else { return Ok(None) };
    if !plan.fits_log() || plan.partitions.is_some() || plan.table.holds_lock() {
        return Ok(None);
    }
    let Some(insert) = SmallInsert::new(warehouse, &plan.table).await? else { return Ok(None) };
    let batches = collect(Arc::clone(query), Arc::clone(context)).await?;
    let rows = concat_batches(&query.schema(), &batches)?;
    let is_stored = insert_small(&insert, rows.columns(), transaction).await?;
    Ok(is_stored.then_some(rows.num_rows() as u64))
}

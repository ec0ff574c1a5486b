//! Makes an earlier version's rows the table's again, by a commit that deletes no history.
//!
//! The rows are written anew. Naming the old files once more would be quicker, but Java before 2.0
//! deletes a file when the commit that removed it expires, whatever has added it since.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use headwater_base::{Error, Result};
use headwater_spec::{DataField, Operation};

use crate::commit::{Replace, redo};
use crate::maintenance::{FlushedTable, MaintenanceService, find_version};
use crate::read::{Retyped, conform_exactly};
use crate::scan::ScanFilter;
use crate::table::{Table, Version};
use crate::transaction::{Ending, Transaction, copy_rows};
use crate::write::Constraints;

/// What a restore did.
pub struct Restored {
    /// `None` if the table had those rows already.
    pub snapshot_id: Option<i64>,
    pub restored_id: i64,
    pub rows: usize,
}

/// Rewrites the partitions that differ from those of `version`, in the table's present columns.
pub async fn restore(
    maintenance: &Arc<MaintenanceService>,
    table: &FlushedTable,
    version: &Version,
) -> Result<Restored> {
    table.check_writable()?;
    let earlier = &find_version(table, version).await?;
    let rewrite = |table: Table, retry| async move {
        table.check_continues(earlier)?;
        let (then, now) = (earlier.files().await?, table.files().await?);
        // Under a narrower type, equal files need not be equal rows.
        let buckets = match Retyped::narrowed(earlier.schema(), table.schema()).is_empty() {
            true => then.differences(&now).cloned().collect::<Vec<_>>(),
            false => then.iter().chain(now.iter()).map(|(id, _)| id.clone()).collect(),
        };
        let partitions: BTreeSet<_> = buckets.iter().map(|id| id.partition.clone()).collect();
        let mut transaction = Transaction::begin(&table, Replace::WrittenPartitions).await?;
        transaction.depend_on([ScanFilter::default()]);
        transaction.replace_even_if_empty(buckets.into_iter());
        let copied = partitions.iter().flat_map(|partition| then.partition(partition));
        let job = table.job(copied.flat_map(|(_, bucket)| &bucket.files), 1);
        let (all, fields) = (ScanFilter::default(), &table.schema().fields);
        let constraints = Constraints::of(&table)?;
        let convert = |batch: &RecordBatch| {
            let column = |field| in_present_type(earlier, &table, batch, field);
            let columns = fields.iter().map(column).collect::<Result<Vec<_>>>()?;
            constraints.iter().try_for_each(|all| all.check_columns(&columns))?;
            Ok(columns)
        };
        let rows = copy_rows(earlier, &all, &partitions, convert, &mut transaction, job).await?;
        let (inserted, restore) = (rows as u64, Operation::new("RESTORE"));
        transaction.operation = Operation { inserted, deleted: None, ..restore };
        let Ending::Committed(table, changes) = transaction.commit(&retry).await? else {
            return Ok(None);
        };
        let done = maintenance.after_commit(table, changes).await;
        let snapshot_id = (!partitions.is_empty()).then(|| done.snapshot_id());
        Ok(Some(Restored { snapshot_id, restored_id: earlier.snapshot_id(), rows }))
    };
    redo(Table::clone(table), rewrite).await
}

/// A column that was added since has its default.
fn in_present_type(
    earlier: &Table,
    present: &Table,
    batch: &RecordBatch,
    field: &DataField,
) -> Result<ArrayRef> {
    let fields = &earlier.schema().fields;
    let Some(position) = fields.iter().position(|old| old.id == field.id) else {
        return present.default_values(field, batch.num_rows());
    };
    conform_exactly(batch.column(position), fields[position].kind(), field.kind()).map_err(|misfit| {
        earlier.context(Error::invalid(format!(
            "column '{}' has become {} since snapshot {}, where {misfit}. Change the type back first",
            field.name,
            field.kind(),
            earlier.snapshot_id()
        )))
    })
}

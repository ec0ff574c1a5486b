//! Writes a new column's `DEFAULT` into the rows that are there. Paimon would read NULL in them.

use arrow::array::RecordBatch;
use futures::FutureExt;
use headwater_base::{Error, Result};
use headwater_spec::{DataField, Operation, TableSchema};

use crate::commit::{Replace, Retry};
use crate::operation::redefine::redefine;
use crate::scan::ScanFilter;
use crate::table::Table;
use crate::transaction::{Ending, Transaction, copy_rows};
use crate::write::Constraints;

/// Whether the rows of a table in the schema `old` lack a value that `new` promises them.
pub fn is_needed(old: &TableSchema, new: &TableSchema) -> bool {
    new.fields.iter().any(|field| is_filled(old, new, field))
}

fn is_filled(old: &TableSchema, new: &TableSchema, field: &DataField) -> bool {
    old.field_by_id(field.id).is_none() && new.has_default(field)
}

/// Commits the schema together with the rows. `table` holds the exclusive lock.
pub async fn commit(table: &Table, next: TableSchema) -> Result<()> {
    let rewrite = |new: Table| async move {
        let (old, files) = (table.schema(), table.files().await?);
        let partitions = files.iter().map(|(id, _)| id.partition.clone()).collect();
        let constraints = Constraints::of(&new)?;
        let convert = |batch: &RecordBatch| {
            let mut columns = batch.columns().to_vec();
            for (column, field) in columns.iter_mut().zip(&new.schema().fields) {
                if is_filled(old, new.schema(), field) {
                    *column = new.default_values(field, batch.num_rows())?;
                }
            }
            constraints.iter().try_for_each(|all| all.check_columns(&columns))?;
            Ok(columns)
        };
        let mut transaction = Transaction::begin(&new, Replace::Everything).await?;
        transaction.depend_on([ScanFilter::default()]);
        let (all, job) =
            (ScanFilter::default(), new.job(files.iter().flat_map(|(_, b)| &b.files), 1));
        let rows = copy_rows(&new, &all, &partitions, convert, &mut transaction, job).await?;
        transaction.operation = Operation { updated: rows as u64, ..Operation::new("ALTER TABLE") };
        match transaction.commit(&Retry::new(&new)).await? {
            Ending::Committed(committed, _) => committed.publish().await,
            _ => {
                Err(new.context(Error::conflict("another engine wrote to it meanwhile: try again")))
            }
        }
    };
    redefine(table, next, |new| rewrite(new).boxed()).await
}

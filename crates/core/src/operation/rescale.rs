//! Rewrites the partitions whose rows are spread over another number of buckets than `bucket`.

use std::collections::BTreeSet;

use arrow::array::RecordBatch;
use headwater_base::{Error, Result};
use headwater_spec::options::keys;
use headwater_spec::{BucketMode, SchemaChange};

use super::alter_table;
use super::copy::copy_rows;
use crate::commit::{Replace, redo};
use crate::maintenance::{FlushedTable, MaintenanceService};
use crate::scan::ScanFilter;
use crate::table::Table;
use crate::transaction::{Ending, Transaction};

/// What a rescale did.
pub struct Rescaled {
    pub table: Table,
    pub buckets: i32,
    pub partitions: usize,
    pub rows: usize,
}

/// Sets `bucket`, if a number is given, and brings the selected partitions to it in one snapshot.
pub async fn rescale(
    maintenance: &MaintenanceService,
    flushed: &FlushedTable,
    buckets: Option<i32>,
    filter: &ScanFilter,
) -> Result<Rescaled> {
    let mut table = Table::clone(flushed);
    table.check_writable()?;
    fixed_buckets(&table)?;
    if let Some(buckets) = buckets {
        let change =
            SchemaChange::SetOption { key: keys::bucket.into(), value: buckets.to_string() };
        table = alter_table(flushed, &[change]).await?;
    }
    let rewrite = |table: Table, retry| async move {
        let (buckets, files) = (fixed_buckets(&table)?, table.files().await?);
        let mut selected = filter.buckets(table.schema(), &files)?;
        selected.retain(|(_, bucket)| !bucket.files.is_empty() && bucket.total_buckets != buckets);
        let partitions: BTreeSet<_> = selected.iter().map(|(id, _)| id.partition.clone()).collect();
        if partitions.is_empty() {
            return Ok(Some(Rescaled { table, buckets, partitions: 0, rows: 0 }));
        }
        let job = table.job(selected.iter().flat_map(|(_, bucket)| &bucket.files), 1);
        let mut transaction = Transaction::begin(&table, Replace::WrittenPartitions).await?;
        transaction.depend_on([filter.clone()]);
        transaction.replace_even_if_empty(selected.into_iter().map(|(id, _)| id.clone()));
        let as_they_are = |batch: &RecordBatch| Ok(batch.columns().to_vec());
        let rows =
            copy_rows(&table, filter, &partitions, as_they_are, &mut transaction, job).await?;
        let Ending::Committed(table, changes) = transaction.commit(&retry).await? else {
            return Ok(None);
        };
        let table = maintenance.after_commit(table, changes).await;
        Ok(Some(Rescaled { table, buckets, partitions: partitions.len(), rows }))
    };
    redo(table, rewrite).await
}

fn fixed_buckets(table: &Table) -> Result<i32> {
    match table.schema().bucket_mode()? {
        BucketMode::Fixed(count) => Ok(count),
        _ => Err(table.context(Error::invalid(
            "it has no fixed number of buckets: only a table with 'bucket' above 0 is rescaled",
        ))),
    }
}

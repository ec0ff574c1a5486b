//! Writes the live rows of whole partitions anew, as a rescale and a restore do.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use futures::TryStreamExt;
use headwater_base::Result;
use headwater_spec::{BinaryRow, RowKind};

use super::Transaction;
use crate::read::TableRead;
use crate::scan::{Level0, ScanFilter, plan_scan};
use crate::table::{Job, Table};

/// Copies the rows that `source` has in those of the filter's partitions that are listed, and counts
/// them. `convert` makes the transaction's columns of a batch of the source's.
pub async fn copy_rows(
    source: &Table,
    filter: &ScanFilter,
    partitions: &BTreeSet<BinaryRow>,
    convert: impl Fn(&RecordBatch) -> Result<Vec<ArrayRef>>,
    transaction: &mut Transaction,
    job: Arc<Job>,
) -> Result<usize> {
    let mut splits = plan_scan(source, filter, Level0::Always).await?.splits;
    splits.retain(|split| partitions.contains(&split.bucket.partition));
    let (mut batches, mut rows) =
        (TableRead::new(source, &source.schema().fields).splits(splits), 0);
    while let Some(batch) = batches.try_next().await? {
        // Spelt out, since a 'rowkind.field' has had its say.
        let inserts = vec![RowKind::Insert as i8; batch.num_rows()];
        transaction.write(&convert(&batch)?, Some(inserts.into())).await?;
        job.advance(batch.num_rows());
        rows += batch.num_rows();
    }
    Ok(rows)
}

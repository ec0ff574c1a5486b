//! Counts the rows of whole partitions, from the metadata where that is exact.

use futures::TryStreamExt;
use headwater_base::Result;

use super::TableRead;
use crate::scan::{Level0, ScanFilter, plan_scan};
use crate::table::Table;

/// `None` if that takes reading them, and it may not `read`.
pub async fn count_rows(table: &Table, partitions: &ScanFilter, read: bool) -> Result<Option<u64>> {
    let mut rows = 0;
    for split in plan_scan(table, partitions, Level0::Always).await?.splits {
        if let Some(exact) = split.exact_rows() {
            rows += exact as u64;
            continue;
        }
        if !read {
            return Ok(None);
        }
        let mut batches = TableRead::new(table, &[]).split(split);
        while let Some(batch) = batches.try_next().await? {
            rows += batch.num_rows() as u64;
        }
    }
    Ok(Some(rows))
}

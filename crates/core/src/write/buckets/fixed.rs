//! Fixed buckets, by a function of the bucket key. A table without buckets has only bucket 0.

use std::sync::Arc;

use arrow::array::ArrayRef;
use async_trait::async_trait;
use headwater_base::{Error, Result};
use headwater_spec::{BinaryRow, Files};
use itertools::Itertools;

use super::assigner::BucketAssigner;
use crate::table::Table;

pub struct FixedBuckets {
    pub table: Table,
    /// The files that the new rows will join.
    pub files: Arc<Files>,
    /// -1 without buckets.
    pub count: i32,
}

#[async_trait]
impl BucketAssigner for FixedBuckets {
    fn total_buckets(&self) -> i32 {
        self.count
    }

    async fn add_partition(&mut self, partition: &BinaryRow) -> Result<()> {
        let Self { table, files, count } = self;
        let mut filled = files.partition(partition).filter(|(_, bucket)| !bucket.files.is_empty());
        let Some((_, other)) = filled.find(|(_, b)| *count > 0 && b.total_buckets != *count) else {
            return Ok(());
        };
        let spec = table.paths().partition_spec(partition)?;
        let place = spec.iter().map(|(name, value)| format!(" {name}={value}")).join(",");
        Err(Error::invalid(format!(
            "the data{place} is in {} buckets, but 'bucket' is now {count}: CALL rescale('{}') \
             rewrites it",
            other.total_buckets,
            table.name()
        )))
    }

    fn assign(&mut self, keys: &[Vec<ArrayRef>], partitions: &[usize]) -> Result<Vec<i32>> {
        if self.count <= 1 {
            return Ok(vec![0; partitions.len()]);
        }
        let function = self.table.options().bucket_function()?;
        let fields = self.table.schema().bucket_key_fields()?;
        let codes = keys.iter().map(|key| function.codes(&fields, key)).flatten_ok();
        codes.map_ok(|code| function.bucket(code, self.count)).collect()
    }
}

//! [`BucketAssigner`]: one way of spreading a partition's rows over buckets.

use arrow::array::ArrayRef;
use async_trait::async_trait;
use headwater_base::Result;
use headwater_spec::{BinaryRow, Changes};

/// Serves one write.
#[async_trait]
pub trait BucketAssigner: Send + Sync {
    /// What manifests record as the number of buckets.
    fn total_buckets(&self) -> i32;

    /// Gets ready for the rows of a partition. Partitions are numbered as they come, from 0.
    async fn add_partition(&mut self, partition: &BinaryRow) -> Result<()>;

    /// How many bytes of rows it likes to be given at once.
    fn gathered_bytes(&self) -> usize {
        0
    }

    /// The bucket of each row of some batches, given the columns of their bucket key and the number
    /// of each row's partition.
    fn assign(&mut self, keys: &[Vec<ArrayRef>], partitions: &[usize]) -> Result<Vec<i32>>;

    /// Adds the files by which later writes will assign the same keys alike.
    async fn finish(&mut self, _changes: &mut Changes) -> Result<()> {
        Ok(())
    }
}

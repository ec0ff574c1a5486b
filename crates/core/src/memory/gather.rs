//! Makes small batches into larger ones. DataFusion does so by rows alone, however wide they are.

use arrow::array::RecordBatch;
use arrow::compute::BatchCoalescer;
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::async_try_stream;
use futures::{StreamExt, TryStreamExt};

use super::Batches;
use crate::merge::batch_bytes;

/// Keeps the order of the rows.
pub struct Gatherer {
    rows: BatchCoalescer,
    bytes: usize,
    most_bytes: usize,
}

impl Gatherer {
    pub fn new(schema: SchemaRef, most_rows: usize, most_bytes: usize) -> Self {
        let rows = BatchCoalescer::new(schema, most_rows);
        Self {
            rows: rows.with_biggest_coalesce_batch_size(Some(most_rows / 2)),
            bytes: 0,
            most_bytes,
        }
    }

    /// Returns the batches that are now complete.
    pub fn push(&mut self, batch: RecordBatch) -> Result<Vec<RecordBatch>> {
        let (rows, bytes) = (batch.num_rows(), batch_bytes(&batch));
        let before = self.rows.get_buffered_rows();
        self.rows.push_batch(batch)?;
        self.bytes = match self.rows.get_buffered_rows() {
            all if all == before + rows => self.bytes + bytes,
            rest => bytes / rows.max(1) * rest,
        };
        if self.bytes >= self.most_bytes { self.finish() } else { Ok(self.complete()) }
    }

    /// Returns all rows that are left.
    pub fn finish(&mut self) -> Result<Vec<RecordBatch>> {
        self.rows.finish_buffered_batch()?;
        self.bytes = 0;
        Ok(self.complete())
    }

    fn complete(&mut self) -> Vec<RecordBatch> {
        std::iter::from_fn(|| self.rows.next_completed_batch()).collect()
    }
}

pub fn gathered(mut input: Batches, mut gatherer: Gatherer) -> Batches {
    let batches = async_try_stream(|mut output| async move {
        while let Some(batch) = input.try_next().await? {
            for batch in gatherer.push(batch)? {
                output.emit(batch).await;
            }
        }
        drop(input);
        for batch in gatherer.finish()? {
            output.emit(batch).await;
        }
        Ok(())
    });
    batches.boxed()
}

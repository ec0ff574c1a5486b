//! One write to a realtime table: into its store, or into a snapshot if it is too large for that.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int8Array, RecordBatch};
use datafusion::execution::memory_pool::MemoryReservation;
use itertools::Itertools;

use super::flush::Hold;
use super::{Transaction, flusher};
use crate::commit::Replace;
use crate::error::{Error, Result};
use crate::format::{BinaryRow, Datum};
use crate::merge::{KeyEncoder, batch_bytes};
use crate::metadata::BucketId;
use crate::realtime::{Append, Appended, Home, SourceStep, WriteLock};
use crate::table::Table;
use crate::write::RowCheck;

/// Rows that are whole or absent.
pub struct RealtimeWrite {
    table: Table,
    home: Arc<Home>,
    /// Held from the start by a statement that reads the table.
    lock: Option<Arc<WriteLock>>,
    check: RowCheck,
    rows: Vec<RecordBatch>,
    bytes: usize,
    reservation: MemoryReservation,
    /// Where the rows go once they are too many.
    overflow: Option<(Transaction, Hold)>,
}

impl RealtimeWrite {
    pub async fn begin(table: &Table, lock: Option<Arc<WriteLock>>) -> Result<Self> {
        Ok(Self {
            home: match &lock {
                Some(lock) => Arc::clone(&lock.home),
                None => Home::claim(table).await?,
            },
            table: table.clone(),
            lock,
            check: RowCheck::new(table.schema())?,
            rows: Vec::new(),
            bytes: 0,
            reservation: table.reservation("RealtimeWrite"),
            overflow: None,
        })
    }

    /// Adds rows of the table's columns. Whatever a flush would refuse is refused here.
    pub async fn write(&mut self, columns: &[ArrayRef], kinds: Option<Int8Array>) -> Result<()> {
        let checked = self
            .check
            .apply(columns, kinds)
            .and_then(|batch| check_partitions(&self.table, &batch).map(|()| batch));
        let batch = checked.map_err(|error| self.table.blame(error))?;
        if let Some((transaction, _)) = &mut self.overflow {
            return transaction.write_checked(batch).await;
        }
        self.bytes += batch_bytes(&batch);
        self.rows.extend(Some(batch).filter(|batch| batch.num_rows() > 0));
        // The rows, their record in the log, and their entries in the index.
        let fits = self.reservation.try_resize(4 * self.bytes).is_ok();
        if !fits || self.bytes as u64 > self.table.options().realtime_flush_size()?.0 {
            let hold = self.hold().await?;
            self.overflow = Some((self.transaction(&hold).await?, hold));
        }
        Ok(())
    }

    /// Makes the rows durable and visible, together with the offsets of their sources.
    pub async fn commit(mut self, sources: SourceStep) -> Result<()> {
        if let Some((transaction, _hold)) = self.overflow {
            return transaction.commit_with(&sources).await;
        }
        if self.rows.is_empty() && sources.to.is_empty() {
            return Ok(());
        }
        let append = Append { table: self.table.clone(), rows: self.rows.clone(), sources };
        let mut outcome = match &self.lock {
            _ if self.rows.is_empty() => Appended::Unfit,
            Some(lock) => lock.append(&append).await?,
            None => self.home.append(append.clone()).await?,
        };
        if matches!(outcome, Appended::Full) {
            self.table.environment().metrics.record(|metrics| metrics.write_stalls += 1);
        }
        if !matches!(outcome, Appended::Stored(_)) {
            let hold = self.hold().await?;
            if !self.rows.is_empty() {
                outcome = hold.lock.append(&append).await?;
            }
            if !matches!(outcome, Appended::Stored(_)) {
                return self.transaction(&hold).await?.commit_with(&append.sources).await;
            }
        }
        drop(self.lock);
        if let Appended::Stored(unflushed) = outcome {
            flusher::after_write(&self.table, &self.home, &unflushed).await;
        }
        Ok(())
    }

    async fn hold(&mut self) -> Result<Hold> {
        let lock = match self.lock.take() {
            Some(lock) => lock,
            None => Arc::new(Home::claim(&self.table).await?.lock().await?),
        };
        Hold::new(&self.table, lock).await
    }

    /// A transaction on top of the flushed rows, which has ours.
    async fn transaction(&mut self, hold: &Hold) -> Result<Transaction> {
        // In the schema of our rows. If that is no longer the latest, the commit converts them.
        let base = self.table.at(hold.flushed.table.snapshot().cloned());
        let mut transaction = Transaction::begin(&base, Replace::Nothing).await?;
        self.reservation.free();
        for batch in self.rows.drain(..) {
            transaction.write_checked(batch).await?;
        }
        Ok(transaction)
    }
}

/// Refuses a partition that no folder could be named after.
fn check_partitions(table: &Table, rows: &RecordBatch) -> Result<()> {
    const MAX_NAME_BYTES: usize = 255;
    let fields = table.schema().partition_fields()?;
    if fields.is_empty() {
        return Ok(());
    }
    let columns = fields.iter().filter_map(|f| rows.column_by_name(&f.name).cloned()).collect_vec();
    let keys = KeyEncoder::new(&fields)?.encode(&columns)?;
    for row in (0..keys.len()).unique_by(|row| keys.get(*row)) {
        let partition = BinaryRow::encode(&fields, &Datum::row(&columns, row)?);
        let path = table.paths().bucket_path(&BucketId { partition, bucket: 0 })?;
        if let Some(name) = path.split('/').find(|name| name.len() > MAX_NAME_BYTES) {
            return Err(Error::invalid(format!(
                "the partition {name} is too long: a folder's name has at most {MAX_NAME_BYTES} bytes"
            )));
        }
    }
    Ok(())
}

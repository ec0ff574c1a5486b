//! One write to a realtime table: into its store, or into a snapshot if it is too large for that.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int8Array, RecordBatch};
use datafusion::execution::memory_pool::MemoryReservation;
use headwater_base::{Error, Result};
use headwater_spec::{BinaryRow, BucketId, Datum};
use itertools::Itertools;

use super::flush::Hold;
use super::{Edit, Transaction, flusher};
use crate::commit::Replace;
use crate::merge::{KeyEncoder, Merger, batch_bytes};
use crate::realtime::{
    Append, Appended, LogFolder, SourceStep, Unflushed, WriteLock, awaits_rescale,
};
use crate::scan::ScanFilter;
use crate::table::Table;
use crate::write::RowCheck;

/// Rows that are whole or absent.
pub struct RealtimeWrite {
    table: Table,
    log: Arc<LogFolder>,
    /// Held from the start by a statement that reads the table.
    lock: Option<Arc<WriteLock>>,
    check: RowCheck,
    rows: Vec<RecordBatch>,
    row_count: usize,
    bytes: usize,
    reservation: MemoryReservation,
    /// Where the rows go once they are too many.
    overflow: Option<(Transaction, Hold)>,
    /// Whether it cannot overflow, and has to be planned again instead.
    stays_in_store: bool,
    inserts_must_show: bool,
}

impl RealtimeWrite {
    pub async fn begin(table: &Table, lock: Option<Arc<WriteLock>>) -> Result<Self> {
        let log = match &lock {
            Some(lock) => Arc::clone(&lock.log),
            None => LogFolder::claim(table).await?,
        };
        Ok(Self { lock, ..Self::new(table, log)? })
    }

    fn new(table: &Table, log: Arc<LogFolder>) -> Result<Self> {
        Ok(Self {
            table: table.clone(),
            log,
            lock: None,
            check: RowCheck::new(table.schema())?,
            rows: Vec::new(),
            row_count: 0,
            bytes: 0,
            reservation: table.reservation("RealtimeWrite"),
            overflow: None,
            stays_in_store: false,
            inserts_must_show: false,
        })
    }

    /// Stores rows if `table` and `log folder`, however old, still take them as they are. Only the store
    /// looks at the table, once for all writes that share a sync. Returns whether it did.
    pub async fn try_store(
        table: &Table,
        log: &Arc<LogFolder>,
        columns: &[ArrayRef],
        kinds: Option<Int8Array>,
    ) -> Result<bool> {
        let mut write = Self::new(table, Arc::clone(log))?;
        let Ok(batch) = write.checked(columns, kinds) else { return Ok(false) };
        if batch.num_rows() == 0 || !write.keep(batch)? {
            return Ok(false);
        }
        let stored = log.append(write.append(SourceStep::default())).await?;
        let Appended::Stored(unflushed) = stored else { return Ok(false) };
        flusher::after_write(table, log, &unflushed).await;
        Ok(true)
    }

    /// Whether a `DELETE` of whole partitions is to go into the store, as one record for each row.
    /// That suits few rows, and keys of which a delete leaves no more trace than a dropped file.
    pub async fn takes_delete_of(table: &Table, partitions: &ScanFilter) -> Result<bool> {
        const MAX_ROWS: i64 = 100_000;
        let schema = table.schema();
        let leaves_trace = schema.has_primary_key()
            && (!Merger::new(schema, &[])?.newest_replaces() || schema.options.ignore_delete()?);
        if !table.is_realtime()? || leaves_trace || awaits_rescale(table).await? {
            return Ok(false);
        }
        let files = table.files().await?;
        let buckets = partitions.buckets(schema, &files)?;
        let files = buckets.iter().flat_map(|(_, bucket)| bucket.files.iter());
        Ok(files.map(|file| file.row_count).fold(0, i64::saturating_add) <= MAX_ROWS)
    }

    /// Adds rows of the table's columns. Whatever a flush would refuse is refused here.
    pub async fn write(&mut self, columns: &[ArrayRef], kinds: Option<Int8Array>) -> Result<()> {
        let batch = self.checked(columns, kinds)?;
        if let Some((transaction, _)) = &mut self.overflow {
            return transaction.write_checked(batch).await;
        }
        if !self.keep(batch)? {
            let hold = self.hold().await?;
            self.overflow = Some((self.transaction(&hold).await?, hold));
        }
        Ok(())
    }

    /// Has the store take no rows that an earlier delete outranks. The caller has the lock.
    pub fn show_inserts(&mut self) {
        (self.inserts_must_show, self.stays_in_store) = (true, true);
    }

    /// Returns false if the store cannot take rows that must stay in it. Nothing is then written,
    /// and the statement has to be planned again after a flush, which moves rows.
    pub async fn apply(&mut self, edit: Edit) -> Result<bool> {
        self.stays_in_store |= matches!(edit, Edit::Delete(_));
        let batch = match edit {
            Edit::Delete(rows) => rows,
            Edit::Write(columns, kinds) if self.stays_in_store => self.checked(&columns, kinds)?,
            Edit::Write(columns, kinds) => return self.write(&columns, kinds).await.map(|()| true),
        };
        Ok(self.overflow.is_none() && self.keep(batch)?)
    }

    /// Makes the rows durable and visible, together with the offsets of their sources.
    pub async fn commit(self, sources: SourceStep) -> Result<()> {
        self.try_commit(sources).await.map(drop)
    }

    /// Like [`Self::commit`], but it may return false as [`Self::apply`] does.
    pub async fn try_commit(mut self, sources: SourceStep) -> Result<bool> {
        if let Some((transaction, _hold)) = self.overflow {
            return transaction.commit_with(&sources).await.map(|()| true);
        }
        if self.rows.is_empty() && sources.to.is_empty() {
            return Ok(true);
        }
        if self.inserts_must_show
            && let (latest, Some(unflushed)) = Unflushed::load(&self.table).await?
            && (latest.schema() != self.table.schema()
                || Box::pin(unflushed.has_outranking_delete(&latest, &self.rows)).await?)
        {
            return Ok(false);
        }
        let append = self.append(sources);
        let mut outcome = match &self.lock {
            _ if self.rows.is_empty() => Appended::Unfit,
            Some(lock) => lock.append(&append).await?,
            None => self.log.append(append.clone()).await?,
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
                if !self.stays_in_store {
                    self.transaction(&hold).await?.commit_with(&append.sources).await?;
                }
                return Ok(!self.stays_in_store);
            }
        }
        drop(self.lock);
        if let Appended::Stored(unflushed) = outcome {
            flusher::after_write(&self.table, &self.log, &unflushed).await;
        }
        Ok(true)
    }

    fn checked(&self, columns: &[ArrayRef], kinds: Option<Int8Array>) -> Result<RecordBatch> {
        let checked = self.check.apply(columns, kinds);
        checked
            .and_then(|batch| check_partitions(&self.table, &batch).map(|()| batch))
            .map_err(|error| self.table.context(error))
    }

    /// Returns whether the rows so far are few enough for the store.
    fn keep(&mut self, batch: RecordBatch) -> Result<bool> {
        /// Whoever indexes a record sorts its rows in memory.
        const MAX_ROWS: usize = 1 << 20;
        /// What that takes for each row, however narrow it is.
        const BYTES_PER_ROW: usize = 128;
        self.bytes += batch_bytes(&batch);
        self.row_count += batch.num_rows();
        self.rows.extend(Some(batch).filter(|batch| batch.num_rows() > 0));
        // The rows, their record in the log, and their entries in the index.
        let needed = 4 * self.bytes + BYTES_PER_ROW * self.row_count;
        let fits = self.row_count <= MAX_ROWS && self.reservation.try_resize(needed).is_ok();
        Ok(fits && self.bytes as u64 <= self.table.options().realtime_flush_size()?.0)
    }

    fn append(&self, sources: SourceStep) -> Append {
        Append { table: self.table.clone(), rows: self.rows.clone(), sources }
    }

    async fn hold(&mut self) -> Result<Hold> {
        let lock = match self.lock.take() {
            Some(lock) => lock,
            None => Arc::new(LogFolder::claim(&self.table).await?.lock().await?),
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
        if !path.is_ascii() {
            let urls = table.options().external_paths()?.0;
            let external = urls.iter().filter_map(|url| table.storage().locate(url).ok());
            for root in external.chain([table.root().clone()]) {
                root.join(&path).check_listable()?;
            }
        }
        if let Some(name) = path.split('/').find(|name| name.len() > MAX_NAME_BYTES) {
            return Err(Error::invalid(format!(
                "the partition {name} is too long: a folder's name has at most {MAX_NAME_BYTES} bytes"
            )));
        }
    }
    Ok(())
}

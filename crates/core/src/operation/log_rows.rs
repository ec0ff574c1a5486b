//! The rows of one write to a realtime table, which wait in memory to become one record of its log.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::execution::memory_pool::MemoryReservation;
use headwater_base::{Error, Result};
use headwater_spec::{BinaryRow, BucketId, Datum};
use itertools::Itertools;

use crate::merge::{KeyEncoder, batch_bytes};
use crate::realtime::{LogFolder, WriteLock};
use crate::table::Table;

pub struct LogRows {
    pub log: Arc<LogFolder>,
    /// Held from the start by a statement that reads the table.
    pub lock: Option<Arc<WriteLock>>,
    pub rows: Vec<RecordBatch>,
    /// Whether they would mean something else in a snapshot, whose flush moves rows.
    pub must_stay: bool,
    /// Whether no earlier delete may outrank one of them.
    pub inserts_must_show: bool,
    row_count: usize,
    bytes: usize,
    reservation: MemoryReservation,
}

impl LogRows {
    pub fn new(table: &Table, log: Arc<LogFolder>, lock: Option<Arc<WriteLock>>) -> Self {
        let (rows, must_stay, inserts_must_show, row_count, bytes) = Default::default();
        let reservation = table.reservation("RealtimeWrite");
        Self { log, lock, rows, must_stay, inserts_must_show, row_count, bytes, reservation }
    }

    /// Hands the rows over, to be written elsewhere.
    pub fn take(&mut self) -> Vec<RecordBatch> {
        self.reservation.free();
        std::mem::take(&mut self.rows)
    }

    /// Whether a snapshot costs less than logging and indexing these rows.
    pub fn is_bulky(&self) -> bool {
        self.bytes >= 16 << 20
    }

    /// Returns whether the rows so far are few enough for the store.
    pub fn keep(&mut self, table: &Table, batch: RecordBatch) -> Result<bool> {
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
        Ok(fits && self.bytes as u64 <= table.options().realtime_flush_size()?.0)
    }
}

/// Refuses a partition that no folder could be named after.
pub fn check_partitions(table: &Table, rows: &RecordBatch) -> Result<()> {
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

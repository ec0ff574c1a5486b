//! What a realtime store must do.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use headwater_base::{Error, Result};

use super::request::{DELETED_COLUMN, offsets};
use super::{ReadRequest, StoreRequest};

/// Batches, read as they are asked for.
pub type Reader = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// Opens the store of each realtime table.
pub trait RealtimeStoreFactory: Debug + Send + Sync {
    /// Opens the store that `request` describes, with whatever rows it still has from earlier.
    fn open(&self, request: StoreRequest) -> Result<Arc<dyn RealtimeStore>>;
}

/// The rows of one table that no snapshot holds yet: sealed segments, then the building one.
///
/// Calls may block. [`write`](Self::write) and [`seal`](Self::seal) never overlap, even across the
/// processes that share a folder. Every other call may run beside any call.
pub trait RealtimeStore: Debug + Send + Sync {
    /// Adds rows to the building segment, all or none. It is an error if they start below the
    /// [end offset](Summary::end_offset).
    fn write(&self, write: &StoreWrite) -> Result<()>;

    /// Freezes the building segment and starts another, unless it is empty.
    fn seal(&self) -> Result<()>;

    /// A view of each sealed segment that is still held, oldest first, for committing it.
    fn sealed_segments(&self) -> Result<Vec<Arc<dyn RealtimeView>>>;

    /// A view of all rows that are held. It never shows part of a write, nor a row twice.
    fn view(&self) -> Result<Arc<dyn RealtimeView>>;

    /// Permits dropping the sealed segments that end at or below `end`. Views that are open keep
    /// their rows. Repeating the call, or giving a lower offset, does no harm.
    fn advance_committed_offset(&self, end: i64) -> Result<()>;

    /// The bytes of memory that its segments take, less those that only old views hold.
    fn memory_usage(&self) -> usize;

    /// Fails if what it keeps outside memory is damaged, for `CALL verify`.
    fn verify(&self) -> Result<()> {
        Ok(())
    }
}

/// Some rows of a store. It never changes, and it may outlive the store.
pub trait RealtimeView: Debug + Send + Sync {
    /// What it holds.
    fn summary(&self) -> &Summary;

    /// Readers that together give each requested row once, and perhaps some that the request's
    /// filter rejects. Versions of a key are never merged.
    ///
    /// In append mode the readers, one after another, are in the order of offsets. In primary-key
    /// mode each reader is sorted by key, and then by sequence number.
    fn read(&self, request: &ReadRequest) -> Result<Vec<Reader>>;
}

/// Rows to be stored as one.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct StoreWrite {
    /// In the store's [schema](StoreRequest::schema), and in the order of their offsets.
    pub batches: Vec<RecordBatch>,
    /// What they amount to.
    pub summary: Summary,
}

/// What some rows of a store amount to.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// The lowest offset, or `None` if there are no rows.
    pub first_offset: Option<i64>,
    /// One more than the highest offset, which stays when its row is dropped. Offsets may have
    /// holes, so this tells nothing of the number of rows.
    pub end_offset: i64,
    /// The number of rows.
    pub rows: u64,
    /// How many of those stand for deletes from an append table.
    pub deletes: u64,
    /// The size that the rows had when they were written.
    pub bytes: u64,
    /// When the oldest row was written, in milliseconds since the Unix epoch.
    pub oldest_millis: Option<i64>,
    /// The highest offset that came with the rows from each outside source.
    pub source_offsets: BTreeMap<String, i64>,
}

impl Summary {
    /// No rows, after others that ended at `end_offset`.
    pub fn empty_at(end_offset: i64) -> Self {
        Self { end_offset, ..Self::default() }
    }

    /// The offsets from the first row to the last, which is empty if there are no rows.
    pub fn range(&self) -> Range<i64> {
        self.first_offset.unwrap_or(self.end_offset)..self.end_offset
    }

    /// Adds rows that come after these.
    pub fn extend(&mut self, later: &Self) {
        self.first_offset = self.first_offset.or(later.first_offset);
        self.end_offset = self.end_offset.max(later.end_offset);
        self.rows += later.rows;
        self.deletes += later.deletes;
        self.bytes += later.bytes;
        self.oldest_millis = self.oldest_millis.or(later.oldest_millis);
        self.source_offsets.extend(later.source_offsets.clone());
    }
}

impl StoreWrite {
    /// Refuses batches with no rows, and offsets that are negative or do not rise.
    pub fn new(batches: Vec<RecordBatch>, time_millis: i64) -> Result<Self> {
        let mut summary = Summary { oldest_millis: Some(time_millis), ..Summary::default() };
        for batch in &batches {
            for offset in offsets(batch)? {
                if !(summary.end_offset..i64::MAX).contains(offset) {
                    return Err(out_of_order(*offset, summary.end_offset));
                }
                summary.first_offset.get_or_insert(*offset);
                summary.end_offset = offset + 1;
            }
            summary.rows += batch.num_rows() as u64;
            if let Some(positions) = batch.column_by_name(DELETED_COLUMN) {
                summary.deletes += (positions.len() - positions.null_count()) as u64;
            }
            summary.bytes += crate::merge::batch_bytes(batch) as u64;
        }
        match summary.rows {
            0 => Err(Error::invalid("a write to a realtime store needs at least one row")),
            _ => Ok(Self { batches, summary }),
        }
    }

    /// Refuses this write unless it can follow rows that end at `end_offset`.
    pub fn check_follows(&self, end_offset: i64) -> Result<()> {
        match self.summary.range().start {
            first if first < end_offset => Err(out_of_order(first, end_offset)),
            _ => Ok(()),
        }
    }
}

fn out_of_order(offset: i64, least: i64) -> Error {
    Error::invalid(format!("a realtime store needs an offset from {least} on, not {offset}"))
}

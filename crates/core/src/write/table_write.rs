//! The write buffer: takes batches in order, and flushes them to the files of their buckets.
//!
//! The buffer keeps whole batches and a list of rows for each bucket, so ten thousand partitions
//! cost no more than one. Input that needs no sorting is flushed as it comes, in the background.

use std::mem;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::runtime::SpawnedTask;
use headwater_base::Result;
use headwater_spec::{Changes, CommitKind, Files};
use itertools::Itertools;
use tokio::sync::Mutex;

use super::bucket_writer::{BucketWriter, BufferedRow};
use super::buckets::Router;
use super::{Destination, RowCheck};
use crate::commit::CommitMessage;
use crate::memory::Budget;
use crate::merge::{Keys, batch_bytes, pieces};

/// How much input that is in order gathers before it is passed on.
const STREAMING_BYTES: usize = 8 << 20;
/// What sorting takes for a row, beyond a copy of it.
const SORT_BYTES_PER_ROW: usize = 48;
const LEAST_PIECE_BYTES: usize = 4 << 20;
/// Each open file holds a row group in memory.
const MAX_OPEN_FILES: usize = 8;
/// More than any part writes to one bucket.
const NUMBERS_PER_PART: i64 = 1 << 36;

pub struct TableWrite {
    destination: Destination,
    files: Arc<Files>,
    /// Shared with its parts, so that all give a new key the same bucket.
    router: Arc<Mutex<(Router, Budget)>>,
    pub check: RowCheck,
    buffer: Buffer,
    buffer_limit: usize,
    budget: Budget,
    /// Whether each bucket's keys have only risen so far.
    in_order: bool,
    /// How many sequence numbers stay unused, for commits that land while this one is written.
    pub sequence_gap: i64,
    /// Whether it stores rows whose total outgrows its column, since they were acknowledged already.
    pub takes_all: bool,
    /// One for each slot of the router, except while a flush has them.
    writers: Vec<BucketWriter>,
    flushing: Option<SpawnedTask<Result<Vec<BucketWriter>>>>,
}

#[derive(Default)]
struct Buffer {
    batches: Vec<RecordBatch>,
    /// The keys of each batch, for as long as the input is in order.
    keys: Vec<Keys>,
    /// For each slot.
    rows: Vec<Vec<BufferedRow>>,
    bytes: usize,
    row_count: usize,
}

impl TableWrite {
    /// A write whose rows will join `files`: the table's, or none if they replace what is there.
    pub fn new(destination: &Destination, files: Arc<Files>) -> Result<Self> {
        // Hash indexes cannot spill, so other work has to.
        let indexes = Budget::of(&destination.table, "HashIndex");
        let router = Mutex::new((Router::new(destination, Arc::clone(&files))?, indexes));
        Self::with_router(destination, files, router.into())
    }

    /// A write that runs beside this one. Its rows are newer than those of parts with lower numbers.
    pub fn part(&self, number: usize) -> Result<Self> {
        let destination = Destination::new(&self.destination.table)?;
        let part =
            Self::with_router(&destination, Arc::clone(&self.files), Arc::clone(&self.router))?;
        Ok(Self { sequence_gap: self.sequence_gap + number as i64 * NUMBERS_PER_PART, ..part })
    }

    fn with_router(
        destination: &Destination,
        files: Arc<Files>,
        router: Arc<Mutex<(Router, Budget)>>,
    ) -> Result<Self> {
        let table = &destination.table;
        let pool_share = table.compute().memory_limit().map_or(usize::MAX, |limit| limit / 4);
        Ok(Self {
            destination: destination.clone(),
            router,
            files,
            check: RowCheck::new(table.schema())?,
            buffer: Buffer::default(),
            buffer_limit: (table.options().write_buffer_size()?.0 as usize).min(pool_share),
            budget: Budget::of(table, "WriteBuffer").greedy(),
            in_order: true,
            sequence_gap: 0,
            takes_all: false,
            writers: Vec::new(),
            flushing: None,
        })
    }

    /// Takes rows of the table's columns, which are `+I` or what `rowkind.field` says.
    pub async fn write(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.write_checked(self.check.apply(columns, None)?).await
    }

    /// Takes rows that a [`RowCheck`] has passed.
    pub async fn write_checked(&mut self, batch: RecordBatch) -> Result<()> {
        for piece in pieces(batch, (self.buffer_limit / 4).max(LEAST_PIECE_BYTES)) {
            self.write_piece(piece).await?;
        }
        Ok(())
    }

    async fn write_piece(&mut self, batch: RecordBatch) -> Result<()> {
        let slots = {
            let (router, indexes) = &mut *self.router.lock().await;
            let slots = router.route(&batch).await?;
            indexes.resize(router.assigner.bytes());
            self.buffer.rows.resize_with(router.slots().len(), Vec::new);
            slots
        };
        self.in_order = self.in_order && self.continues_order(&batch, &slots)?;
        let number = self.buffer.batches.len() as u32;
        for (row, slot) in (0..).zip(slots) {
            self.buffer.rows[slot].push((number, row));
        }
        self.buffer.bytes += batch_bytes(&batch) + batch.num_rows() * size_of::<BufferedRow>();
        self.buffer.row_count += batch.num_rows();
        self.buffer.batches.push(self.budget.to_hold(&batch)?);

        let streams = self.in_order && self.buffer.rows.len() <= MAX_OPEN_FILES;
        let limit =
            if streams { STREAMING_BYTES.min(self.buffer_limit / 2) } else { self.buffer_limit };
        // Twice: a flush makes a sorted copy, or the flush before this one is still running.
        let bytes = 2 * self.buffer.bytes + SORT_BYTES_PER_ROW * self.buffer.row_count;
        // A pool that others have filled must not turn each batch into a file.
        if bytes <= self.buffer_limit / 2 {
            self.budget.resize(bytes);
        }
        if self.buffer.bytes >= limit || !self.budget.try_resize(bytes) {
            self.flush(streams).await?;
        }
        Ok(())
    }

    /// Keeps the rows so far out of the files of those to come.
    pub async fn close_files(&mut self) -> Result<()> {
        Box::pin(self.flush(false)).await
    }

    /// Whichever of a write and its parts finishes last adds the indexes of the buckets.
    pub async fn finish(mut self) -> Result<Changes> {
        self.close_files().await?;
        let mut changes = self.writers.into_iter().map(BucketWriter::into_change).collect();
        if let Some(router) = Arc::into_inner(self.router) {
            router.into_inner().0.assigner.finish(&mut changes).await?;
        }
        Ok(changes)
    }

    pub async fn prepare_commit(self) -> Result<CommitMessage> {
        let destination = self.destination.clone();
        Ok(destination.into_message(CommitKind::Append, self.finish().await?))
    }

    fn continues_order(&mut self, batch: &RecordBatch, slots: &[usize]) -> Result<bool> {
        let Some(merger) = &self.check.merger else { return Ok(true) };
        if self.buffer.rows.len() > MAX_OPEN_FILES {
            return Ok(false);
        }
        let Buffer { keys: earlier, rows, .. } = &mut self.buffer;
        let keys = merger.layout().keys(batch)?;
        let key_of = |(batch, row): &BufferedRow| earlier[*batch as usize].get(*row as usize);
        let mut last = rows.iter().map(|rows| rows.last().map(key_of)).collect_vec();
        let rises = slots
            .iter()
            .enumerate()
            .all(|(row, slot)| last[*slot].replace(keys.get(row)) < last[*slot]);
        earlier.push(keys);
        Ok(rises)
    }

    /// Empties the buffer. With `streams`, files stay open and the work goes on in the background.
    async fn flush(&mut self, streams: bool) -> Result<()> {
        if let Some(flushing) = self.flushing.take() {
            self.writers = flushing.await??;
        }
        let router = self.router.lock().await;
        for id in &router.0.slots()[self.writers.len()..] {
            let next =
                self.files.bucket(id).next_sequence_number().saturating_add(self.sequence_gap);
            let (merger, total) = (self.check.merger.clone(), router.0.assigner.total_buckets());
            self.writers.push(BucketWriter::new(&self.destination, id, merger, next, total));
        }
        drop(router);
        let Buffer { batches, mut rows, .. } = mem::take(&mut self.buffer);
        rows.resize_with(self.writers.len(), Vec::new);
        let batches = Arc::new(batches);
        let job = |(mut writer, rows): (BucketWriter, Vec<_>)| {
            let batches = Arc::clone(&batches);
            writer.takes_all = self.takes_all;
            async move {
                writer.flush(&batches, &rows).await?;
                if !streams {
                    writer.close_file().await?;
                }
                Ok(writer)
            }
        };
        let jobs = mem::take(&mut self.writers).into_iter().zip(rows).map(job).collect();
        let compute = Arc::clone(self.destination.table.compute());
        if streams {
            self.flushing = Some(SpawnedTask::spawn(async move { compute.run_all(jobs).await }));
        } else {
            self.writers = Box::pin(compute.run_all(jobs)).await?;
            self.budget.resize(0);
        }
        Ok(())
    }
}

//! The write buffer: takes batches in order, and flushes them to the files of their buckets.
//!
//! The buffer keeps whole batches and a list of rows for each bucket, so ten thousand partitions
//! cost no more than one. Input that needs no sorting is flushed as it comes, in the background.

use std::mem;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::runtime::SpawnedTask;
use headwater_base::Result;
use headwater_spec::{Changes, CommitKind, Files, Operation};
use itertools::Itertools;
use tokio::sync::Mutex;

use super::bucket_writer::{BucketWriter, BufferedRow};
use super::buckets::Router;
use super::{Destination, RowCheck};
use crate::commit::CommitMessage;
use crate::memory::Budget;
use crate::merge::{Keys, batch_bytes, pieces};
use crate::table::Table;

/// How much input that is in order gathers before it is passed on.
const STREAMING_BYTES: usize = 8 << 20;
/// What sorting takes for a row, beyond a copy of it.
const SORT_BYTES_PER_ROW: usize = 48;
const MAX_UNROUTED: usize = 256;
const LEAST_PIECE_BYTES: usize = 4 << 20;
/// Each open file holds a row group in memory.
const MAX_OPEN_FILES: usize = 8;
/// More than any part writes to one bucket.
const NUMBERS_PER_PART: i64 = 1 << 36;
/// A write of this many rows takes so long that it leaves numbers for those that land meanwhile.
const LARGE_ROWS: usize = 1 << 15;
const LARGE_GAP: i64 = 1 << 24;

pub struct TableWrite {
    destination: Destination,
    files: Arc<Files>,
    /// Shared with its parts, so that all give a new key the same bucket.
    router: Arc<Mutex<Router>>,
    /// Batches that wait until the router has enough of them.
    unrouted: Vec<RecordBatch>,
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
        let router = Mutex::new(Router::new(destination, Arc::clone(&files))?);
        Self::with_router(destination, files, router.into())
    }

    /// A write that runs beside this one. Its rows are newer than those of parts with lower numbers.
    pub fn part(&self, number: usize, parts: usize) -> Result<Self> {
        let destination = Destination::new(&self.destination.table)?;
        let part =
            Self::with_router(&destination, Arc::clone(&self.files), Arc::clone(&self.router))?;
        let sequence_gap = self.sequence_gap + number as i64 * NUMBERS_PER_PART;
        let buffer_limit = part.buffer_limit.min(Self::pool_share(&destination.table) / parts);
        Ok(Self { sequence_gap, buffer_limit, ..part })
    }

    /// How much memory the buffers of a write and its parts may hold together.
    pub fn pool_share(table: &Table) -> usize {
        table.compute().memory_limit().map_or(usize::MAX, |limit| limit / 4)
    }

    /// Routes the rows that wait for it. Returns whether any row has gone to a file yet.
    pub async fn has_files(&mut self) -> Result<bool> {
        self.route().await?;
        Ok(!self.writers.is_empty() || self.flushing.is_some())
    }

    /// Takes over the buffer of the next part, which [has no files](Self::has_files), so that their
    /// rows can share some.
    pub fn absorb(&mut self, part: Self) {
        let Self { buffer: Buffer { batches, rows, bytes, row_count, .. }, budget, .. } = part;
        let (first, ours) = (self.buffer.batches.len() as u32, &mut self.buffer);
        ours.rows.resize_with(ours.rows.len().max(rows.len()), Vec::new);
        for (ours, theirs) in ours.rows.iter_mut().zip(rows) {
            ours.extend(theirs.into_iter().map(|(batch, row)| (first + batch, row)));
        }
        ours.batches.extend(batches);
        (ours.bytes, ours.row_count) = (ours.bytes + bytes, ours.row_count + row_count);
        self.in_order = false;
        let held = self.budget.size() + budget.size();
        drop(budget);
        self.budget.resize(held);
    }

    fn with_router(
        destination: &Destination,
        files: Arc<Files>,
        router: Arc<Mutex<Router>>,
    ) -> Result<Self> {
        let table = &destination.table;
        Ok(Self {
            destination: destination.clone(),
            router,
            files,
            unrouted: Vec::new(),
            check: RowCheck::new(table)?,
            buffer: Buffer::default(),
            buffer_limit: (table.options().write_buffer_size()?.0 as usize)
                .min(Self::pool_share(table)),
            budget: Budget::of(table, "WriteBuffer").greedy(),
            in_order: true,
            sequence_gap: 0,
            takes_all: false,
            writers: Vec::new(),
            flushing: None,
        })
    }

    /// Takes and counts rows of the table's columns, which are `+I` or what `rowkind.field` says.
    pub async fn write(&mut self, columns: &[ArrayRef], counts: &mut Operation) -> Result<()> {
        let rows = self.check.admit(columns, None)?;
        self.check.count(&rows, counts);
        self.write_checked(rows).await
    }

    /// Takes rows that a [`RowCheck`] has passed.
    pub async fn write_checked(&mut self, batch: RecordBatch) -> Result<()> {
        for piece in pieces(batch, (self.buffer_limit / 4).max(LEAST_PIECE_BYTES)) {
            self.unrouted.push(self.budget.to_hold(&piece)?);
            let wanted = self.router.lock().await.assigner.gathered_bytes();
            let bytes: usize = self.unrouted.iter().map(batch_bytes).sum();
            if bytes >= wanted.min(self.buffer_limit / 4) || self.unrouted.len() >= MAX_UNROUTED {
                self.route().await?;
            }
        }
        Ok(())
    }

    async fn route(&mut self) -> Result<()> {
        let batches = mem::take(&mut self.unrouted);
        let (slots, slot_count) = {
            let mut router = self.router.lock().await;
            (router.route(&batches).await?, router.slots().len())
        };
        let mut slots = &slots[..];
        for batch in batches {
            let own = slots.split_off(..batch.num_rows()).unwrap_or_default();
            self.buffer.rows.resize_with(slot_count, Vec::new);
            self.add(batch, own).await?;
        }
        Ok(())
    }

    async fn add(&mut self, batch: RecordBatch, slots: &[usize]) -> Result<()> {
        self.in_order = self.in_order && self.continues_order(&batch, slots)?;
        let number = self.buffer.batches.len() as u32;
        for (row, slot) in (0..).zip(slots) {
            self.buffer.rows[*slot].push((number, row));
        }
        self.buffer.bytes += batch_bytes(&batch) + batch.num_rows() * size_of::<BufferedRow>();
        self.buffer.row_count += batch.num_rows();
        self.buffer.batches.push(batch);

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
        Box::pin(self.route()).await?;
        Box::pin(self.flush(false)).await
    }

    /// Whichever of a write and its parts finishes last adds the indexes of the buckets.
    pub async fn finish(mut self) -> Result<Changes> {
        self.close_files().await?;
        let mut changes = self.writers.into_iter().map(BucketWriter::into_change).collect();
        if let Some(router) = Arc::into_inner(self.router) {
            router.into_inner().assigner.finish(&mut changes).await?;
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
        if self.writers.is_empty()
            && self.buffer.row_count >= LARGE_ROWS
            && self.check.merger.is_some()
        {
            self.sequence_gap += LARGE_GAP;
        }
        let router = self.router.lock().await;
        for id in &router.slots()[self.writers.len()..] {
            let next =
                self.files.bucket(id).next_sequence_number().saturating_add(self.sequence_gap);
            let (merger, total) = (self.check.merger.clone(), router.assigner.total_buckets());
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

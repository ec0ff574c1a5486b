//! Writes the partitions of a query, which all run at once although the last row of a key wins.
//!
//! Each has a writer of its own. Small files cost every later read, so neighbours whose rows are all
//! still in their buffers at the end write them together.

use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use futures::{FutureExt, StreamExt, TryStreamExt, future, stream};
use headwater_base::Result;
use headwater_spec::Operation;
use itertools::Itertools;
use tokio::sync::{Notify, mpsc};

use crate::memory::Budget;
use crate::merge::{BatchStream, batch_bytes};
use crate::table::Table;
use crate::transaction::Transaction;
use crate::write::TableWrite;

/// The rows of a query, in the table's columns.
pub struct Partitions {
    /// The rows of a later one are the newer.
    pub streams: Vec<BatchStream>,
    /// Whether they wait for each other, as after a shuffle, and so have no order to keep.
    pub are_tied: bool,
}

impl Partitions {
    /// All rows, in their order.
    pub(super) fn joined(self, table: &Table) -> BatchStream {
        joined(table, self.streams, self.are_tied)
    }

    /// Writes them by `writers` parts of the transaction, and counts their rows.
    pub(super) async fn write_parts(
        self,
        transaction: &mut Transaction,
        writers: usize,
        operation: &mut Operation,
    ) -> Result<u64> {
        let (table, mut count) = (transaction.table().clone(), 0);
        let (size, mut tasks) = (self.streams.len().div_ceil(writers), Vec::new());
        let finish = |part: TableWrite| {
            let table = table.clone();
            async move { part.prepare_commit().await.map_err(|error| table.context(error)) }
        };
        for (number, streams) in self.streams.into_iter().chunks(size).into_iter().enumerate() {
            let mut batches = joined(&table, streams.collect(), self.are_tied);
            let (mut part, table) = (transaction.part(number, writers)?, table.clone());
            let task = SpawnedTask::spawn(async move {
                let (mut count, mut done) = (0, Operation::new(""));
                while let Some(batch) = batches.try_next().await? {
                    count += batch.num_rows() as u64;
                    let written = part.write(batch.columns(), &mut done).await;
                    written.map_err(|error| table.context(error))?;
                }
                let has_files = part.has_files().await.map_err(|error| table.context(error))?;
                Ok((count, done, part, has_files))
            });
            tasks.push(task.map(|done| -> Result<_> { done? }));
        }
        let mut parts = Vec::<(TableWrite, bool)>::new();
        for (rows, done, part, has_files) in future::try_join_all(tasks).await? {
            count += rows;
            operation.add(&done);
            match parts.last_mut() {
                Some((earlier, false)) if !has_files => earlier.absorb(part),
                _ => parts.push((part, has_files)),
            }
        }
        let jobs = parts.into_iter().map(|(part, _)| finish(part)).collect();
        for message in table.compute().run_all(jobs).await? {
            transaction.add(message);
        }
        Ok(count)
    }

    /// One for each core, as far as each can have a buffer that is worth sorting.
    pub(super) fn writers(&self, table: &Table) -> usize {
        const LEAST_BUFFER_BYTES: usize = 64 << 20;
        let buffers = TableWrite::pool_share(table) / LEAST_BUFFER_BYTES;
        buffers.min(self.streams.len()).min(table.compute().parallelism)
    }
}

fn joined(table: &Table, streams: Vec<BatchStream>, are_tied: bool) -> BatchStream {
    const TIED_BYTES: usize = 0;
    const ORDERED_BYTES: usize = 32 << 20;
    let (table, at_once) = (table.clone(), table.compute().parallelism.max(1));
    match streams.len() {
        0 | 1 => stream::iter(streams).flatten().boxed(),
        _ if are_tied => {
            stream::select_all(streams.into_iter().map(|s| ahead(&table, s, TIED_BYTES))).boxed()
        }
        _ => {
            let start = move |batches| future::ready(ahead(&table, batches, ORDERED_BYTES));
            stream::iter(streams).map(start).buffered(at_once).flatten().boxed()
        }
    }
}

/// The same batches, read by a task that pauses while more than `bytes` of them wait.
fn ahead(table: &Table, mut batches: BatchStream, bytes: usize) -> BatchStream {
    let budget = Budget::of(table, "ReadAhead");
    let (most, shared) =
        (bytes.min(budget.share() / 4), Arc::new((parking_lot::Mutex::new(budget), Notify::new())));
    let ((sender, mut receiver), reader) = (mpsc::unbounded_channel(), Arc::clone(&shared));
    let task = SpawnedTask::spawn(async move {
        let (budget, taken) = &*reader;
        while let Some(batch) = batches.try_next().await? {
            let size = batch_bytes(&batch);
            {
                let budget = budget.lock();
                budget.resize(budget.size() + size);
            }
            drop(sender.send((batch, size)));
            while budget.lock().size() > most {
                taken.notified().await;
            }
        }
        Result::<_>::Ok(())
    });
    let take = move |(batch, size)| {
        let budget = shared.0.lock();
        budget.resize(budget.size() - size);
        shared.1.notify_one();
        Ok(batch)
    };
    // A failure or a panic of the task must not pass for the end of the rows.
    let end = stream::once(task)
        .filter_map(|done| future::ready(done.unwrap_or_else(|e| Err(e.into())).err().map(Err)));
    stream::poll_fn(move |context| receiver.poll_recv(context)).map(take).chain(end).boxed()
}

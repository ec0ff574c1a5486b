//! Moves a realtime table's rows from its store into a snapshot.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::{concat_batches, sort_to_indices, take_record_batch};
use arrow::datatypes::Int8Type;
use futures::TryStreamExt;
use futures::future::BoxFuture;
use headwater_base::Result;
use headwater_spec::{Operation, RowKind};
use tracing::Instrument;

use super::{FlushedTable, MaintenanceService};
use crate::commit::{Attempt, Replace, Retry};
use crate::merge::{Layout, Merger, Versions, filter_rows};
use crate::metadata::offsets::source_properties;
use crate::realtime::{LogFolder, Summary, Unflushed, WriteLock};
use crate::scan::ScanFilter;
use crate::table::Table;
use crate::transaction::{Ending, Transaction};

/// What a flush did.
pub struct Flushed {
    /// The latest version.
    pub table: Table,
    pub rows: u64,
}

impl MaintenanceService {
    /// Commits every row that the store has now. Writes go on meanwhile.
    pub fn flush<'a>(self: &'a Arc<Self>, table: &'a Table) -> BoxFuture<'a, Result<Flushed>> {
        Box::pin(async move {
            let Some(log) = self.log_to_flush(table).await? else {
                return Ok(Flushed { table: table.latest().await?, rows: 0 });
            };
            self.seal(table, Arc::new(log.lock().await?)).await?;
            let _flushing = log.lock_flushes().await?;
            self.commit_sealed(table, false).await
        })
    }

    /// The latest version, after a flush if the store is here. A reader elsewhere is not refused.
    pub async fn flush_if_here(self: &Arc<Self>, table: &Table) -> Result<Table> {
        match self.realtime.find(table).await? {
            Some(_) => Ok(self.flush(table).await?.table),
            None => table.latest().await,
        }
    }

    /// Makes our realtime folder the table's, and goes on without the rows that it does not have.
    pub async fn take_over(self: &Arc<Self>, table: &Table) -> Result<Flushed> {
        table.check_writable()?;
        let Some(log) = self.realtime.find(table).await? else {
            if table.is_realtime()? {
                self.realtime.take_over(table).await?;
            }
            return Ok(Flushed { table: table.clone(), rows: 0 });
        };
        let lock = Arc::new(log.lock().await?);
        let (flushed, rows) = self.drain(table, &lock, true).await?;
        self.restart(&flushed, &lock).await.map(|()| Flushed { table: flushed.table, rows })
    }

    /// For a statement that needs every row to be in a snapshot. The store starts anew, so the
    /// statement may take the table back in time.
    pub async fn flushed(self: &Arc<Self>, table: &Table) -> Result<FlushedTable> {
        // Such a statement would only spoil the work of this process's own maintenance.
        if self.wait_for_rounds(Some(table)).await {
            return self.flushed_now(&table.latest().await?).await;
        }
        self.flushed_now(table).await
    }

    /// The same without the wait, as for that maintenance itself.
    pub(crate) fn flushed_now<'a>(
        self: &'a Arc<Self>,
        table: &'a Table,
    ) -> BoxFuture<'a, Result<FlushedTable>> {
        Box::pin(async move {
            let Some(log) = self.log_to_flush(table).await? else {
                return Ok(FlushedTable { table: table.clone(), locks: None });
            };
            let lock = Arc::new(log.lock().await?);
            let (flushed, _) = self.drain(table, &lock, false).await?;
            self.restart(&flushed, &lock).await.map(|()| flushed)
        })
    }

    /// For a write that has the lock already.
    pub(crate) async fn flushed_under(
        self: &Arc<Self>,
        table: &Table,
        lock: Arc<WriteLock>,
    ) -> Result<FlushedTable> {
        let (flushed, _) = self.drain(table, &lock, false).await?;
        if let (latest, Some(unflushed)) = self.realtime.unflushed(table).await?
            && !unflushed.store.suits(&latest)
        {
            self.restart(&flushed, &lock).await?;
        }
        Ok(flushed)
    }

    /// Also returns the number of rows that it flushed.
    async fn drain(
        self: &Arc<Self>,
        table: &Table,
        lock: &Arc<WriteLock>,
        despite_gap: bool,
    ) -> Result<(FlushedTable, u64)> {
        let flushing = lock.log.lock_flushes().await?;
        self.seal(table, Arc::clone(lock)).await?;
        let Flushed { table, rows } = Box::pin(self.commit_sealed(table, despite_gap)).await?;
        Ok((FlushedTable { table, locks: Some((Arc::clone(lock), flushing)) }, rows))
    }

    async fn restart(&self, flushed: &Table, lock: &WriteLock) -> Result<()> {
        let (table, unflushed) = self.realtime.unflushed_despite_gap(flushed).await?;
        let unflushed = lock.ours(&table, unflushed)?;
        lock.log.restart(&table, &unflushed.store, unflushed.next_offset()).await
    }

    /// A table that is no longer realtime may still have rows here, if another engine made it so.
    async fn log_to_flush(&self, table: &Table) -> Result<Option<Arc<LogFolder>>> {
        if table.is_realtime()? && self.realtime.can_exist(table).await? {
            return self.realtime.claim(table).await.map(Some);
        }
        match table.check_writable().is_ok() {
            true => self.realtime.find(table).await,
            false => Ok(None),
        }
    }

    async fn seal(&self, table: &Table, lock: Arc<WriteLock>) -> Result<()> {
        let (_, unflushed) = self.realtime.unflushed_despite_gap(table).await?;
        let unflushed = lock.ours(table, unflushed)?;
        table.storage().blocking(move || unflushed.store.rows.seal().map(|()| drop(lock))).await
    }

    /// Commits all sealed segments, and frees them. The caller has the flush lock. It makes one
    /// snapshot, except that those with deletes from an append table and those without take turns.
    async fn commit_sealed(self: &Arc<Self>, table: &Table, despite_gap: bool) -> Result<Flushed> {
        let mut rows = 0;
        loop {
            let retry = Retry::new(table);
            let (flushed, has_more) =
                retry.run((), |()| self.commit_alike(table, despite_gap, &retry)).await?;
            rows += flushed.rows;
            if !has_more {
                return Ok(Flushed { rows, ..flushed });
            }
        }
    }

    /// Commits the oldest segments that can share a snapshot, and says whether others are left.
    async fn commit_alike(
        self: &Arc<Self>,
        table: &Table,
        despite_gap: bool,
        retry: &Retry,
    ) -> Result<Attempt<(Flushed, bool), ()>> {
        let (mut table, unflushed) = match despite_gap {
            true => self.realtime.unflushed_despite_gap(table).await?,
            false => self.realtime.unflushed(table).await?,
        };
        let Some(unflushed) = unflushed else {
            return Ok(Attempt::Done((Flushed { table, rows: 0 }, false)));
        };
        let store = Arc::clone(&unflushed.store.rows);
        let mut segments = store.sealed_segments()?;
        // A flush that died after its commit has left its segments.
        segments.retain(|segment| segment.summary().end_offset > unflushed.first_offset);
        let alike =
            segments.chunk_by(|a, b| (a.summary().deletes > 0) == (b.summary().deletes > 0));
        let later = segments.split_off(alike.map(<[_]>::len).next().unwrap_or(0));
        let mut summary = Summary::empty_at(unflushed.first_offset);
        if !segments.is_empty() {
            segments.iter().for_each(|segment| summary.extend(segment.summary()));
            let segments = segments.into_iter().map(|view| Unflushed { view, ..unflushed.clone() });
            let span = tracing::info_span!("flush", table = %table.name(), rows = summary.rows);
            let ending = commit(&table, segments.collect(), &summary, retry).instrument(span).await;
            let Some(Ending::Committed(committed, changes)) = table.unless_expired(ending).await?
            else {
                return Ok(Attempt::Again(()));
            };
            table = self.after_commit(committed, changes).await;
        } else {
            // It may also have died before that snapshot's name was durable.
            table.snapshots().folder().sync_names().await?;
        }
        let end_offset = summary.end_offset;
        let free = move || store.advance_committed_offset(end_offset);
        if let Err(error) = table.storage().blocking(free).await {
            let what = "the rows are flushed, but their store was not freed";
            table.warn_of_maintenance(what, &error);
        }
        Ok(Attempt::Done((Flushed { table, rows: summary.rows }, !later.is_empty())))
    }
}

async fn commit(
    table: &Table,
    segments: Vec<Unflushed>,
    summary: &Summary,
    retry: &Retry,
) -> Result<Ending> {
    let mut transaction = Transaction::begin(table, Replace::Nothing).await?;
    transaction.record_flush(summary.end_offset);
    transaction.operation = Operation::new(Operation::FLUSH);
    write_unflushed(&mut transaction, &segments).await?;
    transaction.record(source_properties(&summary.source_offsets));
    transaction.commit(retry).await
}

/// Writes what the rows of some segments, oldest first, do to the table, and counts them.
pub async fn write_unflushed(transaction: &mut Transaction, segments: &[Unflushed]) -> Result<()> {
    if !transaction.table().schema().has_primary_key() {
        return write_appended(transaction, segments).await;
    }
    for segment in segments {
        write_versions(transaction, segment).await?;
    }
    Ok(())
}

async fn write_appended(transaction: &mut Transaction, segments: &[Unflushed]) -> Result<()> {
    let (table, everything) = (transaction.table().clone(), ScanFilter::default());
    let deleted = Unflushed::deleted_by_all(&table, segments).await?;
    for segment in segments {
        let Summary { rows, deletes, .. } = *segment.view.summary();
        transaction.operation.count(RowKind::Insert, (rows - deletes) as usize);
        transaction.operation.count(RowKind::Delete, deletes as usize);
        let job = table.metrics().job(rows);
        let mut batches =
            segment.appended(&table, &table.schema().fields, &everything, Arc::clone(&deleted))?;
        while let Some(batch) = batches.try_next().await? {
            transaction.write(batch.columns(), None).await?;
            job.advance(batch.num_rows());
        }
    }
    transaction.delete_rows(Arc::unwrap_or_clone(deleted).in_files);
    Ok(())
}

async fn write_versions(transaction: &mut Transaction, segment: &Unflushed) -> Result<()> {
    let (table, everything) = (transaction.table().clone(), ScanFilter::default());
    let job = table.metrics().job(segment.view.summary().rows);
    let fields = &table.schema().fields;
    let merger = Unflushed::merger(&table, fields)?;
    // A file has one folded version of a key, which could not both delete the committed row and
    // start a new one. So what follows a key's last retraction goes into files of its own.
    let passes: &[_] = if merger.folds() { &[Some(true), Some(false)] } else { &[None] };
    for retracted in passes {
        let mut windows = segment.versions(&table, merger.layout(), &everything)?;
        while let Some(window) = windows.try_next().await? {
            let mut versions = oldest_first(&merger, &window)?;
            if let Some(retracted) = retracted {
                let mask = up_to_last_retraction(merger.layout(), &versions)?;
                versions = filter_rows(&versions, mask.iter().map(|is| is == retracted).collect())?;
            }
            let kinds = versions.column(fields.len() + 1).as_primitive::<Int8Type>().clone();
            transaction.operation.count_kinds(kinds.values());
            transaction.write(&versions.columns()[..fields.len()], Some(kinds)).await?;
            job.advance(versions.num_rows());
        }
        if *retracted == Some(true) {
            transaction.close_files().await?;
        }
    }
    Ok(())
}

/// The window's rows by key, and then by sequence number.
fn oldest_first(merger: &Merger, window: &[Versions]) -> Result<RecordBatch> {
    if let [sorted] = window {
        return Ok(sorted.batch.clone());
    }
    let all = concat_batches(merger.layout().schema(), window.iter().map(|part| &part.batch))?;
    let order = sort_to_indices(all.column(all.num_columns() - 2), None, None)?;
    let by_sequence = Versions::new(merger.layout(), take_record_batch(&all, &order)?, 0)?;
    merger.sort(&[by_sequence]).into_batch()
}

/// For each of the sorted versions, whether it or a later one of its key is a retraction.
fn up_to_last_retraction(layout: &Layout, versions: &RecordBatch) -> Result<Vec<bool>> {
    let keys = layout.keys(versions)?;
    let mut mask: Vec<_> = Layout::kinds(versions).iter().copied().map(RowKind::retracts).collect();
    for row in (1..mask.len()).rev() {
        mask[row - 1] |= mask[row] && keys.get(row - 1) == keys.get(row);
    }
    Ok(mask)
}

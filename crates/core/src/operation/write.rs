//! The one path of every write, and the one place that chooses between the log and a snapshot.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int8Array, RecordBatch};
use futures::TryStreamExt;
use headwater_base::{Error, Result};
use headwater_spec::options::keys;
use headwater_spec::{Changes, Operation, TableSchema};

use super::Partitions;
use super::edits::{Edit, Editor, Edits};
use super::log_rows::{LogRows, check_partitions};
use crate::commit::{Replace, Retry};
use crate::maintenance::FlushedTable;
use crate::merge::Merger;
use crate::metadata::offsets::source_properties;
use crate::realtime::{
    Append, Appended, LogFolder, SourceStep, TableView, WriteLock, stored_offsets,
};
use crate::scan::ScanFilter;
use crate::table::Table;
use crate::transaction::{Ending, Transaction};
use crate::warehouse::Warehouse;
use crate::write::RowCheck;

/// Where a write's rows are to go, with the locks that this takes.
pub enum Route {
    /// A realtime table is flushed first, and stays so.
    Snapshot(Option<FlushedTable>),
    Log(Arc<LogFolder>, Option<Arc<WriteLock>>),
}

impl Route {
    /// Chooses for a write that was planned on `base`. It `fits_log` unless it removes files or
    /// records something in its snapshot. If a version is returned, the write is to be planned on that.
    pub async fn choose(
        warehouse: &Warehouse,
        base: &TableView,
        fits_log: bool,
        reads_table: bool,
    ) -> Result<(Self, Option<TableView>)> {
        let even = warehouse.maintenance.even_out(base).await?;
        if !base.is_realtime()? {
            return Ok((Self::Snapshot(None), even.map(TableView::from)));
        }
        let log = warehouse.realtime.claim(base).await?;
        if fits_log && !reads_table {
            return Ok((Self::Log(log, None), even.map(TableView::from)));
        }
        let lock = Arc::new(log.lock().await?);
        if fits_log {
            let present = warehouse.realtime.view(base.table.clone()).await?;
            let present = Some(present).filter(|now| !now.is_same(base));
            return Ok((Self::Log(log, Some(lock)), present));
        }
        let flushed = warehouse.maintenance.flushed_under(base, lock).await?;
        // A rescale may have begun while this waited for the lock.
        let even = warehouse.maintenance.even_out(&flushed).await?;
        let present = even.unwrap_or_else(|| Table::clone(&flushed)).into();
        Ok((Self::Snapshot(Some(flushed)), Some(present)))
    }

    /// Whether a `DELETE` of whole partitions is to go into the log, as one record for each row.
    /// That suits few rows, and keys of which a delete leaves no more trace than a dropped file.
    pub async fn logs_delete_of(table: &Table, partitions: &ScanFilter) -> Result<bool> {
        const MAX_ROWS: i64 = 100_000;
        let schema = table.schema();
        let leaves_trace = schema.has_primary_key()
            && (!Merger::new(schema, &[])?.newest_replaces() || schema.options.ignore_delete()?);
        if !table.is_realtime()? || leaves_trace || table.awaits_rescale().await? {
            return Ok(false);
        }
        let files = table.files().await?;
        let buckets = partitions.buckets(schema, &files)?;
        let files = buckets.iter().flat_map(|(_, bucket)| bucket.files.iter());
        Ok(files.map(|file| file.row_count).fold(0, i64::saturating_add) <= MAX_ROWS)
    }
}

/// How a write ended, short of an error.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub enum Written {
    Committed,
    /// Nothing was written, since what it read has changed.
    Stale,
    /// Nothing was written. It has to be planned again as one that does not fit the log.
    Unfit,
}

/// Rows that are whole or absent.
pub struct Write {
    warehouse: Warehouse,
    table: Table,
    check: RowCheck,
    pub(super) sink: Sink,
    /// What the history is to say of it. It counts its rows itself.
    pub operation: Operation,
    /// Whether a transaction leaves its files open for the next statement.
    pub(super) continues: bool,
    /// Whether its rows are better off in a snapshot once they are many, though they fit the log.
    pub is_bulk: bool,
}

pub(super) enum Sink {
    Log(LogRows),
    Snapshot(Box<Transaction>, Option<FlushedTable>),
    Unfit,
}

impl Write {
    pub async fn begin(
        warehouse: &Warehouse,
        table: &Table,
        route: Route,
        replace: Replace,
    ) -> Result<Self> {
        let sink = match route {
            Route::Log(log, lock) => Sink::Log(LogRows::new(table, log, lock)),
            Route::Snapshot(flushed) => {
                Sink::Snapshot(Transaction::begin(table, replace).await?.into(), flushed)
            }
        };
        Self::with_sink(warehouse, table, sink)
    }

    pub(super) fn with_sink(warehouse: &Warehouse, table: &Table, sink: Sink) -> Result<Self> {
        let (check, operation) = (RowCheck::new(table)?, Operation::new("WRITE"));
        let (warehouse, table) = (warehouse.clone(), table.clone());
        Ok(Self { warehouse, table, check, sink, operation, continues: false, is_bulk: false })
    }

    /// A write of rows that depend on no others.
    pub async fn plain(warehouse: &Warehouse, table: &Table) -> Result<Self> {
        let (route, present) = Route::choose(warehouse, &table.clone().into(), true, false).await?;
        Self::begin(warehouse, present.as_deref().unwrap_or(table), route, Replace::Nothing).await
    }

    /// Stores rows if `table` and `log`, however old, still take them as they are. Only the store
    /// looks at the table, once for all writes that share a sync. Returns whether it did.
    pub async fn try_log(
        warehouse: &Warehouse,
        table: &Table,
        log: &Arc<LogFolder>,
        columns: &[ArrayRef],
        kinds: Option<Int8Array>,
    ) -> Result<bool> {
        let mut kept = LogRows::new(table, Arc::clone(log), None);
        let Ok(batch) = RowCheck::new(table)?.admit(columns, kinds) else {
            return Ok(false);
        };
        if batch.num_rows() == 0
            || check_partitions(table, &batch).is_err()
            || !kept.keep(table, batch)?
        {
            return Ok(false);
        }
        let append =
            Append { table: table.clone(), rows: kept.rows, sources: SourceStep::default() };
        let Appended::Stored(unflushed) = warehouse.realtime.append(log, None, append).await?
        else {
            return Ok(false);
        };
        warehouse.maintenance.after_append(table, log, &unflushed).await;
        Ok(true)
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    /// Its changes to files, unless its rows are going to the log.
    pub fn transaction(&mut self) -> Option<&mut Transaction> {
        if let Sink::Snapshot(transaction, _) = &mut self.sink { Some(transaction) } else { None }
    }

    /// Checks rows of the table's columns. Whatever a flush would refuse is refused here.
    pub fn check(&self, columns: &[ArrayRef], kinds: Option<Int8Array>) -> Result<RecordBatch> {
        let checked = self.check.admit(columns, kinds).and_then(|batch| match self.sink {
            Sink::Log(_) => check_partitions(&self.table, &batch).map(|()| batch),
            _ => Ok(batch),
        });
        checked.map_err(|error| self.table.context(error))
    }

    /// Adds rows that [`Self::check`] has passed. Once they are too many for the log, they all go
    /// to a snapshot.
    pub async fn write(&mut self, batch: RecordBatch) -> Result<()> {
        self.check.count(&batch, &mut self.operation);
        self.write_uncounted(batch).await
    }

    async fn write_uncounted(&mut self, batch: RecordBatch) -> Result<()> {
        match &mut self.sink {
            Sink::Snapshot(transaction, _) => transaction.write_checked(batch).await?,
            Sink::Log(kept) => {
                if !kept.keep(&self.table, batch)? {
                    Box::pin(self.leave_log(None)).await?;
                }
            }
            Sink::Unfit => {}
        }
        Ok(())
    }

    /// Checks and adds the rows of a query, and counts them.
    pub async fn insert(&mut self, rows: Partitions) -> Result<u64> {
        let writers = rows.writers(&self.table);
        if let Sink::Snapshot(transaction, _) = &mut self.sink
            && writers > 1
        {
            return Box::pin(rows.write_parts(transaction, writers, &mut self.operation)).await;
        }
        let (mut batches, mut count) = (rows.joined(&self.table), 0);
        while !matches!(self.sink, Sink::Unfit)
            && let Some(batch) = batches.try_next().await?
        {
            count += batch.num_rows() as u64;
            self.write(self.check(batch.columns(), None)?).await?;
        }
        Ok(count)
    }

    /// Applies the edits of an `UPDATE`, a `DELETE` or a `MERGE`, and counts them. `None` if one row
    /// came twice: the write must then be dropped.
    pub async fn edit(&mut self, edits: &Edits, rows: Partitions) -> Result<Option<u64>> {
        let mut batches = rows.joined(&self.table);
        let (mut editor, mut count) = (Editor::new(&self.table, edits)?, 0);
        if edits.inserts_may_lose(self.table.schema())? {
            match &mut self.sink {
                Sink::Log(kept) => (kept.inserts_must_show, kept.must_stay) = (true, true),
                Sink::Snapshot(transaction, _) => transaction.show_inserts(),
                Sink::Unfit => {}
            }
        }
        let begins_in_log = matches!(self.sink, Sink::Log(_));
        while let Some(batch) = batches.try_next().await? {
            count += batch.num_rows() as u64;
            let applied = editor.apply(&batch).await.map_err(|error| self.table.context(error))?;
            if editor.has_repeats {
                return Ok(None);
            }
            for edit in applied {
                match (edit, &mut self.sink) {
                    (Edit::Write(columns, kinds), _) => {
                        self.write_uncounted(self.check(&columns, kinds)?).await?
                    }
                    (Edit::Delete(rows), Sink::Log(kept)) => {
                        kept.must_stay = true;
                        self.write_uncounted(rows).await?;
                    }
                    // The flush on the way out of the log has moved the rows.
                    (Edit::Delete(_), _) if begins_in_log => self.sink = Sink::Unfit,
                    (Edit::Delete(_), _) => {}
                }
            }
            if matches!(self.sink, Sink::Unfit) {
                return Ok(Some(count));
            }
        }
        self.operation.add(&editor.counts);
        let last = editor.finish().await.map_err(|error| self.table.context(error))?;
        let Some(mut last) = last else { return Ok(None) };
        match &mut self.sink {
            Sink::Log(kept) => kept.must_stay |= last.are_apart,
            Sink::Snapshot(transaction, _) => {
                transaction.delete_rows(last.deleted.in_files);
                if last.are_apart {
                    transaction.close_files().await?;
                }
            }
            Sink::Unfit => {}
        }
        while let Some(batch) = last.inserts.try_next().await? {
            self.write_uncounted(self.check(batch.columns(), None)?).await?;
        }
        Ok(Some(count))
    }

    /// Commits rows that depend on no others, together with the offsets of their sources.
    pub async fn commit_plain(self, sources: SourceStep) -> Result<()> {
        let table = self.table.clone();
        match self.commit(sources, &Retry::new(&table)).await? {
            Written::Committed => Ok(()),
            _ => {
                Err(table.context(Error::conflict("it changed meanwhile, and nothing was written")))
            }
        }
    }

    /// Makes the rows durable and visible, together with the offsets of their sources.
    pub async fn commit(mut self, sources: SourceStep, retry: &Retry) -> Result<Written> {
        if self.is_bulk && matches!(&self.sink, Sink::Log(kept) if kept.is_bulky()) {
            Box::pin(self.leave_log(None)).await?;
        }
        if Box::pin(self.commit_to_log(&sources)).await? {
            return Ok(Written::Committed);
        }
        let Sink::Snapshot(mut transaction, _flushed) = self.sink else {
            return Ok(Written::Unfit);
        };
        let (base, maintenance) = (transaction.table().clone(), &self.warehouse.maintenance);
        check_sources(&base, &sources).await?;
        transaction.record(source_properties(&sources.to));
        transaction.operation = self.operation;
        match transaction.commit(retry).await? {
            Ending::Committed(table, changes) => {
                after_landing(&self.warehouse, table, changes).await?;
                return Ok(Written::Committed);
            }
            Ending::Stale(latest) => check_sources(&latest, &sources).await?,
            Ending::Blocked(buckets) => Box::pin(maintenance.unblock(&base, buckets)).await?,
        }
        Ok(Written::Stale)
    }

    /// Returns whether the log has taken the rows. If it has not, they have left it.
    async fn commit_to_log(&mut self, sources: &SourceStep) -> Result<bool> {
        let Self { warehouse, table, sink: Sink::Log(kept), .. } = self else { return Ok(false) };
        let Warehouse { realtime, maintenance, .. } = &*warehouse;
        if kept.rows.is_empty() && sources.to.is_empty() {
            return Ok(true);
        }
        if kept.inserts_must_show
            && let (latest, Some(unflushed)) = realtime.unflushed(table).await?
            && (latest.schema() != table.schema()
                || Box::pin(unflushed.has_outranking_delete(&latest, &kept.rows)).await?)
        {
            return Ok(false);
        }
        let append =
            || Append { table: table.clone(), rows: kept.rows.clone(), sources: sources.clone() };
        let mut outcome = match kept.rows.is_empty() {
            true => Appended::Unfit,
            false => realtime.append(&kept.log, kept.lock.as_ref(), append()).await?,
        };
        if matches!(outcome, Appended::Full) {
            table.metrics().record(|metrics| metrics.write_stalls += 1);
        }
        let mut flushed = None;
        if !matches!(outcome, Appended::Stored(_)) {
            let lock = flushed.insert(flush_for(warehouse, table, kept).await?).write_lock();
            if !kept.rows.is_empty() {
                outcome = realtime.append(&kept.log, lock, append()).await?;
            }
        }
        let Appended::Stored(unflushed) = outcome else {
            return self.leave_log(flushed).await.map(|()| false);
        };
        drop((flushed, kept.lock.take()));
        maintenance.after_append(table, &kept.log, &unflushed).await;
        Ok(true)
    }

    /// Goes on in a transaction on top of the flushed rows, if the rows so far can.
    async fn leave_log(&mut self, flushed: Option<FlushedTable>) -> Result<()> {
        let Sink::Log(mut kept) = std::mem::replace(&mut self.sink, Sink::Unfit) else {
            return Ok(());
        };
        if kept.must_stay {
            return Ok(());
        }
        let flushed = match flushed {
            Some(flushed) => flushed,
            None => flush_for(&self.warehouse, &self.table, &kept).await?,
        };
        let even = self.warehouse.maintenance.even_out(&flushed).await?;
        let latest = even.as_ref().unwrap_or(&flushed);
        // In the schema of our rows. If that is no longer the latest, the commit converts them.
        let mut schema = TableSchema::clone(self.table.schema());
        schema.options.set(keys::bucket, latest.options().bucket()?.to_string());
        let base = self.table.at(latest.snapshot().cloned()).in_schema(schema.into());
        let mut transaction = Transaction::begin(&base, Replace::Nothing).await?;
        for batch in kept.take() {
            transaction.write_checked(batch).await?;
        }
        self.sink = Sink::Snapshot(transaction.into(), Some(flushed));
        Ok(())
    }
}

/// Follows the commit of a write's files.
pub(super) async fn after_landing(
    warehouse: &Warehouse,
    table: Table,
    changes: Option<Changes>,
) -> Result<()> {
    // A new table appears with its first rows, before anything counts on them.
    let table = warehouse.maintenance.after_commit(table, changes).await;
    table.publish().await?;
    if table.schema_store().is_unpublished()
        && let Ok(Some(table)) = warehouse.find(table.name()).await
    {
        warehouse.maintenance.after_create(&table).await;
    }
    Ok(())
}

async fn flush_for(warehouse: &Warehouse, table: &Table, kept: &LogRows) -> Result<FlushedTable> {
    let lock = match &kept.lock {
        Some(lock) => Arc::clone(lock),
        None => Arc::new(warehouse.realtime.claim(table).await?.lock().await?),
    };
    warehouse.maintenance.flushed_under(table, lock).await
}

async fn check_sources(table: &Table, sources: &SourceStep) -> Result<()> {
    if sources.to.is_empty() {
        return Ok(());
    }
    sources.check(&stored_offsets(table, None).await?).map_err(|error| table.context(error))
}

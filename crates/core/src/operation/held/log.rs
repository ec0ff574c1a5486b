//! A transaction's rows for a realtime table, which wait in memory to be one record of its log.

use std::sync::Arc;

use futures::TryStreamExt;
use headwater_base::Result;

use super::failures::overtaken;
use crate::commit::{inherited_properties, reads_are_stale};
use crate::maintenance::write_unflushed;
use crate::metadata::offsets::flushed_offset;
use crate::operation::Written;
use crate::operation::log_rows::LogRows;
use crate::realtime::{Append, Appended, HeldRows, SourceStep, TableView, Unflushed, WriteLock};
use crate::scan::ScanFilter;
use crate::table::Table;
use crate::transaction::Transaction;
use crate::warehouse::Warehouse;

pub struct HeldLog {
    kept: LogRows,
    rows: HeldRows,
    /// Whether the rows are still few enough for one record.
    pub fits: bool,
}

impl HeldLog {
    pub async fn new(warehouse: &Warehouse, base: &TableView) -> Result<Self> {
        let log = warehouse.realtime.claim(base).await?;
        let (latest, Some(present)) = warehouse.realtime.unflushed(base).await? else {
            return Err(overtaken(base));
        };
        if latest.schema() != base.schema() {
            return Err(overtaken(base));
        }
        let (latest, present) = match present.store.suits(base) {
            true => (latest, present),
            // It is still in the columns from before an ALTER TABLE.
            false => {
                let lock = Arc::new(log.lock().await?);
                let flushed = warehouse.maintenance.flushed_under(base, lock).await?;
                let (latest, present) = warehouse.realtime.unflushed(&flushed).await?;
                let present = present.filter(|present| present.store.suits(base));
                (latest, present.ok_or_else(|| overtaken(base))?)
            }
        };
        let seen = base.unflushed.clone();
        if seen.as_ref().is_some_and(|seen| !seen.store.suits(base)) {
            return Err(overtaken(base));
        }
        let flushed = flushed_offset(&inherited_properties(base).await?)?;
        // A store that starts anew may leave out offsets, but only those of no rows.
        let offset = match latest.is_at(base) {
            true => present.first_offset,
            false => flushed,
        };
        let rows = HeldRows::new(seen, offset, present)?;
        Ok(Self { kept: LogRows::new(base, log, None), rows, fits: true })
    }

    pub fn view(&mut self, base: &TableView) -> Result<TableView> {
        let unflushed = Some(self.rows.all(&self.kept.rows)?).filter(|rows| rows.count() > 0);
        Ok(TableView { table: base.table.clone(), unflushed })
    }

    /// Where one statement's rows wait.
    pub fn begin(&self, base: &Table) -> LogRows {
        let mut rows = LogRows::new(base, Arc::clone(&self.kept.log), None);
        rows.must_stay = true;
        rows
    }

    pub async fn keep(&mut self, base: &Table, mut statement: LogRows) -> Result<Written> {
        if statement.inserts_must_show
            && self.rows.all(&self.kept.rows)?.has_outranking_delete(base, &statement.rows).await?
        {
            return Ok(Written::Unfit);
        }
        for batch in statement.take() {
            self.fits &= self.kept.keep(base, batch)?;
        }
        Ok(Written::Committed)
    }

    /// Returns false if the log does not take the rows.
    pub async fn commit(
        &mut self,
        warehouse: &Warehouse,
        base: &TableView,
        reads: &[ScanFilter],
    ) -> Result<bool> {
        let Warehouse { realtime, maintenance, .. } = warehouse;
        if self.kept.rows.is_empty() || !self.fits {
            return Ok(self.fits);
        }
        let log = Arc::clone(&self.kept.log);
        let rows = || self.kept.rows.clone();
        let append =
            || Append { table: base.table.clone(), rows: rows(), sources: SourceStep::default() };
        // Rows that depend on no others can share a sync with those of other writers.
        let lock = match reads.is_empty() {
            true => None,
            false => Some(self.lock_unless_stale(warehouse, base, reads).await?),
        };
        let mut outcome = realtime.append(&log, lock.as_ref(), append()).await?;
        if matches!(outcome, Appended::Full) {
            base.metrics().record(|metrics| metrics.write_stalls += 1);
            let lock = match lock {
                Some(lock) => lock,
                None => Arc::new(log.lock().await?),
            };
            let flushed = maintenance.flushed_under(base, lock).await?;
            outcome = realtime.append(&log, flushed.write_lock(), append()).await?;
        } else {
            drop(lock);
        }
        let Appended::Stored(unflushed) = outcome else { return Ok(false) };
        maintenance.after_append(base, &log, &unflushed).await;
        Ok(true)
    }

    /// The table once every stored row is in its snapshot.
    pub async fn flush(
        &self,
        warehouse: &Warehouse,
        base: &TableView,
        reads: &[ScanFilter],
    ) -> Result<Table> {
        let lock = self.lock_unless_stale(warehouse, base, reads).await?;
        Ok(Table::clone(&*warehouse.maintenance.flushed_under(base, lock).await?))
    }

    /// Hands the rows to a write on top of the flushed table.
    pub async fn write_to(&mut self, transaction: &mut Transaction) -> Result<()> {
        write_unflushed(transaction, &[self.rows.own(&self.kept.rows)?]).await
    }

    /// The lock that keeps other rows out, unless some have come that `reads` would have found.
    async fn lock_unless_stale(
        &self,
        warehouse: &Warehouse,
        base: &TableView,
        reads: &[ScanFilter],
    ) -> Result<Arc<WriteLock>> {
        let lock = Arc::new(self.kept.log.lock().await?);
        let (latest, present) = warehouse.realtime.unflushed(base).await?;
        let (present, seen) = (lock.ours(base, present)?, self.rows.seen());
        // A rollback flushes, starts a new store, and may then return to the very snapshot `base`.
        let may_be_undone = !reads.is_empty()
            && self.rows.has_outlived_store(&present)
            && flushed_offset(&inherited_properties(&latest).await?)? != seen.end;
        let is_stale = latest.schema() != base.schema()
            || may_be_undone
            || reaches_later_rows(reads, &latest, present, seen.end).await?
            || reads_are_stale(reads, base, &latest, Some(seen)).await?;
        if is_stale { Err(overtaken(base)) } else { Ok(lock) }
    }
}

/// Whether a scan could have found one of the rows from the offset `seen` on.
async fn reaches_later_rows(
    reads: &[ScanFilter],
    table: &Table,
    present: Unflushed,
    seen: i64,
) -> Result<bool> {
    if reads.is_empty() || present.next_offset() == seen {
        return Ok(false);
    }
    // An append table's deletes name rows by their offsets, which the later rows have taken.
    if !table.schema().has_primary_key() || present.next_offset() < seen {
        return Ok(true);
    }
    let later = Unflushed { first_offset: present.first_offset.max(seen), ..present };
    let (merger, key) = (Unflushed::merger(table, &[])?, &table.schema().primary_keys);
    let (layout, key) = (merger.layout(), table.schema().fields_named(key)?);
    for filter in reads {
        let mut windows = later.versions(table, layout, filter)?;
        while let Some(window) = windows.try_next().await? {
            for versions in window {
                let wanted = filter.predicate.on(&key).mask(layout.fields(), &versions.batch)?;
                if wanted.count_set_bits() > 0 {
                    return Ok(true);
                }
            }
        }
    }
    Ok(false)
}

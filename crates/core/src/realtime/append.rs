//! Adds checked rows to a table's store. Writes that wait together share one record and one sync.

use std::mem;
use std::sync::{Arc, Weak};

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use headwater_base::{Error, Result};
use itertools::Itertools;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::StoreWrite;
use super::folders::{LogFolder, RealtimeFolder, WriteLock};
use super::unflushed::{Unflushed, stored_offsets};
use super::waiting::{Append, Appended, Waiting};
use crate::merge::BATCH_ROWS;
use crate::metadata::offsets::SourceOffsets;
use crate::storage::CommitWatch;
use crate::table::Table;

impl RealtimeFolder {
    /// Stores the rows under `lock` or, without one, together with all others that wait for it.
    pub async fn append(
        self: &Arc<Self>,
        log: &Arc<LogFolder>,
        lock: Option<&Arc<WriteLock>>,
        append: Append,
    ) -> Result<Appended> {
        CommitWatch::note();
        if let Some(lock) = lock.cloned().or_else(|| log.try_lock().map(Arc::new)) {
            return append_all(self, lock, &[append]).await?.pop().unwrap_or(Ok(Appended::Unfit));
        }
        let (reply, outcome) = oneshot::channel();
        self.enqueue(log, Waiting(append, reply));
        outcome.await.map_err(|_| Error::internal("a write to the realtime store was cut short"))?
    }

    fn enqueue(self: &Arc<Self>, log: &Arc<LogFolder>, write: Waiting) {
        let mut waiting = log.waiting.lock();
        if let Some(group) = waiting.upgrade() {
            return group.lock().push(write);
        }
        let (realtime, log) = (Arc::clone(self), Arc::clone(log));
        let group = Arc::new(Mutex::new(vec![write]));
        *waiting = Arc::downgrade(&group);
        // In a task, so that a caller who gives up cannot strand the others.
        tokio::spawn(async move {
            let lock = log.lock().await;
            *log.waiting.lock() = Weak::new();
            let group = mem::take(&mut *group.lock());
            let (group, replies): (Vec<_>, Vec<_>) = group.into_iter().map(|w| (w.0, w.1)).unzip();
            let outcomes = match lock {
                Ok(lock) => append_all(&realtime, Arc::new(lock), &group).await,
                // The table may have been dropped. Each writer finds that out by claiming it anew.
                Err(_) => Ok(vec![Ok(Appended::Unfit); group.len()]),
            };
            let outcomes = outcomes.unwrap_or_else(|error| vec![Err(error); group.len()]);
            for (reply, outcome) in replies.into_iter().zip(outcomes) {
                drop(reply.send(outcome));
            }
        });
    }
}

async fn append_all(
    realtime: &RealtimeFolder,
    lock: Arc<WriteLock>,
    group: &[Append],
) -> Result<Vec<Result<Appended>>> {
    let Some(newest) = group.last() else { return Ok(Vec::new()) };
    let all = |outcome| Ok(vec![Ok(outcome); group.len()]);
    let (table, Some(unflushed)) = realtime.unflushed(&newest.table).await? else {
        return all(Appended::Unfit);
    };
    if !Arc::ptr_eq(&unflushed.log, &lock.log) || !takes_rows(&table, &unflushed).await? {
        return all(Appended::Unfit);
    }
    let mut summary = unflushed.summary().cloned().unwrap_or_default();
    if summary.bytes / 2 >= table.options().realtime_flush_size()?.0.max(1) {
        return all(Appended::Full);
    }

    let mut stored = stored_offsets(&table, Some(&unflushed)).await?;
    let (mut rows, mut offsets) = (Vec::new(), SourceOffsets::new());
    let mut refusal = |append: &Append| {
        if !unflushed.store.suits(&append.table) {
            return Some(Ok(Appended::Unfit));
        }
        if let Err(error) = append.sources.check(&stored) {
            return Some(Err(table.context(error)));
        }
        stored.extend(append.sources.to.clone());
        offsets.extend(append.sources.to.clone());
        rows.extend(append.rows.iter().cloned());
        None
    };
    let refusals = group.iter().map(&mut refusal).collect_vec();
    if !rows.is_empty() {
        let reach = match Box::pin(unflushed.check_totals(&table, &rows)).await {
            Ok(reach) => reach,
            // Each write then tries alone.
            Err(_) if group.len() > 1 => return all(Appended::Unfit),
            Err(error) => return Err(table.context(error)),
        };
        let mut write = StoreWrite::new(numbered(rows, &unflushed)?, table.storage().now_millis())?;
        write.summary.source_offsets = offsets;
        let Some(seals) = starts_segment(&unflushed, &write)? else { return all(Appended::Full) };
        summary.extend(&write.summary);
        // The lock goes along, since the write carries on if this future is dropped.
        let store = Arc::clone(&unflushed.store);
        let store = move || {
            if seals {
                store.rows.seal()?;
            }
            store.rows.write(&write).map(|()| drop(lock))
        };
        table.storage().blocking(store).await?;
        reach.into_iter().for_each(|reach| unflushed.remember(&table, reach));
    }
    let outcome = |refusal: Option<_>| refusal.unwrap_or(Ok(Appended::Stored(summary.clone())));
    Ok(refusals.into_iter().map(outcome).collect())
}

/// Java's streams skip a snapshot that deletes from an append table, inserts and all. So the two
/// kinds of write get segments, and then snapshots, of their own. `None` if there are too many.
fn starts_segment(unflushed: &Unflushed, write: &StoreWrite) -> Result<Option<bool>> {
    const MOST_SEGMENTS: usize = 64;
    let deletes = write.summary.deletes > 0;
    if !deletes && !unflushed.has_deletes() {
        return Ok(Some(false));
    }
    // In this order, since a flush may free segments meanwhile.
    let mut sealed = unflushed.store.rows.sealed_segments()?;
    let all = unflushed.store.rows.view()?.summary().clone();
    sealed.retain(|segment| segment.summary().end_offset > all.range().start);
    let sealed_deletes: u64 = sealed.iter().map(|segment| segment.summary().deletes).sum();
    let differs = deletes != (all.deletes > sealed_deletes);
    let unflushed_segments =
        sealed.iter().filter(|segment| segment.summary().end_offset > unflushed.first_offset);
    Ok((!differs || unflushed_segments.count() < MOST_SEGMENTS).then_some(differs))
}

/// Whether a flush could commit new rows. It cannot while a partition waits to be rescaled.
async fn takes_rows(table: &Table, unflushed: &Unflushed) -> Result<bool> {
    if !table.is_realtime()? || !unflushed.store.suits(table) {
        return Ok(false);
    }
    let checked = &unflushed.store.checked;
    if checked.lock().as_ref().zip(table.snapshot()).is_some_and(|(then, now)| then.is(now)) {
        return Ok(true);
    }
    let takes_rows = !table.awaits_rescale().await?;
    if takes_rows {
        *checked.lock() = table.snapshot().cloned();
    }
    Ok(takes_rows)
}

pub(super) fn numbered(
    mut rows: Vec<RecordBatch>,
    unflushed: &Unflushed,
) -> Result<Vec<RecordBatch>> {
    // Each batch has a header in the log, which would outweigh a single row.
    let are_few = rows.iter().map(RecordBatch::num_rows).sum::<usize>() <= BATCH_ROWS;
    if rows.len() > 1 && are_few && rows.iter().map(RecordBatch::num_columns).all_equal() {
        rows = vec![concat_batches(&rows[0].schema(), &rows)?];
    }
    let mut next = unflushed.next_offset();
    let number = |batch: &RecordBatch| {
        let first = next;
        next += batch.num_rows() as i64;
        unflushed.store.request.transport(batch, first)
    };
    rows.iter().map(number).collect()
}

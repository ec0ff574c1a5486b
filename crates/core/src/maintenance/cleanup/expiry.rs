//! Expiry of snapshots and consumers, by Java's rules.

use std::ops::Range;
use std::sync::Arc;

use futures::future::BoxFuture;
use headwater_base::{ErrorKind, Result};
use headwater_spec::Snapshot;
use itertools::Itertools;

use super::history::{name_damaged_tag, read_snapshots};
use super::usage::offsets_file;
use super::{History, Removal, Unfinished, UsedFile, files_beyond, finish_removals, remove_strays};
use crate::maintenance::automatic_tags::tag_before_expiry;
use crate::metadata::BASE_SUFFIX;
use crate::metadata::offsets::PROPERTIES_CONSUMER;
use crate::table::Table;

/// Which snapshots stay. Those that a consumer has yet to read always do.
#[derive(Debug, Clone, Copy)]
pub struct Retention {
    pub min: i64,
    pub max: i64,
    /// Between `min` and `max`, a snapshot goes if it was superseded before this time.
    pub older_than_millis: i64,
    /// How many go in one run, at most.
    pub limit: i64,
    /// Whether the automatic tags are made that would be missed otherwise.
    pub leaves_tags: bool,
}

impl Retention {
    pub const ONLY_LATEST: Self =
        Self { min: 1, max: 1, older_than_millis: i64::MAX, limit: i64::MAX, leaves_tags: false };

    /// What the table's options ask for.
    pub fn of(table: &Table) -> Result<Self> {
        let (options, now) = (table.options(), table.storage().now_millis());
        Ok(Self {
            min: options.snapshots_retained_min()?.0 as i64,
            max: options.snapshots_retained_max()?.0 as i64,
            older_than_millis: now.saturating_sub(options.snapshot_time_retained()?.0),
            limit: options.snapshot_expire_limit()?.0 as i64,
            leaves_tags: true,
        })
    }
}

/// How much an expiry deleted.
#[derive(Debug, Default, Clone, Copy)]
pub struct Expired {
    pub snapshots: usize,
    pub files: usize,
}

/// When the oldest snapshot was superseded, as this process last saw. It only ever gets later.
struct OldestSuperseded(i64);

/// The expiry that follows a commit. While nothing can be due, it makes no request.
pub fn expire_if_due(table: &Table) -> BoxFuture<'_, Result<()>> {
    Box::pin(async move {
        expire_consumers(table).await?;
        let (retention, latest) = (Retention::of(table)?, table.snapshot_id());
        let superseded = table.storage().cache().get::<OldestSuperseded>(&cache_key(table));
        let all_are_young = superseded.is_some_and(|time| time.0 >= retention.older_than_millis);
        if latest <= retention.min || latest <= retention.max && all_are_young {
            return Ok(());
        }
        let due = due_snapshots(table, &retention, table.snapshots().earliest_id().await?).await?;
        if due.is_empty() {
            return Ok(());
        }
        let expired = async {
            tag_before_expiry(table, due.end).await?;
            expire(table, due).await?;
            finish_removals(table, Unfinished::Failed).await.map(drop)
        };
        let expired = expired.await;
        if expired.as_ref().is_err_and(|error| error.kind() == ErrorKind::Corrupt) {
            remove_strays(table).await?;
        }
        expired
    })
}

/// Expires the snapshots that `retention` does not keep, and finishes what earlier runs left.
pub async fn expire_snapshots(table: &Table, retention: &Retention) -> Result<Expired> {
    table.check_writable()?;
    let due = due_snapshots(table, retention, remove_strays(table).await?).await?;
    if retention.leaves_tags && !due.is_empty() {
        tag_before_expiry(table, due.end).await?;
    }
    let mut expired = expire(table, due).await?;
    expired.files += finish_removals(table, Unfinished::Started).await?;
    Ok(expired)
}

/// Deletes the consumers that have not moved for `consumer.expiration-time`, and counts them.
pub async fn expire_consumers(table: &Table) -> Result<usize> {
    let Some(lifetime) = table.options().consumer_expiration_time()? else { return Ok(0) };
    let cutoff = table.storage().now_millis().saturating_sub(lifetime.0);
    let (idle, active): (Vec<_>, Vec<_>) =
        table.consumers().list().await?.into_iter().partition(|c| c.modified_millis < cutoff);
    let mut expired = 0;
    for consumer in idle.into_iter().filter(|consumer| consumer.name != PROPERTIES_CONSUMER) {
        // A checkpoint is two consumers, and is of no use without its base.
        let checkpoint = consumer.name.strip_suffix(BASE_SUFFIX);
        if active.iter().all(|active| Some(active.name.as_str()) != checkpoint) {
            expired += usize::from(table.consumers().delete(&consumer.name).await?);
        }
    }
    Ok(expired)
}

fn cache_key(table: &Table) -> String {
    table.snapshots().folder().to_string()
}

async fn due_snapshots(
    table: &Table,
    retention: &Retention,
    earliest: Option<i64>,
) -> Result<Range<i64>> {
    let (store, latest) = (table.snapshots(), table.snapshot_id());
    let Some(earliest) = earliest else { return Ok(0..0) };
    let cap = (latest - retention.min.max(1) + 1).min(earliest.saturating_add(retention.limit));
    let mut end = (latest - retention.max + 1).max(earliest).min(cap);
    while end < cap {
        match store.get(end + 1).await? {
            Some(next) if next.time_millis >= retention.older_than_millis => {
                if end == earliest {
                    let time = Arc::new(OldestSuperseded(next.time_millis));
                    table.storage().cache().insert(&cache_key(table), time, 0);
                }
                break;
            }
            _ => end += 1,
        }
    }
    unread_spared(table, earliest..end).await
}

/// Those of `due` that every consumer has read.
async fn unread_spared(table: &Table, due: Range<i64>) -> Result<Range<i64>> {
    if due.is_empty() {
        return Ok(due);
    }
    let (consumers, mut end) = (table.consumers().list().await?, due.end);
    for consumer in &consumers {
        // Another engine that goes on from a checkpoint never moves its base.
        let checkpoint = consumer.name.strip_suffix(BASE_SUFFIX);
        let is_left_behind = consumers
            .iter()
            .any(|other| Some(other.name.as_str()) == checkpoint && other.value.other.is_empty());
        match is_left_behind {
            true => drop(table.consumers().delete(&consumer.name).await?),
            false => end = end.min(consumer.value.next_snapshot),
        }
    }
    Ok(due.start..end)
}

async fn expire(table: &Table, due: Range<i64>) -> Result<Expired> {
    if due.is_empty() {
        return Ok(Expired::default());
    }
    let expire = |latest: Table| async move {
        // After a rollback the ids stand for other commits.
        if table.is_expired().await? {
            return Ok(Expired::default());
        }
        delete_snapshots(&latest, unread_spared(table, due).await?).await
    };
    table.sharing(expire).await
}

async fn delete_snapshots(table: &Table, due: Range<i64>) -> Result<Expired> {
    if due.is_empty() {
        return Ok(Expired::default());
    }
    let store = table.snapshots();
    let mut doomed = read_snapshots(table, store, &(due.start..=due.end).collect_vec()).await?;
    if doomed.last().is_some_and(|last| last.id < due.end) {
        // Java's fast-forward can leave a gap in the ids.
        let next = store.ids().await?.into_iter().filter(|id| *id > due.end).take(1).collect_vec();
        doomed.extend(read_snapshots(table, store, &next).await?);
    }
    let Some(first_kept) = doomed.pop() else { return Ok(Expired::default()) };
    let planned = match plan(table, &first_kept, &doomed).await {
        // A tag may have been deleted while it was read.
        Err(error) if error.kind() == ErrorKind::Corrupt => plan(table, &first_kept, &doomed).await,
        planned => planned,
    };
    let (mut removal, seen) = match planned {
        Ok(planned) => planned,
        // Another process is expiring the same snapshots.
        Err(_) if !store.file(due.start).exists().await? => return Ok(Expired::default()),
        Err(error) => return Err(name_damaged_tag(table, error).await),
    };
    removal.note(Unfinished::Started).await?;
    // Upwards, which commits and the search for the latest snapshot rely on.
    for snapshot in &doomed {
        store.file(snapshot.id).delete().await?;
    }
    // Or a power cut could bring them back without their files.
    store.folder().sync_names().await?;
    store.set_earliest_hint(first_kept.id).await?;

    // Another engine may have made a tag since the plan.
    let mut newcomers = History::beside(table, first_kept.id).await?.snapshots();
    newcomers.retain(|snapshot| !seen.contains(snapshot));
    removal.spare(&files_beyond(table, Some(&first_kept), &newcomers).await?);
    Ok(Expired { snapshots: doomed.len(), files: removal.run().await? })
}

/// The files that only `doomed` use, and the tags and branches' snapshots that were considered.
async fn plan(
    table: &Table,
    first_kept: &Arc<Snapshot>,
    doomed: &[Arc<Snapshot>],
) -> Result<(Removal, Vec<Arc<Snapshot>>)> {
    let newest_first = doomed.iter().rev().cloned().collect_vec();
    let files = files_beyond(table, Some(first_kept), &newest_first).await?;
    let mut removal = Removal::of(table, &files).await?;
    let others = History::beside(table, first_kept.id).await?.snapshots();
    // Java can commit a deleted file again, so the latest snapshot has a say too.
    let has_data = files.values().any(|file| !matches!(file, UsedFile::In(_)));
    let latest = table.snapshot().filter(|_| has_data).map(|latest| latest.without_changelog());
    let mut keepers = latest.into_iter().chain(others.iter().cloned()).collect_vec();
    // Other engines' commits drop the offsets, and our next one takes them up again.
    if offsets_file(first_kept).is_none() && doomed.iter().any(|s| offsets_file(s).is_some()) {
        let later = (first_kept.id + 1..=table.snapshot_id()).collect_vec();
        let later = read_snapshots(table, table.snapshots(), &later).await?;
        keepers.extend(later.into_iter().find(|snapshot| offsets_file(snapshot).is_some()));
    }
    removal.spare(&files_beyond(table, Some(first_kept), &keepers).await?);
    Ok((removal, others))
}

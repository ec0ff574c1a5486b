//! Spreads a table's rows over another number of buckets, while its writers go on.
//!
//! The rows are copied beside them. Only then is the table locked, to add the rows that were
//! written meanwhile, and to commit the new schema and the copy.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::future::OptionFuture;
use headwater_base::{Error, Result};
use headwater_spec::options::{ChangelogProducer, Size, keys};
use headwater_spec::{
    Bucket, BucketId, BucketMode, Changes, CommitKind, FileKind, Files, Operation, Options,
    TableSchema,
};
use itertools::Itertools;

use super::service::MaintenanceService;
use super::tag_copies::TagCopies;
use super::{CompactRequest, Eagerness, compact_buckets};
use crate::catalog::Work;
use crate::commit::{Commit, Replace, check_quiet, last_foreign_snapshot, redo};
use crate::scan::ScanFilter;
use crate::table::Table;
use crate::transaction::{Transaction, copy_rows};
use crate::write::compact::Strategy;

/// What a rescale did.
pub struct Rescaled {
    pub table: Table,
    pub buckets: i32,
    pub partitions: usize,
    pub rows: usize,
}

/// Some partitions of one version, in new files that are yet to be committed.
struct Copied {
    source: Table,
    commit: Commit,
    rows: usize,
}

/// Until this time, this process leaves a table's buckets as they are.
struct Postponed(i64);

impl MaintenanceService {
    /// Sets `bucket`, if a number is given, and brings the selected partitions to it in one snapshot.
    pub async fn rescale(
        self: &Arc<Self>,
        table: &Table,
        buckets: Option<i32>,
        filter: &ScanFilter,
    ) -> Result<Rescaled> {
        table.check_writable()?;
        let BucketMode::Fixed(present) = table.schema().bucket_mode()? else {
            return Err(table.context(Error::invalid(
                "it has no fixed number of buckets: only a table with 'bucket' above 0 is rescaled",
            )));
        };
        if let Some(count @ ..=0) = buckets {
            let advice = format!("'bucket' cannot be {count}: give a number above 0");
            return Err(table.context(Error::invalid(advice)));
        }
        self.wait_for_rounds(Some(table)).await;
        let options = Options::default().with(keys::bucket, buckets.unwrap_or(present));
        self.rescale_to(table, &options, filter).await
    }

    /// The same for any `options` that have a `bucket`. They are stored together with it.
    pub(crate) async fn rescale_to(
        self: &Arc<Self>,
        table: &Table,
        options: &Options,
        filter: &ScanFilter,
    ) -> Result<Rescaled> {
        // A realtime table's rows lie in a store that has to start anew in each schema.
        let changes_schema = next_schema(table, options).is_some();
        let table = if changes_schema { self.flush(table).await?.table } else { table.clone() };
        let copy = table.unless_expired(Copied::of(&table, options, filter).await).await?;
        let tags = TagCopies::prepare(&table.clone().with_options(options)).await?;
        let flushed = match changes_schema {
            true => Some(self.flushed_now(&table).await?),
            false => None,
        };
        let copy = &parking_lot::Mutex::new(copy);
        let publish = |latest: Table, retry| async move {
            let first = copy.lock().take();
            let caught_up = OptionFuture::from(first.map(|copy| copy.caught_up(&latest, filter)));
            let Copied { commit, rows, .. } = match caught_up.await.transpose()?.flatten() {
                Some(copy) => copy,
                None => Copied::of(&latest, options, filter).await?,
            };
            if !commit.changes.is_empty() {
                check_quiet(&latest)?;
            }
            let Some(base) = with_stored(&latest, options).await? else { return Ok(None) };
            let reads = vec![filter.clone()];
            let commit = Commit { base, reads, purpose: "rescale-", ..commit };
            let Some(table) = commit.run(&retry).await?.committed() else { return Ok(None) };
            let partitions = commit.changes.keys().map(|id| &id.partition).dedup().count();
            let buckets = table.options().bucket()?;
            Ok(Some((Rescaled { table, buckets, partitions, rows }, commit.changes)))
        };
        let locked = |latest: Table| async move {
            let (done, changes) = redo(with_whole_changelog(latest).await?, publish).await?;
            tags.publish(&done.table).await?;
            Ok((done, changes))
        };
        let (done, changes) = table.exclusively(locked).await?;
        drop(flushed);
        let changes = (!changes.is_empty()).then_some(changes);
        Ok(Rescaled { table: self.after_commit(done.table, changes).await, ..done })
    }

    /// The latest version, if a write could not go to this one, whose files are in another number
    /// of buckets than its options say. A rescale is under way, was cut short, or was rolled back.
    pub async fn even_out(self: &Arc<Self>, table: &Table) -> Result<Option<Table>> {
        // Under a schema that is yet to be published, all files are about to go.
        if table.schema_store().is_unpublished() || !table.awaits_rescale().await? {
            return Ok(None);
        }
        let latest = table.sharing(|latest| async { Ok(latest) }).await?;
        if latest.options().max_bucket_size()?.is_none() || !latest.awaits_rescale().await? {
            return Ok((!latest.is_at(table)).then_some(latest));
        }
        let options = Options::default().with(keys::bucket, latest.options().bucket()?);
        let everything = ScanFilter::default();
        Ok(Some(Box::pin(self.rescale_to(&latest, &options, &everything)).await?.table))
    }

    /// Follows `rescale.max-bucket-size`, after a write to these buckets.
    pub(super) async fn rescale_if_outgrown(
        self: &Arc<Self>,
        table: Table,
        written: &BTreeSet<BucketId>,
    ) -> Result<Table> {
        const PAUSE_MILLIS: i64 = 60 * 60 * 1000;
        let (cache, name) = (table.storage().cache(), table.branch_root().to_string());
        let now = table.storage().now_millis();
        if cache.get::<Postponed>(&name).is_some_and(|until| now < until.0)
            || buckets_called_for(&table, &*table.files().await?, written)?.is_none()
        {
            return Ok(table);
        }
        // Neither advice nor a failure is repeated at every write.
        cache.insert(&name, Arc::new(Postponed(now.saturating_add(PAUSE_MILLIS))), 0);
        let (rescaled, is_advice) = self.rescale_or_advise(&table).await?;
        if !is_advice {
            cache.insert(&name, Arc::new(Postponed(now)), 0);
        }
        Ok(rescaled)
    }

    /// Gives the table the buckets that its size calls for. Also returns whether it only said so.
    pub(super) async fn rescale_or_advise(
        self: &Arc<Self>,
        table: &Table,
    ) -> Result<(Table, bool)> {
        let (table, name) = (table.latest_with_files().await?, table.name());
        let files = table.files().await?;
        let Some(count) = buckets_called_for(&table, &files, files.iter().map(|(id, _)| id))?
        else {
            return Ok((table, false));
        };
        if last_foreign_snapshot(&table, i64::MIN).await?.is_some() {
            tracing::warn!(
                "table {name} has outgrown its buckets, but another engine writes it, and a rescale \
                 would fail a running job: stop that, and CALL rescale('{name}', {count})"
            );
            return Ok((table, true));
        }
        let Some(_turn) = table.take_turn(Work::Rescale, 0).await? else {
            return Ok((table, false));
        };
        let options = Options::default().with(keys::bucket, count);
        Ok((
            Box::pin(self.rescale_to(&table, &options, &ScanFilter::default())).await?.table,
            false,
        ))
    }
}

/// More buckets, if one of the `suspects` is too large, and so is that of the average row. One
/// large partition among many small ones therefore does not cut them all into tiny files.
fn buckets_called_for<'a>(
    table: &Table,
    files: &Files,
    suspects: impl IntoIterator<Item = &'a BucketId>,
) -> Result<Option<i32>> {
    let (Some(limit), BucketMode::Fixed(count)) =
        (table.options().max_bucket_size()?, table.schema().bucket_mode()?)
    else {
        return Ok(None);
    };
    let is_outgrown = suspects.into_iter().any(|id| bytes_in(&files.bucket(id)) > limit.0.into())
        && usual_partition_size(files) > u128::from(limit.0) * count as u128;
    Ok(is_outgrown.then(|| buckets_for(files, Some(limit))).filter(|wanted| *wanted > count))
}

/// So many buckets that those of these files are half full at most, and last until the table doubles.
pub fn buckets_for(files: &Files, limit: Option<Size>) -> i32 {
    /// Java keeps bucket numbers in 16 bits.
    const MOST: u128 = 1 << 14;
    let limit = limit.map_or(u128::MAX, |limit| limit.0.max(1).into());
    (2 * usual_partition_size(files)).div_ceil(limit).min(MOST).next_power_of_two() as i32
}

/// That of the partition in which the average byte lies.
fn usual_partition_size(files: &Files) -> u128 {
    let partitions = files.iter().chunk_by(|(id, _)| &id.partition);
    let sizes = partitions.into_iter().map(|(_, all)| all.map(|(_, b)| bytes_in(b)).sum::<u128>());
    let (total, squares) = sizes.fold((0, 0_u128), |(total, squares), size| {
        (total + size, squares.saturating_add(size.saturating_mul(size)))
    });
    squares / total.max(1)
}

fn bytes_in(bucket: &Bucket) -> u128 {
    bucket.files.iter().map(|file| u128::from(file.file_size)).sum()
}

/// An overwrite has no changelog, so the compactions that are yet to write one go first.
async fn with_whole_changelog(table: Table) -> Result<Table> {
    let (request, lowest_done) = match table.options().changelog_producer()? {
        ChangelogProducer::Lookup => {
            let unasked = CompactRequest::new(Eagerness::Unasked);
            (CompactRequest { strategy: Strategy::Lookup, ..unasked }, 1)
        }
        ChangelogProducer::FullCompaction => {
            (CompactRequest::new(Eagerness::Full), table.options().top_level()?)
        }
        _ => return Ok(table),
    };
    let is_due = |files: &Files, id: &BucketId| {
        files.bucket(id).files.iter().any(|file| file.level < lowest_done)
    };
    let files = table.files().await?;
    let buckets = files.iter().map(|(id, _)| id).filter(|id| is_due(&files, id)).cloned().collect();
    Ok(compact_buckets(&table, buckets, &request, is_due).await?.table)
}

/// The latest schema with these options, unless it has them.
fn next_schema(table: &Table, options: &Options) -> Option<TableSchema> {
    let latest = table.schemas().latest();
    let mut next = TableSchema::clone(latest);
    options.iter().for_each(|(key, value)| next.options.set(key, value));
    let (id, time_millis) = (latest.id + 1, table.storage().now_millis());
    (next != **latest).then_some(TableSchema { id, time_millis, ..next })
}

/// The same snapshot, once the options are stored. `None` if another engine was quicker.
async fn with_stored(table: &Table, options: &Options) -> Result<Option<Table>> {
    let Some(next) = next_schema(table, options) else { return Ok(Some(table.clone())) };
    let committed = table.catalog().commit_schema(table.name(), table.schema_store(), &next);
    match committed.await.map_err(Error::in_doubt)? {
        true => Ok(Some(table.latest().await?.at(table.snapshot().cloned()))),
        false => Ok(None),
    }
}

impl Copied {
    async fn of(source: &Table, options: &Options, filter: &ScanFilter) -> Result<Self> {
        let (target, files) = (source.clone().with_options(options), source.files().await?);
        let buckets = target.options().bucket()?;
        let mut selected = filter.buckets(source.schema(), &files)?;
        selected.retain(|(_, bucket)| bucket.total_buckets != buckets || bucket.files.is_empty());
        let partitions: BTreeSet<_> = selected.iter().map(|(id, _)| id.partition.clone()).collect();
        let job = source.job(selected.iter().flat_map(|(_, bucket)| &bucket.files), 1);
        let mut transaction = Transaction::begin(&target, Replace::WrittenPartitions).await?;
        transaction.operation = Operation::new("RESCALE");
        transaction.replace_even_if_empty(selected.into_iter().map(|(id, _)| id.clone()));
        let as_they_are = |batch: &RecordBatch| Ok(batch.columns().to_vec());
        let rows =
            copy_rows(source, filter, &partitions, as_they_are, &mut transaction, job).await?;
        let commit = transaction.prepare().await?;
        commit.sync().await?;
        Ok(Self { source: source.clone(), commit, rows })
    }

    /// With the rows that were written up to `latest`. `None` if more than that has happened.
    async fn caught_up(mut self, latest: &Table, filter: &ScanFilter) -> Result<Option<Self>> {
        let source = &self.source;
        if latest.schemas().latest() != source.schemas().latest() || source.is_expired().await? {
            return Ok(None);
        }
        let (buckets, mut appends) = (self.commit.base.options().bucket()?, Vec::new());
        for id in source.snapshot_id() + 1..=latest.snapshot_id() {
            let snapshot = latest.snapshots().get(id).await?;
            let Some(snapshot) = snapshot.filter(|s| s.commit_kind != CommitKind::Overwrite) else {
                return Ok(None);
            };
            if !snapshot.commit_kind.changes_rows() {
                continue;
            }
            let store = latest.manifests();
            let manifests = store.entries(&store.list(snapshot.delta()).await?).await?;
            let entries = || manifests.iter().flat_map(|entries| entries.iter());
            let wanted = filter.partitions(latest.schema(), entries().map(|e| &e.partition))?;
            let mut added = Changes::new();
            for entry in entries().filter(|entry| wanted.contains(&entry.partition)) {
                // Its partition would be replaced, though the copy lacks the older rows.
                if entry.kind == FileKind::Delete || entry.total_buckets == buckets {
                    return Ok(None);
                }
                added.entry(entry.bucket_id()).or_default().added.push(Arc::clone(&entry.file));
            }
            appends.push(added);
        }
        Transaction::extend(&mut self.commit, &appends).await?;
        Ok(Some(self))
    }
}

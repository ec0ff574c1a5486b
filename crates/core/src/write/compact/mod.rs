//! Compaction of one bucket of a key table.
//!
//! A bucket is a stack of sorted runs: each level-0 file, newest first, and then each level.
//! `universal` picks the runs on top and a level for them. Here those are cut into sections, each
//! of which is *upgraded* (moved to the level as it is) or *rewritten*. Where the table looks up
//! old rows, `lookup` does so for the new rows on their way up.

mod first_load;
mod lookup;
mod universal;

use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use futures::future::{BoxFuture, ready};
use futures::{FutureExt, StreamExt, TryStreamExt};
use headwater_base::{ErrorKind, Result};
use headwater_spec::{Bucket, BucketChange, BucketId};
use itertools::Itertools;

use self::first_load::upgraded;
use self::lookup::LookupCompaction;
use self::universal::Pick;
pub use self::universal::{Strategy, num_sorted_runs};
use super::{Destination, FileRole, RollingWriter, update_payloads, update_vectors};
use crate::merge::{BATCH_ROWS, Merger, SortedRun, windows};
use crate::read::{TableRead, check_totals, merger_of_totals, reach_of};
use crate::scan::{
    KeyedFile, Predicate, SplitFile, has_unmarked_levels, keyed_files, sections, sorted_runs,
};
use crate::table::Table;

type Marking = BoxFuture<'static, Result<BucketChange>>;

/// What compacting the bucket and updating its indexes changes, which may be nothing.
pub fn compact_bucket<'a>(
    destination: &'a Destination,
    id: &'a BucketId,
    bucket: &'a Bucket,
    strategy: Strategy,
) -> BoxFuture<'a, Result<BucketChange>> {
    Box::pin(async move {
        let (mut change, marking) = move_files(destination, id, bucket, strategy).await?;
        let failures = update_payloads(destination, id, bucket, &mut change).await?;
        change.then(marking.await?);
        for failure in failures {
            let table = destination.table.name();
            tracing::warn!(
                "table {table}: {failure}. It is scanned until a later write indexes it"
            );
        }
        Ok(change)
    })
}

/// Whether the sizes of the bucket's runs call for a compaction.
pub fn has_work(table: &Table, bucket: &Bucket, strategy: Strategy) -> Result<bool> {
    Ok(universal::pick(table, bucket, strategy)?.is_some())
}

/// The change to the data files and their vectors alone.
pub async fn compact_files(
    destination: &Destination,
    id: &BucketId,
    bucket: &Bucket,
    strategy: Strategy,
) -> Result<BucketChange> {
    let (mut change, marking) = move_files(destination, id, bucket, strategy).await?;
    change.then(marking.await?);
    Ok(change)
}

/// The change to the data files, and what gives that to the vectors and the changelog.
async fn move_files(
    destination: &Destination,
    id: &BucketId,
    bucket: &Bucket,
    strategy: Strategy,
) -> Result<(BucketChange, Marking)> {
    let done = |change| (change, ready(Ok(BucketChange::default())).boxed());
    let (table, schema) = (&destination.table, destination.table.schema());
    let merger = Arc::new(Merger::new(schema, &schema.fields)?);
    let files = keyed_files(table, SplitFile::all(bucket)).await?;
    // A lookup would find only the newest of a key's unmarked rows, so all are merged instead.
    let is_unmarked = schema.has_independent_levels()? && has_unmarked_levels(&files);
    let strategy = if is_unmarked { Strategy::Full } else { strategy };
    let Some(pick) = universal::pick(table, bucket, strategy)? else {
        return Ok(done(BucketChange::default()));
    };
    if !pick.is_full && Box::pin(outgrows_alone(table, id, &files, &pick)).await? {
        return Box::pin(move_files(destination, id, bucket, Strategy::Full)).await;
    }
    if strategy != Strategy::Full && pick.is_full {
        let mut change = first_load::upgrade(table, bucket, &files, pick.output_level)?;
        if !change.is_empty() {
            let mut bucket = bucket.clone();
            bucket.apply(&change);
            change.then(Box::pin(compact_files(destination, id, &bucket, strategy)).await?);
            return Ok(done(change));
        }
    }
    let lookup =
        LookupCompaction::new(destination, id, &merger, &files, &pick)?.filter(|_| !is_unmarked);
    let picked = files.into_iter().filter(|file| pick.includes(&file.file.meta)).collect();
    let change = BucketChange::new(bucket.total_buckets);
    let mut compaction =
        Compaction { destination, id, merger, lookup, pick, change, unmarked: Vec::new() };
    compaction.run(picked, strategy).await?;

    let Compaction { lookup, change, unmarked, .. } = compaction;
    let is_long = unmarked.iter().any(|file| file.file.meta.row_count >= BATCH_ROWS as i64 / 8);
    let (destination, id, bucket) = (destination.clone(), id.clone(), bucket.clone());
    let mut marked = change.clone();
    let marking = async move {
        let mut deleted_rows = Default::default();
        if let Some(lookup) = lookup {
            for file in &unmarked {
                lookup.in_place(file).await?;
            }
            deleted_rows = lookup.finish(&mut marked).await?;
        }
        update_vectors(&destination, &id, &bucket, deleted_rows, &mut marked).await?;
        Ok(BucketChange { added: Vec::new(), removed: Vec::new(), ..marked })
    };
    // On another core, while the caller builds the payloads.
    Ok((
        change,
        if is_long {
            SpawnedTask::spawn(marking).map(|done| done?).boxed()
        } else {
            marking.boxed()
        },
    ))
}

/// Whether the picked rows add up to a total that fits its column only with the older ones.
async fn outgrows_alone(
    table: &Table,
    id: &BucketId,
    files: &[KeyedFile],
    pick: &Pick,
) -> Result<bool> {
    let merger = merger_of_totals(table.schema())?;
    let (Some(merger), false) = (merger, table.options().needs_lookup()?) else { return Ok(false) };
    let picked = files.iter().map(|file| &file.file).filter(|file| pick.includes(&file.meta));
    let picked = picked.cloned().collect_vec();
    if reach_of(table, &merger, picked.iter().map(|file| &file.meta).collect()).await?.fits() {
        return Ok(false);
    }
    match check_totals(table, id, &merger, [Vec::new(), picked]).await {
        Err(error) if matches!(error.kind(), ErrorKind::Constraint | ErrorKind::Invalid) => {
            Ok(true)
        }
        checked => checked.map(|()| false),
    }
}

struct Compaction<'a> {
    destination: &'a Destination,
    id: &'a BucketId,
    merger: Arc<Merger>,
    lookup: Option<Arc<LookupCompaction>>,
    pick: Pick,
    change: BucketChange,
    /// Files that were moved up as they are, and whose keys are yet to be looked up.
    unmarked: Vec<KeyedFile>,
}

impl Compaction<'_> {
    /// Neighbouring sections are rewritten together. A large file between them stays as it is.
    async fn run(&mut self, picked: Vec<KeyedFile>, strategy: Strategy) -> Result<()> {
        /// A write does not wait while the files of its own writers are joined.
        const LOOKUP_BYTES: u64 = 1 << 20;
        let usual = self.destination.table.schema().small_file_size()?;
        let small = if strategy == Strategy::Lookup { usual.min(LOOKUP_BYTES) } else { usual };
        let mut neighbours = Vec::new();
        for section in sections(picked) {
            if matches!(&section[..], [only] if only.file.meta.file_size >= small) {
                self.compact(std::mem::take(&mut neighbours)).await?;
                self.compact(section).await?;
            } else {
                neighbours.extend(section);
            }
        }
        self.compact(neighbours).await
    }

    async fn compact(&mut self, files: Vec<KeyedFile>) -> Result<()> {
        match &files[..] {
            [] => Ok(()),
            [only] if self.can_upgrade(only)? => self.upgrade(only).await,
            _ => self.rewrite(files).await,
        }
    }

    fn can_upgrade(&self, keyed: &KeyedFile) -> Result<bool> {
        let SplitFile { meta, deletions } = &keyed.file;
        let forced =
            self.pick.is_full && self.destination.table.options().force_rewrite_all_files()?;
        let has_dead_rows = self.pick.drops_deletes && meta.may_have_deletes()
            || self.pick.is_full && deletions.is_some();
        Ok(!forced
            && !has_dead_rows
            && self.lookup.as_ref().is_none_or(|lookup| lookup.leaves_rows_of(keyed)))
    }

    async fn upgrade(&mut self, keyed: &KeyedFile) -> Result<()> {
        let meta = &keyed.file.meta;
        if meta.level == self.pick.output_level {
            return Ok(());
        }
        if let Some(lookup) = self.lookup.as_ref().filter(|lookup| lookup.applies_to(meta)) {
            match lookup.has_changelog {
                // That is written in key order.
                true => lookup.in_place(keyed).await?,
                false => self.unmarked.push(keyed.clone()),
            }
        }
        self.change.added.push(upgraded(meta, self.pick.output_level));
        self.change.removed.push(Arc::clone(meta));
        Ok(())
    }

    async fn rewrite(&mut self, files: Vec<KeyedFile>) -> Result<()> {
        self.change.removed.extend(files.iter().map(|file| Arc::clone(&file.file.meta)));
        let (new, old): (Vec<_>, _) = files.into_iter().partition(|file| {
            self.lookup.as_ref().is_some_and(|lookup| lookup.applies_to(&file.file.meta))
        });
        let layout = self.merger.layout();
        let read = TableRead::new(&self.destination.table, layout.value_fields());
        let mut runs = read.runs(self.id, &sorted_runs(old), layout, &Predicate::TRUE).await?;
        if let Some(lookup) = &self.lookup {
            runs.push(SortedRun { level: 0, batches: lookup.rows(new).await? });
        }

        let role = FileRole::Compacted(self.pick.output_level);
        let mut writer = RollingWriter::new(self.destination, self.id, role)?;
        let mut windows = windows(Arc::clone(layout), runs).boxed();
        while let Some(window) = windows.try_next().await? {
            // A row from the lookup has already been merged with its older self.
            let merged = match self.lookup {
                Some(_) => self.merger.overlay(&window),
                None => self.merger.merge(&window)?,
            };
            let merged = if self.pick.drops_deletes { merged.without_deletes() } else { merged };
            for batch in merged.into_batches().collect_vec() {
                writer.write(batch?).await?;
            }
            // A local file never makes it wait, and statements share its threads.
            tokio::task::yield_now().await;
        }
        self.change.added.extend(writer.finish().await?);
        Ok(())
    }
}

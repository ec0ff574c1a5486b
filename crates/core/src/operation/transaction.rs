//! One statement's changes to one table, from the first row to the maintenance after its commit.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int8Array, RecordBatch};
use arrow::datatypes::Int8Type;
use futures::TryStreamExt;
use futures::future::BoxFuture;
use headwater_base::{Error, Result};
use headwater_spec::options::ChangelogProducer;
use headwater_spec::{Bucket, BucketId, Changes, CommitKind, Options, to_json};

use super::{outcomes, row_deletes, upkeep};
use crate::commit::{Commit, Conflict, Outcome, Properties, Replace, Retry, inherited_properties};
use crate::merge::{Merger, system_fields};
use crate::metadata::offsets::{BUCKET_OFFSETS, BucketOffsets, FLUSHED_OFFSET, source_properties};
use crate::read::{TableRead, check_format};
use crate::realtime::{SourceStep, stored_offsets};
use crate::scan::{Level0, ScanFilter, SplitFile, plan_scan};
use crate::storage::Staging;
use crate::table::Table;
use crate::write::compact::{Strategy, compact_bucket};
use crate::write::{DeletedRows, Destination, TableWrite};

/// Changes that are whole or absent. Dropping it deletes what it wrote.
pub struct Transaction {
    base: Table,
    replace: Replace,
    destination: Destination,
    write: TableWrite,
    /// An append table's deleted rows.
    deleted_rows: DeletedRows,
    /// Whole buckets that are deleted.
    dropped: Changes,
    reads: Vec<ScanFilter>,
    properties: Properties,
    /// The end offset of the realtime rows that it flushes.
    flushed: Option<i64>,
    inserts_must_show: bool,
}

impl Transaction {
    pub async fn begin(table: &Table, replace: Replace) -> Result<Self> {
        let (destination, files) = match replace {
            Replace::Nothing => (Destination::new(table)?, table.files().await?),
            // As in Java, an overwrite has no changelog.
            _ => {
                let quiet = table
                    .clone()
                    .with_options(&Options::from_iter([("changelog-producer", "none")]));
                (Destination::new(&quiet)?, Arc::default())
            }
        };
        Ok(Self {
            base: table.clone(),
            replace,
            write: TableWrite::new(&destination, files)?,
            destination,
            deleted_rows: DeletedRows::new(),
            dropped: Changes::new(),
            reads: Vec::new(),
            properties: Properties::new(),
            flushed: None,
            inserts_must_show: false,
        })
    }

    pub fn table(&self) -> &Table {
        &self.base
    }

    /// Makes the commit depend on the rows that these scans could have read.
    pub fn depend_on(&mut self, reads: impl IntoIterator<Item = ScanFilter>) {
        self.reads.extend(reads);
    }

    /// Has the commit record these, even if it changes no row. It conflicts with any other commit
    /// that changes one of them.
    pub fn record(&mut self, properties: Properties) {
        self.properties.extend(properties);
    }

    /// Adds rows of the table's columns. Later rows for a key are newer than earlier ones.
    pub async fn write(&mut self, columns: &[ArrayRef], kinds: Option<Int8Array>) -> Result<()> {
        let rows = self.write.check(columns, kinds).map_err(|error| self.base.context(error))?;
        self.write_checked(rows).await
    }

    /// Like [`Self::write`], for rows that a `RowCheck` has passed.
    pub fn write_checked(&mut self, rows: RecordBatch) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            self.write.write_checked(rows).await.map_err(|error| self.base.context(error))
        })
    }

    /// Keeps the rows so far out of the files of those to come.
    pub fn close_files(&mut self) -> BoxFuture<'_, Result<()>> {
        Box::pin(
            async move { self.write.close_files().await.map_err(|error| self.base.context(error)) },
        )
    }

    /// Has the commit record that it holds the realtime store's rows below `end_offset`.
    pub fn record_flush(&mut self, end_offset: i64) {
        self.flushed = Some(end_offset);
        self.write.take_all();
    }

    /// Has the commit see to it that no earlier delete outranks one of its rows.
    pub fn show_inserts(&mut self) {
        self.inserts_must_show = true;
    }

    /// Sets the rows that it deletes from an append table's files.
    pub fn delete_rows(&mut self, deleted_rows: DeletedRows) {
        self.deleted_rows = deleted_rows;
    }

    /// Deletes the partitions that the filter selects by dropping their files, and counts the rows.
    pub async fn drop_partitions(&mut self, filter: &ScanFilter) -> Result<u64> {
        let files = self.base.files().await?;
        let buckets = filter.buckets(self.base.schema(), &files)?;
        self.dropped.extend(buckets.into_iter().map(|(id, bucket)| (id.clone(), bucket.removal())));
        self.reads.push(filter.clone());

        let mut rows = 0;
        for split in plan_scan(&self.base, filter, Level0::Always).await?.splits {
            let Some(exact) = split.exact_rows() else {
                let batches = TableRead::new(&self.base, &[]).split(split);
                rows += batches
                    .try_fold(0, |n, batch| async move { Ok(n + batch.num_rows() as u64) })
                    .await?;
                continue;
            };
            rows += exact as u64;
        }
        Ok(rows)
    }

    /// Has an overwrite replace these buckets' partitions, whether or not it writes to them.
    pub fn replace_even_if_empty(&mut self, buckets: impl Iterator<Item = BucketId>) {
        self.dropped.extend(buckets.map(|id| (id, Default::default())));
    }

    /// Commits rows that depend on no others, together with the offsets of their sources.
    pub async fn commit_with(mut self, sources: &SourceStep) -> Result<()> {
        let base = self.base.clone();
        let check = async |table: &Table| {
            sources.check(&stored_offsets(table, None).await?).map_err(|error| base.context(error))
        };
        check(&base).await?;
        self.record(source_properties(&sources.to));
        let Outcome::Conflicted(_, latest) = self.commit(&mut Retry::new(&base)).await? else {
            return Ok(());
        };
        check(&latest).await?;
        Err(base.context(Error::conflict("it changed meanwhile, and nothing was written")))
    }

    /// Commits, and then maintains the table. It conflicts only if what it read has changed.
    pub fn commit(self, retry: &mut Retry) -> BoxFuture<'_, Result<Outcome>> {
        Box::pin(async move {
            let outcome = self.attempts(retry).await?;
            // A new table appears with its first rows, before anything counts on them.
            if let Outcome::Committed(table) = &outcome {
                table.publish().await?;
            }
            Ok(outcome)
        })
    }

    async fn attempts(mut self, retry: &mut Retry) -> Result<Outcome> {
        /// Others may write this many rows to a bucket while ours are renumbered, at first.
        const FIRST_GAP: i64 = 1 << 16;
        let (mut gap, flushed) = (0, self.flushed);
        let inserts_must_show = self.inserts_must_show;
        loop {
            let commit = Box::pin(self.prepare()).await?;
            if flushed.is_none() {
                Box::pin(outcomes::refuse_overflow(&commit)).await?;
            }
            if inserts_must_show && Box::pin(outcomes::make_way_for_inserts(&commit)).await? {
                return Ok(Outcome::Conflicted(Conflict::Stale, commit.base.latest().await?));
            }
            let latest = match commit.run(retry).await? {
                Outcome::Committed(table)
                    if commit.changes.is_empty() && commit.replace == Replace::Nothing =>
                {
                    return Ok(Outcome::Committed(table));
                }
                Outcome::Committed(table) => {
                    return Ok(Outcome::Committed(
                        upkeep::after_commit(table, &commit.changes).await,
                    ));
                }
                Outcome::Conflicted(Conflict::Misplaced, _) if only_adds(&commit.changes) => {
                    retry.pause().await?;
                    commit.base.latest_with_files().await?
                }
                Outcome::Conflicted(_, latest) => {
                    return Ok(Outcome::Conflicted(Conflict::Stale, latest));
                }
            };
            if commit.conflict_with(&latest).await? == Some(Conflict::Stale) {
                return Ok(Outcome::Conflicted(Conflict::Stale, latest));
            }
            self = Self::begin(&latest, commit.replace).await?;
            self.write = self.write.with_sequence_gap(gap);
            flushed.into_iter().for_each(|end_offset| self.record_flush(end_offset));
            commit.sync().await?;
            Box::pin(outcomes::refuse_misfits(&commit, &latest)).await?;
            self.rewrite(&commit.changes).await?;
            self.reads = commit.reads;
            self.properties = commit.properties;
            gap = (gap * 2).clamp(FIRST_GAP, FIRST_GAP << 16);
        }
    }

    async fn prepare(self) -> Result<Commit> {
        let Self {
            base,
            replace,
            destination,
            write,
            deleted_rows,
            dropped,
            reads,
            mut properties,
            flushed,
            inserts_must_show: _,
        } = self;
        let mut changes = Box::pin(write.finish()).await.map_err(|error| base.context(error))?;
        for (id, change) in dropped {
            changes.entry(id).or_insert(change);
        }
        if replace == Replace::Nothing {
            check_formats(&base, &changes).await?;
        }
        if !deleted_rows.is_empty() {
            row_deletes::delete_rows(&destination, deleted_rows, &mut changes).await?;
        }
        if let Some(end_offset) = flushed {
            properties.extend(flush_properties(&destination, &changes, end_offset).await?);
        }
        let options = base.options();
        let leaves_level_0 = options.needs_lookup()?
            || options.changelog_producer()? == ChangelogProducer::FullCompaction;
        if replace != Replace::Nothing && base.schema().has_primary_key() && leaves_level_0 {
            changes = compact_staged(&destination, changes).await?;
        }
        let kind =
            if replace == Replace::Nothing { CommitKind::Append } else { CommitKind::Overwrite };
        Ok(Commit {
            replace,
            reads,
            properties,
            ..Commit::new(&base, kind, changes, &destination.staging)
        })
    }

    /// Writes the rows of uncommitted files again, to route and number them for our own base.
    async fn rewrite(&mut self, staged: &Changes) -> Result<()> {
        let schema = Arc::clone(self.base.schema());
        let [_, kind] = system_fields();
        let fields = schema.fields.iter().cloned().chain(schema.has_primary_key().then_some(kind));
        let read = TableRead::new(&self.base, &fields.collect::<Vec<_>>());
        let folds = schema.has_primary_key() && Merger::new(&schema, &[])?.folds();
        for (id, change) in staged {
            // An input changelog has every row as it came, before any were merged.
            let files = if change.changelog.is_empty() { &change.added } else { &change.changelog };
            for file in files {
                let mut batches = read.files(id, vec![SplitFile::whole(Arc::clone(file))]);
                while let Some(batch) = batches.try_next().await? {
                    let (columns, kinds) = batch.columns().split_at(schema.fields.len());
                    let kinds = kinds.first().map(|kinds| kinds.as_primitive::<Int8Type>().clone());
                    self.write(columns, kinds).await?;
                }
                // Folded with a later row of its key, a delete would no longer hide the older ones.
                if folds && file.may_have_deletes() {
                    self.close_files().await?;
                }
            }
        }
        Ok(())
    }
}

/// Records a flush's end offset: for the table, and in a new file for each bucket that it wrote.
async fn flush_properties(
    Destination { table, staging, .. }: &Destination,
    changes: &Changes,
    end_offset: i64,
) -> Result<Properties> {
    let earlier = BucketOffsets::file(table.branch_root(), &inherited_properties(table).await?)?;
    let mut offsets = BucketOffsets::load(earlier.as_ref()).await?;
    let written =
        changes.keys().map(|id| Ok((table.paths().partition_spec(&id.partition)?, id.bucket)));
    offsets.advance(written.collect::<Result<_>>()?, end_offset);
    let mut properties = write_offsets(table, staging, &offsets).await?;
    properties.insert(FLUSHED_OFFSET.to_owned(), end_offset.to_string());
    Ok(properties)
}

/// Writes a file of offsets, and returns the property that names it.
pub(super) async fn write_offsets(
    table: &Table,
    staging: &Arc<Staging>,
    offsets: &BucketOffsets,
) -> Result<Properties> {
    let name = format!("{}.offsets", table.storage().unique_id());
    let file = BucketOffsets::folder(table.branch_root()).join(name);
    staging.put(file.clone(), to_json(offsets)?.into()).await?;
    Ok(Properties::from([(BUCKET_OFFSETS.to_owned(), file.to_string())]))
}

/// Refuses to add to a bucket whose files the compaction that must follow could not read.
async fn check_formats(table: &Table, changes: &Changes) -> Result<()> {
    if !table.schema().has_primary_key() || !table.options().needs_lookup()? {
        return Ok(());
    }
    let files = table.files().await?;
    let written = changes.iter().filter(|(_, change)| change.removed.is_empty());
    let mut beside = written.filter_map(|(id, _)| files.get(id)).flat_map(|bucket| &bucket.files);
    beside.try_for_each(|file| check_format(&file.file_name)).map_err(|error| table.context(error))
}

fn only_adds(changes: &Changes) -> bool {
    let marks_rows =
        |index: &Arc<headwater_spec::IndexFileMeta>| !index.deletion_vectors.is_empty();
    changes
        .values()
        .all(|change| change.removed.is_empty() && !change.added_index.iter().any(marks_rows))
}

/// Moves an overwrite's files out of level 0 before it commits. If that came afterwards,
/// other engines in between would find the old rows gone and the new ones hidden.
async fn compact_staged(destination: &Destination, changes: Changes) -> Result<Changes> {
    destination.staging.sync().await?;
    let job = |(id, mut change): (_, headwater_spec::BucketChange)| {
        let destination = destination.clone();
        async move {
            let mut staged = Bucket::default();
            staged.apply(&change);
            change.then(compact_bucket(&destination, &id, &staged, Strategy::Full).await?);
            for file in staged
                .files
                .iter()
                .filter(|old| change.added.iter().all(|new| new.file_name != old.file_name))
            {
                destination
                    .staging
                    .discard(&destination.table.paths().data_file(&id, file)?)
                    .await?;
            }
            Ok((id, change))
        }
    };
    Ok(destination
        .table
        .environment()
        .run_all(changes.into_iter().map(job).collect())
        .await?
        .into_iter()
        .collect())
}

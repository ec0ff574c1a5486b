//! One statement's changes to one table's files: prepared as messages, and then committed together.

mod copy;
mod flush_offsets;
mod outcomes;
mod row_deletes;

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int8Array, RecordBatch};
use arrow::datatypes::Int8Type;
use futures::TryStreamExt;
use futures::future::BoxFuture;
use headwater_base::Result;
use headwater_spec::options::{ChangelogProducer, keys};
use headwater_spec::{
    BucketChange, BucketId, Changes, CommitKind, Files, IndexFileMeta, Operation, Options,
    TableSchema,
};

pub use self::copy::copy_rows;
use self::flush_offsets::flush_properties;
pub use self::flush_offsets::write_offsets;
use crate::commit::{
    Attempt, Commit, CommitMessage, Conflict, Outcome, Properties, Replace, Retry,
};
use crate::merge::{Merger, system_fields};
use crate::read::{TableRead, count_rows, format_of};
use crate::scan::ScanFilter;
use crate::table::Table;
use crate::write::compact::{Strategy, compact_bucket};
use crate::write::{Constraints, DeletedRows, Destination, TableWrite};

/// Others may write this many rows to a bucket while ours are renumbered, at first.
const FIRST_GAP: i64 = 1 << 16;

/// Changes that are whole or absent. Dropping it deletes what it wrote.
pub struct Transaction {
    base: Table,
    replace: Replace,
    destination: Destination,
    write: TableWrite,
    /// What its parts have prepared.
    messages: Vec<CommitMessage>,
    /// An append table's deleted rows.
    deleted_rows: DeletedRows,
    /// Whole buckets that are deleted.
    dropped: Changes,
    reads: Vec<ScanFilter>,
    properties: Properties,
    /// The end offset of the realtime rows that it flushes.
    flushed: Option<i64>,
    inserts_must_show: bool,
    /// What the history is to say of it.
    pub operation: Operation,
}

/// How a transaction ended.
#[must_use]
pub enum Ending {
    /// With the table as it then was, and the changes unless there were none to make.
    Committed(Table, Option<Changes>),
    /// What it read has changed, up to this version.
    Stale(Table),
    /// Old deletes in these buckets would outrank its inserts, until a full compaction drops them.
    Blocked(BTreeSet<BucketId>),
}

/// What an attempt to commit starts from.
enum Next {
    First(Box<Transaction>),
    Finished(Box<Commit>),
    /// With the gap to leave in the sequence numbers.
    Misplaced(Box<Commit>, i64),
}

impl Transaction {
    pub async fn begin(table: &Table, replace: Replace) -> Result<Self> {
        let (destination, files) = match replace {
            Replace::Nothing => (Destination::new(table)?, table.files().await?),
            // As in Java, an overwrite has no changelog.
            _ => {
                let quiet = Options::default().with(keys::changelog_producer, "none");
                (Destination::new(&table.clone().with_options(&quiet))?, Arc::default())
            }
        };
        Ok(Self {
            base: table.clone(),
            replace,
            write: TableWrite::new(&destination, files)?,
            destination,
            messages: Vec::new(),
            deleted_rows: DeletedRows::new(),
            dropped: Changes::new(),
            reads: Vec::new(),
            properties: Properties::new(),
            flushed: None,
            inserts_must_show: false,
            operation: Operation::new("OVERWRITE"),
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
        let rows =
            self.write.check.apply(columns, kinds).map_err(|error| self.base.context(error))?;
        self.write_checked(rows).await
    }

    /// Like [`Self::write`], for rows that a `RowCheck` has passed.
    pub fn write_checked(&mut self, rows: RecordBatch) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            self.write.write_checked(rows).await.map_err(|error| self.base.context(error))
        })
    }

    /// A writer of further rows, which are newer than those of parts with lower numbers.
    pub fn part(&self, number: usize, parts: usize) -> Result<TableWrite> {
        self.write.part(number, parts)
    }

    /// Takes what a part has prepared. The parts must come in the order of their numbers.
    pub fn add(&mut self, message: CommitMessage) {
        self.destination.staging.absorb(&message.staging);
        self.messages.push(message);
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
        self.write.takes_all = true;
    }

    /// Has the commit see to it that no earlier delete outranks one of its rows.
    pub fn show_inserts(&mut self) {
        self.inserts_must_show = true;
    }

    /// Sets the rows that it deletes from an append table's files.
    pub fn delete_rows(&mut self, deleted_rows: DeletedRows) {
        self.deleted_rows = deleted_rows;
    }

    /// Deletes the partitions that the filter selects by dropping their files. Returns the number of
    /// their rows, unless that takes reading them and it need not `count`.
    pub async fn drop_partitions(
        &mut self,
        filter: &ScanFilter,
        count: bool,
    ) -> Result<Option<u64>> {
        let files = self.base.files().await?;
        let buckets = filter.buckets(self.base.schema(), &files)?;
        self.dropped.extend(buckets.into_iter().map(|(id, bucket)| (id.clone(), bucket.removal())));
        // An overwrite replaces whatever it finds when it commits.
        self.reads.extend((self.replace == Replace::Nothing).then(|| filter.clone()));
        count_rows(&self.base, filter, count).await
    }

    /// Has an overwrite replace these buckets' partitions, whether or not it writes to them.
    pub fn replace_even_if_empty(&mut self, buckets: impl Iterator<Item = BucketId>) {
        self.dropped.extend(buckets.map(|id| (id, Default::default())));
    }

    /// It conflicts only if what it read has changed: rows that merely lie in the wrong place for
    /// the latest snapshot are written again.
    pub fn commit(self, retry: &Retry) -> BoxFuture<'_, Result<Ending>> {
        Self::commit_from(self.flushed, self.inserts_must_show, Next::First(self.into()), retry)
    }

    /// The same for changes that were [finished](Self::finish) earlier.
    pub fn commit_finished(commit: Commit, retry: &Retry) -> BoxFuture<'_, Result<Ending>> {
        Self::commit_from(None, false, Next::Finished(commit.into()), retry)
    }

    /// Finishes its files, and looks at what their rows will merge to. Instead of a commit, it gives
    /// the buckets that are [blocked](Ending::Blocked).
    pub fn finish(self) -> BoxFuture<'static, Result<Result<Commit, BTreeSet<BucketId>>>> {
        Box::pin(async move {
            let (flushed, inserts_must_show) = (self.flushed, self.inserts_must_show);
            let commit = Box::pin(self.prepare()).await?;
            if flushed.is_none() {
                Box::pin(outcomes::refuse_overflow(&commit)).await?;
            }
            let blocked = match inserts_must_show {
                true => Box::pin(outcomes::blocked_buckets(&commit)).await?,
                false => BTreeSet::new(),
            };
            Ok(if blocked.is_empty() { Ok(commit) } else { Err(blocked) })
        })
    }

    fn commit_from(
        flushed: Option<i64>,
        inserts_must_show: bool,
        first: Next,
        retry: &Retry,
    ) -> BoxFuture<'_, Result<Ending>> {
        let publish = move |finished, gap| async move {
            let commit: Commit = match finished {
                Ok(commit) => commit,
                Err(buckets) => return Ok(Attempt::Done(Ending::Blocked(buckets))),
            };
            Ok(Attempt::Done(match commit.run(retry).await? {
                Outcome::Committed(table) => {
                    let has_changed =
                        !commit.changes.is_empty() || commit.replace != Replace::Nothing;
                    Ending::Committed(table, has_changed.then_some(commit.changes))
                }
                Outcome::Conflicted(Conflict::Misplaced, _) if only_adds(&commit.changes) => {
                    return Ok(Attempt::Again(Next::Misplaced(commit.into(), gap)));
                }
                Outcome::Conflicted(_, latest) => Ending::Stale(latest),
            }))
        };
        let attempt = move |next: Next| async move {
            let (commit, gap) = match next {
                Next::First(transaction) => return publish(transaction.finish().await?, 0).await,
                Next::Finished(commit) => return publish(Ok(*commit), 0).await,
                Next::Misplaced(commit, gap) => (*commit, gap),
            };
            let base = commit.base.clone();
            let rewrite = |latest: Table| async move {
                // A rescale that was cut short is finished by the next write that begins.
                if commit.conflict_with(&latest).await? == Some(Conflict::Stale)
                    || latest.options().max_bucket_size()?.is_some()
                        && latest.awaits_rescale().await?
                {
                    return Ok(Attempt::Done(Ending::Stale(latest)));
                }
                let rewritten = Box::pin(Self::rewritten(commit, &latest, gap, flushed)).await?;
                let finished = Self { inserts_must_show, ..rewritten }.finish().await?;
                publish(finished, (gap * 2).clamp(FIRST_GAP, FIRST_GAP << 16)).await
            };
            retry.again(&base, rewrite).await
        };
        Box::pin(retry.run(first, attempt))
    }

    /// Finishes its files, for a caller that commits them by itself.
    pub async fn prepare(self) -> Result<Commit> {
        let Self { base, replace, destination, reads, mut properties, operation, .. } = self;
        let mut changes =
            Box::pin(self.write.finish()).await.map_err(|error| base.context(error))?;
        for (id, change) in self.messages.into_iter().flat_map(|message| message.changes) {
            changes.entry(id).or_default().then(change);
        }
        for (id, change) in self.dropped {
            changes.entry(id).or_insert(change);
        }
        if replace == Replace::Nothing {
            check_formats(&base, &changes).await?;
        }
        if !self.deleted_rows.is_empty() {
            row_deletes::delete_rows(&destination, self.deleted_rows, &mut changes).await?;
        }
        if let Some(end_offset) = self.flushed {
            properties.extend(flush_properties(&destination, &changes, end_offset).await?);
        }
        let options = base.options();
        let leaves_level_0 = options.needs_lookup()?
            || options.changelog_producer()? == ChangelogProducer::FullCompaction;
        if replace != Replace::Nothing && base.schema().has_primary_key() && leaves_level_0 {
            let all = Strategy::Full;
            changes = compact_staged(&destination, &Files::default(), changes, all).await?;
        }
        let kind =
            if replace == Replace::Nothing { CommitKind::Append } else { CommitKind::Overwrite };
        let stagings = vec![destination.staging];
        let proposed = Commit::new(&base, kind, changes);
        Ok(Commit { replace, reads, properties, stagings, operation, ..proposed })
    }

    /// Adds to a [prepared](Self::prepare) overwrite the rows of some later commits, oldest first.
    pub async fn extend(commit: &mut Commit, appends: &[Changes]) -> Result<()> {
        let mut staged = Files::default();
        staged.apply(&commit.changes);
        let mut more = Self::begin(&commit.base, commit.replace).await?;
        more.write = TableWrite::new(&more.destination, Arc::new(staged.clone()))?;
        more.write.takes_all = true;
        for append in appends {
            more.rewrite(append, commit.base.schema()).await?;
        }
        let mut changes = Box::pin(more.write.finish()).await?;
        if commit.base.schema().has_primary_key() && commit.base.options().needs_lookup()? {
            commit.sync().await?;
            changes = compact_staged(&more.destination, &staged, changes, Strategy::Lookup).await?;
        }
        for (id, later) in changes {
            let change = commit.changes.entry(id.clone()).or_default();
            let paths = commit.base.paths();
            let data = later.removed.iter().filter(|file| !later.keeps(file));
            let index = later.removed_index.iter().map(|file| paths.index_file(&id, file));
            for file in data.map(|file| paths.data_file(&id, file)).chain(index).collect::<Vec<_>>()
            {
                commit.stagings[0].discard(&file?).await?;
            }
            change.then(later);
        }
        commit.stagings.push(more.destination.staging);
        Ok(())
    }

    /// The same rows on top of `latest`, with `gap` sequence numbers left for others.
    async fn rewritten(
        commit: Commit,
        latest: &Table,
        gap: i64,
        flushed: Option<i64>,
    ) -> Result<Self> {
        let mut again = Self::begin(latest, commit.replace).await?;
        again.write.sequence_gap = gap;
        flushed.into_iter().for_each(|end_offset| again.record_flush(end_offset));
        commit.sync().await?;
        outcomes::refuse_misfits(&commit, latest).await?;
        again.rewrite(&commit.changes, commit.base.schema()).await?;
        let Commit { reads, properties, operation, .. } = commit;
        Ok(Self { reads, properties, operation, ..again })
    }

    /// Writes the rows of uncommitted files again, to route and number them for our own base.
    /// They were `written` in a schema that may have had fewer columns and constraints.
    async fn rewrite(&mut self, staged: &Changes, written: &TableSchema) -> Result<()> {
        let schema = Arc::clone(self.base.schema());
        let is_acknowledged = self.write.takes_all;
        let constraints = Constraints::of(&self.base)?.filter(|_| !is_acknowledged);
        let [_, kind] = system_fields();
        let fields = schema.fields.iter().cloned().chain(schema.has_primary_key().then_some(kind));
        let read = TableRead::new(&self.base, &fields.collect::<Vec<_>>());
        let folds = schema.has_primary_key() && Merger::new(&schema, &[])?.folds();
        for (id, change) in staged {
            // An input changelog has every row as it came, before any were merged.
            let files = if change.changelog.is_empty() { &change.added } else { &change.changelog };
            for file in files {
                let mut batches = read.file(id, file);
                while let Some(batch) = batches.try_next().await? {
                    let mut columns = batch.columns().to_vec();
                    for (column, field) in columns.iter_mut().zip(&schema.fields) {
                        if written.field_by_id(field.id).is_none() {
                            *column = self.base.default_values(field, batch.num_rows())?;
                        }
                    }
                    if let Some(constraints) = &constraints {
                        let rows = RecordBatch::try_new(batch.schema(), columns.clone())?;
                        constraints.check(&rows).map_err(|error| self.base.context(error))?;
                    }
                    let (columns, kinds) = columns.split_at(schema.fields.len());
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

/// Refuses to add to a bucket whose files the compaction that must follow could not read.
async fn check_formats(table: &Table, changes: &Changes) -> Result<()> {
    if !table.schema().has_primary_key() || !table.options().needs_lookup()? {
        return Ok(());
    }
    let files = table.files().await?;
    let written = changes.iter().filter(|(_, change)| change.removed.is_empty());
    let mut beside = written.filter_map(|(id, _)| files.get(id)).flat_map(|bucket| &bucket.files);
    beside
        .try_for_each(|file| format_of(&file.file_name).map(drop))
        .map_err(|error| table.context(error))
}

/// Whether no file or row is removed.
pub fn only_adds(changes: &Changes) -> bool {
    changes.values().all(removes_nothing)
}

pub fn removes_nothing(change: &BucketChange) -> bool {
    let deletes_rows = |index: &Arc<IndexFileMeta>| !index.deletion_vectors.is_empty();
    change.removed.is_empty() && !change.added_index.iter().any(deletes_rows)
}

/// Moves an overwrite's files out of level 0 before it commits. If that came afterwards,
/// other engines in between would find the old rows gone and the new ones hidden.
async fn compact_staged(
    destination: &Destination,
    earlier: &Files,
    changes: Changes,
    strategy: Strategy,
) -> Result<Changes> {
    destination.staging.sync().await?;
    let job = |(id, mut change): (_, BucketChange)| {
        let (destination, mut staged) =
            (destination.clone(), Arc::unwrap_or_clone(earlier.bucket(&id)));
        async move {
            let written = change.added.clone();
            staged.apply(&change);
            change.then(compact_bucket(&destination, &id, &staged, strategy).await?);
            let Destination { table, staging, .. } = &destination;
            for old in written.iter().filter(|old| !change.keeps(old)) {
                staging.discard(&table.paths().data_file(&id, old)?).await?;
            }
            Ok((id, change))
        }
    };
    let jobs = changes.into_iter().map(job).collect();
    Ok(Changes::from_iter(destination.table.compute().run_all(jobs).await?))
}

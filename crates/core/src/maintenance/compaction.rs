//! Compacts buckets and commits the result, going back only for those that another writer changed.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use headwater_base::{Error, Result};
use headwater_spec::{Bucket, BucketChange, BucketId, CommitKind, Files};
use tracing::Instrument;

use super::{Clustering, Eagerness, plan_tasks};
use crate::commit::{Attempt, Commit, CommitMessage, Outcome, Retry};
use crate::read::DataFile;
use crate::scan::ScanFilter;
use crate::table::Table;
use crate::write::Destination;
use crate::write::compact::{Strategy, compact_bucket};

/// What to compact, and how far.
#[derive(Debug, Clone)]
pub struct CompactRequest {
    pub filter: ScanFilter,
    /// Only partitions with no file younger than this.
    pub idle_millis: Option<i64>,
    /// On a key table, `Full` merges all runs and the others do what its options call for.
    pub eagerness: Eagerness,
    pub clustering: Option<Clustering>,
}

/// What a compaction did.
#[derive(Debug)]
pub struct Compacted {
    pub table: Table,
    /// What was committed.
    pub changes: Vec<BucketChange>,
    /// The buckets whose work was dropped, because their files changed meanwhile.
    pub conflicted: BTreeSet<BucketId>,
}

impl Compacted {
    pub fn files_removed(&self) -> usize {
        self.changes.iter().map(|change| change.removed.len()).sum()
    }

    pub fn files_added(&self) -> usize {
        self.changes.iter().map(|change| change.added.len()).sum()
    }
}

/// Work on one bucket's files that changes no row.
pub type Task = BoxFuture<'static, Result<CommitMessage>>;

impl CompactRequest {
    pub fn new(eagerness: Eagerness) -> Self {
        Self { filter: ScanFilter::default(), idle_millis: None, eagerness, clustering: None }
    }

    fn buckets(&self, table: &Table, files: &Files) -> Result<BTreeSet<BucketId>> {
        let now = table.storage().now_millis();
        let is_idle = |id: &&BucketId| {
            let files = files.partition(&id.partition).flat_map(|(_, bucket)| &bucket.files);
            let newest = || files.filter_map(|file| file.created_millis()).max();
            self.idle_millis.is_none_or(|idle| newest().is_none_or(|newest| now - newest >= idle))
        };
        let selected = self.filter.buckets(table.schema(), files)?;
        Ok(selected.into_iter().map(|(id, _)| id).filter(is_idle).cloned().collect())
    }
}

/// Compacts what the request selects, however often other writers get in the way.
pub async fn compact(table: &Table, request: &CompactRequest) -> Result<Compacted> {
    table.check_writable()?;
    let buckets = request.buckets(table, &*table.files().await?)?;
    compact_buckets(table, buckets.clone(), request, |_, id| buckets.contains(id)).await
}

/// Compacts these buckets. It goes back for one that another writer has changed while `is_due` says
/// so of the files that are live then.
pub async fn compact_buckets(
    table: &Table,
    buckets: BTreeSet<BucketId>,
    request: &CompactRequest,
    is_due: impl Fn(&Files, &BucketId) -> bool + Sync,
) -> Result<Compacted> {
    let plan =
        |table: Table, buckets| async move { tasks(&table, &buckets, request).await }.boxed();
    run_tasks(table, buckets, &plan, &is_due).await
}

/// Runs in parallel the tasks that `plan` gives for some buckets of a version, and commits them.
pub async fn run_tasks<'a>(
    table: &Table,
    buckets: BTreeSet<BucketId>,
    plan: &(dyn Fn(Table, BTreeSet<BucketId>) -> BoxFuture<'a, Result<Vec<Task>>> + Sync),
    is_due: &(dyn Fn(&Files, &BucketId) -> bool + Sync),
) -> Result<Compacted> {
    let retry = &Retry::new(table);
    let attempt = |(waiting, is_first): (Compacted, bool)| async move {
        let Compacted { table, changes, conflicted: buckets } = waiting;
        let table = if is_first { table } else { table.latest_with_files().await? };
        let tasks = plan(table.clone(), buckets.clone()).await?;
        let span = match tasks.len() {
            0 => tracing::Span::none(),
            tasks => tracing::info_span!("compaction", table = %table.name(), tasks),
        };
        let mut done = match table.compute().run_all(tasks).instrument(span.clone()).await {
            Ok(messages) => commit_valid(&table, messages, retry).instrument(span).await?,
            // Its inputs may have been compacted by another writer, and then have expired.
            Err(_) if table.is_expired().await? => {
                let table = table.latest_with_files().await?;
                Compacted { table, changes: Vec::new(), conflicted: buckets }
            }
            Err(error) => return Err(error),
        };
        done.changes.extend(changes);
        let files = done.table.files().await?;
        if !done.conflicted.iter().any(|id| is_due(&files, id)) {
            return Ok(Attempt::Done(done));
        }
        done.conflicted.retain(|id| is_due(&files, id));
        Ok(Attempt::Again((done, false)))
    };
    let waiting = Compacted { table: table.clone(), changes: Vec::new(), conflicted: buckets };
    retry.run((waiting, true), attempt).await
}

/// Where other engines skip level 0, all of ours leaves it at once, or they would see part of a write.
async fn tasks(
    table: &Table,
    buckets: &BTreeSet<BucketId>,
    request: &CompactRequest,
) -> Result<Vec<Task>> {
    let files = table.files().await?;
    let mut jobs = Vec::new();
    let rewriting = match request.eagerness {
        Eagerness::Unasked => table.clone(),
        _ => table.clone().rewriting_all_files(),
    };
    let hidden = hidden_buckets(table, &files)?;
    let all = if hidden.is_disjoint(buckets) { buckets.clone() } else { &hidden | buckets };
    for (id, bucket) in all.iter().filter_map(|id| Some((id, files.get(id)?))) {
        let is_asked = buckets.contains(id)
            && (request.eagerness == Eagerness::Full
                || request.eagerness == Eagerness::Asked && !table.schema().has_primary_key());
        let (table, eagerness) = match is_asked && has_misread_file(table, id, bucket).await? {
            true => (&rewriting, Eagerness::Full),
            false => (table, request.eagerness),
        };
        if !table.schema().has_primary_key() {
            let tasks = plan_tasks(table, id, bucket, eagerness, request.clustering.as_ref())?;
            jobs.extend(tasks.into_iter().map(|task| task.run().boxed()));
            continue;
        }
        let is_full = request.eagerness == Eagerness::Full && buckets.contains(id);
        let strategy = if is_full { Strategy::Full } else { Strategy::Minor };
        let passes = 1 + table.schema().indexed_fields().len();
        let destination = Destination::new(table)?.with_job(table.job(&bucket.files, passes));
        let (id, bucket) = (id.clone(), Arc::clone(bucket));
        let job = async move {
            let change = compact_bucket(&destination, &id, &bucket, strategy).await?;
            Ok(destination.into_message(CommitKind::Compact, [(id, change)]))
        };
        jobs.push(job.boxed());
    }
    Ok(jobs)
}

/// Whether the bucket has a file of 0.1.0 that must be rewritten before older Java reads it.
async fn has_misread_file(table: &Table, id: &BucketId, bucket: &Bucket) -> Result<bool> {
    for file in bucket.files.iter().filter(|f| !f.is_ours() && f.file_name.ends_with(".parquet")) {
        let opened = table.unless_expired(DataFile::open(table, id, file).await).await?;
        if opened.is_some_and(|file| file.format.is_misread_by_java()) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The buckets with rows of ours that are yet to be compacted into the view of other engines.
fn hidden_buckets(table: &Table, files: &Files) -> Result<BTreeSet<BucketId>> {
    if !table.schema().hides_level_0()? || table.options().write_only()? {
        return Ok(BTreeSet::new());
    }
    let hidden = files.iter().filter(|(_, bucket)| bucket.has_own_level_0());
    Ok(hidden.map(|(id, _)| id.clone()).collect())
}

/// Commits those of the messages whose buckets nobody else has changed.
async fn commit_valid(
    table: &Table,
    mut messages: Vec<CommitMessage>,
    retry: &Retry,
) -> Result<Compacted> {
    messages.retain(|message| message.changes.values().any(|change| !change.is_empty()));
    let hidden = &hidden_buckets(table, &*table.files().await?)?;
    let attempt = |(mut done, mut messages): (Compacted, Vec<CommitMessage>)| async move {
        let Some(commit) = Commit::of(&messages)? else { return Ok(Attempt::Done(done)) };
        done.table = match commit.run(retry).await? {
            Outcome::Committed(table) => {
                let changes = messages.into_iter().flat_map(|m| m.changes.into_values()).collect();
                return Ok(Attempt::Done(Compacted { table, changes, ..done }));
            }
            Outcome::Conflicted(_, latest) => latest,
        };
        let mut lost = BTreeSet::new();
        for (id, change) in &commit.changes {
            if commit.part(id, change).conflict_with(&done.table).await?.is_some() {
                lost.insert(id);
            }
        }
        // With no bucket at fault, the snapshot was withdrawn.
        let loses_hidden = lost.iter().any(|id| hidden.contains(id));
        let is_lost = |id: &&BucketId| {
            lost.is_empty() || lost.contains(id) || loses_hidden && hidden.contains(id)
        };
        done.conflicted.extend(commit.changes.keys().filter(is_lost).cloned());
        messages.retain(|message| message.changes.keys().all(|id| !done.conflicted.contains(id)));
        Ok(if messages.is_empty() { Attempt::Done(done) } else { Attempt::Again((done, messages)) })
    };
    let none = Compacted { table: table.clone(), changes: Vec::new(), conflicted: BTreeSet::new() };
    retry.run((none, messages), attempt).await
}

/// Commits all the messages or none. Returns the snapshot's id, unless there were no messages.
pub async fn commit_messages(messages: Vec<CommitMessage>) -> Result<Option<i64>> {
    let Some(commit) = Commit::of(&messages)? else { return Ok(None) };
    match commit.run(&Retry::new(&commit.base)).await? {
        Outcome::Committed(table) => Ok(Some(table.snapshot_id())),
        Outcome::Conflicted(_, table) => Err(table.context(Error::conflict(
            "its files changed after the compaction was planned, and nothing was committed: plan again",
        ))),
    }
}

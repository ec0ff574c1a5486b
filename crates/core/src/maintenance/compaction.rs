//! Compacts buckets and commits the result, going back only for those that another writer changed.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use headwater_base::{Error, Result};
use headwater_spec::{Bucket, BucketChange, BucketId, CommitKind, Files};
use tracing::Instrument;

use super::rebase::{can_rebase, rebase};
use super::{Clustering, Eagerness, plan_tasks};
use crate::catalog::Work;
use crate::commit::{Attempt, Commit, CommitMessage, Outcome, Retry};
use crate::read::DataFile;
use crate::scan::ScanFilter;
use crate::table::Table;
use crate::write::Destination;
use crate::write::compact::{Strategy, compact_bucket, has_work};

/// A lookup that takes longer than this is a large one, and may as well be done twice.
pub const LOOKUP_PATIENCE_MILLIS: i64 = 10_000;

/// What to compact, and how far.
#[derive(Debug, Clone)]
pub struct CompactRequest {
    pub filter: ScanFilter,
    /// Only partitions with no file younger than this.
    pub idle_millis: Option<i64>,
    /// On a key table, `Full` merges all runs and the others do what its options call for.
    pub eagerness: Eagerness,
    pub clustering: Option<Clustering>,
    /// For the buckets of a key table that are not compacted in full.
    pub strategy: Strategy,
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
        let (filter, strategy) = (ScanFilter::default(), Strategy::Minor);
        Self { filter, idle_millis: None, eagerness, clustering: None, strategy }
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
    let turn = table.take_turn(Work::Merge, table.options().commit_timeout()?.0).await?;
    let table = &table.in_turn(turn.as_ref()).await?;
    let buckets = request.buckets(table, &*table.files().await?)?;
    compact_buckets(table, buckets.clone(), request, |_, id| buckets.contains(id)).await
}

/// Does the merging that the options call for in these buckets, unless another writer is merging
/// for longer than its patience lasts. Returns the latest version that it saw.
pub async fn compact_in_background(
    table: &Table,
    buckets: &BTreeSet<BucketId>,
    patience_millis: i64,
) -> Result<Table> {
    let Some(_turn) = table.take_turn(Work::Merge, patience_millis).await? else {
        return Ok(table.clone());
    };
    let request = CompactRequest {
        strategy: Strategy::Background,
        ..CompactRequest::new(Eagerness::Unasked)
    };
    let table = table.latest_with_files().await?;
    Ok(compact_buckets(&table, buckets.clone(), &request, |_, _| false).await?.table)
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
    run_tasks(table, buckets, request.strategy, &plan, &is_due).await
}

/// Runs in parallel the tasks that `plan` gives for some buckets of a version, and commits them.
pub async fn run_tasks<'a>(
    table: &Table,
    buckets: BTreeSet<BucketId>,
    strategy: Strategy,
    plan: &(dyn Fn(Table, BTreeSet<BucketId>) -> BoxFuture<'a, Result<Vec<Task>>> + Sync),
    is_due: &(dyn Fn(&Files, &BucketId) -> bool + Sync),
) -> Result<Compacted> {
    let retry = &Retry::new(table);
    let on = |table: Table, Compacted { changes, conflicted: buckets, .. }| async move {
        let tasks = plan(table.clone(), buckets.clone()).await?;
        let span = match tasks.len() {
            0 => tracing::Span::none(),
            tasks => tracing::info_span!("compaction", table = %table.name(), tasks),
        };
        let mut done = match table.compute().run_all(tasks).instrument(span.clone()).await {
            Ok(messages) => {
                commit_valid(&table, messages, strategy, retry).instrument(span).await?
            }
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
    let attempt = |(waiting, is_first): (Compacted, bool)| async move {
        match is_first {
            true => on(table.clone(), waiting).await,
            false => retry.again(table, |latest| on(latest, waiting)).await,
        }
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
    let hidden = hidden_buckets(table, &files, request.strategy)?;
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
        let is_full = request.eagerness == Eagerness::Full;
        let strategy = match buckets.contains(id) {
            true if is_full => Strategy::Full,
            true => request.strategy,
            false => Strategy::Lookup,
        };
        if strategy == Strategy::Background && !has_work(table, bucket, strategy)? {
            continue;
        }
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
fn hidden_buckets(table: &Table, files: &Files, strategy: Strategy) -> Result<BTreeSet<BucketId>> {
    if strategy == Strategy::Background
        || files.num_level_0_files() == 0
        || !table.schema().hides_level_0()?
        || table.options().write_only()?
    {
        return Ok(BTreeSet::new());
    }
    let hidden = files.iter().filter(|(_, bucket)| bucket.has_own_level_0());
    Ok(hidden.map(|(id, _)| id.clone()).collect())
}

/// Commits those of the messages that still fit, or can be made to.
async fn commit_valid(
    table: &Table,
    mut messages: Vec<CommitMessage>,
    strategy: Strategy,
    retry: &Retry,
) -> Result<Compacted> {
    messages.retain(|message| message.changes.values().any(|change| !change.is_empty()));
    // The caller of a lookup has the turn.
    let _turn = match strategy != Strategy::Lookup
        && !messages.is_empty()
        && table.options().needs_lookup()?
    {
        true => table.take_turn(Work::Lookup, LOOKUP_PATIENCE_MILLIS).await?,
        false => None,
    };
    let hidden = &hidden_buckets(table, &*table.files().await?, strategy)?;
    let commit = |mut done: Compacted, messages: Vec<CommitMessage>| async move {
        let Some(commit) = Commit::of(&messages)? else { return Ok(Attempt::Done(done)) };
        Ok(match commit.run(retry).await? {
            Outcome::Committed(table) => {
                let changes = messages.into_iter().flat_map(|m| m.changes.into_values()).collect();
                Attempt::Done(Compacted { table, changes, ..done })
            }
            Outcome::Conflicted(_, latest) => {
                let lost = lost_buckets(&messages, &latest).await?;
                // With no bucket at fault, the snapshot was withdrawn.
                let is_withdrawn = lost.is_empty();
                done.table = latest;
                match is_withdrawn {
                    true => {
                        done.conflicted.extend(commit.changes.into_keys());
                        Attempt::Done(done)
                    }
                    false => Attempt::Again((done, messages, false)),
                }
            }
        })
    };
    let attempt = |(mut done, mut messages, is_first): (Compacted, Vec<_>, bool)| async move {
        if is_first {
            return commit(done, messages).await;
        }
        let on = |latest: Table| async move {
            done.conflicted.extend(fit_to(&mut messages, table, &latest, hidden).await?);
            commit(Compacted { table: latest, ..done }, messages).await
        };
        retry.again(table, on).await
    };
    let none = Compacted { table: table.clone(), changes: Vec::new(), conflicted: BTreeSet::new() };
    retry.run((none, messages, true), attempt).await
}

/// The buckets whose changes cannot go on top of `latest` as they are.
async fn lost_buckets(messages: &[CommitMessage], latest: &Table) -> Result<BTreeSet<BucketId>> {
    let mut lost = BTreeSet::new();
    let Some(commit) = Commit::of(messages)? else { return Ok(lost) };
    for (id, change) in &commit.changes {
        if commit.part(id, change).conflict_with(latest).await?.is_some() {
            lost.insert(id.clone());
        }
    }
    Ok(lost)
}

/// Puts the compactions of `source` on top of `latest`. Those that cannot go there are dropped, and
/// their buckets are returned. The `hidden` ones go together or not at all.
async fn fit_to(
    messages: &mut Vec<CommitMessage>,
    source: &Table,
    latest: &Table,
    hidden: &BTreeSet<BucketId>,
) -> Result<BTreeSet<BucketId>> {
    let (lost, now) = (lost_buckets(messages, latest).await?, latest.files().await?);
    let mut dropped = BTreeSet::new();
    for message in messages.iter_mut().filter(|m| m.changes.keys().any(|id| lost.contains(id))) {
        let then = source.files().await?;
        let fits = |(id, change)| can_rebase(latest, change, &then.bucket(id), &now.bucket(id));
        let is_rebased = source.schemas().latest() == latest.schemas().latest()
            && message.changes.iter().all(fits)
            && source.unless_expired(rebase(message, source, latest).await).await?.is_some();
        if !is_rebased {
            dropped.extend(message.changes.keys().cloned());
        }
    }
    if !dropped.is_disjoint(hidden) {
        let all = messages.iter().flat_map(|message| message.changes.keys());
        dropped.extend(all.filter(|id| hidden.contains(id)).cloned());
    }
    messages.retain(|message| message.changes.keys().all(|id| !dropped.contains(id)));
    messages.iter_mut().for_each(|message| message.base = latest.clone());
    Ok(dropped)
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

//! Compacts buckets and commits the result, going back only for those that another writer changed.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::FutureExt;
use headwater_base::{Error, Result};
use headwater_spec::{Bucket, BucketId, Files, Options};
use itertools::Itertools;

use crate::commit::{Outcome, Retry};
use crate::maintenance::{Clustering, CommitMessage, Eagerness, plan_tasks};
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
    pub files_removed: usize,
    pub files_added: usize,
    /// The buckets whose work was dropped, because their files changed meanwhile.
    pub conflicted: BTreeSet<BucketId>,
}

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
        Ok(self
            .filter
            .buckets(table.schema(), files)?
            .into_iter()
            .map(|(id, _)| id)
            .filter(is_idle)
            .cloned()
            .collect())
    }
}

/// Compacts what the request selects, however often other writers get in the way.
pub async fn compact(table: &Table, request: &CompactRequest) -> Result<Compacted> {
    table.check_writable()?;
    let buckets = request.buckets(table, &*table.files().await?)?;
    let mut done = compact_once(table, &buckets, request).await?;
    let mut retry = Retry::new(table);
    while !done.conflicted.is_disjoint(&buckets) {
        retry.pause().await?;
        let waiting = &done.conflicted & &buckets;
        let more = compact_once(&done.table.latest_with_files().await?, &waiting, request).await?;
        done = Compacted {
            files_removed: done.files_removed + more.files_removed,
            files_added: done.files_added + more.files_added,
            ..more
        };
    }
    Ok(done)
}

/// Compacts these buckets in parallel, and commits those that nobody else has changed.
///
/// Where other engines skip level 0, all of ours leaves it at once, or they would see part of a write.
pub async fn compact_once(
    table: &Table,
    buckets: &BTreeSet<BucketId>,
    request: &CompactRequest,
) -> Result<Compacted> {
    let files = table.files().await?;
    let mut jobs = Vec::new();
    let forced = Options::from_iter([("compaction.force-rewrite-all-files", "true")]);
    let rewriting = match request.eagerness {
        Eagerness::Unasked => table.clone(),
        _ => table.clone().with_options(&forced),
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
            destination.job.end();
            Ok(CommitMessage { destination, bucket: id, change })
        };
        jobs.push(job.boxed());
    }
    match table.environment().run_all(jobs).await {
        Ok(messages) => commit_valid(table, messages).await,
        // Its inputs may have been compacted by another writer, and then have expired.
        Err(_) if table.is_expired().await? => {
            let (table, conflicted) = (table.latest_with_files().await?, buckets.clone());
            Ok(Compacted { table, files_removed: 0, files_added: 0, conflicted })
        }
        Err(error) => Err(error),
    }
}

/// Whether the bucket has a file of 0.1.0 that must be rewritten before older Java reads it.
async fn has_misread_file(table: &Table, id: &BucketId, bucket: &Bucket) -> Result<bool> {
    for file in bucket.files.iter().filter(|f| !f.is_ours() && f.file_name.ends_with(".parquet")) {
        let opened = table.unless_expired(DataFile::open(table, id, file).await).await?;
        if opened.is_some_and(|file| file.is_misread_by_java()) {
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
pub async fn commit_valid(table: &Table, mut messages: Vec<CommitMessage>) -> Result<Compacted> {
    messages.retain(|message| !message.change.is_empty());
    let hidden = hidden_buckets(table, &*table.files().await?)?;
    let (mut table, mut conflicted) = (table.clone(), BTreeSet::new());
    let mut retry = Retry::new(&table);
    while let Some(commit) = CommitMessage::to_commit(&messages)? {
        match commit.run(&mut retry).await? {
            Outcome::Committed(committed) => {
                table = committed;
                break;
            }
            Outcome::Conflicted(_, latest) => table = latest,
        }
        let mut lost = BTreeSet::new();
        for (id, change) in &commit.changes {
            if commit.part(id, change).conflict_with(&table).await?.is_some() {
                lost.insert(id);
            }
        }
        // With no bucket at fault, the snapshot was withdrawn.
        let loses_hidden = lost.iter().any(|id| hidden.contains(id));
        let is_lost = |id: &&BucketId| {
            lost.is_empty() || lost.contains(id) || loses_hidden && hidden.contains(id)
        };
        conflicted.extend(commit.changes.keys().filter(is_lost).cloned());
        messages.retain(|message| !conflicted.contains(&message.bucket));
    }
    let changes = messages.iter().map(|message| &message.change).collect_vec();
    let files_removed = changes.iter().map(|change| change.removed.len()).sum();
    let files_added = changes.iter().map(|change| change.added.len()).sum();
    Ok(Compacted { table, files_removed, files_added, conflicted })
}

/// Commits all the messages or none. Returns the snapshot's id, unless there were no messages.
pub async fn commit_messages(messages: Vec<CommitMessage>) -> Result<Option<i64>> {
    let Some(commit) = CommitMessage::to_commit(&messages)? else { return Ok(None) };
    match commit.run(&mut Retry::new(&commit.base)).await? {
        Outcome::Committed(table) => Ok(Some(table.snapshot_id())),
        Outcome::Conflicted(_, table) => Err(table.context(Error::conflict(
            "its files changed after the compaction was planned, and nothing was committed: plan again",
        ))),
    }
}

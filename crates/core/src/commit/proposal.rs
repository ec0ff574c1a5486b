//! [`Commit`]: what a writer proposes to change, and what that rests on.

use std::sync::Arc;

use futures::future::try_join_all;
use headwater_base::{Error, Result};
use headwater_spec::{BucketChange, BucketId, Changes, CommitKind, Files, Operation};
use itertools::Itertools;

use super::{CommitMessage, Properties};
use crate::scan::{Predicate, ScanFilter, ValueSet};
use crate::storage::Staging;
use crate::table::Table;

/// Which files a commit removes besides those that it names, whoever added them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Replace {
    Nothing,
    /// All files of the partitions that it adds to.
    WrittenPartitions,
    Everything,
}

/// Changes that were made against one version of a table, ready to be committed.
pub struct Commit {
    pub base: Table,
    pub kind: CommitKind,
    pub changes: Changes,
    pub replace: Replace,
    /// The scans of `base` that the changes depend on.
    pub reads: Vec<ScanFilter>,
    /// Recorded in the snapshot. The commit is stale if another has changed one since `base`.
    pub properties: Properties,
    /// Whether it makes a snapshot even if nothing changes.
    pub is_forced: bool,
    /// What its snapshot's `commit_user` says of an overwrite that nobody asked for.
    pub purpose: &'static str,
    pub operation: Operation,
    /// The new files, which are deleted with the commit unless it lands.
    pub stagings: Vec<Arc<Staging>>,
}

impl Commit {
    pub fn new(base: &Table, kind: CommitKind, changes: Changes) -> Self {
        Self {
            base: base.clone(),
            kind,
            changes,
            replace: Replace::Nothing,
            reads: Vec::new(),
            properties: Properties::new(),
            is_forced: false,
            purpose: "",
            operation: Operation::new(kind.as_str()),
            stagings: Vec::new(),
        }
    }

    /// One commit of messages that were prepared against the same version, unless there are none.
    /// Within a bucket, the rows of a later message are the newer.
    pub fn of(messages: &[CommitMessage]) -> Result<Option<Self>> {
        let Some(CommitMessage { base, kind, .. }) = messages.first() else { return Ok(None) };
        let mut commit = Self::new(base, *kind, Changes::new());
        for message in messages {
            if message.base.branch_root() != base.branch_root()
                || !message.base.is_at(base)
                || message.kind != *kind
            {
                return Err(Error::invalid("commit the messages of one coordinator at a time"));
            }
            for (id, change) in &message.changes {
                match commit.changes.get_mut(id) {
                    Some(earlier) => earlier.then(change.clone()),
                    None => drop(commit.changes.insert(id.clone(), change.clone())),
                }
            }
            commit.stagings.push(Arc::clone(&message.staging));
        }
        Ok(Some(commit))
    }

    /// Waits until the new files can be read, and would survive a power cut.
    pub async fn sync(&self) -> Result<()> {
        try_join_all(self.stagings.iter().map(|staging| staging.sync())).await.map(drop)
    }

    /// This commit, cut down to one bucket's change.
    pub fn part(&self, id: &BucketId, change: &BucketChange) -> Self {
        Self {
            base: self.base.clone(),
            changes: Changes::from([(id.clone(), change.clone())]),
            reads: self.reads.clone(),
            properties: Properties::new(),
            operation: self.operation.clone(),
            stagings: Vec::new(),
            ..*self
        }
    }

    /// A filter that takes the partitions that an overwrite replaces, and perhaps others.
    pub fn replaced(&self) -> Result<ScanFilter> {
        if self.replace != Replace::WrittenPartitions {
            return Ok(ScanFilter::default());
        }
        let fields = self.base.schema().partition_fields()?;
        let partitions = self.changes.keys().map(|id| id.partition.decode(&fields));
        let partitions: Vec<_> = partitions.try_collect()?;
        let terms = fields.iter().enumerate().map(|(position, field)| {
            let values = ValueSet::equal_to(partitions.iter().map(|row| row[position].clone()));
            Predicate::column(field.id, ValueSet::union([values, ValueSet::new([], true)]))
        });
        Ok(ScanFilter::new(Predicate::and(terms)))
    }

    /// The changes, together with the removal of what they replace among `files`.
    pub fn changes_to(&self, files: &Files) -> Changes {
        let replaced: Vec<_> = match self.replace {
            Replace::Nothing => Vec::new(),
            Replace::Everything => files.iter().collect(),
            Replace::WrittenPartitions => {
                let partitions = self.changes.keys().map(|id| &id.partition).dedup();
                partitions.flat_map(|partition| files.partition(partition)).collect()
            }
        };
        let mut changes = self.changes.clone();
        for (id, bucket) in replaced {
            let change = changes.entry(id.clone()).or_default();
            change.removed = bucket.files.clone();
            change.removed_index = bucket.index_files.clone();
        }
        changes.retain(|_, change| !change.is_empty());
        changes
    }
}

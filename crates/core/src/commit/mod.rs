//! File changes in, snapshot out: conflicts, retries and manifest merging.
//!
//! Creating `snapshot-<n+1>` if it is absent is the commit. A writer that loses that race checks
//! its changes against the winner's, and either tries the next id or tells its caller to redo them.

mod conflicts;
mod last_look;
mod manifest_merge;
mod other_engines;
mod properties;
mod publish;
mod replaced;
mod retry;

use std::mem;
use std::sync::Arc;
use std::time::Instant;

use futures::future::{BoxFuture, OptionFuture, try_join_all};
use headwater_base::Result;
use headwater_spec::{BucketChange, BucketId, Changes, CommitKind, Files};

pub use self::conflicts::Conflict;
use self::last_look::Parent;
pub use self::manifest_merge::rewrite_manifests;
pub use self::properties::{Properties, inherited_properties};
use self::publish::{Attempt, Prepared};
pub use self::retry::Retry;
use crate::scan::ScanFilter;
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
    /// The new files, which are deleted with the commit unless it lands.
    pub stagings: Vec<Arc<Staging>>,
}

/// How a commit ended. Each variant has the table as it then was.
#[must_use]
pub enum Outcome {
    Committed(Table),
    Conflicted(Conflict, Table),
}

impl Commit {
    pub fn new(base: &Table, kind: CommitKind, changes: Changes, staging: &Arc<Staging>) -> Self {
        Self {
            base: base.clone(),
            kind,
            changes,
            replace: Replace::Nothing,
            reads: Vec::new(),
            properties: Properties::new(),
            is_forced: false,
            stagings: vec![Arc::clone(staging)],
        }
    }

    /// Commits on top of the latest snapshot. If there is nothing to change, it makes no snapshot.
    pub fn run<'a>(&'a self, retry: &'a mut Retry) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(self.attempts(retry))
    }

    async fn attempts(&self, retry: &mut Retry) -> Result<Outcome> {
        #[expect(clippy::disallowed_methods, reason = "it is only reported")]
        let start = Instant::now();
        let mut expects_base = !self.changes.is_empty();
        loop {
            let outcome = match self.base.root().is_local() {
                true => self.base.sharing(|latest| self.attempt_on_disk(latest, start)).await?,
                false => self.attempt_on_store(mem::take(&mut expects_base), start).await?,
            };
            match outcome {
                Some(outcome) => return Ok(outcome),
                None => retry.pause().await?,
            }
        }
    }

    async fn attempt_on_disk(&self, latest: Table, start: Instant) -> Result<Option<Outcome>> {
        if latest.unless_expired(latest.files().await).await?.is_none() {
            return Ok(None);
        }
        let asked_millis = latest.storage().now_millis();
        self.attempt(Parent { table: latest, asked_millis }, None, start).await
    }

    async fn attempt_on_store(
        &self,
        expects_base: bool,
        start: Instant,
    ) -> Result<Option<Outcome>> {
        let asked_millis = self.base.storage().now_millis();
        // Most commits meet no other, so the manifests do not wait to hear.
        let early = OptionFuture::from(expects_base.then(|| self.prepare_on_base()));
        let (latest, early) = futures::join!(self.base.latest_with_files(), early);
        let table = latest?;
        if !table.holds_lock() && (table.notices().is_locked || table.notices().has_pending) {
            // Whoever has the lock waits for those manifests to go.
            drop(early);
            return table.sharing(|_| async { Ok(None) }).await;
        }
        let early = early.filter(|_| table.is_at(&self.base));
        self.attempt(Parent { table, asked_millis }, early, start).await
    }

    /// `None` if it is to be tried again.
    async fn attempt(
        &self,
        parent: Parent,
        early: Option<Result<Prepared>>,
        start: Instant,
    ) -> Result<Option<Outcome>> {
        let latest = &parent.table;
        if let Some(conflict) = self.conflict_with(latest).await? {
            return Ok(Some(Outcome::Conflicted(conflict, parent.table)));
        }
        let changes = self.changes_to(&*latest.files().await?);
        if changes.is_empty()
            && !self.is_forced
            && properties::are_set(&self.properties, latest).await?
        {
            return Ok(Some(Outcome::Committed(parent.table)));
        }
        other_engines::check_quiet(latest)?;
        other_engines::check_same_zone(latest).await?;
        let prepared = match early {
            Some(prepared) => prepared,
            None => publish::prepare(self, latest, &changes).await,
        };
        let attempted = async { publish::publish(self, &parent, prepared?).await }.await;
        Ok(match latest.unless_expired(attempted).await? {
            Some(Attempt::Landed(committed)) => {
                measure(&committed, start).await;
                Some(Outcome::Committed(committed))
            }
            Some(Attempt::Withdrawn) => Some(Outcome::Conflicted(Conflict::Stale, parent.table)),
            Some(Attempt::Lost) | None => None,
        })
    }

    async fn prepare_on_base(&self) -> Result<Prepared> {
        publish::prepare(self, &self.base, &self.changes_to(&*self.base.files().await?)).await
    }

    /// Waits until the new files can be read, and would survive a power cut.
    pub async fn sync(&self) -> Result<()> {
        try_join_all(self.stagings.iter().map(|staging| staging.sync())).await.map(drop)
    }

    pub async fn conflict_with(&self, latest: &Table) -> Result<Option<Conflict>> {
        conflicts::detect(self, latest).await
    }

    /// This commit, cut down to one bucket's change.
    pub fn part(&self, id: &BucketId, change: &BucketChange) -> Self {
        Self {
            base: self.base.clone(),
            changes: Changes::from([(id.clone(), change.clone())]),
            reads: self.reads.clone(),
            properties: Properties::new(),
            stagings: Vec::new(),
            ..*self
        }
    }

    /// The changes, together with the removal of what they replace among `files`.
    fn changes_to(&self, files: &Files) -> Changes {
        let replaced: Vec<_> = match self.replace {
            Replace::Nothing => Vec::new(),
            Replace::Everything => files.iter().collect(),
            Replace::WrittenPartitions => {
                let partitions =
                    itertools::Itertools::dedup(self.changes.keys().map(|id| &id.partition));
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

async fn measure(committed: &Table, start: Instant) {
    let metrics = &committed.environment().metrics;
    metrics.record_commit(start.elapsed());
    if committed.schema().has_primary_key()
        && let Ok(files) = committed.files().await
    {
        metrics.set_level_0_files(committed.name(), files.num_level_0_files());
    }
}

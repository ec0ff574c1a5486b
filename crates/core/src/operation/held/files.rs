//! A transaction's changes to files, folded statement by statement into one commit.

use std::sync::Arc;

use headwater_base::{Error, Result};
use headwater_spec::{Bucket, BucketChange, Changes, CommitKind, Files, Operation};

use super::failures::{cut_short, overtaken};
use crate::commit::{Commit, Properties, Replace, Retry};
use crate::operation::write::after_landing;
use crate::scan::ScanFilter;
use crate::storage::{Location, Staging};
use crate::table::Table;
use crate::transaction::{Ending, Transaction, only_adds, removes_nothing};
use crate::warehouse::Warehouse;

pub struct HeldFiles {
    changes: Changes,
    /// The base's files, after `changes`.
    files: Arc<Files>,
    staging: Arc<Staging>,
    /// Files that a later statement has replaced. A query may still be reading them.
    spent: Vec<Location>,
    /// The partitions that were overwritten, which nobody else may write meanwhile.
    reads: Vec<ScanFilter>,
    properties: Properties,
    overwrites: bool,
    /// Inserts that nothing has read yet, so that a thousand of them make one file.
    open: Option<Box<Transaction>>,
    /// Whether a statement has those just now.
    is_lent: bool,
}

impl HeldFiles {
    pub async fn new(base: &Table) -> Result<Self> {
        let (files, staging) = (base.files().await?, Staging::new(base.storage()));
        let (changes, spent, reads, properties, overwrites, open, is_lent) = Default::default();
        Ok(Self { changes, files, staging, spent, reads, properties, overwrites, open, is_lent })
    }

    pub fn only_adds(&self) -> bool {
        only_adds(&self.changes)
    }

    /// Whether it would mean the same on top of other files with the same rows as `base`.
    pub fn can_move_from(&self, base: &Files) -> bool {
        // A commit of no rows may have moved the same checkpoint.
        self.properties.is_empty()
            && self
                .changes
                .iter()
                .all(|(id, change)| removes_nothing(change) || empties(change, &base.bucket(id)))
    }

    pub async fn view(&mut self, base: &Table) -> Result<Table> {
        self.close(base).await?;
        self.staging.sync().await?;
        Ok(base.with_files(Arc::clone(&self.files)))
    }

    /// Puts the changes on top of `latest`, which has the same rows as `base`.
    pub async fn move_to(&mut self, base: &Table, latest: &Table) -> Result<()> {
        self.close(base).await?;
        let then = base.files().await?;
        self.files = latest.files().await?;
        for (id, change) in &mut self.changes {
            if empties(change, &then.bucket(id)) {
                let BucketChange { removed, removed_index, .. } = self.files.bucket(id).removal();
                (change.removed, change.removed_index) = (removed, removed_index);
            }
        }
        Arc::make_mut(&mut self.files).apply(&self.changes);
        Ok(())
    }

    pub async fn begin(
        &mut self,
        base: &Table,
        replace: Replace,
        continues: bool,
    ) -> Result<Box<Transaction>> {
        if let Some(open) = self.open.take_if(|_| continues) {
            self.is_lent = true;
            return Ok(open);
        }
        Ok(Transaction::begin(&self.view(base).await?, replace).await?.into())
    }

    pub async fn keep(
        &mut self,
        warehouse: &Warehouse,
        base: &Table,
        transaction: Box<Transaction>,
        continues: bool,
    ) -> Result<()> {
        self.is_lent = false;
        if continues {
            self.open = Some(transaction);
            return Ok(());
        }
        match transaction.finish().await? {
            Ok(commit) => self.fold(commit),
            Err(buckets) => {
                let committed = base.files().await?;
                let has_deletes =
                    |id| committed.bucket(id).files.iter().any(|file| file.may_have_deletes());
                if !buckets.iter().all(has_deletes) {
                    let advice = "COMMIT the delete first";
                    return Err(base.context(Error::unsupported(outranked(advice))));
                }
                warehouse.maintenance.unblock(base, buckets).await?;
                Err(base.context(Error::conflict(outranked("try the transaction again"))))
            }
        }
    }

    async fn close(&mut self, base: &Table) -> Result<()> {
        if self.is_lent {
            return Err(cut_short(base));
        }
        let Some(open) = self.open.take() else { return Ok(()) };
        self.fold(open.finish().await?.map_err(|_| Error::internal("a plain insert was blocked"))?)
    }

    fn fold(&mut self, commit: Commit) -> Result<()> {
        let (later, paths) = (commit.changes_to(&self.files), commit.base.paths());
        Arc::make_mut(&mut self.files).apply(&later);
        if commit.replace != Replace::Nothing {
            self.reads.push(commit.replaced()?);
        }
        let drops_keys = commit.base.schema().has_primary_key() && !only_adds(&later);
        self.overwrites |= commit.replace != Replace::Nothing || drops_keys;
        for (id, later) in later {
            let change = self.changes.entry(id.clone()).or_default();
            let is_gone = |file: &&_| later.removed.contains(file) && !later.keeps(file);
            for file in change.added.iter().filter(is_gone) {
                self.spent.push(paths.data_file(&id, file)?);
            }
            for file in change.added_index.iter().filter(|own| later.removed_index.contains(own)) {
                self.spent.push(paths.index_file(&id, file)?);
            }
            change.then(later);
        }
        commit.stagings.iter().for_each(|staging| self.staging.absorb(staging));
        self.reads.extend(commit.reads);
        self.properties.extend(commit.properties);
        Ok(())
    }

    pub async fn commit(
        mut self,
        warehouse: &Warehouse,
        base: &Table,
        reads: &[ScanFilter],
        operation: Operation,
        retry: &Retry,
    ) -> Result<()> {
        self.close(base).await?;
        // As in Java, an overwrite has no changelog.
        for (id, change) in self.changes.iter_mut().filter(|_| self.overwrites) {
            for file in std::mem::take(&mut change.changelog) {
                self.spent.push(base.paths().data_file(id, &file)?);
            }
        }
        for file in &self.spent {
            self.staging.discard(file).await?;
        }
        self.changes.retain(|_, change| !change.is_empty());
        self.reads.extend_from_slice(reads);
        let kind = if self.overwrites { CommitKind::Overwrite } else { CommitKind::Append };
        let Self { changes, reads, properties, staging, .. } = self;
        let (stagings, proposed) = (vec![staging], Commit::new(base, kind, changes));
        let commit = Commit { reads, properties, stagings, operation, ..proposed };

        // Rows that were acknowledged meanwhile must come before ours, and count as conflicts.
        let mut _flushed = None;
        if base.is_realtime()? {
            let lock = Arc::new(warehouse.realtime.claim(base).await?.lock().await?);
            _flushed = Some(warehouse.maintenance.flushed_under(base, lock).await?);
        }
        match Transaction::commit_finished(commit, retry).await? {
            Ending::Committed(table, changes) => after_landing(warehouse, table, changes).await,
            Ending::Stale(_) | Ending::Blocked(_) => Err(overtaken(base)),
        }
    }
}

/// Whether the change removes all that the bucket has.
fn empties(change: &BucketChange, bucket: &Bucket) -> bool {
    !change.removed.is_empty()
        && change.removed.len() == bucket.files.len()
        && change.removed_index.len() == bucket.index_files.len()
}

fn outranked(advice: &str) -> String {
    format!(
        "MERGE inserts a key that was deleted with a higher 'sequence.field' or sequence group, \
         and nothing was written: {advice}"
    )
}

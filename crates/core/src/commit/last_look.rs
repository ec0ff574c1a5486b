//! What a commit makes sure of in the moment before it creates its snapshot, and just after.

use std::sync::Arc;

use headwater_base::{Error, Result};
use headwater_spec::Snapshot;
use parking_lot::Mutex;

use crate::catalog::{GRACE_MILLIS, TRUSTED_MILLIS};
use crate::metadata::SchemaStore;
use crate::storage::Staging;
use crate::table::{Table, Turn};

/// The latest version of a table, and when it was asked for.
pub struct Parent {
    pub table: Table,
    pub asked_millis: i64,
    /// The turn to commit on top of it.
    pub turn: Mutex<Option<Turn>>,
}

impl Parent {
    pub fn new(table: Table, asked_millis: i64, turn: Option<Turn>) -> Self {
        Self { table, asked_millis, turn: Mutex::new(turn) }
    }

    /// Whether a snapshot may still go on top. Its manifests were written at `prepared_millis`.
    pub async fn stands(&self, prepared_millis: i64) -> Result<bool> {
        let table = &self.table;
        if table.root().can().lock_files {
            return self.is_secure().await;
        }
        if table.holds_lock() {
            return Ok(true);
        }
        let storage = table.storage();
        let mut asked_millis = self.asked_millis;
        // The second look needs no haste, since it follows one that saw no lock.
        for _ in 0..2 {
            if is_within(table, asked_millis, GRACE_MILLIS) {
                break;
            }
            asked_millis = storage.now_millis();
            let latest = table.latest().await?;
            if !latest.is_at(table)
                || latest.schema().id != table.schema().id
                || latest.notices() != table.notices()
            {
                return Ok(false);
            }
        }
        Ok(is_within(table, prepared_millis, TRUSTED_MILLIS))
    }

    /// Another engine can replace a snapshot until its writer has stopped all rivals, which that
    /// writer does before it sets the hint.
    async fn is_secure(&self) -> Result<bool> {
        let (snapshots, id) = (self.table.snapshots(), self.table.snapshot_id());
        let hint = snapshots.latest_hint().await?;
        if id > 0 && hint < Some(id) {
            snapshots.file(id).stop_rivals()?;
        }
        // A connection that has seen this snapshot before finds it again without the hint.
        let lost = match hint.filter(|hint| *hint > id) {
            Some(hint) => {
                let (branch, last) = (self.table.name().branch.as_deref(), self.table.snapshot());
                self.table.check_not_lost(branch, hint, last.map(AsRef::as_ref)).await
            }
            None => Ok(()),
        };
        if self.table.is_expired().await? { Ok(false) } else { lost.map(|()| true) }
    }

    /// Refuses to name files that are gone, which a rename or the removal of orphans can cause.
    pub async fn check_files(&self, stagings: &[Arc<Staging>]) -> Result<()> {
        /// A store refuses the requests of a machine whose clock is further off.
        const MAX_SKEW_MILLIS: i64 = 15 * 60 * 1000;
        let Some(swept) = self.table.notices().swept_millis else { return Ok(()) };
        for staging in stagings.iter().filter(|s| s.started_millis() - MAX_SKEW_MILLIS <= swept) {
            if let Some(file) = staging.find_missing().await? {
                return Err(self.table.context(Error::conflict(format!(
                    "{file} was deleted or moved while the write ran, so nothing was changed: run \
                     it again"
                ))));
            }
        }
        Ok(())
    }

    /// Whether a rollback, a drop or a rename can have deleted this snapshot of ours. Each is
    /// pending until it has deleted the lists.
    pub async fn may_have_undone(&self, snapshot: &Snapshot) -> Result<bool> {
        let table = &self.table;
        Ok(!table.holds_lock()
            && (SchemaStore::new(table.storage(), table.root()).notices().await?.has_pending
                || !table.manifests().file(&snapshot.base_manifest_list)?.exists().await?))
    }

    /// Sets the `LATEST` hint. The lock does not wait for that, so a slow one is checked.
    pub async fn hint_at(&self, committed: &Table) -> Result<()> {
        let snapshots = committed.snapshots();
        snapshots.set_latest_hint(committed.snapshot_id()).await?;
        let is_timely =
            committed.holds_lock() || is_within(committed, self.asked_millis, GRACE_MILLIS);
        if !is_timely && committed.is_expired().await? {
            snapshots.reset_hints().await?;
        }
        Ok(())
    }
}

fn is_within(table: &Table, since_millis: i64, limit_millis: i64) -> bool {
    (0..limit_millis).contains(&table.storage().now_millis().saturating_sub(since_millis))
}

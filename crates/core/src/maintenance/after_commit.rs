//! The maintenance that a write waits for, before it leaves the rest to the background.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::BoxFuture;
use headwater_base::{Error, Result};
use headwater_spec::options::ChangelogProducer;
use headwater_spec::{BucketId, Changes, Files};

use super::background::expire_if_neglected;
use super::backlog::Backlog;
use super::compaction::{LOOKUP_PATIENCE_MILLIS, compact_in_background};
use super::service::{FAILURE, MaintenanceService};
use super::{CompactRequest, Eagerness, compact_buckets};
use crate::catalog::Work;
use crate::table::Table;
use crate::write::compact::Strategy;

impl MaintenanceService {
    /// Follows the commit of a write, and returns the latest version. The rows are already safe, so
    /// a failure is a warning.
    pub(crate) fn after_commit<'a>(
        self: &'a Arc<Self>,
        table: Table,
        changes: Option<Changes>,
    ) -> BoxFuture<'a, Table> {
        Box::pin(async move {
            let Some(changes) = changes else { return table };
            let warn = |error: &Error| table.warn_of_maintenance(FAILURE, error);
            if table.options().write_only().unwrap_or(false) {
                warn_if_hidden(&table, &changes);
                return table;
            }
            let buckets: BTreeSet<_> = changes.into_keys().collect();
            let awaited = compact_before_return(&table, &buckets).await.inspect_err(warn);
            let latest = awaited.unwrap_or_else(|_| table.clone());
            let _ = expire_if_neglected(&latest, table.snapshot_id()).await.inspect_err(warn);
            if !latest.schema_store().is_unpublished() {
                self.schedule(&latest, buckets);
            }
            latest
        })
    }

    /// Follows the appearing of a table that was filled first.
    pub(crate) async fn after_create(self: &Arc<Self>, table: &Table) {
        if let (Ok(false), Ok(files)) = (table.options().write_only(), table.files().await) {
            self.schedule(table, files.iter().map(|(id, _)| id.clone()).collect());
        }
    }

    /// The latest version, once other engines see all of our rows in it. They leave out level 0 where
    /// the table has vectors or keeps first rows, and a writer may have died before it compacted its own.
    pub async fn compact_own_level_0(&self, table: &Table) -> Result<Table> {
        let latest = table.latest_with_files().await?;
        match latest.schema().hides_level_0()? && !latest.options().write_only()? {
            true => look_up(&latest, &BTreeSet::new()).await,
            false => Ok(latest),
        }
    }
}

fn warn_if_hidden(table: &Table, changes: &Changes) {
    let mut added = changes.values().flat_map(|change| &change.added);
    if table.schema().hides_level_0().unwrap_or(false) && added.any(|file| file.level == 0) {
        tracing::warn!(
            "table {0} is 'write-only': other engines see this write after CALL compact('{0}')",
            table.name()
        );
    }
}

/// The compaction that a write waits for: what shows it to other engines, and what is overdue.
async fn compact_before_return(table: &Table, buckets: &BTreeSet<BucketId>) -> Result<Table> {
    let (options, mut latest) = (table.options(), table.clone());
    let patience = options.commit_timeout()?.0;
    if options.changelog_producer()? == ChangelogProducer::FullCompaction
        && !options.needs_lookup()?
    {
        return compact_in_background(table, buckets, patience).await;
    }
    let backlog = Backlog::of(table, &*table.files().await?, buckets)?;
    if backlog >= Backlog::Overdue {
        let patience = if backlog == Backlog::Critical { patience } else { 0 };
        table.metrics().record(|metrics| metrics.write_stalls += u64::from(patience > 0));
        let merged = compact_in_background(table, buckets, patience).await;
        // Its own rows must still be shown.
        latest = merged.inspect_err(|e| table.warn_of_maintenance(FAILURE, e)).unwrap_or(latest);
    }
    match table.schema().has_primary_key() && options.needs_lookup()? {
        true => look_up(&latest, buckets).await,
        false => Ok(latest),
    }
}

/// Moves the rows of these buckets out of level 0, and any that a writer left there when it crashed.
async fn look_up(table: &Table, written: &BTreeSet<BucketId>) -> Result<Table> {
    let committed = table.files().await?;
    let turn = table.take_turn(Work::Lookup, LOOKUP_PATIENCE_MILLIS).await?;
    let table = table.in_turn(turn.as_ref()).await?;
    let hidden = committed.iter().filter(|(_, bucket)| bucket.has_own_level_0());
    let buckets = written.iter().chain(hidden.map(|(id, _)| id)).cloned().collect();
    // Losing to another compaction is fine, unless rows up to ours still wait in level 0.
    let is_due = |files: &Files, id: &BucketId| {
        let (then, live) = (committed.bucket(id), files.bucket(id));
        then.files.iter().any(|file| file.level == 0 && live.files.contains(file))
    };
    let request =
        CompactRequest { strategy: Strategy::Lookup, ..CompactRequest::new(Eagerness::Unasked) };
    Ok(compact_buckets(&table, buckets, &request, is_due).await?.table)
}

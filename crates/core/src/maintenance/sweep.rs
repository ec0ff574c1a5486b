//! Maintenance of every table, whoever writes it, for a process that stays.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use headwater_base::{ErrorKind, Result};
use parking_lot::Mutex;

use super::MaintenanceService;
use crate::catalog::{Catalog, TableName};
use crate::commit::{check_quiet, last_foreign_snapshot};
use crate::table::{Place, Resources, Table};

/// Snapshots and partitions expire by their age, so a table that nobody writes has work too.
const UNCHANGED_MILLIS: i64 = 5 * 60 * 1000;
/// A stream that has not committed for this long is taken to have stopped.
const STREAM_MILLIS: i64 = 60 * 60 * 1000;
/// One long compaction does not hold up all other tables.
const TABLES_AT_ONCE: usize = 2;

/// Goes through a warehouse's tables, as often as it is asked to.
#[derive(Debug)]
pub struct Sweeper {
    service: Arc<MaintenanceService>,
    catalog: Arc<dyn Catalog>,
    resources: Resources,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    tables: HashMap<TableName, Visit>,
    /// When the last sweep that has ended began.
    swept_millis: i64,
}

#[derive(Debug, Clone, Copy, Default)]
struct Visit {
    /// The ids of the schema and the snapshot that were maintained.
    version: (i64, i64),
    millis: i64,
    has_failed: bool,
}

/// How far a [`Sweeper`] is behind.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct SweepLag {
    /// Every table has been looked at within this time.
    pub age: Duration,
    /// The tables that it knows of.
    pub tables: usize,
    /// Those whose last maintenance failed.
    pub failing_tables: usize,
}

impl Sweeper {
    #[doc(hidden)]
    pub fn new(
        service: Arc<MaintenanceService>,
        catalog: Arc<dyn Catalog>,
        resources: Resources,
    ) -> Self {
        let state = State { tables: HashMap::new(), swept_millis: resources.storage.now_millis() };
        Self { service, catalog, resources, state: state.into() }
    }

    /// Flushes, compacts and expires each table as far as its options call for, even under
    /// `write-only`. A table that fails is a warning. It does nothing in a read-only warehouse.
    pub async fn sweep(&self) -> Result<()> {
        let (started, mut names) = (self.resources.storage.now_millis(), Vec::new());
        if !self.resources.storage.is_read_only() {
            for database in self.catalog.databases().await? {
                let tables = self.catalog.tables(&database).await?;
                names.extend(tables.iter().filter_map(|name| TableName::new(&database, name).ok()));
            }
        }
        let visits = stream::iter(names).map(|name| self.visit(name));
        let tables = visits.buffer_unordered(TABLES_AT_ONCE).collect().await;
        *self.state.lock() = State { tables, swept_millis: started };
        Ok(())
    }

    /// As of the last sweep that has ended.
    pub fn lag(&self) -> SweepLag {
        let State { tables, swept_millis } = &*self.state.lock();
        let age = self.resources.storage.now_millis().saturating_sub(*swept_millis).max(0);
        let failing_tables = tables.values().filter(|visit| visit.has_failed).count();
        SweepLag { age: Duration::from_millis(age as u64), tables: tables.len(), failing_tables }
    }

    async fn visit(&self, name: TableName) -> (TableName, Visit) {
        let last = self.state.lock().tables.get(&name).copied().unwrap_or_default();
        let error = match self.maintain(&name, last).await {
            Ok(visit) => return (name, visit),
            // It was dropped, or somebody else is at the same work.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Conflict) => {
                return (name, last);
            }
            Err(error) => error,
        };
        self.resources.metrics.record(|metrics| metrics.upkeep_failures += 1);
        let now = self.resources.storage.now_millis();
        if last.has_failed && now - last.millis < UNCHANGED_MILLIS {
            return (name, last);
        }
        tracing::warn!("table {name}: maintenance failed: {error}");
        (name, Visit { version: (-1, -1), millis: now, has_failed: true })
    }

    async fn maintain(&self, name: &TableName, last: Visit) -> Result<Visit> {
        let root = self.catalog.locate(name).await?;
        let place = Place::new(&self.resources, &self.catalog, name.clone(), root);
        let Some(table) = Table::load(place.into()).await? else { return Ok(last) };
        if table.check_writable().is_err() {
            return Ok(Visit::default());
        }
        if table.is_realtime()? && self.service.realtime.find(&table).await?.is_some() {
            self.service.flush_if_due(&table).await?;
        }
        let (version, millis) =
            ((table.schema().id, table.snapshot_id()), table.storage().now_millis());
        if version == last.version && millis - last.millis < UNCHANGED_MILLIS {
            return Ok(last);
        }
        if !is_left_to_its_writer(&table).await? {
            self.service.wait_for_rounds(Some(&table)).await;
            self.service.maintain_files(&table).await?;
        }
        Ok(Visit { version, millis, has_failed: false })
    }
}

/// Another engine's stream compacts by itself, and fails if its files have gone. On an object store,
/// any commit of another engine can overwrite one of ours.
async fn is_left_to_its_writer(table: &Table) -> Result<bool> {
    let now = table.storage().now_millis();
    if check_quiet(table).is_err() {
        return Ok(true);
    }
    if table.options().write_only()? {
        return Ok(false);
    }
    let last = last_foreign_snapshot(table, now.saturating_sub(STREAM_MILLIS)).await?;
    // A batch has no checkpoints to number.
    Ok(last.is_some_and(|last| last.commit_identifier != i64::MAX))
}

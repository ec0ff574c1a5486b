//! Which version of a table a query reads.
//!
//! A view or a prepared statement keeps its providers for good, so the version is chosen when a
//! scan is planned. All scans of one table in one query, or in one transaction, then share it.

use std::sync::{Arc, OnceLock, Weak};

use chrono::{DateTime, Utc};
use datafusion::prelude::DataFrame;
use headwater_base::Result;
use headwater_core::realtime::{RealtimeFolder, TableView};
use headwater_core::storage::Storage;
use headwater_core::table::Table;
use headwater_core::warehouse::Warehouse;
use parking_lot::Mutex;

use super::temporary::Temporary;
use crate::exec::{OpenTransaction, UsedTable};

/// The moment just before a table was loaded.
#[derive(Debug, Clone, Copy)]
pub struct Loaded {
    /// By the clock that DataFusion starts its queries on.
    time: DateTime<Utc>,
    /// By the warehouse's.
    millis: i64,
}

impl Loaded {
    pub const LONG_AGO: Self = Self { time: DateTime::<Utc>::MIN_UTC, millis: 0 };

    pub fn now(storage: &Storage) -> Self {
        #[expect(clippy::disallowed_methods, reason = "only its order with DataFusion's counts")]
        Self { time: Utc::now(), millis: storage.now_millis() }
    }

    /// The latest snapshot of `table`, for the query that started at `start`.
    pub async fn refresh(self, table: &Table, start: Option<DateTime<Utc>>) -> Result<Table> {
        // What was loaded for this very query, and only now, is fresh enough.
        let age_millis = table.storage().now_millis().abs_diff(self.millis);
        let is_fresh = start.is_some_and(|start| start <= self.time) && age_millis < 1000;
        if is_fresh { Ok(table.clone()) } else { table.latest().await }
    }
}

/// What a query reads of a table, and that table as its transaction has it.
pub type ReadVersion = (Arc<TableView>, Option<Arc<UsedTable>>);

/// Keeps queries at the versions of the tables that the first of them read.
///
/// ```
/// # #[tokio::main] async fn main() -> headwater::Result<()> {
/// # let folder = tempfile::tempdir().unwrap();
/// # let db = headwater::Headwater::open(folder.path().to_str().unwrap()).await?;
/// db.sql("CREATE TABLE t AS SELECT 1 AS n").await?;
/// let query = headwater::VersionPin::new().apply(db.sql("SELECT * FROM t").await?);
/// assert_eq!(query.clone().count().await?, 1);
/// db.sql("INSERT INTO t VALUES (2)").await?;
/// assert_eq!(query.count().await?, 1);
/// # Ok(()) }
/// ```
#[derive(derive_more::Debug)]
#[debug("VersionPin")]
pub struct VersionPin(Mutex<Vec<ReadVersion>>);

impl VersionPin {
    /// One that has no table yet.
    pub fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::default()))
    }

    /// The same query under this pin. That keeps no snapshot from expiring.
    pub fn apply(self: Arc<Self>, query: DataFrame) -> DataFrame {
        let (mut state, plan) = query.into_parts();
        state.config_mut().set_extension(self);
        DataFrame::new(state, plan)
    }

    pub(super) fn find(&self, table: &Table) -> Option<ReadVersion> {
        self.0.lock().iter().find(|(own, _)| own.branch_root() == table.branch_root()).cloned()
    }

    /// Returns the version that counts, since two scans may be planned side by side.
    pub(super) fn keep(&self, version: ReadVersion) -> ReadVersion {
        self.0.lock().push(version.clone());
        self.find(&version.0).unwrap_or(version)
    }
}

/// The versions that running queries read, each under the time at which its query started.
#[derive(Debug)]
pub struct Versions {
    pub(super) realtime: Arc<RealtimeFolder>,
    pinned: Mutex<Vec<(DateTime<Utc>, Weak<TableView>)>>,
    pub transaction: Mutex<Option<Arc<OpenTransaction>>>,
    temporary: OnceLock<Temporary>,
}

impl Versions {
    pub fn new(realtime: Arc<RealtimeFolder>) -> Self {
        let (pinned, transaction, temporary) = Default::default();
        Self { realtime, pinned, transaction, temporary }
    }

    pub fn temporary(&self, main: &Warehouse) -> Result<Warehouse> {
        if let Some(made) = self.temporary.get() {
            return Ok(made.warehouse.clone());
        }
        let made = Temporary::beside(main)?;
        Ok(self.temporary.get_or_init(|| made).warehouse.clone())
    }

    pub fn is_temporary(&self, table: &Table) -> bool {
        self.temporary.get().is_some_and(|temporary| temporary.has(table))
    }

    /// The open transaction, and `table` as that has it from now on.
    pub async fn in_transaction(
        &self,
        table: &Table,
        loaded: Loaded,
        start: Option<DateTime<Utc>>,
    ) -> Result<Option<(Arc<OpenTransaction>, Arc<UsedTable>)>> {
        let open = self.transaction.lock().clone();
        let Some(open) = open else { return Ok(None) };
        open.check_usable()?;
        let used = match open.find(|other| other.branch_root() == table.branch_root()) {
            Some(used) => used,
            // One that is filled under its lock belongs to the statement that has that.
            None if table.holds_lock() => return Ok(None),
            None => {
                let version = self.realtime.view(loaded.refresh(table, start).await?).await?;
                open.pin(version, self.is_temporary(table))
            }
        };
        Ok(Some((open, used)))
    }

    /// The committed version of `table`, loaded at `loaded`, for the query that started at `start`.
    pub async fn for_query(
        &self,
        table: &Table,
        loaded: Loaded,
        start: Option<DateTime<Utc>>,
    ) -> Result<Arc<TableView>> {
        if let Some((_, used)) = self.in_transaction(table, loaded, start).await? {
            return Ok(Arc::clone(&used.base));
        }
        let Some(start) = start else {
            return self.realtime.view(table.latest().await?).await.map(Arc::new);
        };
        let shared = || {
            let pinned = self.pinned.lock();
            let of_query = pinned.iter().filter(|(at, _)| *at == start);
            let mut live = of_query.filter_map(|(_, table)| table.upgrade());
            // The table that replaces another is not the one that its query reads.
            let is_new = |table: &Table| table.schema_store().is_unpublished();
            live.find(|other| {
                other.branch_root() == table.branch_root() && is_new(other) == is_new(table)
            })
        };
        if let Some(version) = shared() {
            return Ok(version);
        }
        let version =
            Arc::new(self.realtime.view(loaded.refresh(table, Some(start)).await?).await?);
        // Both sides of a join may have been planned side by side.
        if let Some(version) = shared() {
            return Ok(version);
        }
        let mut pinned = self.pinned.lock();
        pinned.retain(|(_, table)| table.strong_count() > 0);
        pinned.push((start, Arc::downgrade(&version)));
        Ok(version)
    }
}

//! Which version of a table a query reads.
//!
//! A view or a prepared statement keeps its providers for good, so the version is chosen when a
//! scan is planned. All scans of one table in one query then share it.

use std::sync::{Arc, Weak};

use chrono::{DateTime, Utc};
use parking_lot::Mutex;

use crate::error::Result;
use crate::realtime::Unflushed;
use crate::table::Table;

/// The versions that running queries read, each under the time at which its query started.
#[derive(Debug, Default)]
pub struct Versions(Mutex<Vec<(DateTime<Utc>, Weak<Table>)>>);

impl Versions {
    /// The version of `table`, loaded at `loaded`, for the query that started at `start`.
    pub async fn for_query(
        &self,
        table: &Table,
        loaded: DateTime<Utc>,
        start: Option<DateTime<Utc>>,
    ) -> Result<Arc<Table>> {
        let Some(start) = start else {
            return Unflushed::pin(table.latest().await?).await.map(Arc::new);
        };
        let shared = || {
            let pinned = self.0.lock();
            let mut live = pinned
                .iter()
                .filter(|(at, _)| *at == start)
                .filter_map(|(_, table)| table.upgrade());
            live.find(|other| other.branch_root() == table.branch_root())
        };
        if let Some(version) = shared() {
            return Ok(version);
        }
        // What was loaded for this very query, and only now, is fresh enough.
        let is_fresh =
            start <= loaded && (Utc::now() - loaded).abs() < chrono::Duration::seconds(1);
        let version = if is_fresh { table.clone() } else { table.latest().await? };
        let version = Arc::new(Unflushed::pin(version).await?);
        // Both sides of a join may have been planned side by side.
        if let Some(version) = shared() {
            return Ok(version);
        }
        let mut pinned = self.0.lock();
        pinned.retain(|(_, table)| table.strong_count() > 0);
        pinned.push((start, Arc::downgrade(&version)));
        Ok(version)
    }
}

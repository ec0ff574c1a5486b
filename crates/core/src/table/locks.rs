//! Work under the table's lock, and the appearing of a table that was filled under it.

use std::sync::Arc;

use futures::FutureExt;
use headwater_base::{Error, Result};
use headwater_spec::Snapshot;

use super::Table;
use crate::catalog::{Held, TableLock};
use crate::metadata::SchemaStore;
use crate::storage::LockMode;

impl Table {
    /// Runs `work` on the latest version while nothing else commits, or changes the table.
    pub async fn exclusively<T: Send, F: Future<Output = Result<T>> + Send>(
        &self,
        work: impl FnOnce(Self) -> F + Send,
    ) -> Result<T> {
        let checked = |latest: Self| async move {
            // Whoever needs no row to be unflushed has seen to that before, if it could have any.
            if latest.is_realtime()? && !self.is_realtime()? {
                return Err(self.context(Error::conflict("it has just become realtime: try again")));
            }
            work(latest).await
        };
        self.alone(checked).await
    }

    /// The same for work that has no concern with unflushed rows.
    pub async fn alone<T: Send, F: Future<Output = Result<T>> + Send>(
        &self,
        work: impl FnOnce(Self) -> F + Send,
    ) -> Result<T> {
        self.locked(LockMode::Exclusive, work).await
    }

    /// Runs `work` on the latest version while nothing changes the table as a whole. It must not
    /// ask for the exclusive lock.
    pub async fn sharing<T: Send, F: Future<Output = Result<T>> + Send>(
        &self,
        work: impl FnOnce(Self) -> F + Send,
    ) -> Result<T> {
        self.locked(LockMode::Shared, work).await
    }

    /// Whether this value comes from under the lock, and that is still held.
    pub fn holds_lock(&self) -> bool {
        self.held.strong_count() > 0
    }

    /// This table, for work that may outlast the lock.
    pub fn unlocked(&self) -> Self {
        Self { held: Held::new(), ..self.clone() }
    }

    async fn locked<T: Send, F: Future<Output = Result<T>> + Send>(
        &self,
        mode: LockMode,
        work: impl FnOnce(Self) -> F + Send,
    ) -> Result<T> {
        if self.holds_lock() {
            return Box::pin(work(self.latest().await?)).await;
        }
        let lock =
            TableLock::of_table(self.storage(), self.root(), self.options().commit_timeout()?.0);
        let guard =
            lock.take_with_nothing_pending(mode).await.map_err(|error| self.context(error))?;
        let held = Arc::new(());
        let table = Self { held: Arc::downgrade(&held), ..self.clone() };
        guard.hold(async move { work(table.latest().await?).await }.boxed()).await
    }

    /// Makes the schema of a table that is being filled appear. Any other has done so already.
    pub async fn publish(&self) -> Result<()> {
        let (store, schema) = (self.schema_store(), self.schemas().latest());
        if !store.is_unpublished() {
            return Ok(());
        }
        let published = SchemaStore::new(self.storage(), self.branch_root());
        let is_ours = async {
            Ok(self.catalog().commit_schema(self.name(), &published, schema).await?
                || published.load().await?.is_some_and(|found| found.latest() == schema))
        };
        if is_ours.await.map_err(Error::in_doubt)? {
            return Ok(());
        }
        // Another engine has made or altered a table here meanwhile, and must not get our rows.
        let is_ours =
            |snapshot: Arc<Snapshot>| snapshot.is_ours() && snapshot.schema_id == schema.id;
        self.snapshots().clear_hints().await?;
        for id in self.snapshots().ids().await?.into_iter().rev() {
            if self.snapshots().get(id).await?.is_some_and(is_ours) {
                self.snapshots().file(id).delete().await?;
            }
        }
        Err(match schema.id {
            0 => Error::table_exists(self.name()),
            _ => self.context(Error::conflict("another engine has just altered it: try again")),
        })
    }
}

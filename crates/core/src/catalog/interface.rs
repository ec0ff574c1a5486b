//! [`Catalog`]: all that is asked of whatever keeps a warehouse's names.

use std::fmt::Debug;

use async_trait::async_trait;
use futures::future::BoxFuture;
use headwater_base::{Error, Result, Subject};
use headwater_spec::{Snapshot, TableSchema, ViewSchema};

use super::{Held, TableName};
use crate::metadata::{SchemaStore, SnapshotStore};
use crate::storage::{Creation, Location, Question};

/// The database that always exists, though its folder comes only with the first table.
pub const DEFAULT_DATABASE: &str = "default";

/// Commits the first rows and then the schema of a table that nobody sees yet. It is given the
/// table's folder, its schema and its exclusive lock.
pub type Fill<'a> =
    Box<dyn FnOnce(Location, TableSchema, Held) -> BoxFuture<'a, Result<()>> + Send + 'a>;

/// The databases, tables and views of a warehouse. Other processes may change them at any time.
#[async_trait]
pub trait Catalog: Debug + Send + Sync {
    /// Sorted, with [`DEFAULT_DATABASE`].
    async fn databases(&self) -> Result<Vec<String>>;

    /// Returns whether it was created, rather than there already.
    async fn create_database(&self, name: &str) -> Result<bool>;

    /// Removes a database whose tables have all been dropped. Only with `cascade` may it hold
    /// anything else.
    async fn drop_database(&self, name: &str, cascade: bool) -> Result<()>;

    /// Sorted. One that cannot be read is listed, and says what is wrong when it is used.
    async fn tables(&self, database: &str) -> Result<Vec<String>>;

    /// Whether the table exists, readable or not.
    async fn has_table(&self, name: &TableName) -> Result<bool>;

    /// The folder in which to look for the table.
    async fn locate(&self, name: &TableName) -> Result<Location>;

    /// Returns whether it created the table, rather than finding one of that name.
    async fn create_table(
        &self,
        name: &TableName,
        schema: TableSchema,
        fill: Option<Fill<'_>>,
    ) -> Result<bool>;

    /// Deletes a table, or what is left of one, with the files that `external_files` finds under
    /// the lock. Returns whether there was anything to delete.
    async fn drop_table(
        &self,
        name: &TableName,
        external_files: BoxFuture<'_, Result<Vec<Location>>>,
    ) -> Result<bool>;

    /// Returns false if there is no table `from`.
    async fn rename_table(&self, from: &TableName, to: &TableName) -> Result<bool>;

    /// Sorted.
    async fn views(&self, database: &str) -> Result<Vec<String>>;

    async fn view(&self, name: &TableName) -> Result<Option<ViewSchema>>;

    /// Returns false if a table has the name, or a view that it is not to replace.
    async fn create_view(&self, name: &TableName, view: ViewSchema, replaces: bool)
    -> Result<bool>;

    /// Returns whether there was such a view, readable or not.
    async fn drop_view(&self, name: &TableName) -> Result<bool>;

    /// Deletes the remains of the database's tables whose creation or drop was cut short.
    async fn finish_abandoned(&self, database: &str) -> Result<()>;

    /// Makes `snapshot` the table's next, unless its id is taken. This is the commit: once `ready`
    /// has said yes, an error leaves the outcome unknown. `may_be_undone` tells whether a rollback
    /// or a drop can have deleted the snapshot again.
    async fn commit_snapshot(
        &self,
        name: &TableName,
        snapshots: &SnapshotStore,
        snapshot: &Snapshot,
        ready: BoxFuture<'_, Result<bool>>,
        may_be_undone: &Question<'_>,
    ) -> Result<Creation>;

    /// Makes `schema` the table's next unless its id is taken, and says whether it did.
    async fn commit_schema(
        &self,
        name: &TableName,
        schemas: &SchemaStore,
        schema: &TableSchema,
    ) -> Result<bool>;

    async fn has_database(&self, name: &str) -> Result<bool> {
        Ok(name == DEFAULT_DATABASE || self.databases().await?.iter().any(|found| found == name))
    }

    async fn require_database(&self, name: &str) -> Result<()> {
        if self.has_database(name).await? {
            return Ok(());
        }
        let known = self.databases().await?.join(", ");
        let message = format!("there is no database '{name}': the databases are {known}");
        Err(Error::not_found(Subject::Database, name, message))
    }
}

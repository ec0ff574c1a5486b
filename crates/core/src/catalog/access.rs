//! What a server's user may do, and the catalog as that user finds it.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;
use headwater_base::{Error, Result};
use headwater_spec::options::keys;
use headwater_spec::{Options, Snapshot, TableSchema, ViewSchema};

use super::{Catalog, Fill, TableName};
use crate::metadata::{SchemaStore, SnapshotStore};
use crate::storage::{Creation, Location, Question};

/// The databases that a user may read, and those that they may also write. `*` stands for all.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Access {
    read: BTreeSet<String>,
    write: BTreeSet<String>,
}

impl Access {
    /// Lets the user read and write every database.
    pub fn all() -> Self {
        Self::default().write(["*"])
    }

    /// Lets the user query these databases too.
    pub fn read(mut self, databases: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.read.extend(databases.into_iter().map(Into::into));
        self
    }

    /// Lets the user create, query, change and drop these databases and all that is in them.
    pub fn write(mut self, databases: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.write.extend(databases.into_iter().map(Into::into));
        self
    }

    /// Whether the user may query this database.
    pub fn may_read(&self, database: &str) -> bool {
        self.may_write(database) || self.read.contains("*") || self.read.contains(database)
    }

    /// Whether the user may change it.
    pub fn may_write(&self, database: &str) -> bool {
        self.write.contains("*") || self.write.contains(database)
    }

    fn check_read(&self, database: &str) -> Result<()> {
        let refusal = || Error::denied(format_args!("you may not read database '{database}'"));
        self.may_read(database).then_some(()).ok_or_else(refusal)
    }

    pub(crate) fn check_write(&self, database: &str) -> Result<()> {
        let refusal = || Error::denied(format_args!("you may not write database '{database}'"));
        self.may_write(database).then_some(()).ok_or_else(refusal)
    }

    /// Refuses the options that would put a table's files outside its folder, unless it has them.
    pub(crate) fn check_options(before: &Options, after: &Options) -> Result<()> {
        let leads_outside =
            |key: &str| matches!(key, keys::external_paths | keys::index_external_path | "path");
        let mut changed = after.iter().filter(|(key, value)| before.get(key) != Some(value));
        changed.find(|(key, _)| leads_outside(key)).map_or(Ok(()), |(key, _)| {
            Err(Error::denied("it names a place outside the table: set it in the shell")
                .in_option(key))
        })
    }
}

/// Every name passes through here, so a view or a table function finds no more than its user could.
#[derive(Debug)]
pub struct RestrictedCatalog {
    pub whole: Arc<dyn Catalog>,
    pub access: Arc<Access>,
}

impl RestrictedCatalog {
    fn reading(&self, database: &str) -> Result<&dyn Catalog> {
        self.access.check_read(database).map(|()| self.whole.as_ref())
    }

    fn writing(&self, database: &str) -> Result<&dyn Catalog> {
        self.access.check_write(database).map(|()| self.whole.as_ref())
    }
}

#[async_trait]
impl Catalog for RestrictedCatalog {
    async fn databases(&self) -> Result<Vec<String>> {
        let mut databases = self.whole.databases().await?;
        databases.retain(|database| self.access.may_read(database));
        Ok(databases)
    }

    async fn has_database(&self, name: &str) -> Result<bool> {
        self.reading(name)?.has_database(name).await
    }

    async fn create_database(&self, name: &str) -> Result<bool> {
        self.writing(name)?.create_database(name).await
    }

    async fn drop_database(&self, name: &str, cascade: bool) -> Result<()> {
        self.writing(name)?.drop_database(name, cascade).await
    }

    async fn tables(&self, database: &str) -> Result<Vec<String>> {
        self.reading(database)?.tables(database).await
    }

    async fn has_table(&self, name: &TableName) -> Result<bool> {
        self.reading(&name.database)?.has_table(name).await
    }

    async fn locate(&self, name: &TableName) -> Result<Location> {
        self.reading(&name.database)?.locate(name).await
    }

    async fn create_table(
        &self,
        name: &TableName,
        schema: TableSchema,
        fill: Option<Fill<'_>>,
    ) -> Result<bool> {
        self.writing(&name.database)?.create_table(name, schema, fill).await
    }

    async fn drop_table(
        &self,
        name: &TableName,
        external_files: BoxFuture<'_, Result<Vec<Location>>>,
    ) -> Result<bool> {
        self.writing(&name.database)?.drop_table(name, external_files).await
    }

    async fn rename_table(&self, from: &TableName, to: &TableName) -> Result<bool> {
        self.writing(&from.database)?;
        self.writing(&to.database)?.rename_table(from, to).await
    }

    async fn views(&self, database: &str) -> Result<Vec<String>> {
        self.reading(database)?.views(database).await
    }

    async fn view(&self, name: &TableName) -> Result<Option<ViewSchema>> {
        self.reading(&name.database)?.view(name).await
    }

    async fn create_view(
        &self,
        name: &TableName,
        view: ViewSchema,
        replaces: bool,
    ) -> Result<bool> {
        self.writing(&name.database)?.create_view(name, view, replaces).await
    }

    async fn drop_view(&self, name: &TableName) -> Result<bool> {
        self.writing(&name.database)?.drop_view(name).await
    }

    async fn finish_abandoned(&self, database: &str) -> Result<()> {
        self.writing(database)?.finish_abandoned(database).await
    }

    async fn commit_snapshot(
        &self,
        name: &TableName,
        snapshots: &SnapshotStore,
        snapshot: &Snapshot,
        ready: BoxFuture<'_, Result<bool>>,
        may_be_undone: &Question<'_>,
    ) -> Result<Creation> {
        let catalog = self.writing(&name.database)?;
        catalog.commit_snapshot(name, snapshots, snapshot, ready, may_be_undone).await
    }

    async fn commit_schema(
        &self,
        name: &TableName,
        schemas: &SchemaStore,
        schema: &TableSchema,
    ) -> Result<bool> {
        self.writing(&name.database)?.commit_schema(name, schemas, schema).await
    }
}

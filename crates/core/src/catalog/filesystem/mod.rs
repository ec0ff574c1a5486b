//! Paimon's filesystem catalog: a table lives in `<warehouse>/<database>.db/<table>`.

mod create;
mod rename;
mod views;
mod warehouse;

use async_trait::async_trait;
use futures::future::{BoxFuture, join_all};
use headwater_base::{Error, Result};
use headwater_spec::{Snapshot, TableSchema, ViewSchema};
use itertools::Itertools;

pub use self::warehouse::FileSystemCatalog;
use super::folders::DATABASE_SUFFIX;
use super::pending::sweep_discarded;
use super::{Catalog, DEFAULT_DATABASE, Fill, Pending, TableLock, TableName};
use crate::metadata::{SchemaStore, SnapshotStore};
use crate::storage::{Creation, Location, LockMode, Question};

#[async_trait]
impl Catalog for FileSystemCatalog {
    async fn databases(&self) -> Result<Vec<String>> {
        let folders = self.root.list().await?.folders;
        let names = folders.iter().filter_map(|folder| folder.name().strip_suffix(DATABASE_SUFFIX));
        Ok(names.chain([DEFAULT_DATABASE]).sorted().dedup().map(Into::into).collect())
    }

    async fn create_database(&self, name: &str) -> Result<bool> {
        let existed = self.has_database(name).await?;
        self.database_root(name)?.create_folder().await?;
        Ok(!existed)
    }

    async fn drop_database(&self, name: &str, cascade: bool) -> Result<()> {
        let root = self.database_root(name)?;
        self.finish_abandoned(name).await?;
        let held = match self.tables(name).await?.first() {
            Some(table) => format!("the table '{table}'"),
            None if !cascade && let Some(view) = self.views(name).await?.first() => {
                format!("the view '{view}'")
            }
            None if !cascade && let Some(file) = self.file_of_worth(&root).await? => {
                file.to_string()
            }
            None => return root.delete_folder().await,
        };
        Err(Error::invalid(format!(
            "database '{name}' still has {held}: remove it first, or add CASCADE"
        )))
    }

    async fn tables(&self, database: &str) -> Result<Vec<String>> {
        let folders = self.database_root(database)?.list().await?.folders;
        let folders = folders.iter().filter(|folder| !folder.name().starts_with('.'));
        let tables = join_all(folders.map(|folder| async move {
            self.holds_table(folder).await.unwrap_or(true).then(|| folder.name().to_owned())
        }));
        Ok(tables.await.into_iter().flatten().sorted().collect())
    }

    async fn has_table(&self, name: &TableName) -> Result<bool> {
        self.holds_table(&self.table_root(name)?).await
    }

    async fn locate(&self, name: &TableName) -> Result<Location> {
        self.table_root(name)
    }

    async fn create_table(
        &self,
        name: &TableName,
        schema: TableSchema,
        fill: Option<Fill<'_>>,
    ) -> Result<bool> {
        self.create(name, schema, fill).await
    }

    async fn drop_table(
        &self,
        name: &TableName,
        external_files: BoxFuture<'_, Result<Vec<Location>>>,
    ) -> Result<bool> {
        let (storage, root) = (&self.storage, self.table_root(name)?);
        let exists = || async {
            Ok::<_, Error>(self.has_table(name).await? || self.has_history(name).await?)
        };
        let was_pending = SchemaStore::new(storage, &root).notices().await?.has_pending;
        if !was_pending && !exists().await? {
            return Ok(false);
        }
        let drop = async {
            if !exists().await? {
                return Ok(was_pending);
            }
            let external_files = external_files.await?.iter().map(Location::to_url).collect();
            Pending::Drop { external_files }.apply(storage, &root).await.map(|()| true)
        };
        let dropped =
            TableLock::of_folder(storage, &root)?.run(LockMode::Exclusive, |_| drop).await?;
        self.remove_if_vacant(&root).await;
        Ok(dropped)
    }

    async fn rename_table(&self, from: &TableName, to: &TableName) -> Result<bool> {
        if self.view_file(to)?.exists().await? {
            return Err(Error::table_exists(to));
        }
        self.rename(from, to).await
    }

    async fn views(&self, database: &str) -> Result<Vec<String>> {
        self.list_views(database).await
    }

    async fn view(&self, name: &TableName) -> Result<Option<ViewSchema>> {
        self.read_view(name).await
    }

    async fn create_view(
        &self,
        name: &TableName,
        view: ViewSchema,
        replaces: bool,
    ) -> Result<bool> {
        self.require_database(&name.database).await?;
        Ok(!self.has_table(name).await? && self.write_view(name, view, replaces).await?)
    }

    async fn drop_view(&self, name: &TableName) -> Result<bool> {
        let file = self.view_file(name)?;
        if !file.exists().await? {
            return Ok(false);
        }
        file.delete().await.map_err(Error::in_doubt)?;
        file.parent().sync_names().await.map_err(Error::in_doubt).map(|()| true)
    }

    async fn finish_abandoned(&self, database: &str) -> Result<()> {
        let folder = self.database_root(database)?;
        sweep_discarded(&folder).await?;
        for root in folder.list().await?.folders {
            if Pending::load(&root).await.is_ok_and(|pending| pending.is_some()) {
                let lock = TableLock::of_folder(&self.storage, &root)?.impatient();
                // It fails while that statement is still running.
                if lock.run(LockMode::Shared, |_| async { Ok(()) }).await.is_ok() {
                    self.remove_if_vacant(&root).await;
                }
            }
        }
        Ok(())
    }

    async fn commit_snapshot(
        &self,
        _: &TableName,
        snapshots: &SnapshotStore,
        snapshot: &Snapshot,
        ready: BoxFuture<'_, Result<bool>>,
        may_be_undone: &Question<'_>,
    ) -> Result<Creation> {
        snapshots.create(snapshot, ready, may_be_undone).await
    }

    async fn commit_schema(
        &self,
        _: &TableName,
        schemas: &SchemaStore,
        schema: &TableSchema,
    ) -> Result<bool> {
        schemas.create(schema).await
    }
}

//! Makes a table appear: empty, or together with its first rows.

use std::sync::Arc;

use headwater_base::{Error, ErrorKind, Result};
use headwater_spec::TableSchema;

use super::lock::{Held, TableLock, is_lock_file};
use super::pending::{Pending, sweep_discarded};
use super::{Catalog, Place, Table, TableName};
use crate::metadata::offsets::BucketOffsets;
use crate::metadata::{SchemaStore, SnapshotStore};
use crate::storage::{Location, LockMode};

impl Catalog {
    /// Writes a table's first schema. Returns whether it did, rather than finding one there.
    pub async fn create_table(&self, name: &TableName, schema: TableSchema) -> Result<bool> {
        self.in_free_folder(name, schema, |root, schema, _| async move {
            SchemaStore::new(self.storage(), &root).create(&schema).await
        })
        .await
    }

    /// The same, for a table that nobody sees until `fill` has committed to it, or has returned.
    pub async fn create_filled_table<F: Future<Output = Result<()>> + Send>(
        &self,
        name: &TableName,
        schema: TableSchema,
        fill: impl FnOnce(Table) -> F + Send,
    ) -> Result<bool> {
        if self.root().is_local() {
            self.finish_abandoned(&name.database).await?;
        }
        self.in_free_folder(name, schema, |root, schema, held| async move {
            let shares_folder = !root.list_all().await?.iter().all(|f| is_lock_file(&f.location));
            let create = Pending::Create { shares_folder };
            create.write(&root).await?;
            let mut unfinished = Unfinished(Some(&root).filter(|_| !shares_folder));
            let mut place = Place::unshared(self.environment(), name.clone(), root.clone());
            place.schemas = place.schemas.with_unpublished(schema);
            let filled = async {
                let table = Table::load(Arc::new(place)).await?;
                let table = Table { held, ..table.ok_or_else(|| Error::internal("no new table"))? };
                fill(table.clone()).await?;
                table.publish().await
            };
            let filled = filled.await;
            unfinished.0 = None;
            if let Err(error) = create.finish(self.storage(), &root).await {
                tracing::warn!("table {name}: the next statement to change it tidies up: {error}");
            }
            filled.map(|()| true)
        })
        .await
    }

    async fn in_free_folder<F: Future<Output = Result<bool>> + Send>(
        &self,
        name: &TableName,
        mut schema: TableSchema,
        create: impl FnOnce(Location, TableSchema, Held) -> F + Send,
    ) -> Result<bool> {
        self.require_database(&name.database).await?;
        if self.has_table(name).await? {
            return Ok(false);
        }
        let root = self.table_root(name)?;
        root.check_listable()?;
        let lock = TableLock::of_folder(self.storage(), &root)?;
        lock.run(LockMode::Exclusive, |held| async move {
            if self.has_table(name).await? {
                return Ok(false);
            }
            self.clear_for(name).await?;
            schema.time_millis = self.storage().now_millis();
            create(root, schema, held).await
        })
        .await
    }

    /// Deletes what a writer of a dropped table may have left, and a new one would take for its own.
    pub(super) async fn clear_for(&self, name: &TableName) -> Result<()> {
        let root = self.table_root(name)?;
        if self.has_history(name).await? {
            return Err(Error::new(
                ErrorKind::Corrupt,
                format!(
                    "{root} has snapshots but no schema: restore its schema folder from a backup, or \
                 delete it all with DROP TABLE {name}"
                ),
            ));
        }
        let snapshots = SnapshotStore::new(self.storage(), &root);
        for folder in root.list().await?.folders {
            if folder == *snapshots.folder() {
                snapshots.clear_hints().await?;
            } else if folder.name() == "consumer" {
                folder.delete_folder().await?;
            } else if folder == BucketOffsets::folder(&root) {
                folder.join(super::REALTIME_OWNER).delete().await?;
            }
        }
        Ok(())
    }

    /// Deletes the remains of the database's tables whose creation or drop was cut short.
    pub async fn finish_abandoned(&self, database: &str) -> Result<()> {
        let folder = self.database_root(database)?;
        sweep_discarded(&folder).await?;
        for root in folder.list().await?.folders {
            if Pending::load(&root).await.is_ok_and(|pending| pending.is_some()) {
                let lock = TableLock::of_folder(self.storage(), &root)?.impatient();
                // It fails while that statement is still running.
                if lock.run(LockMode::Shared, |_| async { Ok(()) }).await.is_ok() {
                    self.remove_if_vacant(&root).await?;
                }
            }
        }
        Ok(())
    }
}

impl Table {
    /// Makes a table that is being filled appear. Any other has done so already.
    pub async fn publish(&self) -> Result<()> {
        let (store, schema) = (self.schema_store(), self.schemas().latest());
        if !store.is_unpublished() {
            return Ok(());
        }
        let published = SchemaStore::new(self.storage(), self.root());
        if published.create(schema).await.map_err(Error::in_doubt)?
            || published.load().await?.is_some_and(|found| found.latest() == schema)
        {
            return Ok(());
        }
        // Another engine has made a table here meanwhile, and must not get our rows.
        self.snapshots().clear_hints().await?;
        for id in self.snapshots().ids().await?.into_iter().rev() {
            if self.snapshots().get(id).await?.is_some_and(|snapshot| snapshot.is_ours()) {
                self.snapshots().file(id).delete().await?;
            }
        }
        Err(Error::table_exists(self.name()))
    }
}

/// On a local disk, dropping it deletes the folder of a table that has not appeared.
struct Unfinished<'a>(Option<&'a Location>);

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        if let Some(root) = self.0.filter(|root| root.is_local())
            && !std::path::Path::new(&SchemaStore::first_file(root).to_string()).exists()
        {
            // What cannot be deleted now goes with the database's next such statement.
            let _ = std::fs::remove_dir_all(root.to_string());
        }
    }
}

//! Makes a table appear: empty, or together with its first rows.

use headwater_base::{Error, Result};
use headwater_spec::TableSchema;

use super::FileSystemCatalog;
use crate::catalog::lock::is_lock_file;
use crate::catalog::{Catalog, Fill, Pending, REALTIME_OWNER, TableLock, TableName};
use crate::metadata::offsets::BucketOffsets;
use crate::metadata::{SchemaStore, SnapshotStore};
use crate::storage::{Location, LockMode};

impl FileSystemCatalog {
    pub(super) async fn create(
        &self,
        name: &TableName,
        mut schema: TableSchema,
        fill: Option<Fill<'_>>,
    ) -> Result<bool> {
        if fill.is_some() && self.root.can().rename_folders {
            self.finish_abandoned(&name.database).await?;
        }
        self.require_database(&name.database).await?;
        if self.has_table(name).await? {
            return Ok(false);
        }
        let root = &self.table_root(name)?;
        root.check_listable()?;
        let create = |held| async move {
            if self.has_table(name).await? {
                return Ok(false);
            }
            self.clear_for(name).await?;
            schema.time_millis = self.storage.now_millis();
            let Some(fill) = fill else {
                let schemas = SchemaStore::new(&self.storage, root);
                return schemas.create(&schema).await.map_err(Error::in_doubt);
            };
            let shares_folder = !root.list_all().await?.iter().all(|f| is_lock_file(&f.location));
            let create = Pending::Create { shares_folder };
            create.write(root).await?;
            let mut unfinished = Unfinished(Some(root).filter(|_| !shares_folder));
            let filled = fill(root.clone(), schema, held).await;
            unfinished.0 = None;
            if let Err(error) = create.finish(&self.storage, root).await {
                tracing::warn!("table {name}: the next statement to change it tidies up: {error}");
            }
            filled.map(|()| true)
        };
        TableLock::of_folder(&self.storage, root)?.run(LockMode::Exclusive, create).await
    }

    /// Deletes what a writer of a dropped table may have left, and a new one would take for its own.
    pub(super) async fn clear_for(&self, name: &TableName) -> Result<()> {
        let root = self.table_root(name)?;
        if self.has_history(name).await? {
            return Err(Error::malformed(format!(
                "{root} has snapshots but no schema: restore its schema folder from a backup, or \
                 delete it all with DROP TABLE {name}"
            )));
        }
        let snapshots = SnapshotStore::new(&self.storage, &root);
        for folder in root.list().await?.folders {
            if folder == *snapshots.folder() {
                snapshots.clear_hints().await?;
            } else if folder.name() == "consumer" {
                folder.delete_folder().await?;
            } else if folder == BucketOffsets::folder(&root) {
                folder.join(REALTIME_OWNER).delete().await?;
            }
        }
        Ok(())
    }
}

/// Where that takes no waiting, dropping it deletes the folder of a table that has not appeared.
struct Unfinished<'a>(Option<&'a Location>);

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        // What cannot be deleted now goes with the database's next such statement.
        if let Some(root) = self.0 {
            root.discard_folder_unless(&SchemaStore::first_file(root));
        }
    }
}

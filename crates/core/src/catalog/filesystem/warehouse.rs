//! What a warehouse's folders say of its tables.

use std::sync::Arc;

use headwater_base::Result;
use headwater_spec::FileId;

use crate::catalog::lock::is_lock_file;
use crate::catalog::pending::discard_folder;
use crate::catalog::{Pending, TableLock, TableName, folders};
use crate::metadata::{Notices, SchemaStore, SnapshotStore};
use crate::storage::{Location, LockMode, Storage};

/// It remembers nothing.
#[derive(Debug)]
pub struct FileSystemCatalog {
    pub storage: Arc<Storage>,
    pub root: Location,
}

impl FileSystemCatalog {
    pub(super) fn table_root(&self, name: &TableName) -> Result<Location> {
        folders::table_root(&self.root, name)
    }

    pub(super) fn database_root(&self, name: &str) -> Result<Location> {
        folders::database_root(&self.root, name)
    }

    /// Whether the table's folder has a snapshot or a tag, with or without a schema.
    pub(super) async fn has_history(&self, name: &TableName) -> Result<bool> {
        let root = self.table_root(name)?;
        Ok(!SnapshotStore::new(&self.storage, &root).ids().await?.is_empty()
            || !root.join("tag").list().await?.files.is_empty())
    }

    /// A file below `folder` that is not of the kind which a writer leaves in a dropped table.
    pub(super) async fn file_of_worth(&self, folder: &Location) -> Result<Option<Location>> {
        let is_leftover = |file: &Location| {
            let name = file.name();
            is_lock_file(file)
                || FileId::parse(name).is_some()
                || name.starts_with('.') && name.ends_with(".tmp")
                || name.ends_with(".offsets")
                || ["_FOLDER", "LATEST", "EARLIEST"].contains(&name)
        };
        let files = folder.list_all().await?.into_iter().map(|file| file.location);
        Ok(files.filter(|file| !is_leftover(file)).min_by_key(Location::to_string))
    }

    /// Removes a local folder that taking the lock has made, and no table has come to. A failure
    /// leaves a harmless folder, and must not hide how the statement ended.
    pub(super) async fn remove_if_vacant(&self, root: &Location) {
        let remove = async {
            match is_vacant(root).await? {
                true => discard_folder(&self.storage, root).await,
                false => Ok(()),
            }
        };
        if root.can().rename_folders
            && let (Ok(true), Ok(lock)) =
                (is_vacant(root).await, TableLock::of_folder(&self.storage, root))
        {
            // Whoever has the lock has a use for the folder.
            let _ = lock.impatient().run(LockMode::Exclusive, |_| remove).await;
        }
    }

    pub(super) async fn holds_table(&self, folder: &Location) -> Result<bool> {
        loop {
            let files = SchemaStore::new(&self.storage, folder).folder().list().await?.files;
            let mut names = files.iter().map(|file| file.location.name());
            let has_schema = names.clone().any(|name| name.starts_with("schema-"));
            if !has_schema || !names.any(|name| name == Notices::PENDING) {
                return Ok(has_schema);
            }
            if let Some(pending) = Pending::load(folder).await? {
                return Ok(!pending.hides(folder, None).await?);
            }
        }
    }
}

async fn is_vacant(root: &Location) -> Result<bool> {
    let listing = root.list().await?;
    let only_locks = listing.files.iter().all(|file| is_lock_file(&file.location));
    Ok(listing.folders.is_empty() && !listing.files.is_empty() && only_locks)
}

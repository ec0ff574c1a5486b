//! Deletes the files of a table or a branch that no longer exists.

use std::sync::Arc;

use headwater_base::Result;
use itertools::Itertools;

use super::Pending;
use crate::catalog::folders::branch_root;
use crate::catalog::lock::is_lock_file;
use crate::catalog::territory::within_territory;
use crate::metadata::{Notices, SchemaStore, SnapshotStore};
use crate::storage::{Location, Storage, check_name, delete_all};

/// What a folder is called between its last use and its deletion.
const DISCARDED: &str = ".dropped-";

/// The note goes last. The schemas go just before, since they say where external files may be.
pub async fn table(storage: &Arc<Storage>, root: &Location, external: &[String]) -> Result<()> {
    let external = external.iter().map(|url| storage.locate(url)).try_collect()?;
    delete(within_territory(storage, root, external).await?).await?;
    if root.can().rename_folders {
        return discard_folder(storage, root).await;
    }
    let schemas = SchemaStore::new(storage, root);
    delete_snapshots(storage, root).await?;
    let listing = root.list().await?;
    for folder in listing.folders.iter().filter(|folder| *folder != schemas.folder()) {
        folder.delete_folder().await?;
    }
    let rest = listing.files.into_iter().chain(schemas.folder().list().await?.files);
    let is_in_use = |file: &Location| is_lock_file(file) || file.name() == Notices::PENDING;
    delete(rest.map(|file| file.location).filter(|file| !is_in_use(file)).collect()).await?;
    Pending::delete(root).await
}

pub async fn branch(storage: &Arc<Storage>, root: &Location, name: &str) -> Result<()> {
    check_name("branch", name)?;
    let root = branch_root(root, Some(name));
    // To other engines a branch is its schemas. These go upwards, so that it never shows an
    // earlier state of itself.
    let schemas = SchemaStore::new(storage, &root);
    for id in schemas.ids().await? {
        schemas.file(id).delete().await?;
    }
    delete_snapshots(storage, &root).await?;
    root.delete_folder().await
}

/// The newest goes last, so a query that has missed the note still reads no earlier version.
pub async fn delete_snapshots(storage: &Arc<Storage>, branch: &Location) -> Result<()> {
    let store = SnapshotStore::new(storage, branch);
    store.clear_hints().await?;
    let mut older = store.ids().await?.into_iter().map(|id| store.file(id)).collect_vec();
    let newest = older.pop();
    delete(older).await?;
    delete(newest.into_iter().collect()).await
}

async fn delete(files: Vec<Location>) -> Result<()> {
    delete_all(files).await.into_iter().next().map_or(Ok(()), |(_, error)| Err(error))
}

/// Frees the name of a local folder in one step, and then deletes what was in it.
pub async fn discard_folder(storage: &Storage, folder: &Location) -> Result<()> {
    let hidden = folder.parent().join(format_args!("{DISCARDED}{}", storage.unique_id()));
    folder.rename_folder(&hidden).await?;
    sweep_discarded(&folder.parent()).await
}

/// Deletes the discarded folders of a database, those of killed processes too.
pub async fn sweep_discarded(database: &Location) -> Result<()> {
    for folder in database.list().await?.folders {
        if folder.name().starts_with(DISCARDED) {
            // A table's folder may be a link, which would go without what it leads to.
            for inner in folder.list().await?.folders {
                inner.delete_folder().await?;
            }
            folder.delete_folder().await?;
        }
    }
    Ok(())
}

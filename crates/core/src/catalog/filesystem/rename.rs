//! Moves a table to another name.
//!
//! A local disk does that in one step. On an object store the files are copied while the new name
//! is hidden. One note in the old folder then hides that name and shows the new one.

use std::collections::HashMap;

use futures::{StreamExt, stream};
use headwater_base::{Error, Result};
use itertools::Itertools;

use super::FileSystemCatalog;
use crate::catalog::lock::{TableLock, is_lock_file};
use crate::catalog::pending::{Pending, Rename, discard_folder};
use crate::catalog::{Catalog, TableName, note_sweep};
use crate::metadata::{Notices, SnapshotStore};
use crate::storage::{FileStatus, Location, LockMode};

const PARALLEL_COPIES: usize = 16;

impl FileSystemCatalog {
    pub(super) async fn rename(&self, from: &TableName, to: &TableName) -> Result<bool> {
        if !self.has_table(from).await? {
            return Ok(false);
        }
        self.require_database(&to.database).await?;
        self.check_name_is_free(to).await?;
        let roots = [self.table_root(from)?, self.table_root(to)?];
        roots[1].check_listable()?;
        // Always in one order, so that two renames never wait for each other.
        let ordered = roots.iter().sorted_by_key(|root| root.to_string());
        let locks: Vec<_> =
            ordered.map(|root| TableLock::of_folder(&self.storage, root)).try_collect()?;
        let inner = |_| locks[1].run(LockMode::Exclusive, |_| self.rename_locked(from, to));
        let renamed = locks[0].run(LockMode::Exclusive, inner).await;
        for root in roots.iter().filter(|_| !matches!(renamed, Ok(true))) {
            self.remove_if_vacant(root).await;
        }
        renamed
    }

    async fn check_name_is_free(&self, name: &TableName) -> Result<()> {
        match self.has_table(name).await? {
            true => Err(Error::table_exists(name)),
            false => Ok(()),
        }
    }

    async fn rename_locked(&self, from: &TableName, to: &TableName) -> Result<bool> {
        let (storage, source, target) =
            (&self.storage, self.table_root(from)?, self.table_root(to)?);
        if !self.has_table(from).await? {
            return Ok(false);
        }
        self.check_name_is_free(to).await?;
        if let Some(file) = self.file_of_worth(&target).await? {
            return Err(Error::invalid(format!("{target} has {file}: choose another name")));
        }
        if source.can().rename_folders {
            discard_folder(storage, &target).await?;
            return source.rename_folder(&target).await.map(|()| true).map_err(Error::in_doubt);
        }
        let id = storage.unique_id().to_string();
        let end = |name: &TableName| Rename {
            database: name.database.clone(),
            table: name.table.clone(),
            id: id.clone(),
        };
        let (arrive, leave) = (Pending::Arrive { from: end(from) }, Pending::Leave { to: end(to) });
        self.clear_for(to).await?;
        arrive.write(&target).await?;
        if let Err(error) = self.copy_table(&source, &target).await {
            // If this fails too, the copies go when the name is next used.
            let _ = arrive.finish(storage, &target).await;
            return Err(error);
        }
        leave.write(&source).await.map_err(Error::in_doubt)?;
        let finished = async {
            Pending::delete(&target).await?;
            leave.finish(storage, &source).await
        };
        if let Err(error) = finished.await {
            tracing::warn!("table {to}: DROP TABLE {from} deletes what is left there: {error}");
        }
        Ok(true)
    }

    async fn copy_table(&self, source: &Location, target: &Location) -> Result<()> {
        let files = sizes_in(source).await?;
        let snapshots = SnapshotStore::new(&self.storage, source);
        let newest = snapshots.ids().await?.pop().map(|id| snapshots.file(id));
        // No snapshot but the newest is ever the last one there. Other engines go by the schemas.
        let turn = |file: &&String| match file.starts_with("schema/") {
            false if newest == Some(source.join(file)) => 0,
            false => 1,
            true => 2,
        };
        let turns = files.keys().sorted().into_group_map_by(turn);
        for (_, files) in turns.into_iter().sorted() {
            let copy = |file: &String| {
                let (from, to) = (source.join(file), target.join(file));
                async move {
                    match from.copy_to(&to).await {
                        // A write that cannot commit deletes its files.
                        Err(error) if from.exists().await? => Err(error),
                        _ => Ok(()),
                    }
                }
            };
            let copies = stream::iter(files.into_iter().map(copy).collect_vec());
            // All are waited for, so that none arrives after the lock.
            let copied: Vec<_> = copies.buffer_unordered(PARALLEL_COPIES).collect().await;
            copied.into_iter().collect::<Result<()>>()?;
        }
        // S3 can answer a copy with 200, and put an error in the body.
        let (copies, left) = (sizes_in(target).await?, sizes_in(source).await?);
        let is_lost = |(file, size): &(&String, &u64)| {
            copies.get(*file) != Some(size) && left.get(*file) == Some(size)
        };
        match files.iter().filter(is_lost).min() {
            Some((file, _)) => Err(Error::storage(
                format_args!("copy {}", source.join(file)),
                "the store reported success, but made no whole copy. Nothing was renamed",
            )),
            // A write that began under this name before may have files that are not here.
            None => note_sweep(target).await,
        }
    }
}

/// The sizes of a table's files by their paths within its folder, less those that guard it.
async fn sizes_in(root: &Location) -> Result<HashMap<String, u64>> {
    let entry = |file: FileStatus| {
        let path = file.location.relative_to(root)?;
        let guards =
            is_lock_file(&file.location) || path.strip_prefix("schema/") == Some(Notices::PENDING);
        (!guards).then(|| (path.to_owned(), file.size))
    };
    Ok(root.list_all().await?.into_iter().filter_map(entry).collect())
}

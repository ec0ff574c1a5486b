//! Paimon's filesystem catalog: a table lives in `<warehouse>/<database>.db/<table>`.

use std::sync::Arc;

use futures::future::join_all;
use headwater_base::{Error, Result, Subject};
use headwater_spec::FileId;
use itertools::Itertools;

use super::lock::{TableLock, is_lock_file};
use super::pending::{Pending, discard_folder};
use super::{Environment, Table, TableName};
use crate::metadata::{Notices, SchemaStore, SnapshotStore};
use crate::storage::{Location, LockMode, Storage, check_name};

/// The database that always exists, though its folder comes only with the first table.
pub const DEFAULT_DATABASE: &str = "default";
const DATABASE_SUFFIX: &str = ".db";

/// The databases and tables of a warehouse. It remembers nothing, so other processes may change it.
#[derive(Debug, Clone)]
pub struct Catalog {
    environment: Arc<Environment>,
    root: Location,
}

impl Catalog {
    pub fn new(environment: Arc<Environment>, root: Location) -> Self {
        Self { environment, root }
    }

    pub fn environment(&self) -> &Arc<Environment> {
        &self.environment
    }

    pub fn storage(&self) -> &Arc<Storage> {
        &self.environment.storage
    }

    pub fn root(&self) -> &Location {
        &self.root
    }

    pub async fn databases(&self) -> Result<Vec<String>> {
        let folders = self.root.list().await?.folders;
        let names = folders.iter().filter_map(|folder| folder.name().strip_suffix(DATABASE_SUFFIX));
        Ok(names.chain([DEFAULT_DATABASE]).sorted().dedup().map(Into::into).collect())
    }

    pub async fn has_database(&self, name: &str) -> Result<bool> {
        Ok(name == DEFAULT_DATABASE || self.databases().await?.iter().any(|found| found == name))
    }

    pub async fn require_database(&self, name: &str) -> Result<()> {
        if self.has_database(name).await? {
            return Ok(());
        }
        let known = self.databases().await?.join(", ");
        Err(Error::not_found(
            Subject::Database,
            name,
            format!("there is no database '{name}': the databases are {known}"),
        ))
    }

    /// Returns whether it was created, rather than there already.
    pub async fn create_database(&self, name: &str) -> Result<bool> {
        let existed = self.has_database(name).await?;
        self.database_root(name)?.create_folder().await?;
        Ok(!existed)
    }

    /// Removes a database whose tables have all been dropped. Only with `cascade` may it hold
    /// anything else.
    pub async fn drop_database(&self, name: &str, cascade: bool) -> Result<()> {
        let root = self.database_root(name)?;
        self.finish_abandoned(name).await?;
        let held = match self.tables(name).await?.first() {
            Some(table) => format!("the table '{table}'"),
            None if !cascade && let Some(file) = self.file_of_worth(&root).await? => {
                file.to_string()
            }
            None => return root.delete_folder().await,
        };
        Err(Error::invalid(format!(
            "database '{name}' still has {held}: remove it first, or add CASCADE"
        )))
    }

    /// A folder that cannot be looked into is listed, and says what is wrong when it is used.
    pub async fn tables(&self, database: &str) -> Result<Vec<String>> {
        let folders = self.database_root(database)?.list().await?.folders;
        let folders = folders.iter().filter(|folder| !folder.name().starts_with('.'));
        let tables = join_all(folders.map(|folder| async move {
            self.holds_table(folder).await.unwrap_or(true).then(|| folder.name().to_owned())
        }));
        Ok(tables.await.into_iter().flatten().sorted().collect())
    }

    /// Whether the table exists, readable or not.
    pub async fn has_table(&self, name: &TableName) -> Result<bool> {
        self.holds_table(&self.table_root(name)?).await
    }

    /// The latest version of a table, if there is one of this name.
    pub async fn find(&self, name: &TableName) -> Result<Option<Table>> {
        Table::open(&self.environment, name.clone(), self.table_root(name)?).await
    }

    /// Deletes a table, or what is left of one, with the files that `external_files` finds under
    /// the lock. Returns whether there was anything to delete.
    pub async fn drop_table<F: Future<Output = Result<Vec<Location>>> + Send>(
        &self,
        name: &TableName,
        external_files: F,
    ) -> Result<bool> {
        let (storage, root) = (self.storage(), self.table_root(name)?);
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
        self.remove_if_vacant(&root).await.map(|()| dropped)
    }

    pub fn table_root(&self, name: &TableName) -> Result<Location> {
        table_root(&self.root, name)
    }

    pub(super) fn database_root(&self, name: &str) -> Result<Location> {
        database_root(&self.root, name)
    }

    /// Whether the table's folder has a snapshot or a tag, with or without a schema.
    pub(super) async fn has_history(&self, name: &TableName) -> Result<bool> {
        let root = self.table_root(name)?;
        Ok(!SnapshotStore::new(self.storage(), &root).ids().await?.is_empty()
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

    /// Removes a local folder that taking the lock has made, and no table has come to.
    pub(super) async fn remove_if_vacant(&self, root: &Location) -> Result<()> {
        if !root.is_local() || !is_vacant(root).await? {
            return Ok(());
        }
        let remove = async {
            match is_vacant(root).await? {
                true => discard_folder(self.storage(), root).await,
                false => Ok(()),
            }
        };
        let lock = TableLock::of_folder(self.storage(), root)?.impatient();
        // Whoever has the lock has a use for the folder.
        let _ = lock.run(LockMode::Exclusive, |_| remove).await;
        Ok(())
    }

    async fn holds_table(&self, folder: &Location) -> Result<bool> {
        loop {
            let files = SchemaStore::new(self.storage(), folder).folder().list().await?.files;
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

fn database_root(warehouse: &Location, name: &str) -> Result<Location> {
    check_name("database", name)?;
    Ok(warehouse.join(format_args!("{name}{DATABASE_SUFFIX}")))
}

pub(super) fn table_root(warehouse: &Location, name: &TableName) -> Result<Location> {
    Ok(database_root(warehouse, &name.database)?.join(&name.table))
}

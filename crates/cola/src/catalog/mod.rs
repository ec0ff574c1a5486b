//! The catalog: a SQLite database that says which files exist and who needs them.
//!
//! ```text
//! catalog.sqlite   see `schema.sql`
//! catalog.lock     held while the database is being opened
//! files/           <id>.run and <id>.index
//! owners/          one locked file for each open catalog
//! ```

mod database;
mod files;
mod operations;
mod reclaim;
mod saves;
#[cfg(test)]
mod tests;
mod timelines;

use std::collections::HashMap;
use std::fs::{self, File};
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use headwater_base::disk::sync_path;
use headwater_base::{Error, Result};
use parking_lot::Mutex;

use self::database::{Commit, Database, Sql};
pub use self::reclaim::Reclaimed;
pub use self::timelines::{Generation, Publication};
use super::file::{Id, MappedFile, cannot};
use super::pin::Owner;

const DATABASE: &str = "catalog.sqlite";
const OPENING_LOCK: &str = "catalog.lock";
const FILES: &str = "files";
const OWNERS: &str = "owners";

/// A folder of COLA files on a local disk, shared by any number of threads and processes.
///
/// Clones share one connection. A file is pinned while any [`Run`](super::Run),
/// [`Pair`](super::Pair), [`Root`](super::Root) or job leads to it.
///
/// Each call that changes a save or a timeline takes an `operation` id of the caller's choice.
/// Repeating the call with that id changes nothing and returns its first outcome, even after a
/// crash and even if it lost a race. A new attempt therefore needs a new id.
#[derive(Clone, derive_more::Debug)]
#[debug("Catalog({:?})", self.folder())]
pub struct Catalog(Arc<Shared>);

struct Shared {
    options: CatalogBuilder,
    owner: Arc<Owner>,
    database: Mutex<Database>,
    /// Used only inside transactions, so that nobody shares a file whose pin is rolled back.
    mapped: Mutex<HashMap<Id, Weak<MappedFile>>>,
}

/// Options for opening a [`Catalog`]. They apply to that handle and are not stored.
#[derive(Debug, Clone)]
#[must_use]
pub struct CatalogBuilder {
    folder: PathBuf,
    sync: bool,
    keep_generations: u32,
    keep_operations: u32,
}

impl CatalogBuilder {
    /// Whether saves and publications wait for the disk, as they do by default.
    ///
    /// Without that they still survive a killed process. A power loss can then undo them or damage
    /// their files, which is reported as [`Corrupt`](headwater_base::ErrorKind::Corrupt).
    pub fn sync(self, sync: bool) -> Self {
        Self { sync, ..self }
    }

    /// How many generations before the latest of each timeline [`Catalog::reclaim`] keeps. By
    /// default it keeps none.
    pub fn keep_generations(self, keep_generations: u32) -> Self {
        Self { keep_generations, ..self }
    }

    /// How many of the latest operation ids [`Catalog::reclaim`] keeps: 1,024 by default. An older
    /// id counts as new.
    pub fn keep_operations(self, keep_operations: u32) -> Self {
        Self { keep_operations, ..self }
    }

    /// Opens the catalog, and creates it if there is none.
    pub fn open(mut self) -> Result<Catalog> {
        self.folder = std::path::absolute(&self.folder).map_err(cannot("find", &self.folder))?;
        let (files, owners) = (self.folder.join(FILES), self.folder.join(OWNERS));
        for folder in [&files, &owners] {
            fs::create_dir_all(folder).map_err(cannot("create", folder))?;
        }
        // SQLite does not wait its turn when two connections switch a new database to WAL.
        let path = self.folder.join(OPENING_LOCK);
        let lock = File::create(&path).map_err(cannot("create", &path))?;
        lock.lock().map_err(cannot("lock", &path))?;

        let mut database = Database::open(self.folder.join(DATABASE), self.sync)?;
        if database.is_blank()? {
            self.initialize(&mut database)?;
        }
        let owner = database.write(Commit::Lazy, |_| Owner::create(&owners))?;
        let (database, mapped) = (Mutex::new(database), Mutex::default());
        Ok(Catalog(Arc::new(Shared { options: self, owner, database, mapped })))
    }

    fn initialize(&self, database: &mut Database) -> Result<()> {
        // A fresh catalog would take the files of a lost one for garbage.
        if !list(&self.folder.join(FILES))?.is_empty() {
            let detail = "it is missing or empty, although its files are there";
            return Err(Error::corrupt(self.folder.join(DATABASE).display(), detail));
        }
        database.create_schema()?;
        self.folder.ancestors().take(2).try_for_each(|folder| self.sync_folder(folder))
    }

    /// Makes the names in `folder` durable.
    fn sync_folder(&self, folder: &Path) -> Result<()> {
        if self.sync && cfg!(unix) {
            sync_path(folder).map_err(cannot("sync", folder))?;
        }
        Ok(())
    }
}

impl Catalog {
    /// Opens or creates the catalog in `folder` with the default options.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        Self::builder(folder).open()
    }

    /// Starts from the default options.
    pub fn builder(folder: impl AsRef<Path>) -> CatalogBuilder {
        let folder = folder.as_ref().to_owned();
        CatalogBuilder { folder, sync: true, keep_generations: 0, keep_operations: 1024 }
    }

    fn folder(&self) -> &Path {
        &self.0.options.folder
    }

    /// Runs one query, which waits for no other process.
    fn read<T>(&self, query: impl FnOnce(Sql<'_>) -> Result<T>) -> Result<T> {
        query(self.0.database.lock().sql()?)
    }

    /// Runs `change` as one transaction, which also deletes the pins dropped since the last.
    fn write<T>(&self, commit: Commit, change: impl FnOnce(Sql<'_>) -> Result<T>) -> Result<T> {
        let Shared { owner, database, mapped, .. } = &*self.0;
        let mut database = database.lock();
        let released = mem::take(&mut *owner.released.lock());
        if !released.is_empty() {
            mapped.lock().retain(|_, file| file.strong_count() > 0);
        }
        let outcome = database.write(commit, |sql| {
            for serial in &released {
                sql.execute("DELETE FROM pins WHERE owner = ? AND serial = ?", (owner.id, serial))?;
            }
            change(sql)
        });
        outcome.inspect_err(|_| owner.released.lock().extend(released))
    }
}

/// The entries of `folder` that are named by an id. Anything else is not ours.
fn list(folder: &Path) -> Result<Vec<(Id, PathBuf)>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).map_err(cannot("list", folder))? {
        let path = entry.map_err(cannot("list", folder))?.path();
        let id = path.file_stem().and_then(|stem| Id::parse(stem.to_str()?));
        found.extend(id.map(|id| (id, path)));
    }
    Ok(found)
}

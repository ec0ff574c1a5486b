//! Where each table's store lives on this host, and the locks that go with it.
//!
//! ```text
//! <realtime folder>/<id>/write.lock      held to add rows, and by a statement that reads first
//! <realtime folder>/<id>/flush.lock      held to commit sealed rows; taken after the other
//! <realtime folder>/<id>/table           says which table it belongs to
//! <realtime folder>/<id>/<epoch>.store/  the store's own
//! ```

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use headwater_base::{Error, ErrorKind, Result};
use headwater_spec::Snapshot;
use parking_lot::Mutex;

use super::disk::{create_folder, numbered, remove_folder};
use super::lock::{FileGuard, FileLock};
use super::owner::Owner;
use super::waiting::Waiting;
use super::{RealtimeStore, RealtimeStoreFactory, StoreRequest, Summary, label};
use crate::commit::inherited_properties;
use crate::metadata::offsets::flushed_offset;
use crate::read::RowIds;
use crate::storage::Location;
use crate::table::Table;

/// The realtime folder of a local warehouse, unless it is given another.
pub const DEFAULT_FOLDER: &str = ".realtime";

/// The realtime folder of one connection.
#[derive(Debug)]
pub struct RealtimeFolder {
    /// `None` for an object store's warehouse that was not given one.
    folder: Option<PathBuf>,
    factory: Arc<dyn RealtimeStoreFactory>,
    open: Mutex<HashMap<String, Arc<LogFolder>>>,
}

/// One table's part of the realtime folder.
#[derive(Debug)]
pub struct LogFolder {
    pub path: PathBuf,
    factory: Arc<dyn RealtimeStoreFactory>,
    write_lock: FileLock,
    flush_lock: FileLock,
    store: Mutex<Option<Arc<Store>>>,
    /// The folder of the table that it was found to belong to, and whether its label says so.
    table: Mutex<Option<(Location, bool)>>,
    /// The writes that wait for the lock. They belong to the task that will store them.
    pub(super) waiting: Mutex<Weak<Mutex<Vec<Waiting>>>>,
}

/// Where a table's store is.
enum Place {
    Here(Arc<LogFolder>),
    /// On another host, or in a realtime folder that we were not given.
    Elsewhere,
    /// It ought to be here, and the error says why it is not.
    Lost(Error),
}

/// The store of one epoch.
#[derive(Debug)]
pub struct Store {
    pub(super) owner: Owner,
    pub(super) request: StoreRequest,
    pub rows: Arc<dyn RealtimeStore>,
    /// The last snapshot whose buckets were found to take new rows.
    pub(super) checked: Mutex<Option<Arc<Snapshot>>>,
    /// What the last query found an append table's deletes to remove.
    pub(super) deleted: Mutex<Option<Deleted>>,
}

/// What the deletes below an offset remove from one version of a table.
#[derive(Debug, Clone)]
pub(super) struct Deleted {
    pub rows: Arc<RowIds>,
    pub snapshot: Option<Arc<Snapshot>>,
    pub schema_id: i64,
    pub end_offset: i64,
}

/// While it lives, nobody else adds rows to the table's store.
#[derive(Debug)]
pub struct WriteLock {
    pub log: Arc<LogFolder>,
    _guard: FileGuard,
}

impl RealtimeFolder {
    pub fn new(folder: Option<PathBuf>, factory: Arc<dyn RealtimeStoreFactory>) -> Self {
        Self { folder, factory, open: Mutex::default() }
    }

    /// The table's store, if it has one and that is in our realtime folder.
    pub(super) async fn store_of(
        &self,
        table: &Table,
    ) -> Result<Option<(Arc<LogFolder>, Arc<Store>)>> {
        let Some(owner) = Owner::load(table).await? else { return Ok(None) };
        match self.place(table, &owner).await? {
            Place::Here(log) => log.store(table, owner).map(|store| Some((log, store))),
            // Unless the table has been dropped just now.
            Place::Lost(error)
                if table.is_realtime()?
                    && Owner::load(table).await?.is_some_and(|now| now.id == owner.id) =>
            {
                Err(error)
            }
            _ => Ok(None),
        }
    }

    /// The table's log folder, if it has one and that is in our realtime folder.
    pub async fn find(&self, table: &Table) -> Result<Option<Arc<LogFolder>>> {
        let Some(owner) = Owner::load(table).await? else { return Ok(None) };
        Ok(match self.place(table, &owner).await? {
            Place::Here(log) => Some(log),
            _ => None,
        })
    }

    /// Whether the table has a log folder anywhere, or we have a folder to give it one.
    pub async fn can_exist(&self, table: &Table) -> Result<bool> {
        Ok(self.folder.is_some() || Owner::load(table).await?.is_some())
    }

    /// The table's log folder, which the first writer makes. It is an error if that is elsewhere.
    pub async fn claim(&self, table: &Table) -> Result<Arc<LogFolder>> {
        table.check_writable()?;
        let folder = self.folder().map_err(|error| table.context(error))?;
        let mut refused: Option<String> = None;
        loop {
            let stored = Owner::load(table).await?;
            // If its reply was lost, it may have won after all, and be in a later epoch by now.
            if let Some(id) = refused.filter(|id| stored.as_ref().is_none_or(|o| o.id != *id)) {
                remove_folder(&folder.join(id))?;
            }
            if let Some(owner) = stored {
                return match self.place(table, &owner).await? {
                    Place::Here(log) => log.label(table).await.map(|()| log),
                    Place::Lost(error) => Err(error),
                    Place::Elsewhere => Err(table.context(Error::invalid(format!(
                        "it is written through the realtime folder {}, and {} does not have its \
                         log: write it from there. CALL flush('{}', take_over => true) moves it \
                         here, and gives up the rows that were not flushed there",
                        owner.folder,
                        folder.display(),
                        table.name()
                    )))),
                };
            }
            let create = |latest: Table| async move {
                let owner = self.candidate(&latest, 0).await?;
                Ok((!owner.create(&latest).await?).then_some(owner.id))
            };
            refused = table.sharing(create).await?;
        }
    }

    /// Makes the log folder follow a table that has been renamed.
    pub async fn follow(&self, table: &Table) -> Result<()> {
        let Some(log) = self.find(table).await? else { return Ok(()) };
        log.label(table).await
    }

    /// Gives the table a new, empty log folder here, wherever its last one was.
    pub async fn take_over(&self, table: &Table) -> Result<()> {
        /// The last owner may still commit a flush, whose end must lie below all our offsets.
        const GAP: i64 = 1 << 40;
        table.check_writable()?;
        let replace = |latest: Table| async move {
            self.candidate(&latest, GAP).await?.replace(&latest).await
        };
        table.sharing(replace).await
    }

    /// Deletes the log folder of a table that was dropped.
    pub fn remove(&self, log: &LogFolder) -> Result<()> {
        self.open.lock().retain(|_, open| open.path != log.path);
        remove_folder(&log.path)
    }

    /// What each open store holds.
    pub fn summaries(&self) -> Vec<Summary> {
        let logs: Vec<_> = self.open.lock().values().cloned().collect();
        let stores = logs.iter().filter_map(|log| log.store.lock().clone());
        stores.filter_map(|store| Some(store.rows.view().ok()?.summary().clone())).collect()
    }

    fn folder(&self) -> Result<&Path> {
        self.folder.as_deref().ok_or_else(|| {
            Error::invalid(
                "a realtime table on an object store needs a local folder for its log: give one \
                 with --realtime-dir, or the builder's `realtime_dir`",
            )
        })
    }

    async fn place(&self, table: &Table, owner: &Owner) -> Result<Place> {
        let lost = |why: String| {
            let message = format!(
                "{why}, so rows that were never flushed may be missing. CALL flush('{}', \
                 take_over => true) goes on without them",
                table.name()
            );
            Ok(Place::Lost(table.context(Error::new(ErrorKind::Corrupt, message))))
        };
        // An external table's store is in the warehouse that the table belongs to.
        let (root, beside) = (table.root(), folder_beside(table));
        let mut folders = self.folder.iter().chain(&beside).map(|folder| folder.join(&owner.id));
        let Some(log) = folders.find(|path| path.is_dir()).map(|path| self.log(owner, path)) else {
            let is_inside = !owner.is_outside && Path::new(&owner.folder).ends_with(DEFAULT_FOLDER);
            return match beside.filter(|_| is_inside) {
                Some(folder) => {
                    lost(format!("its log {} is gone", folder.join(&owner.id).display()))
                }
                None => Ok(Place::Elsewhere),
            };
        };
        // SQLite would take the parent's locks on the store's catalog for its own.
        if log.write_lock.is_inherited {
            return Err(table.context(Error::unsupported(
                "its realtime log was open when this process was forked: close the connection \
                 before the fork, or spawn the process instead",
            )));
        }
        if log.table.lock().as_ref().is_none_or(|known| known.0 != *root) {
            if let Some(original) = label::other_table(table, &log.path, &owner.id).await? {
                // It fails if the other is this very table, renamed since it was opened.
                table.latest().await?;
                return lost(format!("it is a copy of {original}, whose log it does not share"));
            }
            *log.table.lock() = Some((root.clone(), false));
        }
        Ok(Place::Here(log))
    }

    fn log(&self, owner: &Owner, folder: PathBuf) -> Arc<LogFolder> {
        let new = || LogFolder {
            write_lock: FileLock::new(folder.join("write.lock")),
            flush_lock: FileLock::new(folder.join("flush.lock")),
            path: folder,
            factory: Arc::clone(&self.factory),
            store: Mutex::default(),
            table: Mutex::default(),
            waiting: Mutex::default(),
        };
        Arc::clone(self.open.lock().entry(owner.id.clone()).or_insert_with(|| new().into()))
    }

    /// An owner that has its folder here, but is not the table's yet.
    async fn candidate(&self, table: &Table, gap: i64) -> Result<Owner> {
        let flushed = flushed_offset(&inherited_properties(table).await?)?;
        let earlier = Owner::load(table).await?.map_or(0, |owner| owner.first_offset);
        let first_offset = flushed.max(earlier).saturating_add(gap);
        let folder = self.folder()?;
        let is_outside = folder_beside(table).is_none_or(|beside| beside != folder);
        let owner = Owner::new(table, folder.display().to_string(), is_outside, first_offset);
        let log = folder.join(&owner.id);
        create_folder(&log.join(store_name(0)))?;
        label::write(table, &log).await.map(|()| owner)
    }
}

/// The realtime folder of the warehouse that a table on a local disk is in.
fn folder_beside(table: &Table) -> Option<PathBuf> {
    table.root().parent().parent().join(DEFAULT_FOLDER).local_path().map(Path::to_owned)
}

fn store_name(epoch: u64) -> String {
    format!("{epoch}.store")
}

impl LogFolder {
    /// Notes where the table is now.
    async fn label(&self, table: &Table) -> Result<()> {
        if !self.table.lock().as_ref().is_some_and(|known| known.0 == *table.root() && known.1) {
            label::write(table, &self.path).await?;
            *self.table.lock() = Some((table.root().clone(), true));
        }
        Ok(())
    }

    pub async fn lock(self: &Arc<Self>) -> Result<WriteLock> {
        Ok(WriteLock { _guard: self.write_lock.lock().await?, log: Arc::clone(self) })
    }

    pub(super) fn try_lock(self: &Arc<Self>) -> Option<WriteLock> {
        Some(WriteLock { _guard: self.write_lock.try_lock()?, log: Arc::clone(self) })
    }

    /// Whoever holds this must not wait for the write lock.
    pub async fn lock_flushes(&self) -> Result<FileGuard> {
        self.flush_lock.lock().await
    }

    /// Replaces a store whose rows are all flushed by one in the table's present schema. The caller
    /// holds both locks.
    pub async fn restart(&self, table: &Table, old: &Store, first_offset: i64) -> Result<()> {
        let owner = old.owner.successor(table, first_offset);
        create_folder(&self.path.join(store_name(owner.epoch)))?;
        owner.replace(table).await?;
        let epochs = numbered(&self.path, "store")?.into_iter().map(|epoch| epoch as u64);
        epochs
            .filter(|epoch| *epoch < owner.epoch)
            .try_for_each(|epoch| remove_folder(&self.path.join(store_name(epoch))))
    }

    fn store(&self, table: &Table, owner: Owner) -> Result<Arc<Store>> {
        let mut open = self.store.lock();
        if let Some(store) = open.as_ref().filter(|store| store.owner.epoch >= owner.epoch) {
            return Ok(Arc::clone(store));
        }
        let folder = self.path.join(store_name(owner.epoch));
        let pool = &table.compute().runtime().memory_pool;
        let mut request = StoreRequest::new(&owner.schema, folder, pool)?;
        request.is_read_only = table.storage().is_read_only();
        let rows = self.factory.open(request.clone())?;
        let (checked, deleted) = Default::default();
        Ok(Arc::clone(open.insert(Arc::new(Store { owner, request, rows, checked, deleted }))))
    }
}

impl Store {
    pub fn folder(&self) -> &Path {
        self.request.folder()
    }

    /// Whether its rows are in the table's present schema.
    pub fn suits(&self, table: &Table) -> bool {
        let (stored, present) = (&self.owner.schema, table.schema());
        stored.id == present.id && stored.fields == present.fields
    }
}

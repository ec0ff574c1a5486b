//! [`Warehouse`]: what all sessions on one warehouse share.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use headwater_base::{Error, Result};

use crate::catalog::{Access, Catalog, FileSystemCatalog, RestrictedCatalog, TableName};
use crate::commit::{CommitMessage, SentMessage};
use crate::maintenance::MaintenanceService;
use crate::realtime::{DEFAULT_FOLDER, RealtimeFolder, RealtimeStoreFactory};
use crate::storage::Location;
use crate::table::{Metrics, Place, Resources, Table};
use crate::waiting_inserts::WaitingInserts;

/// The catalog, the caches and memory, the realtime stores and maintenance. Clones share them all.
#[derive(Debug, Clone)]
pub struct Warehouse {
    pub root: Location,
    /// As its user finds it.
    pub catalog: Arc<dyn Catalog>,
    /// Cleanup must see every table that may share a file.
    whole_catalog: Arc<dyn Catalog>,
    pub resources: Resources,
    pub realtime: Arc<RealtimeFolder>,
    pub maintenance: Arc<MaintenanceService>,
    pub(crate) inserts: Arc<WaitingInserts>,
}

impl Warehouse {
    /// Without a `realtime_dir`, realtime stores are kept in the warehouse if that is on a disk.
    pub fn open(
        root: Location,
        resources: Resources,
        realtime_dir: Option<PathBuf>,
        stores: Arc<dyn RealtimeStoreFactory>,
    ) -> Self {
        let inside = || root.join(DEFAULT_FOLDER).local_path().map(PathBuf::from);
        let realtime = Arc::new(RealtimeFolder::new(realtime_dir.or_else(inside), stores));
        let maintenance = Arc::new(MaintenanceService::new(Arc::clone(&realtime)));
        let catalog = folder_catalog(&resources, root.clone());
        let (whole_catalog, inserts) = (Arc::clone(&catalog), Arc::default());
        Self { root, catalog, whole_catalog, resources, realtime, maintenance, inserts }
    }

    /// The same warehouse for a user who may do only this.
    pub fn for_user(&self, name: &str, access: Access) -> Self {
        let (whole, access) = (Arc::clone(&self.whole_catalog), Arc::new(access));
        let catalog = Arc::new(RestrictedCatalog { whole, access: Arc::clone(&access) });
        let resources =
            Resources { user: Some(name.into()), access: Some(access), ..self.resources.clone() };
        Self { catalog, resources, ..self.clone() }
    }

    /// The place of a table of its catalog.
    pub fn place(&self, name: TableName, root: Location) -> Place {
        Place::new(&self.resources, &self.whole_catalog, name, root)
    }

    /// The latest version of a table, if there is one of this name.
    pub async fn find(&self, name: &TableName) -> Result<Option<Table>> {
        let root = self.catalog.locate(name).await?;
        Table::load(self.place(name.clone(), root).into()).await
    }

    /// The same for a table in any folder, which our catalog knows nothing of.
    pub async fn find_external(&self, name: TableName, root: Location) -> Result<Option<Table>> {
        let catalog = folder_catalog(&self.resources, root.parent().parent());
        Table::load(Place::new(&self.resources, &catalog, name, root).into()).await
    }

    /// The message of which [`CommitMessage::into_bytes`] made these bytes.
    pub async fn receive(&self, bytes: &[u8]) -> Result<CommitMessage> {
        let sent = SentMessage::decode(bytes)?;
        let name = sent.table_name()?;
        sent.receive(&self.find(&name).await?.ok_or_else(|| Error::no_such_table(name))?).await
    }

    pub fn metrics(&self) -> Metrics {
        let age = |oldest| self.resources.storage.now_millis().saturating_sub(oldest).max(0) as u64;
        let stores = self.realtime.summaries();
        let oldest = stores.iter().filter_map(|store| store.oldest_millis).min();
        let oldest_unflushed = oldest.map(age).map(Duration::from_millis);
        let unflushed_rows = stores.iter().map(|store| store.rows).sum();
        let tables_behind = self.maintenance.tables_behind() as u64;
        Metrics { oldest_unflushed, unflushed_rows, tables_behind, ..self.resources.metrics.read() }
    }
}

fn folder_catalog(resources: &Resources, root: Location) -> Arc<dyn Catalog> {
    Arc::new(FileSystemCatalog { storage: Arc::clone(&resources.storage), root })
}

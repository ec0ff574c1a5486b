//! The warehouse as one session sees it.
//!
//! Beside its Paimon tables and views, a database has session tables, which last as long as the
//! session: temporary tables and views, external tables and whatever the application registers.

use std::collections::{HashMap, HashSet};
use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use async_trait::async_trait;
use datafusion::catalog::{CatalogProvider, MemorySchemaProvider, SchemaProvider, TableProvider};
use datafusion::common::TableReference;
use datafusion::logical_expr::TableType;
use headwater_base::{Error, Result};
use headwater_core::catalog::{DEFAULT_DATABASE, TableName};
use headwater_core::table::Table;
use headwater_core::warehouse::Warehouse;
use headwater_spec::ViewSchema;
use parking_lot::Mutex;

use super::creations::Creations;
use super::system::SystemTable;
use super::time_travel::{split_version, travel};
use super::versions::{Loaded, Versions};
use super::{Definition, PaimonTable};
use crate::exec::OpenTransaction;

/// The name under which the warehouse is registered, as in `paimon.default.orders`.
pub const CATALOG_NAME: &str = "paimon";

/// What only the SQL layer can do for the catalog.
#[async_trait]
pub trait Definitions: Debug + Send + Sync {
    async fn open_view(
        &self,
        catalog: &SessionCatalog,
        name: &TableName,
        view: ViewSchema,
    ) -> Result<Arc<dyn TableProvider>>;

    async fn define(&self, catalog: &SessionCatalog, definition: Definition) -> Result<()>;
}

#[derive(Debug, Clone)]
pub struct SessionCatalog {
    pub warehouse: Warehouse,
    pub(super) versions: Arc<Versions>,
    pub creations: Arc<Creations>,
    pub(super) session_tables: Arc<Mutex<HashMap<String, Arc<dyn SchemaProvider>>>>,
    /// The warehouse's databases that it has seen.
    pub(super) databases: Arc<Mutex<HashSet<String>>>,
    definitions: Arc<dyn Definitions>,
    /// How often the session has done something after which a statement may mean something else.
    meanings: Arc<AtomicU64>,
}

/// How names are looked up while a write, or the query of a view, is planned.
#[derive(Debug, Default)]
pub struct Lookups {
    /// The views that are being planned, outermost first.
    pub views: Vec<TableName>,
    /// A stored view means the same in every session, so it sees none of a session's own tables.
    pub is_stored: bool,
    pub found_session_table: AtomicBool,
    /// By database and name, so that planning a statement in parts loads each table once.
    pub found: Mutex<HashMap<(String, String), Arc<dyn TableProvider>>>,
}

tokio::task_local!(static LOOKUPS: Arc<Lookups>);

impl Lookups {
    pub async fn during<T>(self: &Arc<Self>, planning: impl Future<Output = T>) -> T {
        LOOKUPS.scope(Arc::clone(self), planning).await
    }

    pub fn present() -> Arc<Self> {
        LOOKUPS.try_with(Arc::clone).unwrap_or_default()
    }
}

impl SessionCatalog {
    pub fn new(warehouse: Warehouse, definitions: Arc<dyn Definitions>) -> Self {
        let versions = Arc::new(Versions::new(Arc::clone(&warehouse.realtime)));
        let databases = Arc::new(HashSet::from([DEFAULT_DATABASE.to_owned()]).into());
        let (creations, session_tables, meanings) = Default::default();
        Self { warehouse, versions, creations, session_tables, databases, definitions, meanings }
    }

    /// A plan that was kept holds for as long as this stays the same, and its table's schema does.
    pub fn meanings(&self) -> u64 {
        self.meanings.load(Ordering::Relaxed)
    }

    pub fn note_new_meanings(&self) {
        self.meanings.fetch_add(1, Ordering::Relaxed);
    }

    pub async fn define(&self, definition: Definition) -> Result<()> {
        self.definitions.define(self, definition).await
    }

    pub fn transaction(&self) -> Option<Arc<OpenTransaction>> {
        self.versions.transaction.lock().clone()
    }

    /// Returns the one that was open.
    pub fn set_transaction(&self, open: Option<OpenTransaction>) -> Option<Arc<OpenTransaction>> {
        std::mem::replace(&mut self.versions.transaction.lock(), open.map(Arc::new))
    }

    /// The warehouse of its temporary tables, which is made for the first.
    pub fn temporary(&self) -> Result<Warehouse> {
        self.versions.temporary(&self.warehouse)
    }

    pub fn is_temporary(&self, table: &Arc<dyn TableProvider>) -> bool {
        table
            .downcast_ref::<PaimonTable>()
            .is_some_and(|own| self.versions.is_temporary(own.table()))
    }

    /// Adds a session table, and returns the one that had its name.
    pub fn register(
        &self,
        database: &str,
        name: String,
        table: Arc<dyn TableProvider>,
    ) -> Result<Option<Arc<dyn TableProvider>>> {
        self.note_new_meanings();
        let (mut databases, empty) = (self.session_tables.lock(), MemorySchemaProvider::new());
        Ok(databases
            .entry(database.to_owned())
            .or_insert(Arc::new(empty))
            .register_table(name, table)?)
    }

    /// Forgets a database that was dropped, with its session tables.
    pub fn forget(&self, database: &str) {
        if database != DEFAULT_DATABASE {
            self.databases.lock().remove(database);
            self.session_tables.lock().remove(database);
        }
    }

    /// Whether the warehouse has a table or a view of this name, as far as the session can see.
    pub async fn stored_type(&self, name: &TableName) -> Result<Option<TableType>> {
        let catalog = &self.warehouse.catalog;
        let created = self.transaction().and_then(|open| open.created());
        if created.is_some_and(|table| table.name() == name) {
            return Ok(Some(TableType::Base));
        }
        Ok(match futures::try_join!(catalog.has_table(name), catalog.view(name))? {
            (true, _) => Some(TableType::Base),
            (false, view) => view.map(|_| TableType::View),
        })
    }

    /// A provider of the latest version of a table, wherever that is.
    pub fn provider_of(&self, table: Table) -> Arc<dyn TableProvider> {
        Arc::new(self.latest_of(table))
    }

    pub fn latest_of(&self, table: Table) -> PaimonTable {
        PaimonTable::latest(table, Loaded::LONG_AGO, &self.versions)
    }

    /// Keeps the names of an application's own catalog working now that ours is the default.
    pub fn adopt(&self, catalog: &dyn CatalogProvider, default_schema: &str) {
        let mut adopted = self.session_tables.lock();
        let names = catalog.schema_names();
        adopted.extend(names.iter().filter_map(|name| Some((name.clone(), catalog.schema(name)?))));
        adopted.extend(catalog.schema(default_schema).map(|own| (DEFAULT_DATABASE.into(), own)));
    }

    /// A database's views and external tables, if it has ever had any.
    pub fn session_tables(&self, database: &str) -> Option<Arc<dyn SchemaProvider>> {
        self.session_tables.lock().get(database).cloned()
    }

    /// The same, if one of them has this name.
    pub fn session_tables_with(
        &self,
        database: &str,
        name: &str,
    ) -> Option<Arc<dyn SchemaProvider>> {
        self.session_tables(database).filter(|tables| tables.table_exist(name))
    }

    /// The latest version of a Paimon table, in the warehouse or external. `name` may have a branch.
    pub async fn find(&self, database: &str, name: &str) -> Result<Option<Table>> {
        let name = TableName::new(database, name)?;
        let Some(registered) = self.session_table(database, &name.table).await? else {
            return self.warehouse.find(&name).await;
        };
        match registered.downcast_ref::<PaimonTable>() {
            Some(own) if self.versions.is_temporary(own.table()) => {
                self.temporary()?.find(&name).await
            }
            Some(external) => {
                self.warehouse.find_external(name, external.table().root().clone()).await
            }
            None => Err(Error::invalid(format!("{name} is not a Paimon table"))),
        }
    }

    /// Like [`Self::find`], for a table that must exist.
    pub async fn require(&self, database: &str, name: &str) -> Result<Table> {
        match self.find(database, name).await? {
            Some(table) => Ok(table),
            None => Err(self.absence_of(database, name).await?),
        }
    }

    async fn absence_of(&self, database: &str, name: &str) -> Result<Error> {
        Ok(match self.warehouse.catalog.view(&TableName::new(database, name)?).await? {
            Some(_) => Error::invalid(format!("{database}.{name} is a view, not a Paimon table")),
            None => Error::no_such_table(format_args!("{database}.{name}")),
        })
    }

    /// The database and the table that a name stands for, where `database` is the current one.
    pub fn resolve(database: &str, name: &TableReference) -> Result<(String, String)> {
        if let Some(other) = name.catalog().filter(|catalog| *catalog != CATALOG_NAME) {
            return Err(Error::invalid(format!(
                "Paimon tables are in the catalog '{CATALOG_NAME}', not '{other}'"
            )));
        }
        Ok((name.schema().unwrap_or(database).to_owned(), name.table().to_owned()))
    }

    /// The latest version of the table that text such as `t`, `db.t` or `db."T"` names. A name
    /// that exists as it is written is taken before one that is folded to lower case.
    pub async fn find_named(&self, current_database: &str, text: &str) -> Result<Option<Table>> {
        let (database, name) = text.split_once('.').unwrap_or((current_database, text));
        if let Some(table) = self.find(database, name).await? {
            return Ok(Some(table));
        }
        let (database, name) = Self::resolve(current_database, &TableReference::parse_str(text))?;
        self.find(&database, &name).await
    }

    /// Like [`Self::find_named`], for a table that must exist.
    pub async fn table_named(&self, current_database: &str, text: &str) -> Result<Table> {
        if let Some(table) = self.find_named(current_database, text).await? {
            return Ok(table);
        }
        let (database, name) = Self::resolve(current_database, &TableReference::parse_str(text))?;
        Err(self.absence_of(&database, &name).await?)
    }

    pub(super) async fn session_table(
        &self,
        database: &str,
        name: &str,
    ) -> Result<Option<Arc<dyn TableProvider>>> {
        // An adopted schema would read a path with DataFusion's readers, before ours are asked.
        let is_path = || name.contains(['.', '/']) || std::path::Path::new(name).is_dir();
        let tables = self.session_tables(database).filter(|t| !is_path() || t.table_exist(name));
        let lookups = Lookups::present();
        let Some(tables) = tables.filter(|_| !lookups.is_stored) else { return Ok(None) };
        let found = tables.table(name).await?;
        lookups.found_session_table.fetch_or(found.is_some(), Ordering::Relaxed);
        Ok(found)
    }

    /// Like [`Self::find`], but a transaction finds the table that it has read or created.
    pub async fn find_visible(&self, database: &str, name: &str) -> Result<Option<Table>> {
        if let Some(open) = self.transaction() {
            let wanted = TableName::new(database, name)?;
            let registered = self.session_table(database, &wanted.table).await?;
            let root = match registered.as_ref().map(|table| table.downcast_ref::<PaimonTable>()) {
                Some(own) => own.map(|own| own.table().root().clone()),
                None => Some(self.warehouse.catalog.locate(&wanted).await?),
            };
            let is_it = |table: &Table| {
                Some(table.root()) == root.as_ref() && table.name().branch == wanted.branch
            };
            if let Some(used) = open.find(is_it) {
                return Ok(Some(used.base.table.clone()));
            }
        }
        self.find(database, name).await
    }

    pub(super) async fn provider(
        &self,
        database: &str,
        name: &str,
    ) -> Result<Option<Arc<dyn TableProvider>>> {
        let (lookups, key) = (Lookups::present(), (database.to_owned(), name.to_owned()));
        if let Some(known) = lookups.found.lock().get(&key) {
            return Ok(Some(Arc::clone(known)));
        }
        let loaded = self.load(database, name).await?;
        lookups.found.lock().extend(loaded.clone().map(|table| (key, table)));
        Ok(loaded)
    }

    async fn load(&self, database: &str, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        if let (name, Some(version)) = split_version(name) {
            let (name, system) = SystemTable::split_name(name)?;
            let table = travel(&self.require(database, name).await?, version).await?;
            return Ok(Some(match system {
                Some(system) => system.of(table, &self.warehouse.realtime, false),
                None => Arc::new(PaimonTable::fixed(table)),
            }));
        }
        let registered = self.session_table(database, name).await?;
        if registered.as_ref().is_some_and(|table| !table.is::<PaimonTable>()) {
            return Ok(registered);
        }
        let (name, system) = SystemTable::split_name(name)?;
        // DataFusion also asks for file names and table functions, which are none of ours.
        let Ok(stored) = TableName::new(database, name) else { return Ok(None) };
        let loaded = Loaded::now(&self.warehouse.resources.storage);
        let Some(table) = self.find_visible(database, name).await? else {
            let is_plain = system.is_none() && stored.table == name;
            let view = if is_plain { self.warehouse.catalog.view(&stored).await? } else { None };
            let Some(view) = view else { return Ok(None) };
            return self.definitions.open_view(self, &stored, view).await.map(Some);
        };
        Ok(Some(match system {
            Some(system) => system.of(table, &self.warehouse.realtime, true),
            None => Arc::new(PaimonTable::latest(table, loaded, &self.versions)),
        }))
    }
}

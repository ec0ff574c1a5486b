//! The warehouse as one session's `CatalogProvider`, and each database as a `SchemaProvider`.
//!
//! Beside its Paimon tables, a database has session tables, which last as long as the session:
//! views, external tables and whatever the application registers.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use datafusion::arrow::datatypes::Schema;
use datafusion::catalog::{CatalogProvider, MemorySchemaProvider, SchemaProvider, TableProvider};
use datafusion::common::{Result as DataFusionResult, TableReference};
use datafusion::datasource::MemTable;
use datafusion::datasource::memory::PartitionData;
use datafusion::logical_expr::TableType;
use futures::future;
use headwater_base::{Error, Result};
use headwater_core::catalog::{DEFAULT_DATABASE, TableName};
use headwater_core::table::Table;
use headwater_core::warehouse::Warehouse;
use itertools::Itertools;
use parking_lot::Mutex;

use super::PaimonTable;
use super::blocking::block_on;
use super::computed::computed;
use super::system::SystemTable;
use super::time_travel::{split_version, travel};
use super::versions::{Loaded, Versions};

/// The name under which the warehouse is registered, as in `paimon.default.orders`.
pub const CATALOG_NAME: &str = "paimon";

#[derive(Debug, Clone)]
pub struct SessionCatalog {
    pub warehouse: Warehouse,
    pub(super) versions: Arc<Versions>,
    session_tables: Arc<Mutex<HashMap<String, Arc<dyn SchemaProvider>>>>,
}

impl SessionCatalog {
    pub fn new(warehouse: Warehouse) -> Self {
        let versions = Arc::new(Versions::new(Arc::clone(&warehouse.realtime)));
        Self { warehouse, versions, session_tables: Arc::default() }
    }

    /// A provider of the latest version of a table, wherever that is.
    pub fn provider_of(&self, table: Table) -> Arc<dyn TableProvider> {
        Arc::new(PaimonTable::latest(table, Loaded::LONG_AGO, &self.versions))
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
            Some(external) => {
                self.warehouse.find_external(name, external.table().root().clone()).await
            }
            None => Err(Error::invalid(format!("{name} is not a Paimon table"))),
        }
    }

    /// Like [`Self::find`], for a table that must exist.
    pub async fn require(&self, database: &str, name: &str) -> Result<Table> {
        let missing = || Error::no_such_table(format_args!("{database}.{name}"));
        self.find(database, name).await?.ok_or_else(missing)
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
        Err(Error::no_such_table(format_args!("{database}.{name}")))
    }

    async fn session_table(
        &self,
        database: &str,
        name: &str,
    ) -> Result<Option<Arc<dyn TableProvider>>> {
        // An adopted schema would read a path with DataFusion's readers, before ours are asked.
        let is_path = || name.contains(['.', '/']) || std::path::Path::new(name).is_dir();
        match self.session_tables(database).filter(|tables| !is_path() || tables.table_exist(name))
        {
            Some(tables) => Ok(tables.table(name).await?),
            None => Ok(None),
        }
    }

    async fn provider(&self, database: &str, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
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
        if TableName::new(database, name).is_err() {
            return Ok(None);
        }
        let loaded = Loaded::now(&self.warehouse.resources.storage);
        let Some(table) = self.find(database, name).await? else { return Ok(None) };
        Ok(Some(match system {
            Some(system) => system.of(table, &self.warehouse.realtime, true),
            None => Arc::new(PaimonTable::latest(table, loaded, &self.versions)),
        }))
    }
}

/// These listings have no way to fail, so a failure is logged and lists nothing.
fn listed<T: Default + Send + 'static>(
    listing: impl Future<Output = Result<T>> + Send + 'static,
) -> T {
    block_on(listing).inspect_err(|error| tracing::warn!("{error}")).unwrap_or_default()
}

impl CatalogProvider for SessionCatalog {
    fn schema_names(&self) -> Vec<String> {
        let catalog = Arc::clone(&self.warehouse.catalog);
        let stored = listed(async move { catalog.databases().await });
        stored.into_iter().chain(self.session_tables.lock().keys().cloned()).unique().collect()
    }

    /// Whether the database exists shows when a table is looked for in it.
    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        let (session, name) = (self.clone(), name.to_owned());
        Some(Arc::new(Database { session, name, is_being_listed: AtomicBool::new(false) }))
    }

    fn register_schema(
        &self,
        name: &str,
        schema: Arc<dyn SchemaProvider>,
    ) -> DataFusionResult<Option<Arc<dyn SchemaProvider>>> {
        Ok(self.session_tables.lock().insert(name.to_owned(), schema))
    }
}

#[derive(Debug)]
struct Database {
    session: SessionCatalog,
    name: String,
    /// `information_schema` asks for the names and then opens every table. One that cannot be
    /// opened must not hide the others.
    is_being_listed: AtomicBool,
}

impl Database {
    fn has_stored(&self, table: &str) -> bool {
        let catalog = Arc::clone(&self.session.warehouse.catalog);
        TableName::new(&self.name, table)
            .is_ok_and(|name| listed(async move { catalog.has_table(&name).await }))
    }
}

#[async_trait]
impl SchemaProvider for Database {
    fn table_names(&self) -> Vec<String> {
        self.is_being_listed.store(true, Ordering::Relaxed);
        let (catalog, database) = (Arc::clone(&self.session.warehouse.catalog), self.name.clone());
        let stored = listed(async move { catalog.tables(&database).await });
        let registered = self.session.session_tables(&self.name).map(|tables| tables.table_names());
        stored.into_iter().chain(registered.into_iter().flatten()).unique().collect()
    }

    async fn table(&self, name: &str) -> DataFusionResult<Option<Arc<dyn TableProvider>>> {
        match self.session.provider(&self.name, name).await {
            Err(error) if self.is_being_listed.load(Ordering::Relaxed) => {
                // It has no columns, and a scan gives the reason.
                let fail = move |_| future::err(error.clone());
                Ok(Some(computed(Schema::empty().into(), TableType::Base, fail)))
            }
            found => Ok(found?),
        }
    }

    /// It is asked only of listed tables, and one that cannot be opened should still be listed.
    async fn table_type(&self, name: &str) -> DataFusionResult<Option<TableType>> {
        let registered = self.session.session_table(&self.name, name).await?;
        Ok(Some(registered.map_or(TableType::Base, |table| table.table_type())))
    }

    fn table_exist(&self, name: &str) -> bool {
        self.session.session_tables_with(&self.name, name).is_some() || self.has_stored(name)
    }

    fn register_table(
        &self,
        name: String,
        table: Arc<dyn TableProvider>,
    ) -> DataFusionResult<Option<Arc<dyn TableProvider>>> {
        // What a plain context makes of `CREATE TABLE t (…)`: its rows would vanish with the process.
        let is_empty = |rows: &PartitionData| rows.try_read().is_ok_and(|rows| rows.is_empty());
        if table.downcast_ref::<MemTable>().is_some_and(|all| all.batches.iter().all(is_empty)) {
            let hint =
                "DataFusion would keep it in memory only: run CREATE TABLE through Headwater::sql";
            return Err(Error::invalid(format!("cannot create table {name}, since {hint}")).into());
        }
        if self.has_stored(&name) {
            return Err(Error::table_exists(format_args!("{}.{name}", self.name)).into());
        }
        let mut databases = self.session.session_tables.lock();
        let empty = || Arc::new(MemorySchemaProvider::new()) as _;
        databases.entry(self.name.clone()).or_insert_with(empty).register_table(name, table)
    }

    fn deregister_table(&self, name: &str) -> DataFusionResult<Option<Arc<dyn TableProvider>>> {
        match self.session.session_tables_with(&self.name, name) {
            Some(tables) => tables.deregister_table(name),
            None if self.has_stored(name) => Err(Error::invalid(format!(
                "{name} is a Paimon table: run DROP TABLE through Headwater::sql"
            ))
            .into()),
            None => Ok(None),
        }
    }
}

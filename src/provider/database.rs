//! The warehouse as DataFusion's `CatalogProvider`, and each database as a `SchemaProvider`.
//!
//! A plain context runs its DDL through these, which hand it on as a [`Definition`].

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::Schema;
use datafusion::catalog::{CatalogProvider, MemorySchemaProvider, SchemaProvider, TableProvider};
use datafusion::common::{Result as DataFusionResult, TableReference};
use datafusion::datasource::{MemTable, ViewTable};
use datafusion::logical_expr::TableType;
use futures::future;
use headwater_base::{Error, Result};
use headwater_core::catalog::TableName;
use itertools::Itertools;
use parking_lot::Mutex;

use super::blocking::block_on;
use super::computed::computed;
use super::creations::Question;
use super::{Definition, PaimonTable, SessionCatalog};

/// These listings have no way to fail, so a failure is logged and lists nothing.
fn listed<T: Default + Send + 'static>(
    listing: impl Future<Output = Result<T>> + Send + 'static,
) -> T {
    block_on(listing).inspect_err(|error| tracing::warn!("{error}")).unwrap_or_default()
}

impl SessionCatalog {
    fn define_now(&self, definition: Definition) -> Result<()> {
        let catalog = self.clone();
        block_on(async move { catalog.define(definition).await })
    }

    /// One that was there once is taken to be there still, so that no query waits for a listing.
    fn has_database(&self, name: &str) -> bool {
        if self.databases.lock().contains(name) || self.session_tables(name).is_some() {
            return true;
        }
        let (catalog, wanted) = (Arc::clone(&self.warehouse.catalog), name.to_owned());
        match block_on(async move { catalog.has_database(&wanted).await }) {
            Ok(true) => {
                self.databases.lock().insert(name.to_owned());
                true
            }
            Ok(false) => false,
            // Looking for a table in it will tell why.
            Err(_) => true,
        }
    }
}

impl CatalogProvider for SessionCatalog {
    fn schema_names(&self) -> Vec<String> {
        let catalog = Arc::clone(&self.warehouse.catalog);
        let stored = listed(async move { catalog.databases().await });
        self.databases.lock().extend(stored.iter().cloned());
        stored.into_iter().chain(self.session_tables.lock().keys().cloned()).unique().collect()
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        let (session, (views, opened)) = (self.clone(), Default::default());
        self.has_database(name)
            .then(|| Arc::new(Database { session, name: name.into(), views, opened }) as _)
    }

    fn register_schema(
        &self,
        name: &str,
        schema: Arc<dyn SchemaProvider>,
    ) -> DataFusionResult<Option<Arc<dyn SchemaProvider>>> {
        // What `CREATE SCHEMA` makes: it is empty, and nobody else can fill it.
        let is_new = schema.is::<MemorySchemaProvider>()
            && Arc::strong_count(&schema) == 1
            && schema.table_names().is_empty();
        if is_new && !self.has_database(name) && !self.warehouse.resources.storage.is_read_only() {
            self.define_now(Definition::CreateDatabase(name.to_owned()))?;
            return Ok(None);
        }
        Ok(self.session_tables.lock().insert(name.to_owned(), schema))
    }

    fn deregister_schema(
        &self,
        name: &str,
        cascade: bool,
    ) -> DataFusionResult<Option<Arc<dyn SchemaProvider>>> {
        let Some(database) = self.schema(name) else { return Ok(None) };
        self.define_now(Definition::DropDatabase { name: name.to_owned(), cascade })?;
        Ok(Some(database))
    }
}

/// DataFusion asks for another each time that it resolves a name.
#[derive(Debug)]
struct Database {
    session: SessionCatalog,
    name: String,
    /// The stored ones, once `information_schema` has asked for the names. It then opens every
    /// table, and one that cannot be opened must not hide the others.
    views: Mutex<Option<Vec<String>>>,
    /// The last table that was asked for. Only a `DROP` statement opens one before it drops it.
    opened: Mutex<Option<(String, TableType)>>,
}

impl Database {
    /// Whether the warehouse has a table or a view of this name.
    fn stored_type(&self, table: &str) -> Option<TableType> {
        let (session, name) = (self.session.clone(), TableName::new(&self.name, table).ok()?);
        listed(async move { session.stored_type(&name).await })
    }

    fn reference(&self, table: &str) -> TableReference {
        TableReference::partial(self.name.as_str(), table)
    }
}

#[async_trait]
impl SchemaProvider for Database {
    fn table_names(&self) -> Vec<String> {
        let (catalog, database) = (Arc::clone(&self.session.warehouse.catalog), self.name.clone());
        let (tables, views) = listed(async move {
            futures::try_join!(catalog.tables(&database), catalog.views(&database))
        });
        *self.views.lock() = Some(views.clone());
        let created = self.session.transaction().and_then(|open| open.created());
        let created = created.filter(|table| table.name().database == self.name);
        let stored = tables.into_iter().chain(views).chain(created.map(|t| t.name().table.clone()));
        let registered = self.session.session_tables(&self.name).map(|tables| tables.table_names());
        stored.chain(registered.into_iter().flatten()).unique().collect()
    }

    async fn table(&self, name: &str) -> DataFusionResult<Option<Arc<dyn TableProvider>>> {
        self.session.creations.note(Question::Open, &self.name, name);
        match self.session.provider(&self.name, name).await {
            Err(error) if self.views.lock().is_some() => {
                // It has no columns, and a scan gives the reason.
                let fail = move |_| future::err(error.clone());
                Ok(Some(computed(Schema::empty().into(), TableType::Base, fail)))
            }
            found => {
                let found = found?;
                *self.opened.lock() = found.as_ref().map(|t| (name.to_owned(), t.table_type()));
                Ok(found)
            }
        }
    }

    /// It is asked only of listed tables, and one that cannot be opened should still be listed.
    async fn table_type(&self, name: &str) -> DataFusionResult<Option<TableType>> {
        let is_view = self.views.lock().iter().flatten().any(|view| view == name);
        let stored = if is_view { TableType::View } else { TableType::Base };
        let registered = self.session.session_table(&self.name, name).await?;
        Ok(Some(registered.map_or(stored, |table| table.table_type())))
    }

    fn table_exist(&self, name: &str) -> bool {
        self.session.creations.note(Question::Exists, &self.name, name);
        self.session.session_tables_with(&self.name, name).is_some()
            || self.stored_type(name).is_some()
    }

    fn register_table(
        &self,
        name: String,
        table: Arc<dyn TableProvider>,
    ) -> DataFusionResult<Option<Arc<dyn TableProvider>>> {
        let session = &self.session;
        session.creations.forget_questions();
        if table.is::<MemTable>()
            && let Some(replaces) = session.creations.take(&self.name, &name, &table.schema())
        {
            let name = self.reference(&name);
            session.define_now(Definition::Table { name, rows: table, replaces })?;
            return Ok(None);
        }
        if let Some(view) = table.downcast_ref::<ViewTable>()
            && let Some(statement) = view.definition().filter(|sql| creates_view(sql, &name))
        {
            session.define_now(Definition::View(statement.clone()))?;
            return Ok(None);
        }
        // `CREATE EXTERNAL TABLE` has made it in the warehouse.
        let is_in_place = |made: &PaimonTable| {
            let (own, root) = (made.table().name(), made.table().root());
            (&own.database, &own.table) == (&self.name, &name)
                && root.is_within(&session.warehouse.root)
                && root.name() == name
                && root.parent().name().strip_suffix(".db") == Some(&self.name)
        };
        if table.downcast_ref().is_some_and(is_in_place) {
            return Ok(None);
        }
        if self.stored_type(&name).is_some() {
            return Err(Error::table_exists(format_args!("{}.{name}", self.name)).into());
        }
        Ok(session.register(&self.name, name, table)?)
    }

    fn deregister_table(&self, name: &str) -> DataFusionResult<Option<Arc<dyn TableProvider>>> {
        let opened = self.opened.lock().take().filter(|(opened, _)| opened == name);
        let drop = match opened.map(|(_, kind)| kind) {
            Some(TableType::View) => Some(Definition::DropView(self.reference(name))),
            Some(_) => Some(Definition::DropTable(self.reference(name))),
            None => None,
        };
        if let (None, Some(tables)) = (&drop, self.session.session_tables_with(&self.name, name)) {
            self.session.creations.note_drop();
            return tables.deregister_table(name);
        }
        match (drop, self.stored_type(name)) {
            (Some(_), Some(_))
                if self.session.creations.is_replacing_external(&self.name, name) =>
            {
                let refusal = format!(
                    "OR REPLACE would drop the Paimon table {name} before it knows that the new one can be made: DROP TABLE first"
                );
                return Err(Error::unsupported(refusal).into());
            }
            (Some(drop), _) => self.session.define_now(drop)?,
            // The old one stays until its successor is registered, so a query that fails keeps it.
            (None, Some(TableType::View) | None) => {}
            (None, Some(_)) if self.session.creations.begin_replacing(&self.name, name) => {}
            (None, Some(_)) => {
                let refusal = format!("{name} is a Paimon table: DROP TABLE deletes it");
                return Err(Error::invalid(refusal).into());
            }
        }
        Ok(None)
    }
}

/// Whether this is how DataFusion prints a `CREATE VIEW` of that name.
fn creates_view(statement: &str, name: &str) -> bool {
    let head = statement.split_once(" AS ").map_or("", |(head, _)| head).to_lowercase();
    head.starts_with("create ") && head.contains(" view ") && head.contains(&name.to_lowercase())
}

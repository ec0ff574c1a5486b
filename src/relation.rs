//! [`Relation`]: a table or a view as a tool lists it.

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{CatalogProvider, SchemaProvider};
use datafusion::logical_expr::TableType;
use futures::{StreamExt, stream};
use headwater_base::Result;
use headwater_core::storage::CONCURRENCY;
use headwater_spec::TableSchema;

use crate::context::Headwater;
use crate::provider::PaimonTable;
use crate::schema::Schema;
use crate::sql::query_of_view;

/// A table or a view that a session can query.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Relation {
    /// The database that it is in.
    pub database: String,
    /// Its name there.
    pub name: String,
    /// There are none if it cannot be opened.
    pub columns: SchemaRef,
    /// The definition of a Paimon table.
    pub schema: Option<Schema>,
    /// Its query, if it is a view.
    pub view: Option<String>,
    /// Whether it goes with the session.
    pub is_temporary: bool,
}

impl Headwater {
    /// Every table and view of every database, with those of the session.
    pub async fn relations(&self) -> Result<Vec<Relation>> {
        let mut relations = Vec::new();
        for database in self.databases().await? {
            let Some(tables) = self.session.catalog.schema(&database) else { continue };
            let opened = stream::iter(tables.table_names())
                .map(|name| self.relation(&database, tables.as_ref(), name));
            relations.extend(opened.buffered(CONCURRENCY).collect::<Vec<_>>().await);
        }
        Ok(relations.into_iter().flatten().collect())
    }

    /// `None` if it has just been dropped.
    async fn relation(
        &self,
        database: &str,
        tables: &dyn SchemaProvider,
        name: String,
    ) -> Option<Relation> {
        let provider = tables.table(&name).await.ok()??;
        let is_view = tables.table_type(&name).await.ok()? == Some(TableType::View);
        let stored = provider.downcast_ref::<PaimonTable>().map(|own| own.table().schema());
        Some(Relation {
            columns: provider.schema(),
            schema: stored.map(|schema| Schema(TableSchema::clone(schema))),
            view: is_view
                .then(|| query_of_view(provider.get_table_definition().unwrap_or_default())),
            is_temporary: self.session.catalog.session_tables_with(database, &name).is_some(),
            database: database.to_owned(),
            name,
        })
    }
}

//! What a run needs of a warehouse.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::TableReference;
use datafusion::logical_expr::{ident, lit};
use datafusion::prelude::DataFrame;
use headwater_base::Result;
use headwater_core::operation::Writer;
use tokio::runtime::Handle;

use crate::schema::{Column, TableView};

#[async_trait]
pub trait Session: Send + Sync {
    /// A writer that keeps offsets under the name `source`, if the table exists.
    async fn open_writer(&self, table: &str, source: Option<&str>) -> Result<Option<Writer>>;

    /// Runs a `CREATE TABLE` or an `ALTER TABLE`.
    async fn execute(&self, sql: &str) -> Result<()>;

    /// The rows that a table has now.
    async fn rows(&self, table: TableReference) -> Result<DataFrame>;
}

/// Answers the reading thread's questions about the table.
pub struct View {
    pub session: Arc<dyn Session>,
    pub name: TableReference,
    pub runtime: Handle,
}

impl TableView for View {
    fn columns(&self) -> Result<Vec<Column>> {
        // The table that this run makes may not be there yet.
        let writer =
            self.runtime.block_on(self.session.open_writer(&self.name.to_quoted_string(), None))?;
        Ok(writer.iter().flat_map(Writer::columns).map(|column| Column::from(&column)).collect())
    }

    fn has_values(&self, column: Option<&str>) -> Result<bool> {
        self.runtime.block_on(async {
            let rows = self.session.rows(self.name.clone()).await?;
            let rows = rows.filter(column.map_or(lit(true), |name| ident(name).is_not_null()))?;
            Ok(rows.limit(0, Some(1))?.count().await? > 0)
        })
    }
}

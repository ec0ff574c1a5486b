//! What the catalog hands up to the SQL layer: a view's query, and the DDL of a plain context.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::logical_expr::CreateExternalTable;
use headwater_base::Result;
use headwater_core::catalog::TableName;
use headwater_spec::ViewSchema;

use super::SessionCatalog;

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

/// What DataFusion has left to do of a statement that it parsed and ran by itself.
pub enum Definition {
    /// `CREATE TABLE`, with the table that it made in memory.
    Table {
        name: TableReference,
        rows: Arc<dyn TableProvider>,
        replaces: bool,
    },
    /// `CREATE EXTERNAL TABLE` with columns.
    ExternalTable(Box<CreateExternalTable>),
    /// `CREATE VIEW`, as text.
    View(String),
    DropTable(TableReference),
    DropView(TableReference),
    CreateDatabase(String),
    DropDatabase {
        name: String,
        cascade: bool,
    },
}

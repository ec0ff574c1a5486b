//! The DDL of a plain context, which the catalog hands up to the SQL layer.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::logical_expr::CreateExternalTable;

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

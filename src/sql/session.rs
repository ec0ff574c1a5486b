//! What is one session's own: its settings, its current database, its transaction and its session tables.

use datafusion::arrow::array::{RecordBatch, new_null_array};
use datafusion::arrow::datatypes::DataType as ArrowType;
use datafusion::common::{DFSchema, ScalarValue, TableReference};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, Volatility};
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::ast;
use headwater_base::{Error, Result};
use headwater_core::catalog::TableName;
use headwater_core::table::Table;
use headwater_core::warehouse::Warehouse;

use super::corrections;
use crate::plans::has_part;
use crate::provider::SessionCatalog;

/// A DataFusion context and the warehouse that is registered with it.
#[derive(Clone, derive_more::Debug)]
#[debug("Session({})", self.warehouse().root)]
pub struct Session {
    pub context: SessionContext,
    pub catalog: SessionCatalog,
    /// Whether the warehouse's memory pool and spill folder follow this session's.
    pub owns_runtime: bool,
}

impl Session {
    pub fn warehouse(&self) -> &Warehouse {
        &self.catalog.warehouse
    }

    /// Drops one of the session's tables. An external one is only forgotten: its files are not ours.
    pub async fn drop_own_table(&self, database: &str, table: &str) -> Result<()> {
        let Some(tables) = self.catalog.session_tables_with(database, table) else { return Ok(()) };
        if tables.deregister_table(table)?.is_some_and(|gone| self.catalog.is_temporary(&gone)) {
            self.catalog.temporary()?.drop_table(&TableName::new(database, table)?).await?;
        }
        Ok(())
    }

    /// The table of the warehouse that a name stands for, and whether a table or a view has it.
    pub async fn new_name(&self, name: &TableReference) -> Result<(TableName, bool)> {
        let (database, table) = self.resolve(name)?;
        let name = TableName::new(&database, &table)?;
        let is_taken = self.catalog.session_tables_with(&database, &table).is_some()
            || self.catalog.stored_type(&name).await?.is_some();
        Ok((name, is_taken))
    }

    /// Whether a name stands for a table or a view that the warehouse keeps.
    pub(super) async fn is_stored(&self, name: &TableReference) -> Result<bool> {
        let stored =
            self.resolve(name).and_then(|(database, table)| TableName::new(&database, &table));
        let Ok(name) = stored else { return Ok(false) };
        let is_own = self.catalog.session_tables_with(&name.database, &name.table).is_some();
        Ok(!is_own && self.catalog.stored_type(&name).await?.is_some())
    }

    /// The database and the table that a name stands for.
    pub fn resolve(&self, name: &TableReference) -> Result<(String, String)> {
        SessionCatalog::resolve(&self.current_database(), name)
    }

    /// The latest version of the table that text such as `t`, `db.t` or `db."T"` names.
    pub async fn table(&self, text: &str) -> Result<Table> {
        self.catalog.table_named(&self.current_database(), text).await
    }

    /// Like [`Self::table`], for a table that may not exist.
    pub async fn find_table(&self, text: &str) -> Result<Option<Table>> {
        self.catalog.find_named(&self.current_database(), text).await
    }

    pub fn current_database(&self) -> String {
        self.context.state_ref().read().config_options().catalog.default_schema.clone()
    }

    /// Plans an expression over `schema`, with its types coerced and its constants worked out.
    pub(super) fn expression(&self, expr: ast::Expr, schema: DFSchema) -> Result<Expr> {
        let state = self.context.state();
        Ok(corrections::simplified(&state, planned(&state, expr, &schema)?, schema)?)
    }

    /// The value of an expression that needs no row.
    pub(super) fn constant(&self, expr: ast::Expr) -> Result<ScalarValue> {
        let text = expr.to_string();
        let expr = self.expression(expr, DFSchema::empty())?;
        let physical = self.context.create_physical_expr(expr, &DFSchema::empty())?;
        let one_row = RecordBatch::try_from_iter([("", new_null_array(&ArrowType::Int8, 1))])?;
        let value = physical
            .evaluate(&one_row)
            .and_then(|value| ScalarValue::try_from_array(&value.into_array(1)?, 0));
        value.map_err(|error| Error::from(error).context(text))
    }

    /// Lets a statement that commits by itself run, unless an open transaction has written.
    pub(super) fn make_way_for(&self, statement: &str) -> Result<()> {
        self.catalog.transaction().map_or(Ok(()), |open| open.make_way_for(statement))
    }
}

/// Whether an expression gives the same value whenever it runs.
pub fn is_immutable(expr: &Expr) -> bool {
    !has_part(expr, |part| match part {
        Expr::ScalarFunction(call) => call.func.signature().volatility != Volatility::Immutable,
        _ => false,
    })
}

pub fn planned(state: &SessionState, expr: ast::Expr, schema: &DFSchema) -> Result<Expr> {
    Ok(state.create_logical_expr_from_sql_expr(ast::ExprWithAlias { expr, alias: None }, schema)?)
}

//! The table functions that read changes: `changes_between`, `changelog` and their kin.

mod arguments;
mod files;
mod rows;

use std::sync::Arc;

use datafusion::catalog::{Session, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::error::Result as DataFusionResult;
use datafusion::prelude::SessionContext;
use headwater_base::Result;
use headwater_core::changes::{Span, Start};
use headwater_core::table::{Table, Version};

use self::arguments::{FUNCTIONS, Function, NamedArguments};
use self::files::FileChanges;
pub use self::rows::ChangesTable;
use super::Warehouse;
use super::blocking::block_on;
use super::versions::{Loaded, Versions};

/// What is told about a range of versions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Net,
    EachCommit,
    Files,
}

/// A range of a table's versions, as a call names it. It is resolved anew by each query, so that
/// a view over `changes_since` moves with its table.
#[derive(Debug, Clone)]
pub struct ChangeRange {
    table: Table,
    loaded: Loaded,
    versions: Arc<Versions>,
    start: Start,
    /// `None` is the latest snapshot.
    end: Option<Version>,
}

impl ChangeRange {
    /// `latest` loads the table's latest version.
    pub async fn load(
        warehouse: &Warehouse,
        latest: impl Future<Output = Result<Table>>,
        start: Start,
        end: Option<Version>,
    ) -> Result<Self> {
        let loaded = Loaded::now(&warehouse.catalog().environment().storage);
        let table = latest.await?;
        Ok(Self { table, loaded, versions: Arc::clone(&warehouse.versions), start, end })
    }

    pub async fn into_provider(self, detail: Detail) -> Result<Arc<dyn TableProvider>> {
        let span = self.span(&self.table).await?;
        Ok(match detail {
            Detail::Files => Arc::new(FileChanges(self)),
            _ => Arc::new(ChangesTable::over(self, &span, detail)),
        })
    }

    async fn span(&self, latest: &Table) -> Result<Span> {
        Span::resolve(latest, &self.start, self.end.as_ref()).await
    }

    /// The version that the session's query takes as the latest.
    async fn latest(&self, session: &dyn Session) -> Result<Arc<Table>> {
        let started = session.execution_props().query_execution_start_time;
        self.versions.for_query(&self.table, self.loaded, started).await
    }
}

pub fn register_change_functions(context: &SessionContext, warehouse: &Warehouse) -> Result<()> {
    for function in &FUNCTIONS {
        let warehouse = warehouse.clone();
        context.register_udtf(function.name, Arc::new(ChangeFunction { function, warehouse }));
    }
    Ok(context.register_relation_planner(Arc::new(NamedArguments))?)
}

#[derive(Debug)]
struct ChangeFunction {
    function: &'static Function,
    warehouse: Warehouse,
}

impl TableFunctionImpl for ChangeFunction {
    fn call_with_args(
        &self,
        arguments: TableFunctionArgs,
    ) -> DataFusionResult<Arc<dyn TableProvider>> {
        let (function, warehouse) = (self.function, self.warehouse.clone());
        let call = function.bind(arguments.exprs())?;
        let database = arguments.session().config_options().catalog.default_schema.clone();
        Ok(block_on(async move {
            let latest = warehouse.table_named(&database, &call.table);
            let range = ChangeRange::load(&warehouse, latest, call.start, call.end).await?;
            match call.advances {
                true => Ok(Arc::new(ChangesTable::advancing(range).await?) as _),
                false => range.into_provider(function.detail).await,
            }
        })?)
    }
}

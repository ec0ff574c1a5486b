//! The table functions that read changes: `changes_between`, `changelog` and their kin.

mod arguments;
mod files;
mod range;
mod rows;

use std::sync::Arc;

use chrono::{DateTime, Utc};
use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::Result as DataFusionResult;
use datafusion::prelude::SessionContext;
use headwater_base::Result;
use headwater_core::changes::{Span, Start};
use headwater_core::realtime::TableView;
use headwater_core::table::{Table, Version};

use self::arguments::{FUNCTIONS, Function};
use self::files::file_changes;
pub use self::range::{ChangeRange, Detail};
pub use self::rows::ChangesTable;
use super::blocking::block_on;
use super::versions::Loaded;
use super::{NamedArguments, SessionCatalog};

impl ChangeRange {
    /// `latest` loads the table's latest version.
    pub async fn load(
        catalog: &SessionCatalog,
        latest: impl Future<Output = Result<Table>>,
        start: Start,
        end: Option<Version>,
    ) -> Result<Self> {
        let loaded = Loaded::now(&catalog.warehouse.resources.storage);
        let table = latest.await?;
        Ok(Self { table, loaded, versions: Arc::clone(&catalog.versions), start, end })
    }

    pub async fn into_provider(self, detail: Detail) -> Result<Arc<dyn TableProvider>> {
        let span = self.span(&self.table).await?;
        Ok(match detail {
            Detail::Files => file_changes(self),
            _ => Arc::new(ChangesTable::over(self, &span, detail)),
        })
    }

    async fn span(&self, latest: &Table) -> Result<Span> {
        Span::resolve(latest, &self.start, self.end.as_ref()).await
    }

    /// The version that the query which `started` then takes as the latest.
    async fn latest(&self, started: Option<DateTime<Utc>>) -> Result<Arc<TableView>> {
        self.versions.for_query(&self.table, self.loaded, started).await
    }
}

pub fn register_change_functions(context: &SessionContext, catalog: &SessionCatalog) -> Result<()> {
    for function in &FUNCTIONS {
        let catalog = catalog.clone();
        context.register_udtf(function.name, Arc::new(ChangeFunction { function, catalog }));
    }
    let named = FUNCTIONS.iter().map(|function| (function.name, function.parameters.to_vec()));
    Ok(context.register_relation_planner(Arc::new(NamedArguments(named.collect())))?)
}

#[derive(Debug)]
struct ChangeFunction {
    function: &'static Function,
    catalog: SessionCatalog,
}

impl TableFunctionImpl for ChangeFunction {
    fn call_with_args(
        &self,
        arguments: TableFunctionArgs,
    ) -> DataFusionResult<Arc<dyn TableProvider>> {
        let (function, catalog) = (self.function, self.catalog.clone());
        let call = function.bind(arguments.exprs())?;
        let database = arguments.session().config_options().catalog.default_schema.clone();
        Ok(block_on(async move {
            let latest = catalog.table_named(&database, &call.table);
            let range = ChangeRange::load(&catalog, latest, call.start, call.end).await?;
            match call.advances {
                true => Ok(Arc::new(ChangesTable::advancing(range).await?) as _),
                false => range.into_provider(function.detail).await,
            }
        })?)
    }
}

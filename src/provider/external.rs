//! `CREATE EXTERNAL TABLE … STORED AS PAIMON`: a table outside the warehouse, for this session.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider, TableProviderFactory};
use datafusion::common::Result as DataFusionResult;
use datafusion::logical_expr::CreateExternalTable;
use headwater_base::{Error, Result, Subject};
use headwater_core::catalog::TableName;

use super::versions::Loaded;
use super::{PaimonTable, SessionCatalog};

#[derive(Debug)]
pub struct PaimonFactory(pub SessionCatalog);

impl PaimonFactory {
    async fn open(&self, database: &str, command: &CreateExternalTable) -> Result<PaimonTable> {
        let has_extras =
            !command.schema.fields().is_empty() || !command.table_partition_cols.is_empty();
        let ([location], false, true) =
            (&command.locations[..], has_extras, command.options.is_empty())
        else {
            return Err(Error::invalid(
                "STORED AS PAIMON takes one LOCATION and nothing else: the table has its own columns and options",
            ));
        };
        let warehouse = &self.0.warehouse;
        let name = TableName::new(command.name.schema().unwrap_or(database), command.name.table())?;
        let root = warehouse.resources.storage.locate(location)?;
        let loaded = Loaded::now(&warehouse.resources.storage);
        let Some(table) = warehouse.find_external(name, root.clone()).await? else {
            let message = format!("there is no Paimon table at {root}: it has no 'schema' folder");
            return Err(Error::not_found(Subject::Table, &root, message));
        };
        Ok(PaimonTable::latest(table, loaded, &self.0.versions))
    }
}

#[async_trait]
impl TableProviderFactory for PaimonFactory {
    async fn create(
        &self,
        session: &dyn Session,
        command: &CreateExternalTable,
    ) -> DataFusionResult<Arc<dyn TableProvider>> {
        Ok(Arc::new(self.open(&session.config_options().catalog.default_schema, command).await?))
    }
}

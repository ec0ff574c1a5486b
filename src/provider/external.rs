//! `CREATE EXTERNAL TABLE … STORED AS PAIMON`: a table outside the warehouse, for this session.
//!
//! With columns it makes the table, and with an empty `LOCATION` it makes it in the warehouse. That
//! is how DataFusion's own parser gives a table options and partitions.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider, TableProviderFactory};
use datafusion::common::Result as DataFusionResult;
use datafusion::logical_expr::CreateExternalTable;
use headwater_base::{Error, Result, Subject};
use headwater_core::catalog::TableName;

use super::versions::Loaded;
use super::{Definition, PaimonTable, SessionCatalog};

#[derive(Debug)]
pub struct PaimonFactory(pub SessionCatalog);

impl PaimonFactory {
    async fn open(&self, database: &str, command: &CreateExternalTable) -> Result<PaimonTable> {
        let [location] = &command.locations[..] else {
            return Err(Error::invalid("STORED AS PAIMON takes one LOCATION"));
        };
        let warehouse = &self.0.warehouse;
        let name = TableName::new(command.name.schema().unwrap_or(database), command.name.table())?;
        if !command.schema.fields().is_empty() {
            self.0.define(Definition::ExternalTable(command.clone().into())).await?;
        } else if !command.table_partition_cols.is_empty() || !command.options.is_empty() {
            return Err(Error::invalid(
                "STORED AS PAIMON takes only a LOCATION, since the table has its own columns and \
                 options: to make a table, list its columns",
            ));
        }
        if location.is_empty() {
            let table = self.0.find_visible(&name.database, &name.table).await?;
            let table = table.ok_or_else(|| Error::no_such_table(name))?;
            return Ok(PaimonTable::latest(table, Loaded::LONG_AGO, &self.0.versions));
        }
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

//! An application's batches as a table, which can be read as often as a write has to be redone.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result as DataFusionResult;
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{Expr, TableType};
use headwater_base::{Error, Result};
use headwater_core::memory::Spool;
use headwater_core::operation::TableColumn;
use headwater_core::read::map_leaves;
use headwater_ingest::{Column, Zone, find_name, frame};
use itertools::Itertools;

use super::SessionCatalog;
use super::versions::Versions;
use crate::exec::{RowsColumn, RowsExec};
use crate::plans::Plan;

#[derive(Clone, derive_more::Debug)]
#[debug("RowsTable({given:?})")]
pub struct RowsTable {
    /// The columns as their values have them.
    found: SchemaRef,
    /// The same, but one with no value is as it was declared.
    given: Fields,
    batches: Arc<Spool>,
    columns: Vec<RowsColumn>,
    versions: Arc<Versions>,
}

impl RowsTable {
    /// Its columns have the types of a table's, except where those would hold less.
    pub fn new(
        catalog: &SessionCatalog,
        declared: &Schema,
        found: SchemaRef,
        batches: Spool,
    ) -> Self {
        let pairs = found.fields().iter().zip(declared.fields());
        let given: Fields = pairs
            .map(|(found, declared)| if found.data_type().is_null() { declared } else { found })
            .cloned()
            .collect();
        let column = |(source, field): (usize, &Arc<Field>)| {
            let stored = frame::new_type(field).ok().filter(|_| !holds_more_than_stored(field));
            let own = stored.unwrap_or_else(|| field.data_type().clone().into());
            RowsColumn { source, column: Column::new(field.name(), own), target: None }
        };
        let columns = given.iter().enumerate().map(column).collect();
        Self {
            found,
            given,
            batches: batches.into(),
            columns,
            versions: Arc::clone(&catalog.versions),
        }
    }

    pub fn given(&self) -> &Fields {
        &self.given
    }

    pub fn batches(&self) -> &Spool {
        &self.batches
    }

    /// The same rows in those of a table's columns that they name.
    pub fn in_columns(&self, table: &[TableColumn]) -> Result<Self> {
        let columns = table.iter().map(Column::from).collect_vec();
        let names = columns.iter().map(|column| &column.name);
        let column = |(source, field): (usize, &Arc<Field>)| {
            let Some(position) = find_name(field.name(), names.clone()) else {
                let advice = format!(
                    "the table has only {}: leave it out, or ALTER TABLE … ADD COLUMN",
                    names.clone().join(", ")
                );
                return Err(Error::invalid(advice).in_column(field.name()));
            };
            let (column, target) = (columns[position].clone(), Some(table[position].clone()));
            frame::check(field, &column.value_type.arrow)?;
            Ok(RowsColumn { source, column, target })
        };
        let columns: Vec<_> = self.found.fields().iter().enumerate().map(column).try_collect()?;
        if let Some(name) = columns.iter().map(|own| &own.column.name).duplicates().next() {
            return Err(Error::invalid("the rows have it twice: keep one").in_column(name));
        }
        Ok(Self { columns, ..self.clone() })
    }

    pub fn exec(
        &self,
        projection: Option<&Vec<usize>>,
        options: &ConfigOptions,
        copies: bool,
    ) -> Result<RowsExec> {
        let columns = match projection {
            Some(positions) => positions.iter().map(|at| self.columns[*at].clone()).collect(),
            None => self.columns.clone(),
        };
        let zone = options.execution.time_zone.as_deref().map(str::parse).transpose()?.map(Zone);
        let cores = options.execution.target_partitions;
        Ok(RowsExec::new(Arc::clone(&self.batches), columns, zone, copies, cores))
    }
}

/// A stored time has only milliseconds, and a column of NULLs is not yet text.
fn holds_more_than_stored(field: &Arc<Field>) -> bool {
    let mut holds_more = false;
    map_leaves(&Fields::from([Arc::clone(field)]), &mut |leaf| {
        holds_more |= matches!(leaf, DataType::Time64(_) | DataType::Null);
        leaf.clone()
    });
    holds_more
}

#[async_trait]
impl TableProvider for RowsTable {
    fn schema(&self) -> SchemaRef {
        RowsExec::schema_of(&self.columns)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> DataFusionResult<Plan> {
        // A transaction keeps the rows of a write after its statement has returned.
        let copies = self.versions.transaction.lock().is_some();
        Ok(Arc::new(self.exec(projection, session.config_options(), copies)?))
    }
}

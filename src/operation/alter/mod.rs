//! `ALTER TABLE`: writes a table's next schema, once its stored rows are fit for it.
//!
//! Creating `schema-<n+1>` if it is absent is the commit. Whatever comes before it is a compaction,
//! which changes no row, so a statement that fails or is killed has changed nothing.

mod settle;

use super::check_schema;
use crate::commit::Retry;
use crate::error::Result;
use crate::metadata::TableSchema;
use crate::table::{Catalog, SchemaChange, Table, check_indexed_columns_stay, check_mutable};

/// Applies all the changes or none, on top of the latest schema. Returns the table as it then is.
pub async fn alter_table(
    catalog: &Catalog,
    table: &Table,
    changes: &[SchemaChange],
) -> Result<Table> {
    let mut retry = Retry::new(table);
    loop {
        let table = table.latest().await?;
        let schema = changed(catalog, &table, changes).map_err(|error| table.blame(error))?;
        if schema == **table.schemas().latest() {
            return Ok(table);
        }
        let table = settle::prepare(table, &schema).await?;
        let (id, time_millis) = (schema.id + 1, table.storage().now_millis());
        // A write that came meanwhile has not been checked against the new schema.
        let is_checked =
            !settle::concerns_rows(table.schema(), &schema)? || table.latest().await?.is_at(&table);
        let schema = TableSchema { id, time_millis, ..schema };
        if is_checked && table.schema_store().create(&schema).await? {
            return table.latest().await;
        }
        retry.pause().await?;
    }
}

/// The latest schema with the changes made, under the same id.
fn changed(catalog: &Catalog, table: &Table, changes: &[SchemaChange]) -> Result<TableSchema> {
    let mut schema = TableSchema::clone(table.schemas().latest());
    for change in changes {
        let before = schema.options.clone();
        change.apply(&mut schema)?;
        // An option that follows a renamed column means what it did.
        if table.snapshot().is_some() && !matches!(change, SchemaChange::RenameColumn(..)) {
            check_mutable(&before, &schema.options)?;
        }
    }
    check_indexed_columns_stay(table.schemas().latest(), &schema)?;
    check_schema(catalog, &schema)?;
    Ok(schema)
}

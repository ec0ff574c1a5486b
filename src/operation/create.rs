//! Creates a table, once every layer has accepted its schema.

use crate::error::{Error, Result};
use crate::merge::Merger;
use crate::metadata::{ExternalPaths, TablePaths, TableSchema};
use crate::table::{Catalog, TableName, validate_schema};

/// Checks that a table with this schema could be written and read.
pub fn check_schema(catalog: &Catalog, schema: &TableSchema) -> Result<()> {
    let storage = &catalog.environment().storage;
    validate_schema(schema)?;
    TablePaths::new(storage, catalog.root(), schema)?;
    ExternalPaths::new(storage, &schema.options)?;
    if schema.has_primary_key() {
        Merger::new(schema, &schema.fields)?;
    }
    Ok(())
}

/// Returns whether it created the table, rather than finding one of that name.
pub async fn create_table(
    catalog: &Catalog,
    name: &TableName,
    schema: TableSchema,
) -> Result<bool> {
    if name.branch.is_some() {
        return Err(Error::invalid(format!("{name} names a branch: use CALL create_branch")));
    }
    let checked = schema.options.check_definition().and_then(|()| check_schema(catalog, &schema));
    checked.map_err(|error| error.context(format_args!("table {name}")))?;
    catalog.create_table(name, schema).await
}

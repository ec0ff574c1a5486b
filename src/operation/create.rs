//! Creates a table, once every layer has accepted its schema, and drops one.

use crate::error::{Error, Result};
use crate::maintenance::cleanup;
use crate::merge::Merger;
use crate::metadata::{ExternalPaths, TablePaths, TableSchema};
use crate::realtime::Home;
use crate::table::{Catalog, TableName, validate_schema};

/// Checks that a table with this schema could be written and read.
pub fn check_schema(catalog: &Catalog, schema: &TableSchema) -> Result<()> {
    let storage = &catalog.environment().storage;
    validate_schema(schema)?;
    TablePaths::new(storage, catalog.root(), schema)?;
    ExternalPaths::new(storage, &schema.options)?;
    if schema.options.realtime_enabled()? && schema.options.fallback_branch()?.is_some() {
        return Err(Error::unsupported(
            "'realtime.enabled' cannot go with 'scan.fallback-branch', which goes by files alone",
        ));
    }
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

/// Deletes a table together with its realtime store. One that cannot be opened is deleted too.
pub async fn drop_table(catalog: &Catalog, name: &TableName) -> Result<()> {
    let mut store = None;
    if let Ok(Some(table)) = catalog.find(name).await
        && let Ok(Some(home)) = Home::find(&table).await
    {
        store = Some((home.lock().await?, home.lock_flushes().await?, table));
    }
    cleanup::drop_table(catalog, name).await?;
    catalog.environment().metrics.set_level_0_files(name, 0);
    store.map_or(Ok(()), |(lock, _flushing, table)| lock.home.remove(&table))
}

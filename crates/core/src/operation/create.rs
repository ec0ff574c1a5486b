//! Creates a table, once every layer has accepted its schema, and drops one.

use headwater_base::{Error, Result};
use headwater_spec::{Options, TableSchema, check_java_accepts, validate_schema};

use crate::maintenance::cleanup;
use crate::merge::Merger;
use crate::metadata::{ExternalPaths, TablePaths};
use crate::realtime::LogFolder;
use crate::table::{Catalog, Table, TableName};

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
    catalog.create_table(name, checked(catalog, name, schema)?).await
}

/// The same for a table that appears only with the rows that `fill` commits.
pub async fn create_filled_table<F: Future<Output = Result<()>> + Send>(
    catalog: &Catalog,
    name: &TableName,
    schema: TableSchema,
    fill: impl FnOnce(Table) -> F + Send,
) -> Result<bool> {
    // A realtime store would outlive a table that is given up.
    let in_files = Options::from_iter([("realtime.enabled", "false")]);
    let fill = |table: Table| fill(table.with_options(&in_files));
    catalog.create_filled_table(name, checked(catalog, name, schema)?, fill).await
}

fn checked(catalog: &Catalog, name: &TableName, mut schema: TableSchema) -> Result<TableSchema> {
    if name.branch.is_some() {
        return Err(Error::invalid(format!("{name} names a branch: use CALL create_branch")));
    }
    schema.options.add_defaults(schema.has_primary_key());
    let checked = schema.options.check_definition().and_then(|()| {
        schema.options.respell();
        check_schema(catalog, &schema)?;
        check_java_accepts(&schema)?;
        match schema.options.fallback_branch()? {
            Some(branch) => Err(missing_fallback(&branch)),
            None => Ok(schema),
        }
    });
    checked.map_err(|error| error.in_table(name))
}

/// Java does not open a table whose fallback branch is not there.
pub(super) fn missing_fallback(branch: &str) -> Error {
    Error::invalid(format!(
        "'scan.fallback-branch' names '{branch}', which does not exist: CALL create_branch, and \
         then set the option with ALTER TABLE"
    ))
}

/// Deletes a table together with its realtime store. One that cannot be opened is deleted too.
/// Returns whether there was anything to delete.
pub async fn drop_table(catalog: &Catalog, name: &TableName) -> Result<bool> {
    let mut store = None;
    if let Ok(Some(table)) = catalog.find(name).await
        && let Ok(Some(log)) = LogFolder::find(&table).await
    {
        table.check_is_not_read_only()?;
        store = Some((log.lock().await?, log.lock_flushes().await?, table));
    }
    let dropped = cleanup::drop_table(catalog, name).await?;
    catalog.environment().metrics.set_level_0_files(name, 0);
    store.map_or(Ok(()), |(lock, _flushing, table)| lock.log.remove(&table)).map(|()| dropped)
}

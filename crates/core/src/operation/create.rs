//! Creates a table, once every layer has accepted its schema, and drops or renames one.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use headwater_base::{Error, Result};
use headwater_spec::options::keys;
use headwater_spec::{BucketMode, Options, TableSchema, check_java_accepts, validate_schema};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::catalog::{Access, TableName};
use crate::maintenance::cleanup::external_files;
use crate::merge::Merger;
use crate::metadata::{ExternalPaths, TablePaths};
use crate::storage::{Location, Storage};
use crate::table::Table;
use crate::warehouse::Warehouse;
use crate::write::{Constraints, check_column};

/// Checks that a table with this schema could be written and read.
pub fn check_schema(storage: &Arc<Storage>, root: &Location, schema: &TableSchema) -> Result<()> {
    validate_schema(schema)?;
    TablePaths::new(storage, root, schema)?;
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

/// Checks that the SQL of a table's constraints and defaults could be run.
pub fn check_expressions(table: &Table) -> Result<()> {
    let schema = table.schema();
    let mut computed = schema.fields.iter().filter(|f| schema.default_expression(f).is_some());
    computed
        .try_for_each(|field| check_column(field, &table.default_values(field, 1)?).map(drop))?;
    Constraints::check_definitions(table)
}

/// A table that appears if a write to it commits before this ends, and is deleted otherwise.
pub struct NewTable {
    pub table: Table,
    filling: oneshot::Sender<()>,
    task: JoinHandle<Result<bool>>,
}

impl NewTable {
    pub async fn end(self) {
        drop(self.filling);
        // What is left of it goes with the database's next such statement.
        drop(self.task.await);
    }
}

impl Warehouse {
    /// Returns whether it created the table, rather than finding one of that name.
    pub async fn create_table(&self, name: &TableName, schema: TableSchema) -> Result<bool> {
        self.catalog.create_table(name, checked(self, name, schema)?, None).await
    }

    /// The same for a table that appears only when `fill` commits a write, even one of no rows.
    pub async fn create_filled_table<'a>(
        &'a self,
        name: &'a TableName,
        schema: TableSchema,
        fill: impl FnOnce(Table) -> BoxFuture<'a, Result<()>> + Send + 'a,
    ) -> Result<bool> {
        let fill = move |root, schema, held| {
            async move {
                let place = self.place(name.clone(), root);
                let table = Table::unpublished(place, schema, held).await?;
                // A realtime store would outlive a table that is given up.
                let in_files = Options::default().with(keys::realtime_enabled, false);
                fill(table.with_options(&in_files)).await
            }
            .boxed()
        };
        self.catalog.create_table(name, checked(self, name, schema)?, Some(Box::new(fill))).await
    }

    /// The same for a table that is filled at the caller's leisure. `None` if there is one.
    pub async fn begin_table(
        &self,
        name: &TableName,
        schema: TableSchema,
    ) -> Result<Option<NewTable>> {
        let ((give, given), (filling, filled)) = (oneshot::channel(), oneshot::channel());
        let (warehouse, name) = (self.clone(), name.clone());
        // In a task, which keeps the lock alive and tidies up whatever becomes of the caller.
        let task = tokio::spawn(async move {
            let fill = move |table| {
                drop(give.send(table));
                async move { filled.await.or(Ok(())) }.boxed()
            };
            warehouse.create_filled_table(&name, schema, fill).await
        });
        match given.await {
            Ok(table) => Ok(Some(NewTable { table, filling, task })),
            Err(_) => task.await?.map(|_| None),
        }
    }

    /// Makes a table in a folder that our catalog knows nothing of. The folder must be empty.
    pub async fn create_external(
        &self,
        name: &TableName,
        root: &Location,
        schema: TableSchema,
    ) -> Result<()> {
        let (schema, found) = (checked(self, name, schema)?, root.list().await?);
        let place = self.place(name.clone(), root.clone());
        let table = Table::adopt(place, schema.clone().into(), Vec::new())?;
        table.check_is_not_read_only()?;
        if !found.files.is_empty() || !found.folders.is_empty() {
            return Err(Error::invalid(format!(
                "{root} has other files: give the table a folder of its own"
            )));
        }
        match table.schema_store().create(&schema).await.map_err(Error::in_doubt)? {
            true => Ok(()),
            false => Err(Error::table_exists(root)),
        }
    }

    /// Deletes a table together with its realtime store. One that cannot be opened is deleted too.
    /// Returns whether there was anything to delete.
    pub async fn drop_table(&self, name: &TableName) -> Result<bool> {
        let mut locks = None;
        if let Ok(Some(table)) = self.find(name).await {
            self.maintenance.wait_for_rounds(Some(&table)).await;
            if let Ok(Some(log)) = self.realtime.find(&table).await {
                table.check_is_not_read_only()?;
                locks = Some((log.lock().await?, log.lock_flushes().await?));
            }
        }
        let external = async { external_files(self.find(name).await, name).await };
        let dropped = self.catalog.drop_table(name, external.boxed()).await?;
        self.resources.metrics.set_level_0_files(name, 0);
        if let Some((lock, _flushing)) = locks {
            self.maintenance.stop_flushing(&lock.log);
            self.realtime.remove(&lock.log).map_err(Error::in_doubt)?;
        }
        Ok(dropped)
    }

    /// Returns false if there is no table `from`.
    pub async fn rename_table(&self, from: &TableName, to: &TableName) -> Result<bool> {
        // A table that does not open can still be moved aside.
        let flushed = match self.find(from).await {
            Ok(Some(table)) => Some(self.maintenance.flushed(&table).await?),
            _ => None,
        };
        let renamed = self.catalog.rename_table(from, to).await?;
        if renamed && flushed.as_ref().is_some_and(|flushed| flushed.write_lock().is_some()) {
            let followed = async {
                let Some(table) = self.find(to).await? else { return Ok(()) };
                self.realtime.follow(&table).await
            };
            // The table has its new name either way, and its next writer does this too.
            if let Err(error) = followed.await {
                tracing::warn!("table {to}: its realtime store still has its old name: {error}");
            }
        }
        Ok(renamed)
    }
}

pub(super) fn checked(
    warehouse: &Warehouse,
    name: &TableName,
    mut schema: TableSchema,
) -> Result<TableSchema> {
    if name.branch.is_some() {
        return Err(Error::invalid(format!("{name} names a branch: use CALL create_branch")));
    }
    if warehouse.root.can().seek_cheaply {
        schema.options.add_default_codec();
    }
    // Under fixed buckets, a key that lacks a partition column would mean something else.
    if schema.bucket_mode().is_ok_and(|mode| mode == BucketMode::Dynamic) {
        schema.options.add_default_layout();
    }
    schema.options.add_defaults(schema.has_primary_key());
    let checked = schema.options.without_own().check_definition().and_then(|()| {
        schema.options.respell();
        if warehouse.resources.access.is_some() {
            Access::check_options(&Options::default(), &schema.options)?;
        }
        check_schema(&warehouse.resources.storage, &warehouse.root, &schema)?;
        check_java_accepts(&schema)?;
        let place = warehouse.place(name.clone(), warehouse.root.clone());
        check_expressions(&Table::adopt(place, schema.clone().into(), Vec::new())?)?;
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

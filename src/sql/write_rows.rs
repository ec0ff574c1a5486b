//! Writes an application's rows as one statement: a `CREATE TABLE … AS`, or an `INSERT … BY NAME`.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::{Column, ScalarValue, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::prelude::DataFrame;
use headwater_base::{Error, ErrorKind, Result, Subject};
use headwater_core::operation::TableColumn;
use headwater_core::table::Table;
use headwater_ingest::{find_name, frame};
use headwater_spec::{DataField, Options, TableSchema, TypeKind};
use itertools::Itertools;

use super::parser::{Creation, IfExists};
use super::run::Ran;
use super::{Session, ddl};
use crate::exec::OpenTransaction;
use crate::provider::{RowsTable, WriteClauses};

/// What [`Headwater::write`](crate::Headwater::write) does to a table that exists.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum WriteMode {
    /// Adds the rows. In a key table, they replace those of their keys.
    #[default]
    Append,
    /// Replaces all its rows.
    Overwrite,
    /// Replaces the partitions that it has rows for.
    OverwritePartitions,
    /// Fails.
    Error,
    /// Leaves it as it is.
    Ignore,
}

/// The settings of [`Headwater::write`](crate::Headwater::write). A table that exists must agree
/// with the keys and options that are given.
#[derive(Debug, Default, Clone)]
#[non_exhaustive]
pub struct WriteOptions {
    /// What to do if the table exists.
    pub mode: WriteMode,
    /// The table's primary key.
    pub primary_key: Vec<String>,
    /// The table's partition columns.
    pub partition_by: Vec<String>,
    /// The table's options.
    pub table_options: Vec<(String, String)>,
}

impl WriteOptions {
    /// As a table would store them.
    fn options(&self) -> Options {
        let mut options: Options = self.table_options.iter().cloned().collect();
        options.respell();
        options
    }
}

impl Session {
    /// Returns how many rows it wrote.
    pub async fn write_rows(&self, name: &str, rows: RowsTable, how: &WriteOptions) -> Result<u64> {
        let open = self.catalog.transaction();
        open.as_ref().map(|open| open.check_usable()).transpose()?;
        let step = open.as_ref().map(OpenTransaction::step);
        let count = match self.write_once(name, &rows, how).await {
            // Another writer has made the table meanwhile.
            Err(error) if error.kind() == ErrorKind::AlreadyExists && open.is_none() => {
                self.write_once(name, &rows, how).await?
            }
            outcome => outcome?,
        };
        step.into_iter().for_each(|step| step.succeed());
        Ok(count)
    }

    async fn write_once(&self, name: &str, rows: &RowsTable, how: &WriteOptions) -> Result<u64> {
        let name = match self.find_table(name).await? {
            Some(table) => table.name().reference(),
            None => TableReference::parse_str(name),
        };
        let (database, table) = self.resolve(&name)?;
        let written = match (self.catalog.find_visible(&database, &table).await?, how.mode) {
            (None, _) => self.create_with(name, rows, how).await,
            (Some(table), WriteMode::Error) => Err(Error::table_exists(table.name())),
            (Some(_), WriteMode::Ignore) => Ok(0),
            (Some(table), _) => self.insert(&table, rows, how).await,
        };
        written.map_err(|error| match error.name_of(Subject::Table) {
            Some(_) => error,
            None => error.in_table(format_args!("{database}.{table}")),
        })
    }

    async fn insert(&self, table: &Table, rows: &RowsTable, how: &WriteOptions) -> Result<u64> {
        let frame = DataFrame::new(self.context.state(), self.insert_of(table, rows, how)?);
        Ok(if let Ran::Counted(_, Some(count)) = self.finish(frame).await? { count } else { 0 })
    }

    async fn create_with(
        &self,
        name: TableReference,
        rows: &RowsTable,
        how: &WriteOptions,
    ) -> Result<u64> {
        let schema = new_schema(rows, how)?;
        let query = scan_of(rows.in_columns(&TableColumn::all(&schema))?)?;
        let creation = Creation { name, if_exists: IfExists::Fail, is_temporary: false };
        if self.new_name(&creation.name).await?.1 {
            return Err(Error::table_exists(&creation.name));
        }
        ddl::create(self, &creation, schema, Some(query)).await?;
        Ok(rows.batches().batches().iter().map(|batch| batch.rows as u64).sum())
    }

    fn insert_of(
        &self,
        table: &Table,
        rows: &RowsTable,
        how: &WriteOptions,
    ) -> Result<LogicalPlan> {
        check_agrees(table.schema(), how)?;
        let rows = scan_of(rows.in_columns(&TableColumn::all(table.schema()))?)?;
        let by_partition = Some(how.mode == WriteMode::OverwritePartitions);
        let clauses = WriteClauses { by_partition, ..WriteClauses::default() };
        let target = self.catalog.latest_of(table.clone()).with_clauses(clauses);
        let value = |field: &DataField| {
            if rows.schema().has_column_with_unqualified_name(&field.name) {
                return Ok(Expr::from(Column::new_unqualified(&field.name)));
            }
            let default = target.get_column_default(&field.name).cloned();
            let default = default.unwrap_or(lit(ScalarValue::Null));
            default.cast_to(&field.kind().to_arrow(), rows.schema()).map(|e| e.alias(&field.name))
        };
        let values: Vec<_> = table.schema().fields.iter().map(value).try_collect()?;
        let rows = LogicalPlanBuilder::from(rows).project(values)?.build()?;
        let kind =
            if how.mode == WriteMode::Append { InsertOp::Append } else { InsertOp::Overwrite };
        let (name, target) = (table.name().reference(), provider_as_source(Arc::new(target)));
        Ok(LogicalPlanBuilder::insert_into(rows, name, target, kind)?.build()?)
    }
}

fn scan_of(rows: RowsTable) -> Result<LogicalPlan> {
    Ok(LogicalPlanBuilder::scan("rows", provider_as_source(Arc::new(rows)), None)?.build()?)
}

fn new_schema(rows: &RowsTable, how: &WriteOptions) -> Result<TableSchema> {
    let mut fields = Vec::new();
    for field in rows.given() {
        let kind = TypeKind::from_arrow(&frame::new_type(field)?.arrow)?;
        fields.push(DataField::new(0, field.name(), kind.nullable()));
    }
    let options = how.options();
    options.check_is_not_own()?;
    let (partitions, key) =
        (spelled(&how.partition_by, &fields), spelled(&how.primary_key, &fields));
    Ok(TableSchema::first(fields, partitions, key, options))
}

/// The names as the columns spell them.
fn spelled(names: &[String], fields: &[DataField]) -> Vec<String> {
    let position = |name| find_name(name, fields.iter().map(|field| &field.name));
    names.iter().map(|name| position(name).map_or(name, |at| &fields[at].name).clone()).collect()
}

/// Rows that were meant to replace each other must not pile up.
fn check_agrees(schema: &TableSchema, how: &WriteOptions) -> Result<()> {
    for (what, given, stored) in [
        ("primary key", &how.primary_key, &schema.primary_keys),
        ("partition key", &how.partition_by, &schema.partition_keys),
    ] {
        let given = spelled(given, &schema.fields);
        if !given.is_empty() && !given.iter().sorted().eq(stored.iter().sorted()) {
            let (given, stored) = (given.join(", "), stored.join(", "));
            return Err(Error::invalid(format!(
                "its {what} is ({stored}), not ({given}): write to a new table for another"
            )));
        }
    }
    let given = how.options();
    let other = given.iter().find(|(key, value)| schema.options.get(key) != Some(value));
    other.map_or(Ok(()), |(key, value)| {
        let advice = format!("it is not '{value}' in the table: change it by ALTER TABLE … SET");
        Err(Error::invalid(advice).in_option(key))
    })
}

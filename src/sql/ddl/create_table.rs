//! `CREATE TABLE`, with or without `AS SELECT`.

use std::sync::Arc;

use datafusion::common::TableReference;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::DataFrame;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast;
use itertools::Itertools;

use super::query_types::fields_of;
use crate::error::{Error, Result};
use crate::format::{DataField, Datum, TypeKind};
use crate::metadata::options::Names;
use crate::metadata::{Options, TableSchema};
use crate::operation::{create_table, drop_table};
use crate::sql::Session;
use crate::sql::corrections::{assigned_constant, respell};
use crate::sql::dml::moves_checkpoint;
use crate::sql::parser::{ColumnDefinition, CreateTable};
use crate::table::{DraftTable, TableName};
use crate::write::check_column;

pub async fn run(session: &Session, statement: CreateTable) -> Result<()> {
    let CreateTable {
        name: reference,
        if_not_exists,
        columns,
        primary_key,
        partition_keys,
        mut options,
        comment,
        query,
    } = statement;
    let (database, table) = session.resolve(&reference)?;
    let name = TableName::new(&database, &table)?;
    let exists = || {
        if if_not_exists {
            Ok(())
        } else {
            Err(Error::invalid(format!("table {name} already exists")))
        }
    };
    let catalog = session.warehouse.catalog();
    let is_registered = session
        .warehouse
        .session_tables(&database)
        .is_some_and(|tables| tables.table_exist(&table));
    if is_registered || catalog.has_table(&name).await? {
        return exists();
    }

    let state = session.context.state();
    let query = match query {
        Some(query) => {
            let mut query = DataFusionStatement::Statement(Box::new(ast::Statement::Query(query)));
            respell(&state, &mut query).await?;
            Some(state.statement_to_plan(query).await?)
        }
        None => None,
    };
    let fields = match &query {
        // Some columns get their final type only from the analyzer.
        Some(query) if columns.is_empty() => fields_of(&state.analyzer().execute_and_check(
            query.clone(),
            state.config_options(),
            |_, _| {},
        )?)?,
        _ => columns.into_iter().map(|column| field_of(session, column)).try_collect()?,
    };
    let primary_key = keys(primary_key, &mut options, "primary-key")?;
    let partition_keys = keys(partition_keys, &mut options, "partition")?;
    let schema =
        TableSchema { comment, ..TableSchema::first(fields, partition_keys, primary_key, options) };
    let created = match query {
        Some(query) => create_filled(session, &name, schema, query).await?,
        None => create_table(catalog, &name, schema).await?,
    };
    if created { Ok(()) } else { exists() }
}

/// Where it can, it fills the table out of sight, so that a kill leaves none or a whole one.
async fn create_filled(
    session: &Session,
    name: &TableName,
    schema: TableSchema,
    query: LogicalPlan,
) -> Result<bool> {
    let catalog = session.warehouse.catalog();
    // A checkpoint moves with the commit, and so must not get ahead of the table.
    let draft =
        if moves_checkpoint(&query)? { None } else { DraftTable::new(catalog, name).await? };
    let catalog = draft.as_ref().map_or(catalog, |draft| &draft.catalog);
    if !create_table(catalog, name, schema).await? {
        return Ok(false);
    }
    let fill = async {
        let mut table = catalog.table(name).await?;
        if draft.is_some() {
            // A realtime store would outlive a draft that is given up.
            table = table.with_options(&Options::from_iter([("realtime.enabled", "false")]));
        }
        let provider = session.warehouse.provider_of(table);
        let query = in_columns_of(query, &provider.schema())?;
        let reference = TableReference::partial(name.database.as_str(), name.table.as_str());
        let target = provider_as_source(provider);
        let insert = LogicalPlanBuilder::insert_into(query, reference, target, InsertOp::Append)?;
        let frame = DataFrame::new(session.context.state(), insert.build()?);
        Result::<_>::Ok(frame.collect().await.map(drop)?)
    };
    let filled = fill.await;
    if filled.is_err() && catalog.table(name).await?.snapshot().is_none() {
        drop_table(catalog, name).await?;
    }
    filled?;
    match draft {
        Some(draft) => draft.publish().await,
        None => Ok(true),
    }
}

/// Keys come from their clause or, as in Spark, from an option.
fn keys(clause: Vec<String>, options: &mut Options, key: &str) -> Result<Vec<String>> {
    match options.remove(key) {
        Some(_) if !clause.is_empty() => Err(Error::invalid(format!(
            "option '{key}' repeats a clause of the statement: keep one"
        ))),
        Some(names) => Ok(Names::split(&names).0),
        None => Ok(clause),
    }
}

fn in_columns_of(
    query: LogicalPlan,
    table: &datafusion::arrow::datatypes::Schema,
) -> Result<LogicalPlan> {
    let schema = Arc::clone(query.schema());
    if schema.fields().len() != table.fields().len() {
        let (query, table) = (schema.fields().len(), table.fields().len());
        return Err(Error::invalid(format!(
            "the query has {query} columns, but the table has {table}"
        )));
    }
    let columns = schema.columns().into_iter().zip(table.fields());
    let columns = columns.map(|(column, field)| {
        Ok::<_, Error>(Expr::from(column).cast_to(field.data_type(), &schema)?.alias(field.name()))
    });
    Ok(LogicalPlanBuilder::from(query).project(columns.collect::<Result<Vec<_>>>()?)?.build()?)
}

/// A column with its `DEFAULT` as the text that Java casts to the column's type.
pub fn field_of(
    session: &Session,
    ColumnDefinition { mut field, default, .. }: ColumnDefinition,
) -> Result<DataField> {
    let Some(default) = default else { return Ok(field) };
    let refuse =
        |rule| Error::unsupported(format!("the DEFAULT of column '{}' {rule}", field.name));
    if !session.is_immutable(default.clone())? {
        return Err(refuse("must be a constant: Paimon stores its value, not its expression"));
    }
    let mut value = session.constant(default)?;
    if value.is_null() {
        return check_column(&field, &value.to_array()?).map(|_| field);
    }
    if field.kind().is_nested() {
        return Err(refuse("cannot be an array, map or row"));
    }
    let options = session.context.copied_config();
    if let Some(stored) =
        assigned_constant(&Expr::Literal(value.clone(), None), &field, options.options())
    {
        value = stored
            .map_err(|error| Error::from(error).context(format_args!("column '{}'", field.name)))?;
    }
    let value = Datum::at(&check_column(&field, &value.to_array()?)?, 0)?;
    field.default_value = Some(match (field.kind(), value.as_bytes()) {
        (_, Some(bytes)) => {
            format!("'{}'", str::from_utf8(bytes).map_err(|_| refuse("must be text"))?)
        }
        (TypeKind::Timestamp { .. }, _) => {
            value.display(field.kind())?.replace('T', " ").replace('Z', "")
        }
        (kind, None) => value.display(kind)?.replace("inf", "Infinity"),
    });
    Ok(field)
}

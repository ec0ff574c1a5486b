//! `CREATE TABLE`, with or without `AS SELECT`.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::DataFrame;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast;
use futures::FutureExt;
use headwater_base::{Error, Result};
use headwater_core::table::Table;
use headwater_core::write::check_column;
use headwater_spec::options::Names;
use headwater_spec::{DataField, Datum, Options, TableSchema, TypeKind};
use itertools::Itertools;

use super::query_types::fields_of;
use crate::sql::Session;
use crate::sql::corrections::{assigned_constant, respell};
use crate::sql::parser::{ColumnDefinition, CreateTable};

pub async fn run(session: &Session, statement: CreateTable) -> Result<()> {
    let CreateTable { if_not_exists, columns, mut options, comment, .. } = statement;
    let (name, is_taken) = session.new_name(&statement.name).await?;
    let exists = || if if_not_exists { Ok(()) } else { Err(Error::table_exists(&name)) };
    if is_taken {
        return exists();
    }

    let state = session.context.state();
    let query = match statement.query {
        Some(query) => {
            let mut query = DataFusionStatement::Statement(Box::new(ast::Statement::Query(query)));
            respell(&state, &mut query).await?;
            Some(state.statement_to_plan(query).await?)
        }
        None => None,
    };
    let fields = match &query {
        // Some columns get their final type only from the analyzer.
        Some(query) if columns.is_empty() => {
            let settings = state.config_options();
            fields_of(&state.analyzer().execute_and_check(query.clone(), settings, |_, _| {})?)?
        }
        _ => columns.into_iter().map(|column| field_of(session, column)).try_collect()?,
    };
    let primary_key = keys(statement.primary_key, &mut options, "primary-key")?;
    let partition_keys = keys(statement.partition_keys, &mut options, "partition")?;
    let schema =
        TableSchema { comment, ..TableSchema::first(fields, partition_keys, primary_key, options) };
    let created = match query {
        Some(query) => {
            let fill = |table| fill(session, table, query).boxed();
            session.warehouse().create_filled_table(&name, schema, fill).await?
        }
        None => session.warehouse().create_table(&name, schema).await?,
    };
    if created { Ok(()) } else { exists() }
}

async fn fill(session: &Session, table: Table, query: LogicalPlan) -> Result<()> {
    let reference = table.name().reference();
    let provider = session.catalog.provider_of(table);
    let query = in_columns_of(query, &provider.schema())?;
    let target = provider_as_source(provider);
    let insert = LogicalPlanBuilder::insert_into(query, reference, target, InsertOp::Append)?;
    let frame = DataFrame::new(session.context.state(), insert.build()?);
    Ok(frame.collect().await.map(drop)?)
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

fn in_columns_of(query: LogicalPlan, table: &Schema) -> Result<LogicalPlan> {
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
pub fn field_of(session: &Session, column: ColumnDefinition) -> Result<DataField> {
    let ColumnDefinition { mut field, default, .. } = column;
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
        value =
            stored.map_err(|error| Error::from(error).in_column(&field.name).into_constraint())?;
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

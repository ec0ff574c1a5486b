//! The table that a `CREATE TABLE` describes.

use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast;
use headwater_base::{Error, Result};
use headwater_spec::options::Names;
use headwater_spec::{ColumnPath, Options, TableSchema};

use super::columns::{add_check, set_default};
use super::new_table::{create, is_kept};
use super::query_types::fields_of;
use crate::sql::parser::CreateTable;
use crate::sql::{Session, corrections, dml};

/// Options that name what belongs to one table alone, and so are not copied by `LIKE`.
const OF_ONE_TABLE: [&str; 2] = ["data-file.external-paths", "scan.fallback-branch"];

pub async fn run(session: &Session, mut statement: CreateTable) -> Result<()> {
    if is_kept(session, &statement.creation).await? {
        return Ok(());
    }
    let query = match statement.query.take() {
        Some(query) => {
            let query = DataFusionStatement::Statement(Box::new(ast::Statement::Query(query)));
            Some(corrections::with_result_names(
                dml::plan_query(&session.context.state(), query).await?,
            )?)
        }
        None => None,
    };
    let creation = statement.creation.clone();
    let schema = schema_of(session, statement, query.as_ref()).await?;
    create(session, &creation, schema, query).await
}

pub async fn schema_of(
    session: &Session,
    statement: CreateTable,
    query: Option<&LogicalPlan>,
) -> Result<TableSchema> {
    let CreateTable { creation, like, columns, mut checks, mut options, comment, .. } = statement;
    options.check_is_not_own()?;
    let primary_key = keys(statement.primary_key, &mut options, "primary-key")?;
    let partition_keys = keys(statement.partition_keys, &mut options, "partition")?;
    let fields = match query {
        // Some columns get their final type only from the analyzer.
        Some(query) if columns.is_empty() && like.is_none() => {
            let state = session.context.state();
            fields_of(&state.analyzer().execute_and_check(
                query.clone(),
                state.config_options(),
                |_, _| {},
            )?)?
        }
        _ => columns.iter().map(|column| column.field.clone()).collect(),
    };
    let mut schema = match like {
        Some(_) if !fields.is_empty() || !primary_key.is_empty() || !partition_keys.is_empty() => {
            return Err(Error::unsupported(
                "LIKE takes all columns and keys from the other table: add more with ALTER TABLE",
            ));
        }
        Some(name) => {
            let (database, table) = session.resolve(&name)?;
            let mut schema = session.catalog.require(&database, &table).await?.schema().restarted();
            let copied = schema
                .options
                .iter()
                .filter(|(key, _)| !OF_ONE_TABLE.iter().any(|own| key.starts_with(own)));
            schema.options = copied.collect();
            options.iter().for_each(|(key, value)| schema.options.set(key, value));
            schema
        }
        None => TableSchema::first(fields, partition_keys, primary_key, options),
    };
    schema.comment = comment.or(schema.comment);
    for column in columns.into_iter().rev() {
        checks.splice(..0, column.checks);
        let Some(sql) = column.default else { continue };
        set_default(session, ColumnPath(vec![column.field.name.clone()]), &column.field, sql)?
            .apply(&mut schema)?;
    }
    for check in checks {
        add_check(creation.name.table(), &schema, check)?.apply(&mut schema)?;
    }
    Ok(schema)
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

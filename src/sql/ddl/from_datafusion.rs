//! The tables that DataFusion's own `CREATE TABLE` and `CREATE EXTERNAL TABLE` describe.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::catalog::TableProvider;
use datafusion::common::{Constraint, Constraints, TableReference};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::logical_expr::{CreateExternalTable, Expr, LogicalPlanBuilder};
use datafusion::sql::unparser::expr_to_sql;
use headwater_base::{Error, Result};
use headwater_core::catalog::TableName;
use headwater_spec::{DataField, Options, TableSchema};
use itertools::Itertools;

use super::create_table::schema_of;
use super::new_table::{create, create_empty};
use super::query_types::fields_of;
use crate::sql::Session;
use crate::sql::parser::{ColumnDefinition, CreateTable, Creation, IfExists};

/// `rows` is the table that DataFusion made in memory.
pub async fn create_from_memory(
    session: &Session,
    name: TableReference,
    rows: Arc<dyn TableProvider>,
    replaces: bool,
) -> Result<()> {
    let mut has_rows = false;
    for part in rows.downcast_ref::<MemTable>().iter().flat_map(|table| &table.batches) {
        has_rows |= part.read().await.iter().any(|batch| batch.num_rows() > 0);
    }
    let if_exists = if replaces { IfExists::Replace } else { IfExists::Fail };
    let creation = Creation { name, if_exists, is_temporary: false };
    let default = |column: &str| rows.get_column_default(column).cloned();
    let mut statement =
        statement_of(creation.clone(), &rows.schema(), rows.constraints(), default)?;
    // That a query gave no NULL says nothing of later rows.
    statement.columns.iter_mut().for_each(|column| column.field.data_type.nullable |= has_rows);
    let query = LogicalPlanBuilder::scan("rows", provider_as_source(rows), None)?.build()?;
    create(
        session,
        &creation,
        schema_of(session, statement, None).await?,
        has_rows.then_some(query),
    )
    .await
}

/// A location that has the table already is left as it is, since every session must name it again.
pub async fn create_external(session: &Session, command: &CreateExternalTable) -> Result<()> {
    let creation =
        Creation { name: command.name.clone(), if_exists: IfExists::Fail, is_temporary: false };
    let default = |column: &str| command.column_defaults.get(column).cloned();
    let mut statement =
        statement_of(creation, command.schema.as_arrow(), Some(&command.constraints), default)?;
    statement.partition_keys.clone_from(&command.table_partition_cols);
    // DataFusion puts this before a name that has no dot.
    let options = command
        .options
        .iter()
        .map(|(key, value)| (key.strip_prefix("format.").unwrap_or(key), value));
    statement.options = options.sorted().collect();
    let schema = schema_of(session, statement, None).await?;

    let (warehouse, (database, table)) = (session.warehouse(), session.resolve(&command.name)?);
    let (name, location) = (TableName::new(&database, &table)?, command.locations.concat());
    let root = (!location.is_empty())
        .then(|| warehouse.resources.storage.locate(&location))
        .transpose()?;
    let own_place = warehouse.catalog.locate(&name).await?;
    let Some(root) = root.filter(|root| *root != own_place) else {
        return create_empty(session, command.name.clone(), schema).await;
    };
    let shape = |of: &TableSchema| {
        (of.fields.iter().map(|f| f.name.clone()).collect_vec(), of.primary_keys.clone())
    };
    match warehouse.find_external(name.clone(), root.clone()).await? {
        Some(found) if shape(found.schema()) == shape(&schema) => Ok(()),
        Some(_) => Err(Error::invalid(format!(
            "the table at {root} has other columns or another key: leave the columns out"
        ))),
        None => {
            session.make_way_for("CREATE EXTERNAL TABLE")?;
            warehouse.create_external(&name, &root, schema).await
        }
    }
}

fn statement_of(
    creation: Creation,
    schema: &Schema,
    constraints: Option<&Constraints>,
    default: impl Fn(&str) -> Option<Expr>,
) -> Result<CreateTable> {
    let mut primary_key = Vec::new();
    for constraint in constraints.iter().flat_map(|all| all.iter()) {
        let (Constraint::PrimaryKey(positions), true) = (constraint, primary_key.is_empty()) else {
            return Err(Error::unsupported("UNIQUE is not supported: a table has one PRIMARY KEY"));
        };
        primary_key.extend(positions.iter().map(|position| schema.field(*position).name().clone()));
    }
    let empty = Arc::new(MemTable::try_new(schema.clone().into(), vec![Vec::new()])?);
    let fields =
        fields_of(&LogicalPlanBuilder::scan("rows", provider_as_source(empty), None)?.build()?)?;
    let column = |(position, mut field): (usize, DataField)| {
        field.data_type.nullable = schema.field(position).is_nullable();
        let default =
            default(&field.name).map(|value| expr_to_sql(&value.unalias())).transpose()?;
        let default = default.map(|sql| sql.to_string());
        Result::<_>::Ok(ColumnDefinition {
            field,
            default,
            checks: Vec::new(),
            is_primary_key: false,
        })
    };
    Ok(CreateTable {
        creation,
        like: None,
        columns: fields.into_iter().enumerate().map(column).try_collect()?,
        checks: Vec::new(),
        primary_key,
        partition_keys: Vec::new(),
        options: Options::default(),
        comment: None,
        query: None,
    })
}

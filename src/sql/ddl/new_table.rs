//! Makes a table and fills it: in the warehouse, in a transaction, in another's place, or for the session.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::TableReference;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, TableScan, TableType,
};
use datafusion::prelude::DataFrame;
use futures::FutureExt;
use headwater_base::{Error, Result};
use headwater_core::catalog::TableName;
use headwater_core::table::Table;
use headwater_core::warehouse::Warehouse;
use headwater_spec::TableSchema;
use headwater_spec::options::keys;

use crate::plans::{provider_of, replace_nodes};
use crate::provider::{PaimonTable, WriteClauses};
use crate::sql::Session;
use crate::sql::parser::{Creation, IfExists};

/// Whether `IF NOT EXISTS` leaves nothing to do. A temporary table may hide one of the warehouse.
pub async fn is_kept(session: &Session, creation: &Creation) -> Result<bool> {
    let (name, mut is_taken) = session.new_name(&creation.name).await?;
    if creation.is_temporary {
        is_taken = session.catalog.session_tables_with(&name.database, &name.table).is_some();
    }
    if is_taken && creation.if_exists == IfExists::Fail {
        return Err(Error::table_exists(name));
    }
    Ok(is_taken && creation.if_exists == IfExists::Keep)
}

pub async fn create_empty(
    session: &Session,
    name: TableReference,
    schema: TableSchema,
) -> Result<()> {
    let creation = Creation { name, if_exists: IfExists::Fail, is_temporary: false };
    is_kept(session, &creation).await?;
    create(session, &creation, schema, None).await
}

pub async fn create(
    session: &Session,
    creation: &Creation,
    schema: TableSchema,
    query: Option<LogicalPlan>,
) -> Result<()> {
    let (database, table) = session.resolve(&creation.name)?;
    let name = TableName::new(&database, &table)?;
    if creation.is_temporary {
        return create_temporary(session, name, schema, query).await;
    }
    if creation.if_exists == IfExists::Replace
        && let Some(old) = replaced(session, &name).await?
    {
        session.make_way_for("CREATE OR REPLACE TABLE")?;
        return replace(session, session.warehouse(), &old, schema, query).await;
    }
    let is_made = match session.catalog.transaction() {
        None => make(session, session.warehouse(), &name, schema, query).await?,
        Some(open) => {
            open.check_may_write(&name)?;
            let new = session.warehouse().begin_table(&name, schema).await?;
            let table = new.as_ref().map(|new| new.table.clone());
            new.into_iter().try_for_each(|new| open.create(new))?;
            if let Some((table, query)) = table.clone().zip(query) {
                fill(session, table, query, InsertOp::Append).await?;
            }
            table.is_some()
        }
    };
    if is_made || creation.if_exists == IfExists::Keep {
        Ok(())
    } else {
        Err(Error::table_exists(name))
    }
}

/// The table of the warehouse that `OR REPLACE` finds.
async fn replaced(session: &Session, name: &TableName) -> Result<Option<Table>> {
    if session.catalog.session_tables_with(&name.database, &name.table).is_some() {
        return Err(Error::invalid(format!("{name} is temporary or external: DROP it first")));
    }
    match session.catalog.stored_type(name).await? {
        Some(TableType::View) => Err(Error::invalid(format!("{name} is a view: DROP VIEW first"))),
        Some(_) => session.warehouse().find(name).await,
        None => Ok(None),
    }
}

async fn create_temporary(
    session: &Session,
    name: TableName,
    mut schema: TableSchema,
    query: Option<LogicalPlan>,
) -> Result<()> {
    let (catalog, warehouse) = (&session.catalog, session.catalog.temporary()?);
    // Nobody else reads it, so nobody waits for its rows.
    schema.options.remove(keys::realtime_enabled);
    if catalog.session_tables_with(&name.database, &name.table).is_some() {
        let Some(old) = warehouse.find(&name).await? else {
            return Err(Error::invalid(format!("{name} is not a temporary table: DROP it first")));
        };
        session.make_way_for("CREATE OR REPLACE TEMPORARY TABLE")?;
        return replace(session, &warehouse, &old, schema, query).await;
    }
    session.warehouse().catalog.require_database(&name.database).await?;
    warehouse.catalog.create_database(&name.database).await?;
    // One that the application has deregistered is still there.
    warehouse.drop_table(&name).await?;
    make(session, &warehouse, &name, schema, query).await?;
    let table = warehouse.find(&name).await?.ok_or_else(|| Error::no_such_table(&name))?;
    catalog.register(&name.database, name.table.clone(), catalog.provider_of(table))?;
    catalog.transaction().inspect(|open| open.note_temporary(name));
    Ok(())
}

/// Returns whether it made the table, rather than finding one of that name.
async fn make(
    session: &Session,
    warehouse: &Warehouse,
    name: &TableName,
    schema: TableSchema,
    query: Option<LogicalPlan>,
) -> Result<bool> {
    let Some(query) = query else { return warehouse.create_table(name, schema).await };
    let fill = |table| fill(session, table, query, InsertOp::Append).boxed();
    warehouse.create_filled_table(name, schema, fill).await
}

async fn replace(
    session: &Session,
    warehouse: &Warehouse,
    old: &Table,
    schema: TableSchema,
    query: Option<LogicalPlan>,
) -> Result<()> {
    let overwrite = |old: Table, new: Table| async move {
        let query = match query {
            Some(query) => reading_only(query, &old)?,
            None => LogicalPlanBuilder::scan(
                "old",
                provider_as_source(Arc::new(PaimonTable::fixed(new.clone()))),
                None,
            )?
            .limit(0, Some(0))?
            .build()?,
        };
        fill(session, new, query, InsertOp::Overwrite).await
    };
    warehouse.replace_table(old, schema, |old, new| overwrite(old, new).boxed()).await
}

/// The query with its scans of that table fixed, or they would follow it into its new columns.
fn reading_only(query: LogicalPlan, old: &Table) -> Result<LogicalPlan> {
    Ok(replace_nodes(query, |node| {
        Ok(match node {
            LogicalPlan::TableScan(scan)
                if let Some(own) = provider_of::<PaimonTable>(&scan.source)
                    && own.follows_latest()
                    && own.table().branch_root() == old.branch_root() =>
            {
                let source = own.read_by_write(&old.clone().into(), &Default::default());
                Some(LogicalPlan::TableScan(TableScan {
                    source: provider_as_source(Arc::new(source)),
                    ..scan.clone()
                }))
            }
            _ => None,
        })
    })?)
}

async fn fill(session: &Session, table: Table, query: LogicalPlan, how: InsertOp) -> Result<()> {
    let statement =
        if how == InsertOp::Overwrite { "CREATE OR REPLACE TABLE" } else { "CREATE TABLE AS" };
    let (name, clauses) = (
        table.name().reference(),
        WriteClauses { statement: Some(statement), ..WriteClauses::default() },
    );
    let target =
        provider_as_source(Arc::new(session.catalog.latest_of(table).with_clauses(clauses)));
    let insert = LogicalPlanBuilder::insert_into(
        in_columns_of(query, &target.schema())?,
        name,
        target,
        how,
    )?;
    Ok(DataFrame::new(session.context.state(), insert.build()?).collect().await.map(drop)?)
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

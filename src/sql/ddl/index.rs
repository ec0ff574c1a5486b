//! `CREATE INDEX` and `DROP INDEX`.

use headwater_base::{Error, Result, Subject};
use headwater_core::catalog::TableName;
use headwater_core::operation::schema_with_index;
use headwater_core::table::Table;
use headwater_spec::DataField;

use crate::exec::OpenTransaction;
use crate::sql::Session;
use crate::sql::parser::IndexStatement;

pub async fn create(session: &Session, statement: IndexStatement) -> Result<()> {
    if let Some(open) = session.catalog.transaction() {
        if add_to_new_table(session, &open, &statement).await? {
            return Ok(());
        }
        open.make_way_for("CREATE INDEX")?;
    }
    let (table, field, is_indexed) = find(session, &statement).await?;
    if is_indexed {
        return already_indexed(&table, &field, &statement);
    }
    session.warehouse().create_index(&table, &field).await
}

/// Returns false unless the transaction has just created the table, as pandas and ORMs do first.
async fn add_to_new_table(
    session: &Session,
    open: &OpenTransaction,
    statement: &IndexStatement,
) -> Result<bool> {
    let (database, name) = session.resolve(&statement.table)?;
    let name = TableName::new(&database, &name)?;
    let Some(table) = open.created().filter(|table| *table.name() == name) else {
        return Ok(false);
    };
    let position = table.schema().position(&statement.column).map_err(|e| table.context(e))?;
    if !table.schema().has_primary_key() {
        tracing::warn!("table {name} has no PRIMARY KEY, so it gets no index");
        return Ok(true);
    }
    let field = &table.schema().fields[position];
    if table.schema().indexed_fields().contains(&field) {
        return already_indexed(&table, field, statement).map(|()| true);
    }
    let schema = schema_with_index(&table, field).await?;
    let Some(plain) = open.take_new_table() else { return Ok(false) };
    drop(table);
    plain.end().await;
    let new = session.warehouse().begin_table(&name, schema).await?;
    open.create(new.ok_or_else(|| Error::table_exists(name))?).map(|()| true)
}

fn already_indexed(table: &Table, field: &DataField, statement: &IndexStatement) -> Result<()> {
    let message = format!("'{}' already has an index", field.name);
    let exists = table.context(Error::already_exists(Subject::Index, &field.name, message));
    if statement.is_conditional { Ok(()) } else { Err(exists) }
}

pub async fn remove(session: &Session, statement: IndexStatement) -> Result<()> {
    let (table, field, is_indexed) = find(session, &statement).await?;
    if !is_indexed && !statement.is_conditional {
        let message = format!("there is no index on '{}'", field.name);
        return Err(table.context(Error::not_found(Subject::Index, &field.name, message)));
    }
    session.warehouse().drop_index(&table, &statement.column).await
}

/// The table, the column, and whether it has an index.
async fn find(session: &Session, statement: &IndexStatement) -> Result<(Table, DataField, bool)> {
    let (database, name) = session.resolve(&statement.table)?;
    let table = session.catalog.require(&database, &name).await?;
    table.check_writable()?;
    let schema = table.schema();
    let field = &schema.fields[schema.position(&statement.column).map_err(|e| table.context(e))?];
    Ok((table.clone(), field.clone(), schema.indexed_fields().contains(&field)))
}

//! `CREATE INDEX` and `DROP INDEX`.

use headwater_base::{Error, Result, Subject};
use headwater_core::table::Table;
use headwater_spec::DataField;

use crate::sql::Session;
use crate::sql::parser::IndexStatement;

pub async fn create(session: &Session, statement: IndexStatement) -> Result<()> {
    let (table, field, is_indexed) = find(session, &statement).await?;
    if is_indexed {
        let message = format!("'{}' already has an index", field.name);
        let exists = table.context(Error::already_exists(Subject::Index, field.name, message));
        return if statement.is_conditional { Ok(()) } else { Err(exists) };
    }
    session.warehouse().create_index(&table, &field).await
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

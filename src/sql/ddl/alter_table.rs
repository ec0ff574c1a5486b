//! `ALTER TABLE`.

use itertools::Itertools;

use super::create_table::field_of;
use crate::error::{Error, Result};
use crate::operation::alter_table;
use crate::sql::Session;
use crate::sql::parser::{AlterAction, AlterTable, ColumnDefinition};
use crate::table::{ColumnPath, SchemaChange, Table};

pub async fn run(session: &Session, statement: AlterTable) -> Result<()> {
    let (database, name) = session.resolve(&statement.name)?;
    let table = match session.warehouse.find(&database, &name).await? {
        Some(table) => table,
        None if statement.if_exists => return Ok(()),
        None => return Err(Error::invalid(format!("table {database}.{name} not found"))),
    };
    let changes = statement.actions.into_iter().map(|action| change_of(session, &table, action));
    let changes: Vec<_> = changes.flatten_ok().try_collect().map_err(|e| table.blame(e))?;
    alter_table(session.warehouse.catalog(), &table, &changes).await.map(drop)
}

/// `None` if the action's `IF [NOT] EXISTS` leaves nothing to do.
fn change_of(
    session: &Session,
    table: &Table,
    action: AlterAction,
) -> Result<Option<SchemaChange>> {
    let field = |path: &ColumnPath| path.field(&mut table.schema().as_ref().clone()).cloned();
    Ok(match action {
        AlterAction::Change(change) => Some(change),
        AlterAction::DropColumnIfExists(path) => {
            field(&path).is_ok().then_some(SchemaChange::DropColumn(path))
        }
        AlterAction::SetDefault(path, default) => {
            let column = ColumnDefinition {
                field: crate::format::DataField { default_value: None, ..field(&path)? },
                default: Some(*default),
                is_primary_key: false,
            };
            let default = field_of(session, column)?.default_value;
            Some(SchemaChange::SetDefault(path, default))
        }
        AlterAction::AddColumn { parent, column, position, if_not_exists } => {
            let path =
                ColumnPath([&parent.0[..], std::slice::from_ref(&column.field.name)].concat());
            if if_not_exists && field(&path).is_ok() {
                return Ok(None);
            }
            if column.is_primary_key {
                return Err(Error::invalid(format!("'{path}' cannot join the PRIMARY KEY")));
            }
            let field = field_of(session, *column)?;
            if field.default_value.is_some() && table.snapshot().is_some() {
                return Err(Error::unsupported(format!(
                    "the rows that are there would read NULL for '{path}', not its DEFAULT: add \
                     the column first, then ALTER COLUMN … SET DEFAULT for the rows to come"
                )));
            }
            Some(SchemaChange::AddColumn { parent, field, position })
        }
    })
}

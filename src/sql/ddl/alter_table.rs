//! `ALTER TABLE`.

use datafusion::common::TableReference;
use headwater_base::{Error, Result};
use headwater_core::catalog::TableName;
use headwater_core::operation::alter_table;
use headwater_core::table::Table;
use headwater_spec::options::keys;
use headwater_spec::{ColumnPath, DataField, Options, SchemaChange, TableSchema};

use super::create_table::field_of;
use crate::sql::Session;
use crate::sql::parser::{AlterAction, AlterTable, ColumnDefinition};

pub async fn run(session: &Session, statement: AlterTable) -> Result<()> {
    let (database, name) = session.resolve(&statement.name)?;
    let table = match session.catalog.find(&database, &name).await? {
        Some(table) => table,
        None if statement.if_exists => return Ok(()),
        None => return Err(Error::no_such_table(format_args!("{database}.{name}"))),
    };
    let table = table.with_options(&consent_in(&statement.actions));
    let table = &session.warehouse().maintenance.flushed(&table).await?;
    let changes = changes_of(session, table, statement.actions).map_err(|e| table.context(e))?;
    alter_table(table, &changes).await.map(drop)
}

/// Consent to commit beside another engine counts for the flush that must precede it.
fn consent_in(actions: &[AlterAction]) -> Options {
    let options = actions.iter().filter_map(|action| match action {
        AlterAction::Change(SchemaChange::SetOption { key, value }) => Some((key, value)),
        _ => None,
    });
    options.filter(|(key, _)| *key == keys::other_engines_quiet_period).collect()
}

/// `RENAME TO`. A new name without a database stays in the table's.
pub async fn rename(
    session: &Session,
    name: &TableReference,
    new_name: &TableReference,
    if_exists: bool,
) -> Result<()> {
    let (database, table) = session.resolve(name)?;
    let (new_database, new_table) = match new_name {
        TableReference::Bare { table } => (database.clone(), table.to_string()),
        qualified => session.resolve(qualified)?,
    };
    let stored_name = |database: &str, table: &str| {
        let name = TableName::new(database, table)?;
        if name.table != table || session.catalog.session_tables_with(database, table).is_some() {
            return Err(Error::invalid(format!(
                "{database}.{table} names a branch, a view or an external table: RENAME TO moves \
                 only the warehouse's own tables"
            )));
        }
        Ok(name)
    };
    let (from, to) = (stored_name(&database, &table)?, stored_name(&new_database, &new_table)?);
    match session.warehouse().rename_table(&from, &to).await? || if_exists {
        true => Ok(()),
        false => Err(Error::no_such_table(&from)),
    }
}

/// Each action is understood in the schema that those before it leave.
fn changes_of(
    session: &Session,
    table: &Table,
    actions: Vec<AlterAction>,
) -> Result<Vec<SchemaChange>> {
    let (mut schema, mut changes) = (TableSchema::clone(table.schema()), Vec::new());
    for action in actions {
        if let Some(change) = change_of(session, &mut schema, table.snapshot().is_some(), action)? {
            change.apply(&mut schema)?;
            changes.push(change);
        }
    }
    Ok(changes)
}

/// `None` if the action's `IF [NOT] EXISTS` leaves nothing to do.
fn change_of(
    session: &Session,
    schema: &mut TableSchema,
    has_data: bool,
    action: AlterAction,
) -> Result<Option<SchemaChange>> {
    let mut field = |path: &ColumnPath| path.field(schema).cloned();
    Ok(match action {
        AlterAction::Change(change) => Some(change),
        AlterAction::DropColumnIfExists(path) => {
            field(&path).is_ok().then_some(SchemaChange::DropColumn(path))
        }
        AlterAction::KeepNotNull(path) if field(&path)?.data_type.nullable => {
            return Err(Error::unsupported(format!(
                "column '{path}' cannot become NOT NULL: copy the rows to a new table instead"
            )));
        }
        AlterAction::KeepNotNull(_) => None,
        AlterAction::SetDefault(path, default) => {
            let field = DataField { default_value: None, ..field(&path)? };
            let column = ColumnDefinition { field, default: Some(*default), is_primary_key: false };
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
            if field.default_value.is_some() && has_data {
                return Err(Error::unsupported(format!(
                    "the rows that are there would read NULL for '{path}', not its DEFAULT: add \
                     the column first, then ALTER COLUMN … SET DEFAULT for the rows to come"
                )));
            }
            Some(SchemaChange::AddColumn { parent, field, position })
        }
    })
}

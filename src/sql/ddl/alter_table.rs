//! `ALTER TABLE`.

use datafusion::common::TableReference;
use headwater_base::{Error, Result};
use headwater_core::catalog::TableName;
use headwater_core::operation::alter_table;
use headwater_core::table::Table;
use headwater_spec::options::keys;
use headwater_spec::{ColumnPath, DataField, Options, SchemaChange, TableSchema};

use itertools::Itertools;

use super::columns::{add_check, set_default};
use crate::sql::Session;
use crate::sql::parser::{
    AlterAction, AlterTable, ColumnDefinition, columns_in, with_column_renamed,
};

pub async fn run(session: &Session, statement: AlterTable) -> Result<()> {
    let (database, name) = session.resolve(&statement.name)?;
    let table = match session.catalog.find(&database, &name).await? {
        Some(table) => table,
        None if session.is_stored(&statement.name).await? => {
            return Err(Error::invalid(format!(
                "{} is a view: use CREATE OR REPLACE VIEW",
                statement.name
            )));
        }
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
    let schema = TableSchema::clone(table.schema());
    let mut altered = Altered { session, table: &table.name().table, schema, changes: Vec::new() };
    actions.into_iter().try_for_each(|action| altered.take(action))?;
    Ok(altered.changes)
}

struct Altered<'a> {
    session: &'a Session,
    table: &'a str,
    schema: TableSchema,
    changes: Vec<SchemaChange>,
}

impl Altered<'_> {
    fn take(&mut self, action: AlterAction) -> Result<()> {
        match action {
            AlterAction::Change(change) => self.apply(change),
            AlterAction::DropColumnIfExists(path) if self.field(&path).is_err() => Ok(()),
            AlterAction::DropColumnIfExists(path) => self.apply(SchemaChange::DropColumn(path)),
            AlterAction::KeepNotNull(path) if self.field(&path)?.data_type.nullable => {
                Err(Error::unsupported(format!(
                    "column '{path}' cannot become NOT NULL: add CHECK ({path} IS NOT NULL), or copy the rows to a new table"
                )))
            }
            AlterAction::KeepNotNull(_) => Ok(()),
            AlterAction::SetDefault(path, sql) => {
                let field = self.field(&path)?;
                self.apply(set_default(self.session, path, &field, sql)?)
            }
            AlterAction::AddCheck(check) => self.apply(add_check(self.table, &self.schema, check)?),
            AlterAction::DropCheck { name, if_exists } => {
                let known = self.schema.checks().map(|(name, _)| name).collect_vec();
                if !known.contains(&name.as_str()) && !if_exists {
                    return Err(Error::invalid(format!(
                        "there is no CHECK constraint '{name}': it has ({})",
                        known.join(", ")
                    )));
                }
                self.apply(SchemaChange::SetCheck(name, None))
            }
            AlterAction::AddColumn { parent, column, position, if_not_exists } => {
                let ColumnDefinition { field, default, checks, is_primary_key } = *column;
                let path = ColumnPath([&parent.0[..], std::slice::from_ref(&field.name)].concat());
                if if_not_exists && self.field(&path).is_ok() {
                    return Ok(());
                }
                if is_primary_key {
                    return Err(Error::invalid(format!("'{path}' cannot join the PRIMARY KEY")));
                }
                if default.is_some() && !parent.0.is_empty() {
                    return Err(Error::unsupported(format!(
                        "'{path}' is a field of a row, which takes no DEFAULT"
                    )));
                }
                self.apply(SchemaChange::AddColumn { parent, field, position })?;
                let default = default.map(|sql| AlterAction::SetDefault(path, sql));
                default
                    .into_iter()
                    .chain(checks.into_iter().map(AlterAction::AddCheck))
                    .try_for_each(|action| self.take(action))
            }
        }
    }

    fn field(&mut self, path: &ColumnPath) -> Result<DataField> {
        path.field(&mut self.schema).cloned()
    }

    /// As in PostgreSQL, a constraint follows its column's name, and is dropped with it.
    fn apply(&mut self, change: SchemaChange) -> Result<()> {
        let mut changes = Vec::new();
        for (name, sql) in self.schema.checks() {
            let reads = |path: &ColumnPath| {
                Result::<_>::Ok(path.0.len() == 1 && columns_in(sql)?.contains(&path.0[0]))
            };
            let sql = match &change {
                SchemaChange::RenameColumn(path, new) if reads(path)? => {
                    Some(with_column_renamed(sql, &path.0[0], new)?)
                }
                SchemaChange::DropColumn(path) if reads(path)? => None,
                _ => continue,
            };
            changes.push(SchemaChange::SetCheck(name.to_owned(), sql));
        }
        for change in changes.into_iter().chain([change]) {
            change.apply(&mut self.schema)?;
            self.changes.push(change);
        }
        Ok(())
    }
}

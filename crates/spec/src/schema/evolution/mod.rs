//! Schema changes: what each does to a schema, and which are ruled out by the schema alone.
//!
//! Files are read by field id, so no change here touches one. `ALTER TABLE` checks
//! what depends on the stored rows.

mod columns;
mod merge_rules;
mod options;

use headwater_base::Result;

pub use self::columns::{ColumnPath, Position};
pub use self::merge_rules::{changed_merge_option, merged_types};
pub use self::options::check_mutable;
use super::index_rules;
use crate::{DataField, Options, TableSchema, TypeKind};

/// One step of an `ALTER TABLE`.
#[derive(Debug, Clone)]
pub enum SchemaChange {
    SetOption {
        key: String,
        value: String,
    },
    RemoveOption {
        key: String,
    },
    /// `parent` leads to the `ROW` that gets the field, and is empty for a column of the table.
    AddColumn {
        parent: ColumnPath,
        field: DataField,
        position: Position,
    },
    DropColumn(ColumnPath),
    RenameColumn(ColumnPath, String),
    MoveColumn(ColumnPath, Position),
    /// Whether the column admits NULL stays as it is.
    ChangeType(ColumnPath, TypeKind),
    DropNotNull(ColumnPath),
    SetColumnComment(ColumnPath, Option<String>),
    SetComment(Option<String>),
    /// A constant, as the text that Java casts.
    SetDefault(ColumnPath, Option<String>),
    /// A column, and the SQL that gives each row its value.
    SetDefaultExpression(String, String),
    /// A constraint's name, and its SQL unless it is dropped.
    SetCheck(String, Option<String>),
    /// Adds a column to the indexed ones, unless it is among them.
    AddIndex(String),
    DropIndex(String),
}

impl SchemaChange {
    pub fn apply(&self, schema: &mut TableSchema) -> Result<()> {
        match self {
            Self::SetOption { key, value } => {
                // An option that another engine left there may be set again, known or not.
                if schema.options.get(key) != Some(value) {
                    Options::from_iter([(key, value)]).check_definition()?;
                    schema.options.set(key, value);
                }
            }
            Self::RemoveOption { key } => {
                if schema.options.remove(key).is_none() {
                    Options::check_known(key)?;
                }
            }
            Self::AddColumn { parent, field, position } => {
                columns::add(schema, parent, field.clone(), position)?;
            }
            Self::DropColumn(path) => columns::remove(schema, path)?,
            Self::RenameColumn(path, name) => columns::rename(schema, path, name)?,
            Self::MoveColumn(path, position) => columns::reposition(schema, path, position)?,
            Self::ChangeType(path, kind) => columns::change_type(schema, path, kind.clone())?,
            Self::DropNotNull(path) => columns::drop_not_null(schema, path)?,
            Self::SetColumnComment(path, text) => path.field(schema)?.description = text.clone(),
            Self::SetComment(text) => schema.comment = text.clone(),
            Self::SetDefault(path, text) => {
                let field = path.field(schema)?;
                let id = field.id;
                field.default_value = text.clone();
                schema.set_default_expression(id, None);
            }
            Self::SetDefaultExpression(column, sql) => {
                let position = schema.position(column)?;
                schema.fields[position].default_value = None;
                schema.set_default_expression(schema.fields[position].id, Some(sql));
            }
            Self::SetCheck(name, sql) => schema.set_check(name, sql.as_deref()),
            Self::AddIndex(column) => index_rules::set_indexed(&mut schema.options, column, true)?,
            Self::DropIndex(column) => {
                index_rules::set_indexed(&mut schema.options, column, false)?
            }
        }
        Ok(())
    }
}

//! Changes to columns, and to the fields nested in them.

use headwater_base::{Error, Result, Subject};
use itertools::Itertools;

use super::options;
use crate::checks::require;
use crate::types::index_of;
use crate::{DataField, DataType, TableSchema, TypeKind};

/// A column, or something inside one: a field of a row by its name, an array's `element` or a
/// map's `value`, as in `orders.element.price`.
#[derive(Debug, Clone, Default, derive_more::Display)]
#[display("{}", _0.join("."))]
pub struct ColumnPath(pub Vec<String>);

/// Where a column goes among its siblings.
#[derive(Debug, Clone)]
pub enum Position {
    First,
    After(String),
    Last,
}

impl ColumnPath {
    /// The column's name, unless the path leads inside a column.
    pub fn column(&self) -> Option<&String> {
        self.0.iter().exactly_one().ok()
    }

    pub fn field<'a>(&self, schema: &'a mut TableSchema) -> Result<&'a mut DataField> {
        let (siblings, index) = self.place(schema)?;
        Ok(&mut siblings[index])
    }

    /// The row that has this field, and the field's position in it.
    fn place<'a>(&self, schema: &'a mut TableSchema) -> Result<(&'a mut Vec<DataField>, usize)> {
        let (name, parent) = self.0.split_last().ok_or_else(|| Error::internal("an empty path"))?;
        let siblings = Self(parent.to_vec()).row(schema)?;
        let index = index_of(siblings, name)?;
        Ok((siblings, index))
    }

    /// The fields of the row that this path leads to. The empty path leads to the table's.
    fn row<'a>(&self, schema: &'a mut TableSchema) -> Result<&'a mut Vec<DataField>> {
        if self.0.is_empty() {
            return Ok(&mut schema.fields);
        }
        match &mut self.data_type(schema)?.kind {
            TypeKind::Row(fields) => Ok(fields),
            other => Err(Error::invalid(format!("'{self}' is {other}, not a ROW: {INSIDE}"))),
        }
    }

    fn data_type<'a>(&self, schema: &'a mut TableSchema) -> Result<&'a mut DataType> {
        let (column, steps) =
            self.0.split_first().ok_or_else(|| Error::internal("an empty path"))?;
        let position = schema.position(column)?;
        steps.iter().try_fold(&mut schema.fields[position].data_type, |outer, step| {
            match (&mut outer.kind, step.as_str()) {
                (TypeKind::Row(fields), _) => {
                    let index = index_of(fields, step)?;
                    Ok(&mut fields[index].data_type)
                }
                (TypeKind::Array(inner), "element") | (TypeKind::Map(_, inner), "value") => {
                    Ok(&mut **inner)
                }
                (other, _) => Err(Error::invalid(format!("{other} has no '{step}': {INSIDE}"))),
            }
        })
    }
}

const INSIDE: &str = "a path goes through a ROW's fields, an ARRAY's 'element' and a MAP's 'value'";

pub fn add(
    schema: &mut TableSchema,
    parent: &ColumnPath,
    mut field: DataField,
    position: &Position,
) -> Result<()> {
    // A whole column is checked once its default is known.
    if !parent.0.is_empty() {
        check_nullable(&field)?;
    }
    schema.assign_ids(&mut field);
    let first_partition =
        schema.fields.iter().position(|f| schema.partition_keys.contains(&f.name));
    let early = schema.options.adds_before_partition()? && parent.0.is_empty();
    let siblings = parent.row(schema)?;
    check_unused(siblings, &field.name)?;
    match (position, first_partition) {
        (Position::Last, Some(index)) if early => siblings.insert(index, field),
        _ => insert(siblings, field, position)?,
    }
    Ok(())
}

pub fn remove(schema: &mut TableSchema, path: &ColumnPath) -> Result<()> {
    if let Some(column) = path.column() {
        check_not_key(schema, column, "drop")?;
        options::drop_column(&mut schema.options, column)?;
    }
    let (siblings, index) = path.place(schema)?;
    require(siblings.len() > 1, || format!("cannot drop '{path}': no column would be left"))?;
    let id = siblings.remove(index).id;
    schema.set_default_expression(id, None);
    Ok(())
}

pub fn rename(schema: &mut TableSchema, path: &ColumnPath, name: &str) -> Result<()> {
    let (siblings, index) = path.place(schema)?;
    check_unused(siblings, name)?;
    siblings[index].name = name.to_owned();
    let Some(column) = path.column() else { return Ok(()) };
    if schema.partition_keys.contains(column) {
        return Err(Error::invalid(format!(
            "cannot rename the partition column '{column}': its name is in the path of every file"
        )));
    }
    schema.primary_keys.iter_mut().filter(|key| *key == column).for_each(|key| *key = name.into());
    options::rename_column(&mut schema.options, column, name)
}

pub fn reposition(schema: &mut TableSchema, path: &ColumnPath, position: &Position) -> Result<()> {
    let (siblings, index) = path.place(schema)?;
    let field = siblings.remove(index);
    let follows_itself = matches!(position, Position::After(other) if *other == field.name);
    require(!follows_itself, || format!("'{path}' cannot come after itself"))?;
    insert(siblings, field, position)
}

pub fn change_type(schema: &mut TableSchema, path: &ColumnPath, mut kind: TypeKind) -> Result<()> {
    let old = path.data_type(schema)?.kind.clone();
    inherit(schema, &old, &mut kind)?;
    if let Some(column) = path.column().filter(|_| kind != old) {
        check_not_key(schema, column, "change the type of")?;
        options::check_retypable(&schema.options, column)?;
    }
    path.data_type(schema)?.kind = kind;
    Ok(())
}

/// Gives the fields inside a new type the ids of their namesakes in the old one, or new ids.
fn inherit(schema: &mut TableSchema, old: &TypeKind, new: &mut TypeKind) -> Result<()> {
    let child = |schema: &mut TableSchema, old: &DataType, new: &mut DataType| {
        if old.nullable && !new.nullable {
            return Err(Error::invalid(format!("a part that is {old} cannot become {new}")));
        }
        inherit(schema, &old.kind, &mut new.kind)
    };
    match (old, new) {
        (TypeKind::Array(old), TypeKind::Array(new)) => child(schema, old, new),
        (TypeKind::Map(old_key, old), TypeKind::Map(new_key, new)) => {
            child(schema, old_key, new_key).and_then(|()| child(schema, old, new))
        }
        (TypeKind::Row(old), TypeKind::Row(new)) => {
            if let Some(lost) = old.iter().find(|old| index_of(new, &old.name).is_err()) {
                return Err(Error::invalid(format!(
                    "the new type lacks the field '{}': use DROP COLUMN or RENAME COLUMN on it",
                    lost.name
                )));
            }
            new.iter_mut().try_for_each(|field| {
                let Some(old) = old.iter().find(|old| old.name == field.name) else {
                    schema.assign_ids(field);
                    return check_nullable(field);
                };
                field.id = old.id;
                field.description = field.description.take().or_else(|| old.description.clone());
                child(schema, &old.data_type, &mut field.data_type)
            })
        }
        _ => Ok(()),
    }
}

fn check_nullable(DataField { name, data_type, .. }: &DataField) -> Result<()> {
    require(data_type.nullable, || {
        format!("the new column '{name}' cannot be NOT NULL, since older rows have no value for it")
    })
}

pub fn drop_not_null(schema: &mut TableSchema, path: &ColumnPath) -> Result<()> {
    let is_key = path.column().is_some_and(|column| schema.primary_keys.contains(column));
    require(!is_key, || format!("the PRIMARY KEY column '{path}' cannot take NULL"))?;
    path.data_type(schema)?.nullable = true;
    Ok(())
}

fn check_not_key(schema: &TableSchema, column: &String, action: &str) -> Result<()> {
    let keys = [("PRIMARY KEY", &schema.primary_keys), ("partition", &schema.partition_keys)];
    match keys.iter().find(|(_, columns)| columns.contains(column)) {
        Some((key, _)) => Err(Error::invalid(format!(
            "cannot {action} the {key} column '{column}': copy the rows to a new table instead"
        ))),
        None => Ok(()),
    }
}

fn check_unused(siblings: &[DataField], name: &str) -> Result<()> {
    if siblings.iter().all(|field| field.name != name) {
        return Ok(());
    }
    Err(Error::already_exists(Subject::Column, name, format!("column '{name}' already exists")))
}

fn insert(siblings: &mut Vec<DataField>, field: DataField, position: &Position) -> Result<()> {
    let index = match position {
        Position::First => 0,
        Position::After(name) => index_of(siblings, name)? + 1,
        Position::Last => siblings.len(),
    };
    siblings.insert(index, field);
    Ok(())
}

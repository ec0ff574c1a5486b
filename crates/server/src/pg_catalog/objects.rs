//! The warehouse's databases, tables and keys as PostgreSQL's objects, each with an id.

use std::collections::{BTreeMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::utils::quote_identifier;
use headwater::{Relation, Schema, TableColumn};
use headwater_base::quote::literal;
use itertools::Itertools;

use crate::values::{Scalar, Type};

/// Ids below this are PostgreSQL's own.
const FIRST_OID: u32 = 16_384;

#[derive(Debug, Default)]
pub struct Objects {
    pub namespaces: BTreeMap<String, u32>,
    pub classes: BTreeMap<u32, Class>,
    pub constraints: BTreeMap<u32, Constraint>,
    taken: HashSet<u32>,
}

/// A table, a view or an index.
#[derive(Debug, Default)]
pub struct Class {
    pub database: String,
    pub name: String,
    pub is_temporary: bool,
    pub comment: Option<String>,
    pub attributes: Vec<Attribute>,
    /// A view's query.
    pub query: Option<String>,
    pub index: Option<Index>,
    pub checks: usize,
    pub has_index: bool,
}

#[derive(Debug)]
pub struct Attribute {
    pub name: String,
    pub of: Type,
    pub modifier: i32,
    pub is_required: bool,
    pub default: Option<String>,
    pub comment: Option<String>,
}

#[derive(Debug)]
pub struct Index {
    pub table: u32,
    /// The numbers of its columns, from 1, and their names.
    pub keys: Vec<(i16, String)>,
    pub is_primary: bool,
}

#[derive(Debug)]
pub struct Constraint {
    pub name: String,
    pub table: u32,
    /// That of a primary key.
    pub index: Option<u32>,
    pub definition: String,
}

impl Class {
    /// PostgreSQL's letter for it.
    pub fn kind(&self) -> &'static str {
        match (&self.query, &self.index) {
            (Some(_), _) => "v",
            (_, Some(_)) => "i",
            _ => "r",
        }
    }
}

impl Index {
    pub fn columns(&self) -> String {
        self.keys.iter().map(|(_, name)| quote_identifier(name)).join(", ")
    }
}

impl Objects {
    pub fn new(databases: Vec<String>, relations: Vec<Relation>) -> Self {
        let mut objects = Self::default();
        for database in databases {
            let oid = objects.oid_of(&database);
            objects.namespaces.insert(database, oid);
        }
        relations.into_iter().for_each(|relation| objects.add(relation));
        objects
    }

    /// It comes from the name, so that it holds from one statement or session to the next.
    fn oid_of(&mut self, name: impl Hash) -> u32 {
        let mut hasher = DefaultHasher::new();
        loop {
            name.hash(&mut hasher);
            // JDBC keeps one in a signed integer.
            let oid = FIRST_OID + (hasher.finish() % u64::from(i32::MAX as u32 - FIRST_OID)) as u32;
            if self.taken.insert(oid) {
                return oid;
            }
        }
    }

    fn add(&mut self, relation: Relation) {
        let Relation { database, name, columns, schema, view, is_temporary, .. } = relation;
        let oid = self.oid_of((&database, &name));
        let mut class = Class { database, name, is_temporary, query: view, ..Class::default() };
        match schema {
            None => class.attributes = columns.fields().iter().map(|f| Attribute::of(f)).collect(),
            Some(schema) => {
                class.attributes = schema.columns().iter().map(Attribute::stored).collect();
                class.comment = schema.comment().filter(|text| !text.is_empty()).map(Into::into);
                self.add_keys(oid, &mut class, &schema);
            }
        }
        self.classes.insert(oid, class);
    }

    fn add_keys(&mut self, table: u32, class: &mut Class, schema: &Schema) {
        let key = |name: &str| {
            let position = class.attributes.iter().position(|own| own.name == name)?;
            Some((position as i16 + 1, name.to_owned()))
        };
        let primary = Some(schema.primary_key()).filter(|names| !names.is_empty());
        let primary = primary.map(|names| {
            ("pkey".to_owned(), names.iter().filter_map(|name| key(name)).collect(), true)
        });
        let others = schema
            .indexed_columns()
            .map(|name| (format!("{name}_idx"), key(name).into_iter().collect(), false));
        for (ending, keys, is_primary) in primary.into_iter().chain(others) {
            let (database, name) = (class.database.clone(), format!("{}_{ending}", class.name));
            let (oid, index) = (self.oid_of((table, &name)), Index { table, keys, is_primary });
            if is_primary {
                let definition = format!("PRIMARY KEY ({})", index.columns());
                self.add_constraint(Constraint {
                    name: name.clone(),
                    table,
                    index: Some(oid),
                    definition,
                });
            }
            self.classes
                .insert(oid, Class { database, name, index: Some(index), ..Class::default() });
            class.has_index = true;
        }
        for (name, sql) in schema.checks() {
            self.add_constraint(Constraint {
                name: name.into(),
                table,
                index: None,
                definition: format!("CHECK ({sql})"),
            });
            class.checks += 1;
        }
    }

    fn add_constraint(&mut self, constraint: Constraint) {
        let oid = self.oid_of((&constraint.name, constraint.table));
        self.constraints.insert(oid, constraint);
    }
}

impl Attribute {
    fn of(field: &Field) -> Self {
        let (of, modifier) = (Type::of(field.data_type()), Type::modifier_of(field.data_type()));
        Self {
            name: field.name().clone(),
            of,
            modifier,
            is_required: false,
            default: None,
            comment: None,
        }
    }

    fn stored(column: &TableColumn) -> Self {
        let field = column.field();
        let plain = Self::of(&field);
        let (of, modifier) = match (
            column.max_length().filter(|_| field.data_type().is_string()),
            column.time_precision(),
        ) {
            (Some(length), _) => {
                let scalar = if column.is_padded() { Scalar::Bpchar } else { Scalar::Varchar };
                (scalar.into(), (length as i32).saturating_add(4))
            }
            (_, Some(digits @ ..6)) => (plain.of, digits.into()),
            _ => (plain.of, plain.modifier),
        };
        let constant = column.default_value().and_then(|value| {
            let value = value.ok()?;
            let text = value.cast_to(&DataType::Utf8).ok()?.to_string();
            Some(if value.data_type().is_numeric() || of.scalar == Scalar::Bool {
                text
            } else {
                literal(&text)
            })
        });
        let default = column.default_expression().map(Into::into).or(constant);
        Self {
            of,
            modifier,
            is_required: !field.is_nullable(),
            default,
            comment: column.comment().map(Into::into),
            ..plain
        }
    }
}

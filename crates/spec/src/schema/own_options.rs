//! What a schema keeps in options of our own, which other engines pass over: defaults that are
//! expressions, `CHECK` constraints, and where the table was last replaced.

use headwater_base::{Error, Result};

use crate::{DataField, Options, TableSchema};

const OWN: &str = "headwater.";
/// Followed by a field's id, which stays when any engine renames the column.
const DEFAULT: &str = "headwater.default.";
/// Followed by the constraint's name.
const CHECK: &str = "headwater.check.";
const FIRST_SCHEMA: &str = "headwater.first-schema";

impl Options {
    /// Those that `WITH (…)` may set.
    pub fn without_own(&self) -> Self {
        self.iter().filter(|(key, _)| !key.starts_with(OWN)).collect()
    }

    pub fn check_is_not_own(&self) -> Result<()> {
        match self.iter().find(|(key, _)| key.starts_with(OWN)) {
            Some((key, _)) => Err(Error::invalid(format!(
                "option '{key}' cannot be set by hand: use DEFAULT or CHECK"
            ))),
            None => Ok(()),
        }
    }
}

impl TableSchema {
    /// The SQL of a column's `DEFAULT`, if that is worked out for each row.
    pub fn default_expression(&self, field: &DataField) -> Option<&str> {
        // A constant that another engine has set since is the newer.
        self.options.get(&default_key(field.id)).filter(|_| field.default_value.is_none())
    }

    pub fn has_default(&self, field: &DataField) -> bool {
        field.default_text().is_some() || self.default_expression(field).is_some()
    }

    pub fn set_default_expression(&mut self, field_id: i32, sql: Option<&str>) {
        set(&mut self.options, default_key(field_id), sql);
    }

    /// The name and the SQL of each `CHECK` constraint.
    pub fn checks(&self) -> impl Iterator<Item = (&str, &str)> {
        self.options.iter().filter_map(|(key, sql)| Some((key.strip_prefix(CHECK)?, sql)))
    }

    pub fn set_check(&mut self, name: &str, sql: Option<&str>) {
        set(&mut self.options, format!("{CHECK}{name}"), sql);
    }

    /// The id of the oldest schema whose files this one can read.
    pub fn first_schema_id(&self) -> i64 {
        self.options.get(FIRST_SCHEMA).and_then(|id| id.parse().ok()).unwrap_or(0)
    }

    /// The same definition, as the first schema of another table.
    pub fn restarted(&self) -> Self {
        let (partition, key) = (self.partition_keys.clone(), self.primary_keys.clone());
        // Java notes a table's own folder among its options.
        let options = self.options.without_own();
        let options = options.iter().filter(|(key, _)| *key != "path").collect();
        self.carried_to(Self::first(self.fields.clone(), partition, key, options))
    }

    /// This definition as the schema after `old`, whose rows all go. A column that stays as it is
    /// keeps its id.
    pub fn succeeding(&self, old: &Self) -> Self {
        let (fields, options) = (Vec::new(), self.options.without_own());
        let (id, highest_field_id) = (old.id + 1, old.highest_field_id);
        let mut next = Self { id, fields, options, highest_field_id, ..self.clone() };
        let mut reads_old_files =
            next.primary_keys == old.primary_keys && next.options == old.options.without_own();
        for mut field in self.fields.clone() {
            let is_same = |own: &&DataField| {
                own.name == field.name && own.kind().to_string() == field.kind().to_string()
            };
            match old.fields.iter().find(is_same) {
                Some(own) => {
                    reads_old_files &= field.data_type.nullable || !own.data_type.nullable;
                    (field.id, field.data_type.kind) = (own.id, own.kind().clone());
                }
                None => {
                    reads_old_files &= field.data_type.nullable;
                    next.assign_ids(&mut field);
                }
            }
            next.fields.push(field);
        }
        // A column that has another name or type would be NULL in the rows of the old one.
        let loses_column = old.fields.iter().any(|own| next.field_by_id(own.id).is_none());
        reads_old_files &= !loses_column || next.highest_field_id == highest_field_id;
        let first = if reads_old_files { old.first_schema_id() } else { id };
        let first = (first > 0).then(|| first.to_string());
        set(&mut next.options, FIRST_SCHEMA.to_owned(), first.as_deref());
        self.carried_to(next)
    }

    /// `other` has the same columns, perhaps under other ids.
    fn carried_to(&self, mut other: Self) -> Self {
        for (position, field) in self.fields.iter().enumerate() {
            other.set_default_expression(other.fields[position].id, self.default_expression(field));
        }
        self.checks().for_each(|(name, sql)| other.set_check(name, Some(sql)));
        Self { comment: self.comment.clone(), ..other }
    }
}

fn default_key(field_id: i32) -> String {
    format!("{DEFAULT}{field_id}")
}

fn set(options: &mut Options, key: String, value: Option<&str>) {
    match value {
        Some(value) => options.set(key, value),
        None => drop(options.remove(&key)),
    }
}

//! How far an event's old row can be trusted.
//!
//! Under PostgreSQL's default replica identity an update has no `before`, and a delete's has only
//! the source's key. Debezium fills the rest with each column's default, or else with NULL if the
//! column admits it, or else with a zero. Nothing in the event says that it has done so.

use super::schema::Schema;
use crate::find_name;
use crate::json::Object;
use crate::rows::{Cell, Change, Kind, Layout};
use crate::schema::Target;

/// The table's key.
pub(super) struct Key {
    names: Vec<String>,
    is_computed: bool,
    /// Whether it looks like the source's key with a day or a partition added.
    seems_extended: bool,
}

impl Key {
    pub fn new(target: &Target) -> Self {
        let columns = || target.columns.iter().filter(|column| column.key);
        let mut names: Vec<_> = columns().map(|column| column.name.clone()).collect();
        let mut is_added = columns().any(|c| c.partitions || c.value_type.arrow.is_temporal());
        // The table is still to be made.
        if names.is_empty() {
            names.clone_from(&target.options.primary_key);
            is_added = !target.options.partition_by.is_empty();
        }
        let is_computed = names.iter().any(|name| target.is_computed(name));
        Self { seems_extended: names.len() > 1 && (is_added || is_computed), names, is_computed }
    }

    /// Whether it has a column that is not in the source's key, if that key is known.
    fn differs(&self, layout: &Layout) -> Option<bool> {
        let source = layout.key.as_ref()?;
        Some(self.names.iter().any(|name| find_name(name, source).is_none()))
    }

    /// Whether an update with no `before` may have changed it.
    pub fn may_move(&self, layout: &Layout) -> bool {
        self.differs(layout).unwrap_or(self.seems_extended)
    }

    /// What to make of the `before` of a delete, or else of an update. Its kind is not set.
    pub fn classify(
        &self,
        before: &Object,
        is_delete: bool,
        schema: Option<&Schema>,
        layout: &Layout,
    ) -> Change {
        if !layout.table.may_be_postgres {
            return Change::INSERT;
        }
        let [mut has_value, mut has_more, mut has_optional, mut lacks_key] = [false; 4];
        for (name, cell) in before.0.iter().filter(|(_, cell)| cell.has_value()) {
            let field = schema.and_then(|schema| schema.field(name));
            let is_key = find_name(name, &self.names).is_some();
            if layout.key.as_ref().is_some_and(|key| key.iter().any(|part| part == name)) {
                has_value = true;
            } else if is_zero(cell) || field.is_some_and(|field| is_default(cell, field)) {
                lacks_key |= is_key || self.is_computed;
            } else {
                has_value = true;
                has_more |= !is_key;
                has_optional |= field.is_some_and(|field| field.optional);
            }
        }
        let is_partial = match schema {
            // The other value may be the source's key.
            Some(_) => {
                !has_more || (lacks_key || is_delete) && !has_optional && layout.key.is_none()
            }
            // Any value may be a default.
            None => !has_more || is_delete,
        };
        let has_other_key = !has_more && self.differs(layout) == Some(true);
        let needs_row = is_partial && (lacks_key && has_value || has_other_key);
        Change { is_partial, needs_row, ..Change::INSERT }
    }
}

/// Whether a value is its type's zero, in any of Debezium's encodings.
fn is_zero(cell: &Cell) -> bool {
    let text = &*cell.text;
    match cell.kind {
        Kind::Boolean => text == "false",
        Kind::Nested => Object::parse(text).map_or(text == "[]", |object| {
            object.0.iter().all(|(_, part)| part.kind != Kind::Nested && is_zero(part))
        }),
        _ => {
            ["", "AA==", "P0Y0M0DT0H0M0S"].contains(&text)
                || ["1970-01-01", "00:00:00"].iter().any(|zero| text.starts_with(zero))
                || text.parse() == Ok(0.0)
        }
    }
}

fn is_default(cell: &Cell, field: &Schema) -> bool {
    field.default.as_ref().is_some_and(|default| match default.as_str() {
        Some(text) => text == cell.text,
        None => serde_json::from_str(&cell.text).ok().as_ref() == Some(default),
    })
}

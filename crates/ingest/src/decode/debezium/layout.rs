//! Which table an event is of, and which columns it has.

use std::sync::Arc;

use itertools::Itertools;

use super::schema::Schema;
use crate::json::Object;
use crate::rows::{Layout, SourceTable};

/// The table that an event's `source` names.
pub(super) struct NamedTable {
    pub table: Arc<SourceTable>,
    /// The members that name it. Finding them again is cheaper than parsing.
    members: Vec<String>,
}

impl NamedTable {
    pub fn new(source: &str, wanted: &[String]) -> Self {
        let source = Object::parse(source).unwrap_or_default();
        let keys = ["db", "keyspace", "schema", "table", "collection"];
        let given = keys.into_iter().filter_map(|key| Some((key, source.text(key)?))).collect_vec();
        let name_from = |from: usize| given[from..].iter().map(|(_, part)| part).join(".");
        let is_named = |name: &String| (0..given.len()).any(|from| name_from(from) == *name);
        let table = Arc::new(SourceTable {
            name: name_from(0),
            choice: if wanted.is_empty() { Some(0) } else { wanted.iter().position(is_named) },
            may_be_postgres: source.text("connector").is_none_or(|name| name == "postgresql"),
        });
        let members = given.iter().map(|(key, part)| format!(r#""{key}":"{part}""#));
        Self { table, members: members.collect() }
    }

    /// Whether an event with this `source` is surely of this table.
    pub fn is_in(&self, source: &str) -> bool {
        match self.members.is_empty() {
            true => !source.contains(r#""table""#),
            false => self.members.iter().all(|member| source.contains(member)),
        }
    }
}

pub(super) fn layout_of(
    table: Arc<SourceTable>,
    row: &Object,
    schema: Option<&Schema>,
    envelope: Option<&Object>,
) -> Layout {
    let is_filled = |name: &&str| {
        let field = schema.and_then(|schema| schema.field(name));
        field.is_some_and(|field| field.default.is_some() || !field.optional)
    };
    let filled = row.keys().filter(is_filled).map_into().collect();
    let (fields, key) = (row.keys().map_into().collect(), envelope.and_then(key_fields));
    Layout { table, has_schema: schema.is_some(), fields, filled, key }
}

fn key_fields(envelope: &Object) -> Option<Vec<String>> {
    let key = Object::parse(envelope.text("key")?).ok()?;
    let fields: Vec<_> = match key.text("payload").filter(|_| key.get("schema").is_some()) {
        Some(payload) => Object::parse(payload).ok()?.keys().map_into().collect(),
        None => key.keys().map_into().collect(),
    };
    Some(fields).filter(|fields| !fields.is_empty())
}

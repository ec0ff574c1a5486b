//! Which table an event is of, and which columns it has.

use std::sync::Arc;

use itertools::Itertools;

use super::schema::Schema;
use crate::json::Object;

/// A table of the source database, as events name it.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct SourceTable {
    /// Its database, schema and own name, as far as they are given.
    parts: Vec<String>,
    /// Which name of `--source-table` it has, or 0 without that flag.
    pub choice: Option<usize>,
    /// Only other connectors are known to send whole rows.
    pub may_be_postgres: bool,
    /// The members of `source` that name it. Finding them again is cheaper than parsing.
    members: Vec<String>,
}

impl SourceTable {
    pub(super) fn new(source: &str, wanted: &[String]) -> Self {
        let source = Object::parse(source).unwrap_or_default();
        let keys = ["db", "keyspace", "schema", "table", "collection"];
        let given = keys.into_iter().filter_map(|key| Some((key, source.text(key)?))).collect_vec();
        let parts = given.iter().map(|(_, part)| (*part).to_owned()).collect_vec();
        let is_named = |name: &String| {
            let ends = (0..parts.len()).map(|from| parts[from..].join("."));
            ends.into_iter().any(|end| end == *name)
        };
        Self {
            choice: if wanted.is_empty() { Some(0) } else { wanted.iter().position(is_named) },
            may_be_postgres: source.text("connector").is_none_or(|name| name == "postgresql"),
            members: given.iter().map(|(key, part)| format!(r#""{key}":"{part}""#)).collect(),
            parts,
        }
    }

    /// Whether an event with this `source` is surely of this table.
    pub(super) fn is_in(&self, source: &str) -> bool {
        match self.members.is_empty() {
            true => !source.contains(r#""table""#),
            false => self.members.iter().all(|member| source.contains(member)),
        }
    }

    /// It is empty if the events do not say.
    pub fn name(&self) -> String {
        self.parts.join(".")
    }
}

/// The shape of a run of events.
#[derive(Debug, PartialEq, Eq)]
pub struct Layout {
    pub table: Arc<SourceTable>,
    pub has_schema: bool,
    /// There are none in a truncate.
    pub fields: Vec<String>,
    /// Those that the schema gives a default, or requires. Every row of the source has a value.
    pub filled: Vec<String>,
    /// The fields of the source's key, if Kafka's message has that.
    pub key: Option<Vec<String>>,
}

impl Layout {
    pub(super) fn new(
        table: Arc<SourceTable>,
        row: &Object,
        schema: Option<&Schema>,
        envelope: Option<&Object>,
    ) -> Self {
        let fields = names(row);
        let is_filled = |name: &&String| {
            let field = schema.and_then(|schema| schema.field(name));
            field.is_some_and(|field| field.default.is_some() || !field.optional)
        };
        Self {
            table,
            has_schema: schema.is_some(),
            filled: fields.iter().filter(is_filled).cloned().collect(),
            fields,
            key: envelope.and_then(key_fields),
        }
    }

    pub(super) fn fits(&self, row: &Object) -> bool {
        row.0.iter().map(|(key, _)| &**key).eq(&self.fields)
    }
}

fn names(object: &Object) -> Vec<String> {
    object.0.iter().map(|(key, _)| key.to_string()).collect()
}

fn key_fields(envelope: &Object) -> Option<Vec<String>> {
    let key = Object::parse(envelope.text("key")?).ok()?;
    let fields = match key.text("payload").filter(|_| key.get("schema").is_some()) {
        Some(payload) => names(&Object::parse(payload).ok()?),
        None => names(&key),
    };
    Some(fields).filter(|fields| !fields.is_empty())
}

//! Debezium's change events, with or without Kafka Connect's schema envelope.
//!
//! | `op` | Rows |
//! |---|---|
//! | `c`, `r` | `+I` from `after` |
//! | `u` | `-U` from `before`, if the database sent it, then `+U` from `after` |
//! | `d` | `-D` from `before` |
//! | `m`, or a tombstone | none |

mod schema;
mod value;

use self::schema::Schema;
use self::value::{Decoder, is_placeholder};
use super::builder::{Builder, Place};
use crate::format::RowKind;
use crate::ingest::convert::EpochUnit;
use crate::ingest::json::Object;
use crate::ingest::rows::{Cell, Fate, Problem};

/// Whether an object has the form of an event, or of the envelope around one.
pub(super) fn is_event(object: &Object) -> bool {
    let is_bare = |object: &Object| object.has_all(&["op", "before", "after"]);
    let payload = || Object::parse(object.text("payload")?).ok();
    is_bare(object) || payload().is_some_and(|payload| is_bare(&payload))
}

pub(super) struct Debezium {
    decoder: Decoder,
    /// The latest schema and its text. Every event repeats it, and it seldom changes.
    schema: Option<(String, Schema)>,
}

impl Debezium {
    pub fn new(epoch_unit: Option<EpochUnit>) -> Self {
        Self { decoder: Decoder { epoch_unit }, schema: None }
    }

    pub fn message(&mut self, builder: &mut Builder, place: &Place, message: &Object) {
        let unwrapped;
        let (event, schema) = match (message.get("payload"), message.get("op")) {
            (Some(payload), None) if !payload.has_value() => {
                return builder.pass(place, Fate::Empty);
            }
            (Some(payload), None) => {
                unwrapped = Object::parse(&payload.text).unwrap_or_default();
                (&unwrapped, message.text("schema"))
            }
            _ => (message, None),
        };
        let place = place.within(event);
        if let Err(problem) = self.event(builder, &place, event, schema) {
            builder.pass(&place, problem.into());
        }
    }

    /// Adds the event's rows, or none if it fails.
    fn event(
        &mut self,
        builder: &mut Builder,
        place: &Place,
        event: &Object,
        schema: Option<&str>,
    ) -> Result<(), Problem> {
        let image = |name| event.text(name).and_then(|text| Object::parse(text).ok());
        let (before, after) = (image("before"), image("after"));
        let op = event.text("op").ok_or_else(|| Problem::of_row(NOT_AN_EVENT))?;
        if matches!(op, "u" | "d") && !builder.target.has_key {
            return Err(Problem::of_value("op", op, NEEDS_KEY));
        }
        let rows = match (op, &before, &after) {
            ("c" | "r", _, Some(after)) => vec![(RowKind::Insert, after)],
            ("u", None, Some(after)) => vec![(RowKind::UpdateAfter, after)],
            ("u", Some(before), Some(after)) => {
                vec![(RowKind::UpdateBefore, before), (RowKind::UpdateAfter, after)]
            }
            ("d", Some(before), _) => vec![(RowKind::Delete, before)],
            ("m", ..) => {
                builder.pass(place, Fate::Empty);
                return Ok(());
            }
            ("d", ..) => return Err(Problem::of_row(NO_BEFORE)),
            ("c" | "r" | "u", ..) => {
                return Err(Problem::of_value("op", op, "has no row in `after`"));
            }
            ("t", ..) => return Err(Problem::of_value("op", op, TRUNCATE)),
            _ => return Err(Problem::of_value("op", op, "is not one of c, r, u, d and m")),
        };

        let decoder = self.decoder;
        let schema = schema.map(|text| self.row_schema(text)).transpose()?;
        let newest = after.as_ref().or(before.as_ref());
        let place = newest.map_or_else(|| place.within(event), |row| place.within(row));
        for (kind, row) in rows {
            builder.push(&place, kind, row, |key, cell, lane| {
                let field = schema.and_then(|schema| schema.field(key));
                if lane.declared.is_none() && lane.value_type.is_none() {
                    lane.declared = field.map(Schema::value_type);
                }
                if !is_placeholder(cell) {
                    return decoder.decode(cell, field, lane.value_type);
                }
                // With REPLICA IDENTITY FULL, the value that did not change is in the old row.
                let old = before.as_ref().and_then(|before| before.get(key));
                match old.filter(|old| old.has_value() && !is_placeholder(old)) {
                    Some(old) => decoder.decode_owned(old, field, lane.value_type).map(Some),
                    None if matches!(kind, RowKind::UpdateBefore | RowKind::Delete) => {
                        Ok(Some(Cell::NULL))
                    }
                    None => Ok(Some(Cell::UNCHANGED)),
                }
            });
        }
        // A change of key comes as a delete and a create with one `source`.
        if let ("c" | "d", Some(source)) = (op, event.text("source")) {
            builder.stamp(source);
        }
        Ok(())
    }

    /// The schema of `before` and `after`, given the text of the event's.
    fn row_schema(&mut self, text: &str) -> Result<&Schema, Problem> {
        let invalid = |reason: &dyn std::fmt::Display| {
            Problem::of_row(format!("the event's schema is not Kafka Connect's: {reason}"))
        };
        let latest = match self.schema.take().filter(|(latest, _)| latest == text) {
            Some(latest) => latest,
            None => (text.to_owned(), serde_json::from_str(text).map_err(|cause| invalid(&cause))?),
        };
        let (_, schema) = self.schema.insert(latest);
        schema
            .field("after")
            .or(schema.field("before"))
            .ok_or_else(|| invalid(&"it has no `after`"))
    }
}

const NOT_AN_EVENT: &str = "this is not a Debezium change event, as it has no `op`. \
                            If it is a plain row, pass --input-format json";
const NEEDS_KEY: &str =
    "changes a row, which needs a table with a primary key. With --create, pass --primary-key";
const NO_BEFORE: &str = "the delete does not say which row it means, as `before` is null. \
                         In PostgreSQL, set REPLICA IDENTITY FULL on the source table";
const TRUNCATE: &str = "truncates the source table, which ingest does not do. \
                        Run TRUNCATE on the table, and resume after this event";

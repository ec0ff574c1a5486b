//! Debezium's change events, with or without Kafka Connect's schema envelope.
//!
//! | `op` | Rows |
//! |---|---|
//! | `c`, `r` | `+I` from `after` |
//! | `u` | `-U` from `before`, if the database sent it, then `+U` from `after` |
//! | `d` | `-D` from `before` |
//! | `m`, or a tombstone | none |
//! | `t` | none, but it stops the run if the table has any |

mod identity;
mod layout;
mod schema;
mod value;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use arrow::datatypes::DataType;
use headwater_spec::RowKind;

use self::identity::Key;
use self::layout::{NamedTable, layout_of};
use self::schema::Schema;
pub use self::value::check_plain_values;
use self::value::{Decoded, ValueDecoder, is_placeholder};
use super::json::{self, Buffer, Builder, ObjectReader, Scope};
use super::text::Text;
use super::{Format, Input};
use crate::json::Object;
use crate::rows::{Cell, Change, Kind, Layout, Status};
use crate::schema::Target;
use crate::{EpochUnit, Options, Problem};

impl Format {
    /// Debezium's change events.
    pub const DEBEZIUM_JSON: Self = Self {
        name: "debezium-json",
        aliases: &[],
        description: "One Debezium change event on each line, bare or as `kcat -J` prints it",
        endings: &[],
        has_changes: true,
        open: |input| Text::open(input).map(json::decoder::<Debezium>),
    };
}

/// Whether an object has the form of an event, or of the envelope around one.
pub(super) fn is_event(object: &Object) -> bool {
    let is_bare = |object: &Object| object.has_all(&["op", "before", "after"]);
    let payload = || Object::parse(object.text("payload")?).ok();
    is_bare(object) || payload().is_some_and(|payload| is_bare(&payload))
}

/// Why `--offset-column` cannot order events, if it names a position or time in the database.
pub(super) fn unfit_offset(options: &Options) -> Option<Problem> {
    let column = options.offset_column.as_deref()?;
    let path = column.to_lowercase();
    let path = path.strip_prefix("payload.").unwrap_or(&path);
    let is_unfit = ["source.", "transaction."].iter().any(|start| path.starts_with(start))
        || ["ts_ms", "ts_us", "ts_ns"].contains(&path);
    is_unfit.then(|| Problem::of_column(column, NO_ORDER))
}

struct Debezium {
    key: Key,
    unfit_offset: Option<Problem>,
    /// The latest schema and its text. Every event repeats it, and it seldom changes.
    schema: Option<(String, Arc<Schema>)>,
    /// Those of the latest event, likewise.
    table: Option<NamedTable>,
    layout: Option<Arc<Layout>>,
    /// Whether an update with no `before` may have changed its key, under that layout.
    may_move: bool,
}

impl ObjectReader for Debezium {
    fn new(_: &Input, target: &Target) -> Self {
        let (key, unfit_offset) = (Key::new(target), unfit_offset(&target.options));
        Self { key, unfit_offset, schema: None, table: None, layout: None, may_move: false }
    }

    fn read(&mut self, rows: &mut Builder, scope: &Scope, object: &Object) -> Result<(), Problem> {
        self.unfit_offset.clone().map_or(Ok(()), Err)?;
        let unwrapped;
        let (event, schema) = match (object.get("payload"), object.get("op")) {
            (Some(payload), None) if !payload.has_value() => {
                rows.pass(scope, Status::Empty);
                return Ok(());
            }
            (Some(payload), None) => {
                unwrapped = Object::parse(&payload.text).unwrap_or_default();
                (&unwrapped, object.text("schema"))
            }
            _ => (object, None),
        };
        let scope = scope.within(event);
        self.event(rows, &scope, event, schema).unwrap_or_else(|status| rows.pass(&scope, status));
        Ok(())
    }
}

impl Debezium {
    /// Adds the event's rows, or gives the status of an event that has none.
    fn event(
        &mut self,
        rows: &mut Builder,
        scope: &Scope,
        event: &Object,
        schema: Option<&str>,
    ) -> Result<(), Status> {
        let op = event.text("op").ok_or_else(|| Problem::of_row(NOT_AN_EVENT))?;
        if op == "m" {
            return Err(Status::Empty);
        }
        let (source, options) = (event.text("source"), &rows.target.options);
        let named = source.unwrap_or_default();
        self.table.take_if(|last| !last.is_in(named));
        let last = self.table.get_or_insert_with(|| NamedTable::new(named, &options.source_table));
        let table = Arc::clone(&last.table);
        table.choice.ok_or(Status::Foreign)?;
        if op == "t" {
            let layout = Some(Arc::new(Layout { table, ..Layout::default() }));
            rows.end_row(scope, Change { layout, ..Change::INSERT }, Status::Truncate);
            return Ok(());
        }
        let image = |name| event.text(name).and_then(|text| Object::parse(text).ok());
        let (before, after) = (image("before"), image("after"));
        // Without such an event the table would be no copy, so it cannot be set aside.
        let refuse = |reason| Err(Status::fatal(Problem::of_value("op", op, reason)));
        let (old, (kind, newest)) = match (op, &before, &after) {
            ("u" | "d", ..) if !rows.target.has_key => return refuse(NEEDS_KEY),
            ("c" | "r", _, Some(after)) => (None, (RowKind::Insert, after)),
            ("u", _, Some(after)) => (before.as_ref(), (RowKind::UpdateAfter, after)),
            ("d", Some(before), _) => (None, (RowKind::Delete, before)),
            ("d", ..) => return Err(Status::fatal(Problem::of_row(NO_BEFORE))),
            ("c" | "r" | "u", ..) => return refuse("has no row in `after`"),
            _ => return refuse("is not one of c, r, u, d, t and m"),
        };
        if let (Some(offset), "u" | "d") = (rows.target.offset_fields.first(), op)
            && !scope.has_member(offset)
        {
            return Err(Status::fatal(Problem::of_column(offset, NO_OFFSET)));
        }

        let schema = self.row_schema(schema)?;
        let schema = schema.as_deref();
        let layout = match &self.layout {
            Some(last) if last.table == table && newest.keys().eq(&last.fields) => Arc::clone(last),
            _ => {
                let layout = layout_of(table, newest, schema, scope.envelope());
                self.may_move = self.key.may_move(&layout);
                Arc::clone(self.layout.insert(layout.into()))
            }
        };
        let scope = scope.within(newest);
        let old = old.map(|old| (RowKind::UpdateBefore, old));
        // A change of key comes as a delete and a create with one `source`.
        let source = source.filter(|_| matches!(op, "c" | "d"));
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        let pair_id = source.map_or(0, |text| hasher.hash_one(text));
        for (kind, row) in old.into_iter().chain([(kind, newest)]) {
            let change = match kind {
                RowKind::Insert => Change::INSERT,
                RowKind::UpdateAfter => {
                    Change { needs_row: old.is_none() && self.may_move, ..Change::INSERT }
                }
                _ => self.key.classify(row, op == "d", schema, &layout),
            };
            let change = Change { kind, pair_id, layout: Some(Arc::clone(&layout)), ..change };
            let image = Image {
                epoch_unit: options.epoch_unit,
                schema,
                before: before.as_ref(),
                is_old: change.retracts(),
                is_partial: change.is_partial,
                may_withhold: before.is_none() && op != "r" && layout.table.may_be_postgres,
            };
            rows.push(&scope, change, row, |key, cell, buffer| image.read(key, cell, buffer));
        }
        Ok(())
    }

    /// The schema of `before` and `after`, given the text of the event's.
    fn row_schema(&mut self, text: Option<&str>) -> Result<Option<Arc<Schema>>, Problem> {
        let invalid = |reason: &dyn std::fmt::Display| {
            Problem::of_row(format!("the event's schema is not Kafka Connect's: {reason}"))
        };
        let parse = |text: &str| {
            let event: Schema = serde_json::from_str(text).map_err(|cause| invalid(&cause))?;
            let row = event.field("after").or(event.field("before"));
            let row = row.ok_or_else(|| invalid(&"it has no `after`"))?;
            Ok((text.to_owned(), Arc::new(row.clone())))
        };
        if self.schema.as_ref().map(|(latest, _)| latest.as_str()) != text {
            (self.schema, self.layout) = (text.map(parse).transpose()?, None);
        }
        Ok(self.schema.as_ref().map(|(_, schema)| Arc::clone(schema)))
    }
}

/// How to read the values of one row of an event.
struct Image<'a> {
    epoch_unit: Option<EpochUnit>,
    schema: Option<&'a Schema>,
    before: Option<&'a Object<'a>>,
    is_old: bool,
    is_partial: bool,
    /// Whether large values that did not change may be left out.
    may_withhold: bool,
}

impl Image<'_> {
    /// What stands in the place of `cell`, if anything does.
    fn read(&self, key: &str, cell: &Cell, buffer: &mut Buffer) -> Decoded<Option<Cell<'static>>> {
        let field = self.schema.and_then(|schema| schema.field(key));
        if buffer.declared.is_none() && buffer.value_type.is_none() {
            buffer.declared = field.map(Schema::value_type);
        }
        let column = buffer.value_type;
        if cell.kind == Kind::Null && self.may_withhold {
            let is_list = || column.is_some_and(|c| matches!(c.arrow, DataType::List(_)));
            let is_unsure = field.map_or_else(is_list, Schema::withholds_by_null);
            return Ok(is_unsure.then(|| Cell::new(Kind::Unsure, "")));
        }
        // The zero of a `jsonb` is no map.
        if self.is_partial && cell.text.is_empty() && column.is_some_and(|c| !c.arrow.is_string()) {
            return Ok(Some(Cell::NULL));
        }
        let decoder = ValueDecoder { schema: field, column, epoch_unit: self.epoch_unit };
        if !is_placeholder(cell) {
            return decoder.decode(cell);
        }
        // With REPLICA IDENTITY FULL, the value that did not change is in the old row.
        let old = self.before.and_then(|before| before.get(key));
        match old.filter(|old| old.has_value() && !is_placeholder(old)) {
            Some(old) => decoder.decode_owned(old).map(Some),
            None if self.is_old => Ok(Some(Cell::NULL)),
            None => Ok(Some(Cell::UNCHANGED)),
        }
    }
}

const NOT_AN_EVENT: &str = "this is not a Debezium change event, as it has no `op`. \
                            If it is a plain row, pass --input-format json";
const NEEDS_KEY: &str =
    "changes a row, which needs a table with a primary key. With --create, pass --primary-key";
const NO_BEFORE: &str = "the delete does not say which row it means, as `before` is null. \
                         In PostgreSQL, set REPLICA IDENTITY FULL on the source table";
const NO_ORDER: &str = "it cannot be --offset-column: events share it, and it falls when \
    transactions overlap, so new events would be skipped as replays. Use Kafka's `offset`, or no \
    offsets: a table with a key takes a whole replay without harm";
const NO_OFFSET: &str = "--offset-column needs it in every update and delete, and outside the \
    row, whose values do not rise with its changes. Use Kafka's `offset`";

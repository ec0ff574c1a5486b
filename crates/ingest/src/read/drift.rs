//! Stops a stream of change events where the table would cease to be a copy of their source.
//!
//! A database changes its rows without events when it truncates a table, or adds, drops or renames
//! a column. Only the shape of the next event shows it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use headwater_base::Result;
use headwater_spec::RowKind;

use crate::rows::{Change, Layout, Rows, Status};
use crate::schema::{Column, TableView, Target};
use crate::{Excerpt, Problem, find_name};

/// Follows the events of one pass over the input.
#[derive(Clone)]
pub(super) struct Drift {
    pub view: Arc<dyn TableView>,
    /// The table's columns, less those that the events have brought.
    pub columns: Vec<Column>,
    /// The columns that events have had, replayed ones too.
    seen: HashSet<String>,
    /// The columns that the events to be written have had.
    written: HashSet<String>,
    /// The table that each choice of `--source-table` has turned out to mean.
    tables: HashMap<Option<usize>, String>,
    /// The latest layout of each partition, and whether it was replayed. Only there is an order.
    latest: HashMap<String, (Arc<Layout>, bool)>,
}

impl Drift {
    pub fn new(columns: Vec<Column>, view: Arc<dyn TableView>) -> Self {
        let (seen, written, tables, latest) = Default::default();
        Self { view, columns, seen, written, tables, latest }
    }

    /// Marks the first event that must stop the run.
    pub fn check(&mut self, rows: &mut Rows, target: &Target) -> Result<()> {
        let mut stream = String::new();
        let records = if rows.changes.is_empty() { Vec::new() } else { rows.records() };
        for record in records {
            let row = record.end - 1;
            let Change { kind, layout: Some(layout), .. } = &rows.changes[row] else { continue };
            stream.clear();
            stream.extend(rows.origin.offset(row).map(|offset| &*offset.key));
            rows.kafka_place(row).iter().flatten().for_each(|part| stream.extend([part, "/"]));
            stream.extend(layout.table.choice.and_then(|at| char::from_u32(at as u32)));
            let is_replayed = rows.statuses[row] == Status::Replayed;
            if self.latest.get(&stream).is_some_and(|was| (&was.0, was.1) == (layout, is_replayed))
            {
                continue;
            }

            let mut problem = self.other_table(layout);
            if problem.is_none() && !layout.fields.is_empty() {
                // A delete may have only its key.
                let is_whole = *kind != RowKind::Delete;
                if !is_replayed {
                    problem = self.other_columns(layout, is_whole, &stream, target)?;
                }
                let columns = columns_of(&layout.fields, target);
                self.written.extend(columns.iter().filter(|_| is_whole && !is_replayed).cloned());
                self.seen.extend(columns);
                if is_whole {
                    self.latest.insert(stream.clone(), (Arc::clone(layout), is_replayed));
                }
            }
            if let Some(problem) = problem {
                rows.statuses[record].fill(Status::fatal(problem));
                break;
            }
            if rows.statuses[row] == Status::Truncate && !self.has_rows()? {
                rows.statuses[row] = Status::Empty;
            }
        }
        Ok(())
    }

    fn has_rows(&self) -> Result<bool> {
        Ok(!self.written.is_empty() || !self.columns.is_empty() && self.view.has_values(None)?)
    }

    fn other_table(&mut self, layout: &Layout) -> Option<Problem> {
        let name = Some(&layout.table.name).filter(|name| !name.is_empty())?;
        let first = self.tables.entry(layout.table.choice).or_insert_with(|| name.clone());
        (first != name).then(|| {
            Problem::of_row(format!(
                "this event is of the table {}, and those before it are of {}, so their rows \
                 would be mixed. Name the table or tables to take with --source-table",
                Excerpt(name),
                Excerpt(first)
            ))
        })
    }

    fn other_columns(
        &self,
        layout: &Layout,
        is_whole: bool,
        stream: &str,
        target: &Target,
    ) -> Result<Option<Problem>> {
        if let Some(unknown) = layout.fields.iter().find_map(|f| target.column_for(f).err()) {
            return Ok(Some(unknown));
        }
        let (names, filled) =
            (columns_of(&layout.fields, target), columns_of(&layout.filled, target));
        let (latest, allowed) = (self.latest.get(stream), &target.options.allow_missing);
        let earlier = latest.map(|(layout, _)| columns_of(&layout.fields, target));
        let column = |name: &str| self.columns.iter().find(|column| column.name == name);
        let is_in_table = |name: &String| column(name).is_some() || self.written.contains(name);
        let is_missing =
            |name: &String| is_whole && !names.contains(name) && find_name(name, allowed).is_none();
        let missing = |name: &str| Ok(Some(Problem::of_column(name, MISSING)));

        if let Some(name) = earlier.iter().flatten().find(|n| is_missing(n) && is_in_table(n)) {
            return missing(name);
        }
        // The source may have dropped it between two runs. Then only its values tell.
        let has_new = !names.iter().all(is_in_table);
        for column in self.columns.iter().filter(|c| c.is_replaced && !c.key) {
            let is_own = target.is_computed(&column.name) || column.has_default && !has_new;
            if target.has_key
                && is_missing(&column.name)
                && !is_own
                && !self.seen.contains(&column.name)
                && self.view.has_values(Some(&column.name))?
            {
                return missing(&column.name);
            }
        }

        for name in &names {
            let follows_rows_without = latest.is_some_and(|(_, is_replayed)| !is_replayed)
                && earlier.iter().all(|earlier| !earlier.contains(name))
                && !column(name).is_some_and(|column| column.has_default);
            let reason = match is_in_table(name) {
                true if follows_rows_without && filled.contains(name) => FILLED_IN_RUN,
                false if filled.contains(name) => FILLED,
                false if !layout.has_schema => UNDESCRIBED,
                _ => continue,
            };
            if self.has_rows()? {
                return Ok(Some(Problem::of_column(name, reason)));
            }
        }
        Ok(None)
    }
}

/// The columns, old or new, that these fields go to.
fn columns_of(fields: &[String], target: &Target) -> Vec<String> {
    fields.iter().filter_map(|field| target.column_for(field).ok()?).collect()
}

const MISSING: &str = "the event lacks it, so the source has dropped or renamed it, and the \
    table's rows would keep its values. Do the same with ALTER TABLE and run again, or name it \
    with --allow-missing to keep it";
const FILLED: &str = "the source has added it with a default or as NOT NULL, and sends no events \
    for the values that its older rows got. Add it with ALTER TABLE, give the table's rows those \
    values with UPDATE, and go on from this event";
const FILLED_IN_RUN: &str = "the source has added it with a default or as NOT NULL, and sends no \
    events for the values that its older rows got. Give the table's rows those values with \
    UPDATE, and go on from this event";
const UNDESCRIBED: &str = "the source has added it, and the event has no schema to tell its type \
    or whether older rows got a default. Add it with ALTER TABLE, give the table's rows any \
    default with UPDATE, and go on from this event";

//! Grows the target's columns for `--create` and `--evolve-schema`, and reports what changed.

use headwater_base::{Error, Result};

use crate::rows::{Excerpt, Kind, Rows};
use crate::schema::{Change, Column, Guesses, Target, Unknown, is_unnamed};
use crate::source::{Input, check_plain_values};
use crate::{Event, Options};

pub(super) struct Evolution {
    guesses: Guesses,
    /// The columns as the events so far have left the table.
    published: Vec<Column>,
}

impl Evolution {
    pub fn new(columns: Vec<Column>) -> Self {
        Self { guesses: Guesses::default(), published: columns }
    }

    /// Takes note of the fields that have no column. One with a declared type gets it at once.
    pub fn observe(&mut self, target: &mut Target, rows: &Rows, input: &Input) -> Result<()> {
        let kept = || (0..rows.len()).filter(|row| rows.is_kept(*row));
        for field in &rows.fields {
            if target.column(&field.name).is_some() {
                continue;
            }
            if rows.kinds.is_some() {
                let cells = field.values.cells()?;
                // Replayed events may have a column that is gone since.
                if kept().all(|row| cells.kinds()[row] == Kind::Absent) {
                    continue;
                }
                if field.declared.is_none() {
                    let (values, is_first) =
                        (kept().map(|row| cells.get(row)), !self.guesses.has(&field.name));
                    let checked = check_plain_values(&field.name, values, is_first);
                    checked.map_err(|problem| Error::invalid(problem.at(input)))?;
                }
            }
            match &field.declared {
                Some(declared) => target.columns.push(Column::new(&field.name, declared.clone())),
                None => {
                    let cells = field.values.cells()?;
                    self.guesses.observe(&field.name, kept().map(|row| cells.get(row)));
                }
            }
        }
        Ok(())
    }

    /// Gives the target a column that someone else has added to the table.
    pub fn adopt(&mut self, target: &mut Target, column: Column) {
        self.published.push(column.clone());
        target.columns.push(column);
    }

    pub fn has_seen_fields(&self, target: &Target) -> bool {
        !self.guesses.is_empty() || !target.columns.is_empty()
    }

    /// Adds the other fields' columns. With `may_wait`, a field that has only been null gets none.
    pub fn add_guessed(&mut self, target: &mut Target, may_wait: bool) -> Result<()> {
        // Spreadsheets leave empty columns.
        self.guesses.drop_empty(is_unnamed);
        for column in self.guesses.take_columns(may_wait) {
            if target.column(&column.name).is_none() {
                target.columns.push(column);
            }
        }
        if target.columns.is_empty() {
            return Err(Error::invalid(
                "the input is empty, so --create has no columns to make a table of",
            ));
        }
        Ok(())
    }

    pub fn has_changed(&self, target: &Target) -> bool {
        self.published != target.columns
    }

    /// The event that brings the table up to the target's columns, if it lacks anything.
    pub fn publish(&mut self, options: &Options, target: &mut Target) -> Result<Option<Event>> {
        let event = if target.unknown == Unknown::Create {
            for name in &options.partition_by {
                named_column(target, "--partition-by", name)?.partitions = true;
            }
            for name in &options.primary_key {
                let column = named_column(target, "--primary-key", name)?;
                (column.key, column.nullable) = (true, false);
            }
            target.unknown = Unknown::chosen(options);
            Event::Create(target.columns.clone())
        } else if self.has_changed(target) {
            Event::Alter(Change::between(&self.published, &target.columns))
        } else {
            return Ok(None);
        };
        self.published.clone_from(&target.columns);
        Ok(Some(event))
    }
}

fn named_column<'a>(target: &'a mut Target, flag: &str, name: &str) -> Result<&'a mut Column> {
    let Some(index) = target.position(name) else {
        let names: Vec<_> = target.columns.iter().map(|column| column.name.as_str()).collect();
        let (name, names) = (Excerpt(name), names.join(", "));
        return Err(Error::invalid(format!(
            "{flag} names {name}, but the input's columns are {names}"
        )));
    };
    Ok(&mut target.columns[index])
}

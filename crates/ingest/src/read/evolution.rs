//! Grows the target's columns for `--create` and `--evolve-schema`, and reports what changed.

use headwater_base::{Error, Result};

use crate::Options;
use crate::convert::Guesses;
use crate::decode::{Input, check_plain_values};
use crate::problem::Excerpt;
use crate::rows::{Cells, Kind, Rows};
use crate::schema::{Column, Target, Unknown, sql};

pub(super) struct Evolution {
    guesses: Guesses,
    /// The columns as the statements so far have left the table.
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
            // Replayed events may have a column that is gone since.
            let is_change = !rows.changes.is_empty();
            let is_absent = |cells: &Cells| kept().all(|row| cells.kinds()[row] == Kind::Absent);
            if is_change && is_absent(field.values.cells()?.as_ref()) {
                continue;
            }
            if let Some(declared) = &field.declared {
                target.columns.push(Column::new(&field.name, declared.clone()));
                continue;
            }
            let cells = field.values.cells()?;
            let values = || kept().map(|row| cells.get(row));
            if is_change {
                check_plain_values(&field.name, values(), !self.guesses.has(&field.name))
                    .map_err(|problem| input.error(&problem))?;
            }
            self.guesses.observe(&field.name, values());
        }
        Ok(())
    }

    /// Gives the target a column that someone else has added to the table.
    pub fn add_existing(&mut self, target: &mut Target, column: Column) {
        self.published.push(column.clone());
        target.columns.push(column);
    }

    pub fn has_seen_fields(&self, target: &Target) -> bool {
        !self.guesses.is_empty() || !target.columns.is_empty()
    }

    /// Adds the other fields' columns. With `may_wait`, a field that has only been null gets none.
    pub fn add_guessed(&mut self, target: &mut Target, may_wait: bool) -> Result<()> {
        self.guesses.drop_empty();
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

    /// The statements that bring the table up to the target's columns, if it lacks anything.
    pub fn publish(
        &mut self,
        table: &str,
        options: &Options,
        target: &mut Target,
    ) -> Result<Vec<String>> {
        let statements = if target.unknown == Unknown::Create {
            for name in &options.partition_by {
                named_column(target, "--partition-by", name)?.partitions = true;
            }
            for name in &options.primary_key {
                let column = named_column(target, "--primary-key", name)?;
                (column.key, column.nullable) = (true, false);
            }
            target.unknown = Unknown::chosen(options);
            vec![sql::create_table(table, options, &target.columns)]
        } else {
            sql::alter_table(table, &self.published, &target.columns)
        };
        self.published.clone_from(&target.columns);
        Ok(statements)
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

//! Grows the target's columns for `--create` and `--evolve-schema`, and reports what changed.

use headwater_base::{Error, Result};
use itertools::Itertools;

use super::computed::{self, Computed};
use crate::Excerpt;
use crate::convert::Guesses;
use crate::decode::{Input, check_plain_values};
use crate::rows::{Cells, Field, Kind, Rows};
use crate::schema::{Column, Target, Unknown, sql};

const NO_COLUMNS: &str = "the input is empty, so --create has no columns to make a table of";

#[derive(Default)]
pub struct Evolution {
    pub guesses: Guesses,
    /// The columns as the statements so far have left the table.
    pub published: Vec<Column>,
    /// The computed columns, as planned for those.
    pub computed: Vec<Computed>,
}

impl Evolution {
    /// Takes note of the fields that have no column. One with a declared type gets it at once.
    pub fn observe(&mut self, target: &mut Target, rows: &Rows, input: &Input) -> Result<()> {
        let kept = (0..rows.len()).filter(|row| rows.is_kept(*row));
        let is_change = !rows.changes.is_empty();
        let is_absent = |cells: &Cells| kept.clone().all(|row| cells.get(row).kind == Kind::Absent);
        for Field { name, values, declared } in &rows.fields {
            // Replayed events may have a column that is gone since.
            if target.column(name).is_some() || is_change && is_absent(&*values.cells()?) {
                continue;
            }
            if let Some(declared) = declared {
                target.columns.push(Column::new(name, declared.clone()));
                continue;
            }
            let (cells, is_first) = (values.cells()?, !self.guesses.names().contains(&&**name));
            let values = kept.clone().map(|row| cells.get(row));
            if is_change {
                check_plain_values(name, values.clone(), is_first).map_err(|p| input.error(&p))?;
            }
            self.guesses.observe(name, values);
        }
        Ok(())
    }

    /// Gives the other fields their columns, and returns the statements that bring the table up to
    /// the target. If it `waits`, a field that has only been null gets none.
    pub fn publish(
        &mut self,
        table: &str,
        target: &mut Target,
        waits: bool,
    ) -> Result<Vec<String>> {
        self.guesses.drop_empty();
        for column in self.guesses.take_columns(waits) {
            target.columns.extend(target.column(&column.name).is_none().then_some(column));
        }
        if target.columns.is_empty() {
            return Err(Error::invalid(NO_COLUMNS));
        }
        if self.computed.is_empty() || self.published != target.columns {
            self.computed = computed::plan(target)?;
        }
        let statements = match target.unknown {
            Unknown::Create => vec![create(table, target)?],
            _ => sql::alter_table(table, &self.published, &target.columns),
        };
        self.published.clone_from(&target.columns);
        Ok(statements)
    }
}

/// Gives the target the keys that the options name, as its statement gives them to the table.
fn create(table: &str, target: &mut Target) -> Result<String> {
    let options = target.options.clone();
    for name in &options.partition_by {
        named_column(target, "--partition-by", name)?.partitions = true;
    }
    for name in &options.primary_key {
        let column = named_column(target, "--primary-key", name)?;
        (column.key, column.nullable) = (true, false);
    }
    target.unknown = Unknown::chosen(&options);
    Ok(sql::create_table(table, target))
}

fn named_column<'a>(target: &'a mut Target, flag: &str, name: &str) -> Result<&'a mut Column> {
    let (found, names) = (target.position(name), target.columns.iter().map(|c| &c.name).join(", "));
    let message = format!("{flag} names {}, but the input's columns are {names}", Excerpt(name));
    found.map(|at| &mut target.columns[at]).ok_or_else(|| Error::invalid(message))
}

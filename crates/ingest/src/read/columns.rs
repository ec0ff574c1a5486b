//! Converts each field for its column, and finds the rows that the table cannot take.

use arrow::array::{Array, ArrayRef};
use headwater_base::{Result, Subject};

use super::notations::{Draft, Notations};
use super::pass::Pass;
use crate::convert::{BadCell, Converted, Converter, Mismatch, Notation, widened};
use crate::decode::Input;
use crate::rows::{Change, Kind, Rows, Status};
use crate::schema::{Column, Target, Unknown, ValueType};
use crate::{Excerpt, Problem};

const NO_KEY: &str = "the change lacks this part of the table's key, so its row cannot be found. \
                      In PostgreSQL, set REPLICA IDENTITY FULL on the source table";

/// A column's values in every row, good or bad.
pub struct Typed {
    pub array: ArrayRef,
    pub bad_cells: Vec<BadCell>,
    /// The kind of each cell. It is empty unless some NULL stands for a value that is left out.
    pub kinds: Vec<Kind>,
}

/// A draft for each of the target's columns that the rows have.
pub type Drafts = Vec<Option<Draft>>;

/// Converts what it can with no other rows in view. Errors are left for [`convert`] to meet.
pub fn draft(rows: &Rows, target: &Target, notations: &Notations) -> Drafts {
    let draft = |Column { name, value_type, .. }: &Column| {
        notations.draft(rows, rows.position(name)?, value_type, converter(target)).ok()
    };
    target.columns.iter().map(draft).collect()
}

fn converter(target: &Target) -> Converter {
    Converter { notation: Notation::default(), drops_unknown: target.unknown == Unknown::Drop }
}

/// The values for each of the target's columns, where the rows have any. If the target evolves,
/// this widens the columns that need it.
pub fn convert(
    rows: &Rows,
    drafts: Drafts,
    target: &mut Target,
    pass: &mut Pass,
) -> Result<Vec<Option<Typed>>> {
    let (mut columns, mut drafts) = (Vec::new(), drafts.into_iter());
    for index in 0..target.columns.len() {
        let (mut draft, Column { name, key, .. }) =
            (drafts.next().flatten(), &target.columns[index]);
        let Some(at) = rows.position(name) else {
            columns.push(None);
            continue;
        };
        let mut convert_to = |to: &ValueType, pass: &mut Pass| {
            let draft = match draft.take().filter(|draft| draft.column.value_type == *to) {
                Some(draft) => draft,
                None => pass.notations.draft(rows, at, to, converter(target)).map_err(|error| {
                    let place = format!("{}, column {}", pass.input, Excerpt(name));
                    error.context(place).about(Subject::Column, name)
                })?,
            };
            without_doubt(pass.finish(draft, rows, target, &target.columns)?, rows, &pass.input)
        };
        let mut to = target.columns[index].value_type.clone();
        let mut converted = convert_to(&to, pass)?;
        for bad in converted.bad_cells.iter().filter(|_| target.evolves() && !key) {
            to = widened(&to, bad, pass.notations.of(name)).unwrap_or(to);
        }
        if to != target.columns[index].value_type {
            converted = convert_to(&to, pass)?;
            target.columns[index].value_type = to;
        }
        let kinds = rows.fields[at].values.kinds_if_any_left_out();
        columns.push(Some(Typed { array: converted.array, bad_cells: converted.bad_cells, kinds }));
    }
    Ok(columns)
}

/// A value with two readings stops the run, since its column's others are in doubt too.
fn without_doubt(draft: Draft, rows: &Rows, input: &Input) -> Result<Converted> {
    let Draft { column, mut converted, .. } = draft;
    converted.bad_cells.retain(|bad| rows.is_kept(bad.row));
    match converted.bad_cells.iter().find(|bad| bad.mismatch == Mismatch::Ambiguous) {
        Some(bad) => Err(input.error_at(&rows.origin.places()[bad.row], &bad.problem(&column))),
        None => Ok(converted),
    }
}

/// Marks the rows with a value that does not fit, or with none where one is needed.
pub fn check(rows: &mut Rows, columns: &[Option<Typed>], target: &Target) {
    for (column, typed) in target.columns.iter().zip(columns) {
        for bad in typed.iter().flat_map(|typed| &typed.bad_cells) {
            rows.refuse(bad.row, || with_null_advice(bad.problem(column), bad));
        }
        let has_nulls = typed.as_ref().is_none_or(|typed| typed.array.null_count() > 0);
        let is_yet_to_compute = typed.is_none() && target.is_computed(&column.name);
        if column.admits_null() || !has_nulls || is_yet_to_compute {
            continue;
        }
        let name = &column.name;
        for row in 0..rows.len() {
            let is_old_row = rows.changes.get(row).is_some_and(Change::retracts);
            let reason = match null_kind(typed.as_ref(), row) {
                None => continue,
                Some(kind) if is_old_row || kind == Kind::Unchanged => {
                    if column.key && rows.is_kept(row) {
                        rows.statuses[row] = Status::fatal(Problem::of_column(name, NO_KEY));
                    }
                    continue;
                }
                Some(Kind::Absent) if column.has_default => continue,
                _ if column.key => "the row has no value for it, and it is part of the primary key",
                _ => "the row has no value for it, and it is NOT NULL",
            };
            rows.refuse(row, || Problem::of_column(name, reason));
        }
    }
}

fn with_null_advice(mut problem: Problem, bad: &BadCell) -> Problem {
    let words = ["null", "\\N", "n/a", "#n/a", "na", "nan", "none", "-"];
    if bad.kind == Kind::Text && words.iter().any(|word| word.eq_ignore_ascii_case(&bad.value)) {
        problem.reason += ". If it means NULL, name it with --null-value";
    }
    problem
}

/// Why a row holds NULL, if it does.
pub fn null_kind(typed: Option<&Typed>, row: usize) -> Option<Kind> {
    let Some(typed) = typed else { return Some(Kind::Absent) };
    typed.array.is_null(row).then(|| typed.kinds.get(row).copied().unwrap_or(Kind::Null))
}

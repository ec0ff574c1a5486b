//! Converts each field for its column, and finds the rows that the table cannot take.

use arrow::array::{Array, ArrayRef};
use headwater_base::{Result, Subject};

use super::notations::{Draft, Notations};
use super::pass::Pass;
use crate::convert::{BadCell, Converted, Converter, Mismatch, Notation, widened};
use crate::problem::{Excerpt, Problem};
use crate::rows::{Change, Kind, Rows, Status, Values};
use crate::schema::{Column, Target, Unknown};

const NO_KEY: &str = "the change lacks this part of the table's key, so its row cannot be found. \
                      In PostgreSQL, set REPLICA IDENTITY FULL on the source table";

/// A column's values in every row, good or bad.
pub struct Typed {
    pub array: ArrayRef,
    pub bad_cells: Vec<BadCell>,
    /// The kind of each cell. It is empty unless some NULL stands for a value that is left out.
    pub kinds: Vec<Kind>,
}

/// Converts what it can with no other rows in view. Errors are left for [`convert`] to meet.
pub fn draft(rows: &Rows, target: &Target, notations: &Notations) -> Vec<Option<Draft>> {
    let draft = |column: &Column| {
        notations.draft(&rows.field(&column.name)?.values, column.clone(), converter(target)).ok()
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
    drafts: Vec<Option<Draft>>,
    target: &mut Target,
    pass: &mut Pass,
) -> Result<Vec<Option<Typed>>> {
    let (count, mut drafts) = (target.columns.len(), drafts.into_iter());
    let typed = |index: usize| {
        let (draft, mut column) = (drafts.next().flatten(), target.columns[index].clone());
        let Some(field) = rows.field(&column.name) else { return Ok(None) };
        let mut converted = convert_field(rows, &field.values, draft, &column, target, pass)?;
        for bad in converted.bad_cells.iter().filter(|_| target.evolves() && !column.key) {
            let wider = widened(&column.value_type, bad, pass.notations.of(&column.name));
            column.value_type = wider.unwrap_or(column.value_type);
        }
        if column != target.columns[index] {
            converted = convert_field(rows, &field.values, None, &column, target, pass)?;
            target.columns[index] = column;
        }
        let is_left_out =
            |kind: &Kind| matches!(kind, Kind::Absent | Kind::Unchanged | Kind::Unsure);
        let kinds = match &field.values {
            Values::Cells(cells) if cells.kinds().iter().any(is_left_out) => cells.kinds().to_vec(),
            _ => Vec::new(),
        };
        Ok(Some(Typed { array: converted.array, bad_cells: converted.bad_cells, kinds }))
    };
    (0..count).map(typed).collect()
}

/// A value with two readings stops the run, since its column's others are in doubt too.
fn convert_field(
    rows: &Rows,
    values: &Values,
    draft: Option<Draft>,
    column: &Column,
    target: &Target,
    pass: &mut Pass,
) -> Result<Converted> {
    let draft = match draft.filter(|draft| draft.column == *column) {
        Some(draft) => draft,
        None => {
            pass.notations.draft(values, column.clone(), converter(target)).map_err(|error| {
                let place = format!("{}, column {}", pass.input, Excerpt(&column.name));
                error.context(place).about(Subject::Column, &column.name)
            })?
        }
    };
    let mut converted = pass.finish(draft, values, rows, target, &target.columns)?;
    converted.bad_cells.retain(|bad| rows.is_kept(bad.row));
    match converted.bad_cells.iter().find(|bad| bad.mismatch == Mismatch::Ambiguous) {
        Some(bad) => Err(pass.input.error_at(&rows.origin.places()[bad.row], &bad.problem(column))),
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
        for row in 0..rows.len() {
            let is_old_row = rows.changes.get(row).is_some_and(Change::retracts);
            let reason = match null_kind(typed.as_ref(), row) {
                None => continue,
                Some(kind) if is_old_row || kind == Kind::Unchanged => {
                    if column.key && rows.is_kept(row) {
                        rows.statuses[row] =
                            Status::fatal(Problem::of_column(&column.name, NO_KEY));
                    }
                    continue;
                }
                Some(Kind::Absent) if column.has_default => continue,
                _ if column.key => "the row has no value for it, and it is part of the primary key",
                _ => "the row has no value for it, and it is NOT NULL",
            };
            rows.refuse(row, || Problem::of_column(&column.name, reason));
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

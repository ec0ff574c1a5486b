//! Converts each field for its column, and finds the rows that the table cannot take.

use arrow::array::{Array, BooleanArray};
use headwater_base::{Error, Result};
use headwater_spec::RowKind;

use super::settle::{Spellings, Witness};
use crate::convert::{Converted, Converter, Flaw, Misfit, Spelling};
use crate::rows::{Excerpt, Fate, Field, Kind, Problem, Rows, Values};
use crate::schema::{Column, Target, Unknown, widened};
use crate::source::Source;

const NO_KEY: &str = "the change lacks this part of the table's key, so its row cannot be found. \
                      In PostgreSQL, set REPLICA IDENTITY FULL on the source table";

/// A column's values in every row, good or bad.
pub(super) struct Typed {
    pub converted: Converted,
    pub absent: Option<BooleanArray>,
    pub unchanged: Option<BooleanArray>,
    pub unsure: Option<BooleanArray>,
}

/// A conversion that was done ahead of its turn. It holds if the rows before it have changed
/// neither the column nor its spelling.
pub(super) struct Draft {
    column: Column,
    converter: Converter,
    converted: Converted,
}

/// Converts what it can with no other rows in view. Errors are left for [`convert`] to meet.
pub(super) fn draft(rows: &Rows, target: &Target, spellings: &Spellings) -> Vec<Option<Draft>> {
    let draft = |column: &Column| {
        let converter = converter(target, spellings.of(column));
        let converted = converter.convert(&rows.field(&column.name)?.values, &column.value_type);
        Some(Draft { column: column.clone(), converter, converted: converted.ok()? })
    };
    target.columns.iter().map(draft).collect()
}

fn converter(target: &Target, spelling: Spelling) -> Converter {
    Converter { spelling, drops_unknown: target.unknown == Unknown::Drop }
}

/// The values for each of the target's columns, where the rows have any. If the target evolves,
/// this widens the columns that need it.
pub(super) fn convert(
    rows: &Rows,
    drafts: Vec<Option<Draft>>,
    target: &mut Target,
    source: &Source,
    spellings: &mut Spellings,
) -> Result<Vec<Option<Typed>>> {
    let (mut columns, mut drafts) = (Vec::new(), drafts.into_iter());
    for index in 0..target.columns.len() {
        let draft = drafts.next().flatten();
        let Some(field) = rows.field(&target.columns[index].name) else {
            columns.push(None);
            continue;
        };
        let witness = Witness { rows, source, target, columns: &target.columns };
        let mut column = target.columns[index].clone();
        let mut converted = convert_field(field, draft, &column, &witness, spellings)?;
        if target.evolves() && !column.key {
            for flaw in &converted.flaws {
                if let Some(wider) = widened(&column.value_type, flaw, spellings.of(&column)) {
                    column.value_type = wider;
                }
            }
        }
        if column != target.columns[index] {
            converted = convert_field(field, None, &column, &witness, spellings)?;
            target.columns[index] = column;
        }
        let (absent, unchanged) = (mask(field, Kind::Absent), mask(field, Kind::Unchanged));
        let unsure = rows.kinds.as_ref().and_then(|_| mask(field, Kind::Unsure));
        columns.push(Some(Typed { converted, absent, unchanged, unsure }));
    }
    Ok(columns)
}

/// Converts a field, settling its spelling if it must. Only flaws in rows to keep are left.
fn convert_field(
    field: &Field,
    mut draft: Option<Draft>,
    column: &Column,
    witness: &Witness,
    spellings: &mut Spellings,
) -> Result<Converted> {
    let (rows, input) = (witness.rows, witness.source.input());
    let mut convert = |spelling| -> Result<Converted> {
        let converter = converter(witness.target, spelling);
        let mut converted = match draft.take() {
            Some(draft) if draft.column == *column && draft.converter == converter => {
                draft.converted
            }
            _ => converter.convert(&field.values, &column.value_type).map_err(|error| {
                let message = format!("{input}, column {}: {error}", Excerpt(&column.name));
                Error::new(error.kind(), message)
            })?,
        };
        converted.flaws.retain(|flaw| rows.is_kept(flaw.row));
        Ok(converted)
    };
    let converted = convert(spellings.of(column))?;
    let mut doubts = converted.flaws.iter().filter(|flaw| flaw.misfit == Misfit::Ambiguous);
    let Some(doubt) = doubts.next() else { return Ok(converted) };
    if spellings.settle(column, witness)? {
        return convert(spellings.of(column));
    }
    let reason = doubt.misfit.explain(&column.value_type);
    let place = format!("{input}, {} {}", rows.origin.unit(), rows.origin.positions()[doubt.row]);
    Err(Error::invalid(Problem::of_value(&column.name, &doubt.value, reason).at(place)))
}

/// The cells of one kind, if there are any.
fn mask(field: &Field, kind: Kind) -> Option<BooleanArray> {
    let Values::Cells(cells) = &field.values else { return None };
    let kinds = cells.kinds();
    kinds.contains(&kind).then(|| kinds.iter().map(|each| Some(*each == kind)).collect())
}

/// Marks the rows with a value that does not fit, or with none where one is needed.
pub(super) fn check(rows: &mut Rows, columns: &[Option<Typed>], target: &Target) {
    for (column, typed) in target.columns.iter().zip(columns) {
        for flaw in typed.iter().flat_map(|typed| &typed.converted.flaws) {
            let reason = || flaw.misfit.explain(&column.value_type) + null_advice(flaw);
            rows.refuse(flaw.row, || Problem::of_value(&column.name, &flaw.value, reason()));
        }
        let has_nulls = typed.as_ref().is_none_or(|typed| typed.converted.array.null_count() > 0);
        let is_yet_to_compute = typed.is_none() && target.is_computed(&column.name);
        if column.admits_null() || !has_nulls || is_yet_to_compute {
            continue;
        }
        for row in 0..rows.len() {
            match lack(column, rows.kind(row), null_kind(typed.as_ref(), row)) {
                Some(NO_KEY) if rows.is_kept(row) => {
                    rows.fates[row] = Fate::Fatal(Problem::of_column(&column.name, NO_KEY).into());
                }
                Some(reason) => rows.refuse(row, || Problem::of_column(&column.name, reason)),
                None => {}
            }
        }
    }
}

fn null_advice(flaw: &Flaw) -> &'static str {
    let words = ["null", "\\N", "n/a", "#n/a", "na", "nan", "none", "-"];
    match flaw.kind == Kind::Text && words.iter().any(|word| word.eq_ignore_ascii_case(&flaw.value))
    {
        true => ". If it means NULL, name it with --null-value",
        false => "",
    }
}

/// Why a row holds NULL, if it does.
pub(super) fn null_kind(typed: Option<&Typed>, row: usize) -> Option<Kind> {
    let is_in = |mask: &Option<BooleanArray>| mask.as_ref().is_some_and(|mask| mask.value(row));
    match typed {
        Some(typed) if typed.converted.array.is_valid(row) => None,
        Some(typed) if is_in(&typed.unchanged) => Some(Kind::Unchanged),
        Some(typed) if !is_in(&typed.absent) => Some(Kind::Null),
        _ => Some(Kind::Absent),
    }
}

/// What is wrong, if anything, with a NULL of this kind in a column that admits none.
fn lack(column: &Column, row: RowKind, null: Option<Kind>) -> Option<&'static str> {
    let is_old_row = matches!(row, RowKind::UpdateBefore | RowKind::Delete);
    match null? {
        kind if is_old_row || kind == Kind::Unchanged => column.key.then_some(NO_KEY),
        Kind::Absent if column.has_default => None,
        _ if column.key => Some("the row has no value for it, and it is part of the primary key"),
        _ => Some("the row has no value for it, and it is NOT NULL"),
    }
}

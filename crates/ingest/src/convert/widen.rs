//! Finds a wider type for a column whose type is too narrow for some values.

use arrow::datatypes::DataType;

use super::{BadCell, Mismatch, Moment, Notation, Numeral, TimeOfDay};
use crate::schema::ValueType;

/// A type that holds every value of `narrow` and the value of `bad` too, if there is one of the
/// same family. A word in a column of numbers is a bad row, not a reason to give up numbers.
pub fn widened(narrow: &ValueType, bad: &BadCell, notation: Notation) -> Option<ValueType> {
    let text = bad.value.trim();
    match (&narrow.arrow, &bad.mismatch) {
        (_, Mismatch::TooLong) => Some(ValueType { max_length: None, ..narrow.clone() }),
        (DataType::Time32(_), Mismatch::TooPrecise) => {
            let fits = TimeOfDay::read(text)?.digits() <= 3 && narrow.kept_digits() < 3;
            fits.then(|| ValueType { precision: Some(3), ..narrow.clone() })
        }
        (DataType::Timestamp(_, zone), Mismatch::TooPrecise) => {
            let digits = Moment::read(text, notation).ok()?.time?.digits().next_multiple_of(3);
            // Nanoseconds span fewer years, so they might not hold what the table has.
            (narrow.kept_digits() < digits && digits <= 6)
                .then(|| ValueType::timestamp(digits, zone.is_some()))
        }
        (arrow, Mismatch::TooPrecise | Mismatch::OutOfRange) if arrow.is_numeric() => {
            let numeral = Numeral::read(text, notation.for_kind(bad.kind).mark).ok()?;
            wider_number(arrow, &numeral).map(ValueType::from)
        }
        _ => None,
    }
}

fn wider_number(narrow: &DataType, numeral: &Numeral) -> Option<DataType> {
    let (whole, scale) = match narrow {
        DataType::Int8 => (3, 0),
        DataType::Int16 => (5, 0),
        DataType::Int32 => (10, 0),
        DataType::Int64 => (19, 0),
        DataType::Decimal128(precision, scale) => {
            (i64::from(*precision) - i64::from(*scale), i64::from(*scale))
        }
        _ => return numeral.is_held_by::<f64>().then_some(DataType::Float64),
    };
    if narrow.is_integer() && numeral.scaled(0).is_ok_and(|value| i64::try_from(value).is_ok()) {
        return Some(DataType::Int64);
    }
    let (whole, scale) = (whole.max(numeral.whole_digits()), scale.max(numeral.scale()));
    (whole + scale <= 38).then_some(DataType::Decimal128((whole + scale) as u8, scale as i8))
}

//! A cast that fails where Java's would change what a value means.

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::compute::is_null;
use arrow::compute::kernels::cmp::distinct;
use arrow::datatypes::DataType as ArrowType;
use headwater_base::{Error, Result};
use headwater_spec::{Datum, TypeKind};

use super::parse::{Digits, instant};
use super::{can_cast, cast, convert, to_text};

/// Like [`cast`], with an error that shows the first value that would be lost.
pub fn cast_exactly(values: &ArrayRef, from: &TypeKind, to: &TypeKind) -> Result<ArrayRef> {
    let values = &convert(values, &from.to_arrow())?;
    let result = cast(values, from, to)?;
    let lost = match (from, to) {
        _ if from.keeps_values_as(to) => return Ok(result),
        (_, TypeKind::Char(length) | TypeKind::VarChar(length)) => {
            let is_long = |text: &str| text.chars().nth(*length as usize).is_some();
            BooleanArray::from_unary(to_text(values, from)?.as_string_view(), is_long)
        }
        (_, TypeKind::Binary(_) | TypeKind::VarBinary(_)) => {
            distinct(&convert(values, &ArrowType::Binary)?, &result)?
        }
        _ if from.is_string() => {
            let results = to_text(&result, to)?;
            let pairs = values.as_string_view().iter().zip(results.as_string_view());
            pairs.map(|(text, read)| Some(!means(text?, read, to))).collect()
        }
        _ if can_cast(to, from) => distinct(values, &cast(&result, to, from)?)?,
        _ => distinct(&is_null(values)?, &is_null(&result)?)?,
    };
    let Some(row) = lost.iter().position(|is_lost| is_lost == Some(true)) else {
        return Ok(result);
    };
    let value = Datum::at(values, row)?.display(from)?;
    Err(Error::invalid(format!("the value '{value:.100}' does not fit {to}")))
}

/// Whether `text`, which was parsed as `kind` and then printed as `read`, came through whole.
fn means(text: &str, read: Option<&str>, kind: &TypeKind) -> bool {
    let Some(read) = read else { return false };
    match kind {
        TypeKind::Boolean => true,
        TypeKind::Date | TypeKind::Time(_) | TypeKind::Timestamp { .. } => {
            instant(text, kind) == instant(read, kind)
        }
        _ => Digits::parse(text.trim()) == Digits::parse(read),
    }
}

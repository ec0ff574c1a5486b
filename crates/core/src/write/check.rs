//! Checks incoming values against their column's type, and gives each its one stored form.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{cast, filter};
use arrow::datatypes::{DataType as ArrowType, Decimal128Type, Int64Type, Time32MillisecondType};
use headwater_base::{Error, Result, sqlstate};
use headwater_spec::{DataField, DataType, TypeKind};

use crate::merge::map_children;
use crate::read::{convert, with_canonical_nans};

const MILLIS_PER_DAY: i32 = 24 * 60 * 60 * 1000;

/// The column as it is stored, or an error that names it. No value is cut short or made NULL;
/// only digits of a second beyond the declared precision are dropped, as a cast drops them.
pub fn check_column(field: &DataField, values: &ArrayRef) -> Result<ArrayRef> {
    let checked = || {
        let values = convert(values, &field.kind().to_arrow())?;
        validate(&field.data_type, &values)?;
        normalize(field.kind(), values)
    };
    checked().map_err(|error| error.in_column(&field.name).into_constraint())
}

pub fn check_columns(fields: &[DataField], columns: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
    fields.iter().zip(columns).map(|(field, values)| check_column(field, values)).collect()
}

fn validate(data_type: &DataType, values: &ArrayRef) -> Result<()> {
    let kind = &data_type.kind;
    if !data_type.nullable && values.null_count() > 0 {
        let refusal = Error::invalid(format!("it is {data_type} and cannot take NULL"));
        return Err(refusal.with_sqlstate(sqlstate::NOT_NULL_VIOLATION));
    }
    let fits = |longest: Option<usize>, limit: u32| match longest {
        Some(length) if length > limit as usize => Err(Error::invalid(format!(
            "a value of length {length} is too long for {kind}: shorten it, or widen the column"
        ))
        .with_sqlstate(sqlstate::STRING_DATA_RIGHT_TRUNCATION)),
        _ => Ok(()),
    };
    match kind {
        _ if *kind == TypeKind::STRING || *kind == TypeKind::BYTES => Ok(()),
        TypeKind::Char(limit) | TypeKind::VarChar(limit) => {
            let strings = cast(values, &ArrowType::Utf8View)?;
            let suspects =
                strings.as_string_view().iter().flatten().filter(|s| s.len() > *limit as usize);
            fits(suspects.map(|text| text.chars().count()).max(), *limit)
        }
        TypeKind::Binary(limit) | TypeKind::VarBinary(limit) => {
            fits(values.as_binary::<i32>().iter().flatten().map(<[u8]>::len).max(), *limit)
        }
        TypeKind::Decimal { precision, .. } => {
            Ok(values.as_primitive::<Decimal128Type>().validate_decimal_precision(*precision)?)
        }
        TypeKind::Time(_) => {
            let mut times = values.as_primitive::<Time32MillisecondType>().iter().flatten();
            match times.find(|millis| !(0..MILLIS_PER_DAY).contains(millis)) {
                Some(millis) => Err(Error::invalid(format!("{millis} ms is not a time of day"))),
                None => Ok(()),
            }
        }
        _ if kind.is_nested() => validate_children(kind, values),
        _ => Ok(()),
    }
}

fn validate_children(kind: &TypeKind, values: &ArrayRef) -> Result<()> {
    // What lies under a null parent is no value.
    let present = filter(values, &arrow::compute::is_not_null(values)?)?;
    let used = |children: &ArrayRef, offsets: &OffsetBuffer<i32>| {
        let (first, last) =
            (offsets.first().map_or(0, |o| *o as usize), offsets.last().map_or(0, |o| *o as usize));
        children.slice(first, last - first)
    };
    match (kind, kind.map_types()) {
        (TypeKind::Row(fields), _) => {
            fields.iter().zip(present.as_struct().columns()).try_for_each(|(field, values)| {
                validate(&field.data_type, values)
                    .map_err(|e| e.context(format_args!("field '{}'", field.name)))
            })
        }
        (TypeKind::Array(element), _) => {
            let lists = present.as_list::<i32>();
            validate(element, &used(lists.values(), lists.offsets()))
                .map_err(|e| e.context("an element"))
        }
        (_, Some((key, value))) => {
            let maps = present.as_map();
            validate(key, &used(maps.keys(), maps.offsets())).map_err(|e| e.context("a key"))?;
            validate(value, &used(maps.values(), maps.offsets())).map_err(|e| e.context("a value"))
        }
        _ => Ok(()),
    }
}

fn normalize(kind: &TypeKind, values: ArrayRef) -> Result<ArrayRef> {
    match kind {
        TypeKind::Timestamp { .. } | TypeKind::Time(_) => round_down(&values, kind.spare_digits()),
        TypeKind::Row(fields) => {
            map_children(&values, |n, field| normalize(fields[n].kind(), field))
        }
        TypeKind::Array(element) => map_children(&values, |_, all| normalize(&element.kind, all)),
        _ if let Some((key, value)) = kind.map_types() => map_children(&values, |_, entries| {
            map_children(&entries, |n, side| normalize(&[key, value][n].kind, side))
        }),
        _ => Ok(with_canonical_nans(values)),
    }
}

/// Times with their last `digits` digits set to zero.
pub fn round_down(times: &ArrayRef, digits: u8) -> Result<ArrayRef> {
    if digits == 0 {
        return Ok(Arc::clone(times));
    }
    let step = 10_i64.pow(digits.into());
    let numbers = cast(times, &ArrowType::Int64)?;
    let rounded = numbers
        .as_primitive::<Int64Type>()
        .unary::<_, Int64Type>(|n| n.saturating_sub(n.rem_euclid(step)));
    Ok(match times.data_type() {
        time @ ArrowType::Time32(_) => cast(&cast(&rounded, &ArrowType::Int32)?, time)?,
        timestamp => cast(&rounded, timestamp)?,
    })
}

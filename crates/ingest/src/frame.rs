//! An application's Arrow arrays as the values of columns. A value that would change is an error.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::logical_expr::type_coercion::binary::type_union_resolution;
use headwater_base::{Error, Result};
use headwater_spec::TypeKind;
use itertools::Itertools;

use crate::convert::{Converter, Notation};
use crate::rows::Values;
use crate::{Column, DecimalMark, Excerpt, ValueType, Zone, find_name};

/// The extension types whose stored values are the values themselves.
const PLAIN_EXTENSIONS: [&str; 3] = ["arrow.json", "arrow.fixed_shape_tensor", "geoarrow.wkb"];

/// The type of a new column for a field, unless Paimon has none for its values.
pub fn new_type(field: &Field) -> Result<ValueType> {
    let new = ValueType::holding(field.data_type());
    check(field, &new.arrow).map(|()| new)
}

/// The columns that hold the values of two batches.
pub fn widened(old: &Schema, new: &Schema) -> Result<Schema> {
    let names = |of: &Schema| of.fields().iter().map(|field| field.name()).join(", ");
    if names(old) != names(new) {
        let (old, new) = (names(old), names(new));
        return Err(Error::invalid(format!("a batch has the columns ({new}) after ({old})")));
    }
    let field = |(old, new): (&FieldRef, &FieldRef)| {
        let (a, b) = (old.data_type(), new.data_type());
        let is_alike = old.extension_type_name() == new.extension_type_name()
            && match (ValueType::holding(a).arrow, ValueType::holding(b).arrow) {
                (DataType::Timestamp(_, a), DataType::Timestamp(_, b)) => a == b,
                (a, b) => a == b || a.is_numeric() && b.is_numeric() || a.is_nested(),
            };
        match (a, b) {
            (DataType::Null, _) => Ok(Field::clone(new)),
            (_, DataType::Null) => Ok(Field::clone(old)),
            _ if is_alike && let Some(both) = type_union_resolution(&[a.clone(), b.clone()]) => {
                Ok(Field::clone(old).with_data_type(both))
            }
            _ => {
                let (a, b) = (ValueType::holding(a), ValueType::holding(b));
                Err(Error::invalid(format!("a batch has {b} after {a}")).in_column(old.name()))
            }
        }
    };
    old.fields().iter().zip(new.fields()).map(field).collect::<Result<Vec<_>>>().map(Schema::new)
}

/// Refuses a field whose values would mean something else in the type `to`.
pub fn check(field: &Field, to: &DataType) -> Result<()> {
    use DataType as A;
    let refuse = |why: &str| Err(Error::invalid(why).in_column(field.name()));
    if let Some(name) = field.extension_type_name().filter(|n| !PLAIN_EXTENSIONS.contains(n)) {
        return refuse(&format!("Paimon has no type for {name}: convert it to one that it has"));
    }
    let part = |from: &DataType, to| check(&Field::new(field.name(), from.clone(), true), to);
    let child = |from: &Field, to| check(&from.clone().with_name(field.name()), to);
    match (field.data_type(), to) {
        (A::Dictionary(_, values), _) => part(values, to),
        (A::RunEndEncoded(_, values), _) => child(values, to),
        (
            A::List(from)
            | A::LargeList(from)
            | A::FixedSizeList(from, _)
            | A::ListView(from)
            | A::LargeListView(from),
            A::List(to) | A::Map(to, _),
        ) => child(from, to.data_type()),
        (A::Map(from, _), A::Map(to, _)) => {
            let pairs = ValueType::map_fields(from).zip(ValueType::map_fields(to));
            pairs.map_or(Ok(()), |((key, value), (new_key, new_value))| {
                child(key, new_key.data_type()).and(child(value, new_value.data_type()))
            })
        }
        (A::Struct(from), _) if from.is_empty() => refuse("a ROW needs a field"),
        (A::Struct(from), A::Struct(to)) => from.iter().try_for_each(|from| {
            match find_name(from.name(), to.iter().map(|to| to.name())) {
                Some(position) => child(from, to[position].data_type()),
                None => refuse(&format!("its ROW has no field {}", Excerpt(from.name()))),
            }
        }),
        (A::Timestamp(_, Some(_)), A::Timestamp(_, None) | A::Date32) => refuse(
            "its times have a zone, which the column would lose: drop the zone, or make the column \
             a TIMESTAMPTZ",
        ),
        (from, A::Binary) if from.is_string() => refuse("it takes bytes, so encode the text"),
        (from, A::Timestamp(..)) if from.is_numeric() => {
            refuse("it takes times, so convert the numbers to timestamps")
        }
        (A::Duration(_) | A::Interval(_), _) => {
            refuse("Paimon has no type for durations: store a count, such as of seconds")
        }
        (A::Union(..), _) => refuse("Paimon has no type for a union: give its values one type"),
        (A::Null, _) => Ok(()),
        (from, _) if from.is_nested() || from.is_decimal() && !to.is_string() => Ok(()),
        (from, _) => TypeKind::from_arrow(from).map(drop).map_err(|e| e.in_column(field.name())),
    }
}

/// The values in the column's type. A time without a zone is in `zone`, if the column needs one.
pub fn exactly(values: ArrayRef, column: &Column, zone: Option<Zone>) -> Result<ArrayRef> {
    let notation = Notation { mark: Some(DecimalMark::Point), zone, ..Notation::default() };
    let converter = Converter { notation, drops_unknown: false };
    let converted = converter.convert(&Values::Array(values), &column.value_type);
    let converted = converted.and_then(|converted| match converted.bad_cells.first() {
        Some(bad) => {
            let why = bad.mismatch.explain(&column.value_type);
            Err(Error::invalid(format!("{} {why}", Excerpt(&bad.value))))
        }
        None => Ok(converted.array),
    });
    converted.map_err(|error| error.in_column(&column.name).into_constraint())
}

//! What the readers of Parquet and ORC share.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, make_array};
use arrow::datatypes::{DataType as ArrowType, Field, FieldRef, Fields};
use headwater_base::{Error, Result};

use crate::read::Rows;
use crate::storage::Location;

/// The positions of the rows of consecutive row groups or stripes, from their numbers of rows.
pub fn row_ranges(
    file: &Location,
    counts: impl Iterator<Item = impl TryInto<u32>>,
) -> Result<Vec<Range<u32>>> {
    let mut end = 0_u32;
    let range = |count: Option<u32>| {
        let start = end;
        end = start.checked_add(count?)?;
        Some(start..end)
    };
    let ranges = counts.map(|count| count.try_into().ok()).map(range).collect::<Option<_>>();
    ranges.ok_or_else(|| Error::corrupt(file, "too many rows"))
}

/// Whether any of `rows` lies in a row group or a stripe.
pub fn has_any(rows: &Rows, group: &Range<u32>) -> bool {
    rows.range(group.clone()).next().is_some()
}

/// The same fields with other scalar types. `leaf` sees those in the order of the file's columns.
pub fn map_leaves(fields: &Fields, leaf: &mut dyn FnMut(&ArrowType) -> ArrowType) -> Fields {
    fields.iter().map(|field| map_field(field, leaf)).collect()
}

fn map_field(field: &Field, leaf: &mut dyn FnMut(&ArrowType) -> ArrowType) -> FieldRef {
    Arc::new(field.clone().with_data_type(match field.data_type() {
        ArrowType::Struct(fields) => ArrowType::Struct(map_leaves(fields, leaf)),
        ArrowType::List(item) => ArrowType::List(map_field(item, leaf)),
        ArrowType::LargeList(item) => ArrowType::LargeList(map_field(item, leaf)),
        ArrowType::FixedSizeList(item, size) => {
            ArrowType::FixedSizeList(map_field(item, leaf), *size)
        }
        ArrowType::ListView(item) => ArrowType::ListView(map_field(item, leaf)),
        ArrowType::LargeListView(item) => ArrowType::LargeListView(map_field(item, leaf)),
        ArrowType::Map(entry, sorted) => ArrowType::Map(map_field(entry, leaf), *sorted),
        scalar => leaf(scalar),
    }))
}

/// The same array with other scalars, of the types that [`map_leaves`] would give.
pub fn map_leaf_values(
    array: &ArrayRef,
    leaf: &mut dyn FnMut(&ArrayRef) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let data = array.to_data();
    if data.child_data().is_empty() {
        return leaf(array);
    }
    let children =
        data.child_data().iter().map(|child| map_leaf_values(&make_array(child.clone()), leaf));
    let children: Vec<_> = children.collect::<Result<_>>()?;
    let retyped = |(field, child): (&FieldRef, &ArrayRef)| {
        Arc::new(Field::clone(field).with_data_type(child.data_type().clone()))
    };
    let data_type = match (data.data_type(), &children[..]) {
        (ArrowType::Struct(fields), _) => {
            ArrowType::Struct(fields.iter().zip(&children).map(retyped).collect())
        }
        (ArrowType::List(item), [child]) => ArrowType::List(retyped((item, child))),
        (ArrowType::Map(entry, sorted), [child]) => {
            ArrowType::Map(retyped((entry, child)), *sorted)
        }
        (other, _) => return Err(Error::internal(format!("no table has a {other}"))),
    };
    let children = children.iter().map(|child| child.to_data()).collect();
    Ok(make_array(data.into_builder().data_type(data_type).child_data(children).build()?))
}

pub fn undecodable(file: &Location) -> Error {
    Error::corrupt(file, "it cannot be decoded")
}

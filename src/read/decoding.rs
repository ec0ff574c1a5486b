//! What the readers of Parquet and ORC share.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType as ArrowType, Field, FieldRef, Fields};

use crate::error::{Error, Result};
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

pub fn undecodable(file: &Location) -> Error {
    Error::corrupt(file, "it cannot be decoded")
}

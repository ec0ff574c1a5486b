//! One schema for several Parquet files: columns go by name, in a type that holds every file's.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};
use datafusion::common::Result as DataFusionResult;
use datafusion::datasource::file_format::parquet::{
    ParquetFormat, transform_binary_to_string, transform_schema_to_view,
};
use datafusion::parquet::arrow::parquet_to_arrow_schema;
use datafusion::parquet::file::metadata::ParquetMetaData;
use headwater_base::{Error, Result};
use itertools::Itertools;
use object_store::ObjectMeta;

pub fn of(footer: &ParquetMetaData) -> DataFusionResult<Schema> {
    let file = footer.file_metadata();
    Ok(parquet_to_arrow_schema(file.schema_descr(), file.key_value_metadata())?)
}

/// Whether the reader gives the one type for the other with no cast.
pub fn has_same_values(stored: &DataType, wanted: &DataType) -> bool {
    use DataType::{Binary, BinaryView, LargeBinary};
    stored == wanted
        || stored.is_string() && wanted.is_string()
        || matches!((stored, wanted), (Binary | LargeBinary, BinaryView))
}

pub fn merged<'a>(
    files: impl Iterator<Item = (&'a ObjectMeta, Schema)>,
    format: &ParquetFormat,
) -> Result<Schema> {
    let mut all: Option<Schema> = None;
    for (object, file) in files {
        let Some(all) = &mut all else {
            all = Some(file);
            continue;
        };
        all.fields =
            merged_fields(&all.fields, &file.fields).map_err(|e| e.context(&object.location))?;
    }
    let mut all = all.unwrap_or_else(Schema::empty);
    if format.skip_metadata() {
        let bare = |field: &FieldRef| Field::clone(field).with_metadata(Default::default());
        all = Schema::new(all.fields.iter().map(bare).collect_vec());
    }
    if format.binary_as_string() {
        all = transform_binary_to_string(&all);
    }
    Ok(if format.force_view_types() { transform_schema_to_view(&all) } else { all })
}

/// A field that one side lacks is NULL there.
fn merged_fields(earlier: &Fields, later: &Fields) -> Result<Fields> {
    if earlier == later {
        return Ok(earlier.clone());
    }
    let optional = |field: &FieldRef| Ok(Arc::new(Field::clone(field).with_nullable(true)));
    let known = earlier.iter().map(|field| match later.find(field.name()) {
        Some((_, other)) => merged_field(field, other),
        None => optional(field),
    });
    let new = later.iter().filter(|field| earlier.find(field.name()).is_none());
    known.chain(new.map(optional)).collect()
}

fn merged_field(earlier: &FieldRef, later: &FieldRef) -> Result<FieldRef> {
    use DataType as A;
    let data_type = match (earlier.data_type(), later.data_type()) {
        (a, b) if a == b => a.clone(),
        (A::Struct(a), A::Struct(b)) => A::Struct(merged_fields(a, b)?),
        (A::List(a), A::List(b)) => A::List(merged_field(a, b)?),
        (A::LargeList(a), A::LargeList(b)) => A::LargeList(merged_field(a, b)?),
        (A::Map(a, sorted), A::Map(b, _)) => A::Map(merged_field(a, b)?, *sorted),
        (a, b) => wider(a, b).ok_or_else(|| {
            Error::invalid(format!(
                "column '{}' is {b}, and {a} in the files before it. \
                 Read them apart, and join the queries with UNION ALL",
                earlier.name()
            ))
        })?,
    };
    let is_nullable = |field: &Field| field.is_nullable() || field.data_type().is_null();
    let nullable = is_nullable(earlier) || is_nullable(later);
    Ok(Arc::new(Field::clone(earlier).with_data_type(data_type).with_nullable(nullable)))
}

/// The one of two scalar types to which a cast of the other changes no value.
fn wider(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType as A;
    let both = |is: fn(&DataType) -> bool| is(a) && is(b);
    Some(match (a, b) {
        (A::Null, other) | (other, A::Null) => other.clone(),
        (A::Timestamp(a, zone), A::Timestamp(b, other)) if zone.is_some() == other.is_some() => {
            A::Timestamp(*a.max(b), zone.clone())
        }
        _ if both(A::is_string) => A::LargeUtf8,
        _ if both(A::is_signed_integer) || both(A::is_unsigned_integer) || both(A::is_floating) => {
            std::cmp::max_by_key(a, b, |number| number.primitive_width()).clone()
        }
        _ => return None,
    })
}

//! Gathers the fields of `COPY … FROM STDIN` into batches.
//!
//! Text stays text, so that the engine makes of it what it makes of a string in an `INSERT`.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, ListArray, MapArray, RecordBatch, StringViewBuilder, StructArray, new_empty_array,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::scalar::ScalarValue;
use headwater::{Error, Parameter, Result};
use headwater_base::sqlstate;
use itertools::Itertools;

use super::reader::Row;
use crate::errors::error;
use crate::values::{Format, Reading, Scalar, Type, null, utf8};

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 4 << 20;

pub struct Batches {
    schema: SchemaRef,
    format: Format,
    columns: Vec<Builder>,
    rows: usize,
    bytes: usize,
}

enum Builder {
    Text(StringViewBuilder),
    Values(Reading, Vec<Parameter>),
}

impl Batches {
    /// `target` has the columns that the rows go to.
    pub fn new(target: &Schema, format: Format) -> Self {
        let column = |field: &FieldRef| {
            let reading = Reading::to(field.data_type().clone());
            let format = if reading.of.scalar == Scalar::Json { Format::Text } else { format };
            let is_text = format == Format::Text && reading.of.scalar != Scalar::Bytea;
            let (own, builder) = match field.data_type() {
                plain if plain.is_string() || is_text && !plain.is_nested() => {
                    (DataType::Utf8View, Builder::Text(StringViewBuilder::new()))
                }
                other => (gathered(other, format), Builder::Values(reading, Vec::new())),
            };
            (Field::new(field.name(), own, true), builder)
        };
        let (fields, columns): (Vec<_>, _) = target.fields().iter().map(column).unzip();
        Self { schema: Schema::new(fields).into(), format, columns, rows: 0, bytes: 0 }
    }

    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    /// Returns whether a batch is full.
    pub fn push(&mut self, row: &Row) -> Result<bool> {
        for ((column, own), field) in
            self.columns.iter_mut().zip(self.schema.fields()).zip(row.fields())
        {
            self.bytes += field.map_or(0, <[u8]>::len) + size_of::<Parameter>();
            let pushed = match column {
                Builder::Text(texts) => {
                    field.map(utf8).transpose().map(|text| texts.append_option(text))
                }
                Builder::Values(reading, values) => {
                    let value =
                        field.map_or_else(|| Ok(null()), |bytes| reading.read(bytes, self.format));
                    value.map(|value| values.push(value))
                }
            };
            pushed.map_err(|error| error.in_column(own.name()))?;
        }
        self.rows += 1;
        Ok(self.rows >= BATCH_ROWS || self.bytes >= BATCH_BYTES)
    }

    /// The rows since the last batch.
    pub fn take(&mut self) -> Result<RecordBatch> {
        (self.rows, self.bytes) = (0, 0);
        let column = |(column, field): (&mut Builder, &FieldRef)| match column {
            Builder::Text(texts) => Ok(Arc::new(texts.finish()) as ArrayRef),
            Builder::Values(_, values) => array_of(std::mem::take(values), field.data_type())
                .map_err(|error| error.in_column(field.name())),
        };
        let columns =
            self.columns.iter_mut().zip(self.schema.fields()).map(column).try_collect()?;
        Ok(RecordBatch::try_new(self.schema(), columns)?)
    }
}

/// The type that holds whatever a client sends for a column.
fn gathered(target: &DataType, format: Format) -> DataType {
    let inner = |field: &FieldRef| {
        Arc::new(Field::clone(field).with_data_type(gathered(field.data_type(), format)))
    };
    match (target, Type::of(target)) {
        (DataType::List(items), _) => DataType::List(inner(items)),
        (DataType::Struct(fields), _) => DataType::Struct(fields.iter().map(inner).collect()),
        (DataType::Map(entries, _), _) => DataType::Map(inner(entries), false),
        _ if target.is_integer() => DataType::Int64,
        (_, own) if own.scalar == Scalar::Numeric => DataType::Utf8,
        _ if target.is_temporal() && format == Format::Text => DataType::Utf8,
        (_, own) => own.to_arrow(),
    }
}

fn array_of(values: Vec<Parameter>, of: &DataType) -> Result<ArrayRef> {
    let is_null = |value: &Parameter| matches!(value, Parameter::Value(own) if own.is_null());
    let nulls = Some(values.iter().map(|value| !is_null(value)).collect::<NullBuffer>());
    Ok(match of {
        _ if values.is_empty() => new_empty_array(of),
        DataType::List(items) => {
            let lists = values.into_iter().map(|value| match value {
                Parameter::Array(items) => items,
                _ => Vec::new(),
            });
            let (offsets, all) = flattened(lists.collect());
            Arc::new(ListArray::try_new(
                Arc::clone(items),
                offsets,
                array_of(all, items.data_type())?,
                nulls,
            )?)
        }
        DataType::Map(entries, _) => {
            let pair =
                |(key, value)| Parameter::Row(vec![(String::new(), key), (String::new(), value)]);
            let maps = values.into_iter().map(|value| match value {
                Parameter::Map(pairs) => pairs.into_iter().map(pair).collect(),
                _ => Vec::new(),
            });
            let (offsets, all) = flattened(maps.collect());
            let all = array_of(all, entries.data_type())?.to_data().into();
            Arc::new(MapArray::try_new(Arc::clone(entries), offsets, all, nulls, false)?)
        }
        DataType::Struct(fields) => {
            let rows = values.into_iter().map(|value| match value {
                Parameter::Row(fields) => fields.into_iter(),
                _ => Vec::new().into_iter(),
            });
            let mut rows = rows.collect_vec();
            let columns = fields.iter().map(|field| {
                let values =
                    rows.iter_mut().map(|row| row.next().map_or_else(null, |(_, value)| value));
                array_of(values.collect(), field.data_type())
            });
            Arc::new(StructArray::try_new(fields.clone(), columns.try_collect()?, nulls)?)
        }
        _ => ScalarValue::iter_to_array(
            values.into_iter().map(|v| leaf(v, of)).collect::<Result<Vec<_>>>()?,
        )?,
    })
}

fn flattened(lists: Vec<Vec<Parameter>>) -> (OffsetBuffer<i32>, Vec<Parameter>) {
    (OffsetBuffer::from_lengths(lists.iter().map(Vec::len)), lists.into_iter().flatten().collect())
}

fn leaf(value: Parameter, of: &DataType) -> Result<ScalarValue> {
    match value {
        Parameter::Value(own) if own.data_type() == *of => Ok(own),
        Parameter::Value(own) => own.cast_to(of).map_err(Error::from),
        Parameter::Cast(text, _) => Ok(ScalarValue::Utf8(text)),
        _ => Err(error(sqlstate::INVALID_TEXT_REPRESENTATION, "an array has too many dimensions")),
    }
}

//! The columns of a key-value batch: some of the table's, then the sequence number and the kind.

use std::sync::Arc;

use arrow::array::{AsArray, Int8Array, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Int8Type, Int64Type, SchemaRef};
use headwater_base::{Error, Result};
use headwater_spec::{DataField, TableSchema, TypeKind, arrow_schema};

use super::arrays::{columns_at, filter_rows};
use super::{KeyEncoder, Keys};

pub const SEQUENCE_NUMBER_ID: i32 = i32::MAX - 1;
pub const VALUE_KIND_ID: i32 = i32::MAX - 2;

/// `_SEQUENCE_NUMBER` and `_VALUE_KIND`, which every file of a key table has.
pub fn system_fields() -> [DataField; 2] {
    [
        DataField::new(SEQUENCE_NUMBER_ID, "_SEQUENCE_NUMBER", TypeKind::BigInt.not_null()),
        DataField::new(VALUE_KIND_ID, "_VALUE_KIND", TypeKind::TinyInt.not_null()),
    ]
}

/// A key-value batch with its keys, and the level that it came from.
#[derive(Debug, Clone)]
pub struct Versions {
    pub batch: RecordBatch,
    pub keys: Keys,
    pub level: i32,
}

impl Versions {
    pub fn new(layout: &Layout, batch: RecordBatch, level: i32) -> Result<Self> {
        Ok(Self { keys: layout.keys(&batch)?, batch, level })
    }

    pub fn slice(&self, offset: usize, length: usize) -> Self {
        let (batch, keys) = (self.batch.slice(offset, length), self.keys.slice(offset, length));
        Self { batch, keys, level: self.level }
    }

    pub fn filter(&self, layout: &Layout, mask: BooleanBuffer) -> Result<Self> {
        Self::new(layout, filter_rows(&self.batch, mask)?, self.level)
    }
}

/// Where the parts of a key-value batch are.
#[derive(Debug)]
pub struct Layout {
    fields: Vec<DataField>,
    schema: SchemaRef,
    key_positions: Vec<usize>,
    encoder: KeyEncoder,
}

impl Layout {
    /// The `wanted` columns, then whichever others merging needs, then the two system columns.
    pub fn new(table: &TableSchema, wanted: &[DataField]) -> Result<Self> {
        let key = table.key_fields()?;
        let ordering = table.options.ordering_columns()?;
        let mut fields = wanted.to_vec();
        for field in key.iter().chain(&table.fields_named(&ordering)?) {
            if fields.iter().all(|present| present.id != field.id) {
                fields.push(field.clone());
            }
        }
        fields.extend(system_fields());
        let position = |key: &DataField| fields.iter().position(|field| field.id == key.id);
        Ok(Self {
            key_positions: key.iter().filter_map(position).collect(),
            encoder: KeyEncoder::new(&key)?,
            schema: arrow_schema(&fields),
            fields,
        })
    }

    /// All columns, the system ones included.
    pub fn fields(&self) -> &[DataField] {
        &self.fields
    }

    /// The table's columns.
    pub fn value_fields(&self) -> &[DataField] {
        &self.fields[..self.fields.len() - 2]
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub fn key_positions(&self) -> &[usize] {
        &self.key_positions
    }

    pub fn positions(&self, names: &[String]) -> Result<Vec<usize>> {
        let position = |name: &String| {
            let found = self.fields.iter().position(|field| field.name == *name);
            found.ok_or_else(|| Error::internal(format!("column '{name}' was not read")))
        };
        names.iter().map(position).collect()
    }

    pub fn keys(&self, batch: &RecordBatch) -> Result<Keys> {
        self.encoder.encode(&columns_at(batch, &self.key_positions))
    }

    pub fn sequence_numbers(batch: &RecordBatch) -> &[i64] {
        batch.column(batch.num_columns() - 2).as_primitive::<Int64Type>().values()
    }

    pub fn kinds(batch: &RecordBatch) -> &[i8] {
        batch.column(batch.num_columns() - 1).as_primitive::<Int8Type>().values()
    }

    /// The same rows with other kinds.
    pub fn with_kinds(batch: &RecordBatch, kinds: Vec<i8>) -> Result<RecordBatch> {
        let mut columns = batch.columns().to_vec();
        columns.pop();
        columns.push(Arc::new(Int8Array::from(kinds)));
        Ok(RecordBatch::try_new(batch.schema(), columns)?)
    }
}

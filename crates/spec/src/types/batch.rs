//! The Arrow schemas and batches of a table's fields.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Fields, Schema, SchemaRef};
use headwater_base::Result;

use crate::DataField;

/// The schema of batches inside the engine. Every column admits NULL, as a deleted row's may.
pub fn arrow_schema<'a>(fields: impl IntoIterator<Item = &'a DataField>) -> SchemaRef {
    let fields = fields.into_iter().map(|field| field.to_arrow().with_nullable(true));
    Arc::new(Schema::new(fields.collect::<Fields>()))
}

/// These columns as a query or a file has them, with their `NOT NULL`.
pub fn output_schema(fields: &[DataField]) -> SchemaRef {
    Arc::new(Schema::new(fields.iter().map(DataField::to_arrow).collect::<Fields>()))
}

/// A batch that may have no columns.
pub fn batch_of(schema: SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema, columns, &options)?)
}

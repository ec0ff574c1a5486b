//! The table that is ingested into: its name, columns and defaults.

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::TableReference;
use headwater_base::Result;
use headwater_core::operation::Writer;
use itertools::Itertools;

use crate::read::Chunk;
use crate::schema::Column;

pub struct Table {
    pub name: TableReference,
    pub columns: Vec<Column>,
    /// The columns, with NULL admitted everywhere: the writer is the one to refuse it.
    pub schema: SchemaRef,
    writer: Writer,
}

impl Table {
    pub fn of(writer: &Writer) -> Self {
        let columns = writer.columns().iter().map(Column::from).collect_vec();
        let schema = Schema::new(columns.iter().map(Column::field).collect_vec()).into();
        Self { name: writer.table_name(), columns, schema, writer: writer.clone() }
    }

    /// A chunk's rows in all the table's columns, with defaults where the input said nothing.
    pub fn complete(&self, chunk: &Chunk) -> Result<RecordBatch> {
        let rows = chunk.batch.num_rows();
        let column = |column: &Column| -> Result<ArrayRef> {
            let given = chunk.position(column).map(|i| (chunk.batch.column(i), chunk.absent(i)));
            let defaults = || self.writer.default_values(&column.name, rows);
            Ok(match (given, column.has_default) {
                (None, false) => new_null_array(&column.value_type.arrow, rows),
                (None, true) => defaults()?,
                (Some((values, Some(absent))), true) => zip(&absent, &defaults()?, values)?,
                (Some((values, _)), _) => values.clone(),
            })
        };
        let columns = self.columns.iter().map(column).try_collect()?;
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }
}

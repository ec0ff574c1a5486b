//! The table that is ingested into: its name, columns and defaults.

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::TableReference;
use headwater_base::Result;
use headwater_core::operation::{TableColumn, Writer};
use itertools::Itertools;

use crate::read::Chunk;
use crate::schema::Column;

pub struct Table {
    pub name: TableReference,
    pub columns: Vec<Column>,
    /// The columns, with NULL admitted everywhere: the writer is the one to refuse it.
    pub schema: SchemaRef,
    declared: Vec<TableColumn>,
}

impl Table {
    pub fn of(writer: &Writer) -> Self {
        let declared = writer.columns();
        let columns = declared.iter().map(Column::from).collect_vec();
        let schema = Schema::new(columns.iter().map(Column::field).collect_vec()).into();
        Self { name: writer.table_name(), columns, schema, declared }
    }

    /// A chunk's rows in all the table's columns, with defaults where the input said nothing.
    pub fn complete(&self, chunk: &Chunk) -> Result<RecordBatch> {
        let rows = chunk.batch.num_rows();
        let column = |(column, declared): (&Column, &TableColumn)| -> Result<ArrayRef> {
            let given = chunk.position(column).map(|i| (chunk.batch.column(i), chunk.absent(i)));
            Ok(match (given, declared.default_value()) {
                (None, None) => new_null_array(&column.value_type.arrow, rows),
                (None, Some(default)) => default?.to_array_of_size(rows)?,
                (Some((values, Some(absent))), Some(default)) => {
                    zip(&absent, &default?.to_scalar()?, values)?
                }
                (Some((values, _)), _) => values.clone(),
            })
        };
        let columns = self.columns.iter().zip(&self.declared).map(column).try_collect()?;
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }
}

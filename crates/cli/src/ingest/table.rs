//! The table that is ingested into: its name, columns and defaults.

use datafusion::arrow::array::{ArrayRef, RecordBatch, new_null_array};
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::datatypes::{Fields, Schema, SchemaRef};
use datafusion::common::TableReference;
use datafusion::logical_expr::{ident, lit};
use headwater::{Headwater, Result, TableColumn, Writer};
use headwater_ingest::{Chunk, Column, TableView};
use itertools::Itertools;
use tokio::runtime::Handle;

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
        let fields: Fields = declared.iter().map(|c| c.field().with_nullable(true)).collect();
        Self {
            name: writer.table_name(),
            columns: declared.iter().map(Column::from).collect(),
            schema: Schema::new(fields).into(),
            declared,
        }
    }

    /// A chunk's rows in all the table's columns, with defaults where the input said nothing.
    pub fn complete(&self, chunk: &Chunk) -> Result<RecordBatch> {
        let rows = chunk.batch.num_rows();
        let column = |(column, declared): (&Column, &TableColumn)| -> Result<ArrayRef> {
            let given = chunk.position(column).map(|i| (chunk.batch.column(i), &chunk.absent[i]));
            Ok(match (given, declared.default_value()) {
                (None, None) => new_null_array(&column.value_type.arrow, rows),
                (None, Some(default)) => default?.to_array_of_size(rows)?,
                (Some((values, Some(absent))), Some(default)) => {
                    zip(absent, &default?.to_scalar()?, values)?
                }
                (Some((values, _)), _) => values.clone(),
            })
        };
        let columns = self.columns.iter().zip(&self.declared).map(column).try_collect()?;
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }
}

/// Answers the reader's questions about the table.
pub struct View {
    db: Headwater,
    name: TableReference,
    runtime: Handle,
}

impl View {
    pub fn new(db: &Headwater, name: TableReference) -> Self {
        Self { db: db.clone(), name, runtime: Handle::current() }
    }
}

impl TableView for View {
    fn columns(&self) -> Result<Vec<Column>> {
        let writer = self.db.writer(self.name.to_quoted_string());
        // The table that this run makes may not be there yet.
        let writer = self.runtime.block_on(writer.open_if_exists())?;
        Ok(writer.iter().flat_map(Writer::columns).map(|column| Column::from(&column)).collect())
    }

    fn has_values(&self, column: Option<&str>) -> Result<bool> {
        self.runtime.block_on(async {
            let rows = self.db.context().table(self.name.clone()).await?;
            let rows = rows.filter(column.map_or(lit(true), |name| ident(name).is_not_null()))?;
            Ok(rows.limit(0, Some(1))?.count().await? > 0)
        })
    }
}

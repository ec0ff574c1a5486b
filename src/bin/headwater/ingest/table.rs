//! The table that is ingested into: its name, columns and defaults.

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, new_null_array};
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::{DFSchema, TableReference};
use datafusion::logical_expr::Expr;
use datafusion::scalar::ScalarValue;
use headwater::{Error, ErrorKind, Headwater, Result};
use itertools::Itertools;
use serde::Deserialize;

use super::event::Chunk;
use super::schema::{Column, ValueType};

pub struct Table {
    pub name: TableReference,
    pub columns: Vec<Column>,
    /// The columns, with NULL admitted everywhere: the writer is the one to refuse it.
    pub schema: SchemaRef,
    defaults: Vec<Option<ScalarValue>>,
}

/// A field of `t$schemas`, whose type says what Arrow's cannot.
#[derive(Deserialize)]
struct Declared {
    r#type: serde_json::Value,
}

impl Table {
    /// The table that `text` names, as it is written or else as SQL would read it.
    pub async fn find(db: &Headwater, text: &str) -> Result<Option<Self>> {
        let as_written = match text.split_once('.') {
            Some((database, table)) => TableReference::partial(database, table),
            None => TableReference::bare(text),
        };
        for name in [as_written, TableReference::parse_str(text)] {
            if db.context().table_exist(name.clone())? {
                return Self::describe(db, name).await.map(Some);
            }
        }
        Ok(None)
    }

    pub async fn describe(db: &Headwater, name: TableReference) -> Result<Self> {
        let provider = db.context().table_provider(name.clone()).await?;
        let (declared, key) = declaration(db, &name).await?;
        let (mut columns, mut defaults) = (Vec::new(), Vec::new());
        for (field, declared) in provider.schema().fields().iter().zip(declared) {
            let default = provider.get_column_default(field.name());
            columns.push(Column {
                name: field.name().clone(),
                value_type: value_type(field.data_type(), &declared),
                nullable: field.is_nullable(),
                has_default: default.is_some(),
                key: key.contains(field.name()),
            });
            defaults.push(default.map(|default| constant(db, default)).transpose()?);
        }
        let fields = provider
            .schema()
            .fields()
            .iter()
            .map(|f| f.as_ref().clone().with_nullable(true))
            .collect_vec();
        let schema = datafusion::arrow::datatypes::Schema::new(fields).into();
        Ok(Self { name, columns, schema, defaults })
    }

    /// A chunk's rows in all the table's columns, with defaults where the input said nothing.
    pub fn complete(&self, chunk: &Chunk) -> Result<RecordBatch> {
        let rows = chunk.batch.num_rows();
        let column = |(column, default): (&Column, &Option<ScalarValue>)| -> Result<ArrayRef> {
            let given = chunk.batch.schema_ref().index_of(&column.name).ok();
            Ok(match (given.map(|i| (chunk.batch.column(i), &chunk.absent[i])), default) {
                (None, None) => new_null_array(&column.value_type.arrow, rows),
                (None, Some(default)) => default.to_array_of_size(rows)?,
                (Some((values, Some(absent))), Some(default)) => {
                    zip(absent, &default.to_scalar()?, values)?
                }
                (Some((values, _)), _) => values.clone(),
            })
        };
        let columns = self.columns.iter().zip(&self.defaults).map(column).try_collect()?;
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }
}

/// The fields and the primary key of the newest schema.
async fn declaration(
    db: &Headwater,
    name: &TableReference,
) -> Result<(Vec<Declared>, Vec<String>)> {
    let system = format!("{}$schemas", name.table());
    let system = match name.schema() {
        Some(database) => TableReference::partial(database, system),
        None => TableReference::bare(system),
    };
    let sql = format!(
        "SELECT fields, primary_keys FROM {} ORDER BY schema_id DESC LIMIT 1",
        system.to_quoted_string()
    );
    let newest =
        db.sql(&sql).await?.collect().await?.into_iter().find(|batch| batch.num_rows() > 0);
    let text = |column: usize| {
        newest.as_ref().map_or("", |row| row.column(column).as_string_view().value(0))
    };
    let unreadable =
        |cause| Error::new(ErrorKind::Internal, format!("the schema of {name}: {cause}"));
    Ok((
        serde_json::from_str(text(0)).map_err(unreadable)?,
        serde_json::from_str(text(1)).map_err(unreadable)?,
    ))
}

fn value_type(arrow: &DataType, declared: &Declared) -> ValueType {
    let argument = declared.r#type.as_str().and_then(|text| text.split(['(', ')']).nth(1));
    let plain = ValueType::from(arrow.clone());
    match arrow {
        DataType::Utf8View | DataType::Binary => {
            ValueType { max_length: argument.and_then(|n| n.parse().ok()), ..plain }
        }
        DataType::Time32(_) | DataType::Timestamp(..) => {
            ValueType { precision: argument.and_then(|n| n.parse().ok()), ..plain }
        }
        _ => plain,
    }
}

fn constant(db: &Headwater, expr: &Expr) -> Result<ScalarValue> {
    let one_row = RecordBatch::try_from_iter([("", new_null_array(&DataType::Null, 1))])?;
    let value =
        db.context().create_physical_expr(expr.clone(), &DFSchema::empty())?.evaluate(&one_row)?;
    Ok(ScalarValue::try_from_array(&value.into_array(1)?, 0)?)
}

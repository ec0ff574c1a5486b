//! Rows out, by the Arrow PyCapsule interface.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, AsArray, RecordBatch, RecordBatchIterator, RecordBatchOptions,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{
    DataType, DurationMicrosecondType, Field, FieldRef, IntervalMonthDayNano,
    IntervalMonthDayNanoType, IntervalUnit, Schema, SchemaRef, TimeUnit,
};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::ffi::FFI_ArrowSchema;
use datafusion::arrow::ffi_stream::FFI_ArrowArrayStream;
use headwater::Error;
use itertools::Itertools;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error::OrRaise;

type Next = Result<Option<RecordBatch>, String>;

pub fn schema<'py>(py: Python<'py>, schema: &Schema) -> PyResult<Bound<'py, PyCapsule>> {
    let schema = FFI_ArrowSchema::try_from(exported(py, schema, false)?.as_ref()).or_raise(py)?;
    PyCapsule::new_with_value(py, schema, c"arrow_schema")
}

/// Text is in plain arrays, since much of pyarrow cannot compute on views. polars keeps views, but
/// has no intervals, and no two columns of one name.
pub fn stream<'py>(
    py: Python<'py>,
    schema: &Schema,
    is_for_polars: bool,
    mut next: impl FnMut() -> Next + Send + 'static,
) -> PyResult<Bound<'py, PyCapsule>> {
    let schema = exported(py, schema, is_for_polars)?;
    let types = Arc::clone(&schema);
    let batches = std::iter::from_fn(move || {
        let next =
            || next()?.map(|rows| in_types(&rows, &types).map_err(|e| e.to_string())).transpose();
        // Neither a panic nor a zero byte can cross into C.
        let next = catch_unwind(AssertUnwindSafe(next)).unwrap_or(Err("a query panicked".into()));
        next.map_err(|why| ArrowError::ExternalError(why.replace('\0', "\\0").into())).transpose()
    });
    let stream = FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new(batches, schema)));
    PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
}

/// Runs a step of a stream on whichever thread its consumer calls from.
pub fn with_python(step: impl FnOnce(Python<'_>) -> PyResult<Option<RecordBatch>>) -> Next {
    let attached = Python::try_attach(|py| {
        step(py).map_err(|error| {
            let message = error.to_string();
            // The consumer can only pass on a message, so the signal is raised again behind it.
            if error.is_instance_of::<PyKeyboardInterrupt>(py) {
                let _ = py.import("_thread").and_then(|it| it.call_method0("interrupt_main"));
            }
            message
        })
    });
    attached.unwrap_or(Err("Python is shutting down".into()))
}

fn exported(py: Python<'_>, schema: &Schema, is_for_polars: bool) -> PyResult<SchemaRef> {
    if let Some(field) = schema.flattened_fields().iter().find(|f| f.name().contains('\0')) {
        let name = field.name().escape_debug().to_string();
        return Err(
            Error::invalid("Arrow's names have no zero byte: give it an alias").in_column(&name)
        )
        .or_raise(py);
    }
    let mut names = HashSet::new();
    let field = |field: &FieldRef| {
        let plain = match (field.data_type(), is_for_polars) {
            (DataType::Utf8View, false) => DataType::Utf8,
            (DataType::BinaryView, false) => DataType::Binary,
            (DataType::Interval(_), true) => DataType::Duration(TimeUnit::Microsecond),
            (other, _) => other.clone(),
        };
        let mut name = field.name().clone();
        while is_for_polars && !names.insert(name.clone()) {
            name.push('_');
        }
        Field::new(name, plain, true)
    };
    Ok(Schema::new(schema.fields().iter().map(field).collect_vec()).into())
}

fn in_type(column: &ArrayRef, field: &Field) -> Result<ArrayRef, ArrowError> {
    let (DataType::Interval(_), DataType::Duration(_)) = (column.data_type(), field.data_type())
    else {
        return cast(column, field.data_type());
    };
    let micros = |span: IntervalMonthDayNano| {
        let days = i64::from(span.days).checked_mul(86_400_000_000).filter(|_| span.months == 0);
        days.and_then(|days| days.checked_add(span.nanoseconds / 1000)).ok_or_else(|| {
            ArrowError::CastError(format!(
                "column '{}': polars has no intervals of months",
                field.name()
            ))
        })
    };
    let spans = cast(column, &DataType::Interval(IntervalUnit::MonthDayNano))?;
    let spans = spans.as_primitive::<IntervalMonthDayNanoType>();
    Ok(Arc::new(spans.try_unary::<_, DurationMicrosecondType, _>(micros)?))
}

fn in_types(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    let columns = batch.columns().iter().zip(schema.fields());
    let columns = columns.map(|(column, field)| in_type(column, field)).try_collect()?;
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(Arc::clone(schema), columns, &rows)
}

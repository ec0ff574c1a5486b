//! Rows in, by the Arrow PyCapsule interface.
//!
//! A stream is read on the thread that gave it, since its producer may be Python code that is tied
//! to that thread.

use std::ffi::CStr;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, StructArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi_and_data_type};
use datafusion::arrow::ffi_stream::FFI_ArrowArrayStream;
use headwater::{Error, Headwater, Result, Rows};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error::OrRaise;
use crate::threads::{Owned, Threads};

/// Rows that have been read for one call.
#[pyclass(frozen)]
pub struct Input(Owned<Mutex<Option<Rows>>>);

impl Input {
    /// Reads each of an iterator's capsules. `progress` hears how many rows that has made.
    pub fn read(
        threads: &'static Threads,
        db: &Headwater,
        streams: &Bound<'_, PyAny>,
        is_borrowed: bool,
        progress: &Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        let (py, mut all, mut count) = (streams.py(), None, 0);
        for capsule in streams.try_iter()? {
            let capsule = capsule?.cast_into::<PyCapsule>()?;
            let pointer = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
            // SAFETY: a capsule of this name holds a stream, which its consumer may move out.
            let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.cast().as_ptr()) };
            let mut batches = threads.here(py, || Stream::open(stream))?;
            let rows = match &mut all {
                Some(rows) => rows,
                None => all.insert(Rows::new(db, Arc::clone(&batches.schema)).or_raise(py)?),
            };
            let mut step = || {
                let Some(batch) = batches.next()? else { return Ok(None) };
                let more = Some(batch.num_rows());
                if is_borrowed { rows.push_borrowed(batch) } else { rows.push(batch) }
                    .map(|()| more)
            };
            while let Some(more) = threads.here(py, &mut step)? {
                count += more;
                py.check_signals()?;
                progress.call1((count, 0))?;
            }
        }
        let none = || Error::invalid("there are no rows, and so no columns: give an empty frame");
        Ok(Self(Owned::new(threads, Some(all.ok_or_else(none).or_raise(py)?).into())))
    }

    pub fn take(&self) -> Result<Rows> {
        self.0.get()?.lock().take().ok_or_else(|| Error::internal("rows are used twice"))
    }
}

/// Arrow's own reader refuses the columns of NULLs that polars makes, and panics on a failure that
/// has no message.
struct Stream {
    raw: FFI_ArrowArrayStream,
    schema: SchemaRef,
}

impl Stream {
    fn open(mut raw: FFI_ArrowArrayStream) -> Result<Self> {
        let get_schema = raw.get_schema.filter(|_| raw.release.is_some());
        let get_schema =
            get_schema.ok_or_else(|| unreadable("the stream has been read already"))?;
        let mut schema = FFI_ArrowSchema::empty();
        // SAFETY: the stream has not been released, and fills in the schema if it returns 0.
        match unsafe { get_schema(&raw mut raw, &raw mut schema) } {
            0 => Ok(Self { schema: columns(&schema)?.into(), raw }),
            _ => Err(last_error(&mut raw)),
        }
    }

    fn next(&mut self) -> Result<Option<RecordBatch>> {
        let (mut array, Self { raw, schema }) = (FFI_ArrowArray::empty(), self);
        // SAFETY: as for the schema.
        if raw.get_next.is_none_or(|get_next| unsafe { get_next(raw, &raw mut array) } != 0) {
            return Err(last_error(raw));
        }
        if array.is_released() {
            return Ok(None);
        }
        drop_null_buffers(&mut array, &DataType::Struct(schema.fields().clone()));
        // SAFETY: the interface promises that each array has the stream's schema.
        let rows =
            unsafe { from_ffi_and_data_type(array, DataType::Struct(schema.fields().clone())) };
        let columns = StructArray::from(rows.map_err(unreadable)?).flatten().1;
        Ok(Some(RecordBatch::try_new(Arc::clone(schema), columns)?))
    }
}

fn last_error(stream: &mut FFI_ArrowArrayStream) -> Error {
    // SAFETY: a call on the stream has just failed, and its message lives until the next.
    let message = stream.get_last_error.map(|get| unsafe { get(stream) }).filter(|m| !m.is_null());
    unreadable(
        message.map_or("it failed".into(), |m| unsafe { CStr::from_ptr(m) }.to_string_lossy()),
    )
}

fn drop_null_buffers(array: &mut FFI_ArrowArray, data_type: &DataType) {
    use DataType::*;
    let children = match data_type {
        Null => return array.n_buffers = 0,
        Struct(fields) => &fields[..],
        List(item) | LargeList(item) | FixedSizeList(item, _) | Map(item, _) => {
            std::slice::from_ref(item)
        }
        _ => &[],
    };
    for (position, field) in children.iter().enumerate().take(array.num_children()) {
        // SAFETY: the array has that many children, and they are ours with it.
        if let Some(child) = unsafe { (*array.children.add(position)).as_mut() } {
            drop_null_buffers(child, field.data_type());
        }
    }
}

/// Arrow's own refusal would name no column.
fn columns(schema: &FFI_ArrowSchema) -> Result<Schema> {
    if schema.format() != "+s" {
        return Err(Error::invalid("this is one column, and not rows: put it in a frame"));
    }
    let column = |column: &FFI_ArrowSchema| {
        let foreign = |_| Error::invalid("Arrow has no such type: cast it to one that it has");
        let field = Field::try_from(column).map(|field| field.with_nullable(true));
        field.map_err(|error| foreign(error).in_column(column.name().unwrap_or_default()))
    };
    schema.children().map(column).collect::<Result<Vec<_>>>().map(Schema::new)
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("cannot read the rows, and none was written: {cause}"))
}

//! The rows of a statement, which can be read any number of times.
//!
//! Their head is read at once and kept, and is all there is of most. The first reader of a longer
//! answer goes on with that run of the query. A later one runs it again, at the same versions.

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::{SchemaRef, UInt64Type};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::DataFrame;
use futures::TryStreamExt;
use headwater::{Error, Result, VersionPin};
use itertools::Itertools;
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyList};

use crate::error::OrRaise;
use crate::threads::{Owned, Threads, drop_later};
use crate::{export, values};

/// An answer with up to this many rows is kept whole.
const HEAD_ROWS: usize = 10_000;
/// Wide rows make for a shorter head.
const HEAD_BYTES: usize = 64 << 20;

#[pyclass(frozen)]
pub struct Answer {
    schema: SchemaRef,
    head: Vec<RecordBatch>,
    more: Option<Owned<More>>,
    /// How many rows a write changed, if that is all that it gives. It is -1 if that is not known.
    #[pyo3(get)]
    count: Option<i64>,
}

struct More {
    query: DataFrame,
    /// The run that gave the head.
    first_run: Mutex<Option<SendableRecordBatchStream>>,
}

impl Answer {
    pub async fn of(threads: &'static Threads, query: DataFrame) -> Result<Self> {
        if let Some(rows) = headwater_cli::held_rows(&query).await {
            let answer = Self::whole(Arc::clone(query.schema().inner()), rows);
            drop_later(query);
            return Ok(Self { count: answer.as_count(), ..answer });
        }
        let (state, plan) = VersionPin::new().apply(query).into_parts();
        let (operators, context) = (state.create_physical_plan(&plan).await?, state.task_ctx());
        let mut run = execute_stream(Arc::clone(&operators), Arc::clone(&context))?;
        let (mut answer, mut rows, mut bytes) = (Self::whole(run.schema(), Vec::new()), 0, 0);
        while rows <= HEAD_ROWS && bytes <= HEAD_BYTES {
            let Some(batch) = run.try_next().await? else {
                drop_later((state, plan, operators, context));
                return Ok(answer);
            };
            (rows, bytes) = (rows + batch.num_rows(), bytes + batch.get_array_memory_size());
            answer.head.extend((batch.num_rows() > 0).then_some(batch));
        }
        let query = DataFrame::new(state, plan);
        answer.more = Some(Owned::new(threads, More { query, first_run: Some(run).into() }));
        Ok(answer)
    }

    fn whole(schema: SchemaRef, mut head: Vec<RecordBatch>) -> Self {
        head.retain(|batch| batch.num_rows() > 0);
        Self { schema, head, more: None, count: None }
    }

    fn as_count(&self) -> Option<i64> {
        let only = self.head.iter().flat_map(RecordBatch::columns).exactly_one().ok()?;
        let count = only
            .as_primitive_opt::<UInt64Type>()
            .filter(|_| self.schema.field(0).name() == "count")?;
        Some(count.iter().exactly_one().ok()?.map_or(-1, |count| count as i64))
    }

    fn batches(&self) -> Result<Batches> {
        let head = self.head.iter().cloned().collect();
        let Some(owned) = &self.more else { return Ok(Batches { ready: head, rest: None }) };
        let More { query, first_run } = owned.get()?;
        let (ready, rest) = match first_run.lock().take() {
            Some(run) => (head, Rest::Running(run)),
            None => (VecDeque::new(), Rest::Unstarted(query.clone().into())),
        };
        Ok(Batches { ready, rest: Some(Owned::new(owned.threads, Some(rest).into())) })
    }
}

#[pymethods]
impl Answer {
    /// The name, SQL type, precision and scale of each column.
    fn columns(&self) -> Vec<(String, &'static str, Option<u8>, Option<i8>)> {
        self.schema.fields().iter().map(|field| values::describe(field)).collect()
    }

    /// The rows in the head.
    fn __len__(&self) -> usize {
        self.head.iter().map(RecordBatch::num_rows).sum()
    }

    #[getter]
    fn is_whole(&self) -> bool {
        self.more.is_none()
    }

    /// Frees what the first run holds, where nobody may come to read it.
    fn pause(&self, py: Python<'_>) -> PyResult<()> {
        let Some(owned) = &self.more else { return Ok(()) };
        let run = owned.get().or_raise(py)?.first_run.lock().take();
        owned.threads.here(py, move || {
            drop(run);
            Ok(())
        })
    }

    /// The same answer, with all rows in its head.
    fn collect(&self, py: Python<'_>) -> PyResult<Self> {
        let Batches { ready, rest } = self.batches().or_raise(py)?;
        let mut head = Vec::from(ready);
        if let Some(owned) = rest {
            let rest = take(&owned).or_raise(py)?;
            let all = async { Ok(rest.running().await?.try_collect::<Vec<_>>().await?) };
            head.extend(owned.threads.wait(py, all)?);
        }
        Ok(Self::whole(Arc::clone(&self.schema), head))
    }

    fn reader(&self, py: Python<'_>) -> PyResult<Reader> {
        Ok(Reader { schema: Arc::clone(&self.schema), batches: self.batches().or_raise(py)? })
    }

    /// A list of Python values for one column of the head.
    fn values<'py>(&self, py: Python<'py>, column: usize) -> PyResult<Bound<'py, PyList>> {
        values::column(py, &self.schema, &self.head, column)
    }

    /// The rows of the head.
    fn tuples<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        values::tuples(py, &self.schema, &self.head)
    }

    /// The first rows of the head as the shell spells them, with `None` for NULL.
    fn text(&self, py: Python<'_>, rows: usize) -> PyResult<Vec<Vec<Option<String>>>> {
        values::text(&self.head, rows).or_raise(py)
    }

    fn stream<'py>(&self, py: Python<'py>, is_for_polars: bool) -> PyResult<Bound<'py, PyCapsule>> {
        let mut batches = self.batches().or_raise(py)?;
        let next = move || match (batches.ready.pop_front(), &batches.rest) {
            (ready @ Some(_), _) | (ready, None) => Ok(ready),
            _ => export::with_python(|py| batches.next(py)),
        };
        export::stream(py, &self.schema, is_for_polars, next)
    }

    fn schema<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        export::schema(py, &self.schema)
    }
}

/// One reading of an answer.
struct Batches {
    ready: VecDeque<RecordBatch>,
    /// It is empty while it is being read, and stays so after a failure.
    rest: Option<Owned<Mutex<Option<Rest>>>>,
}

enum Rest {
    Unstarted(Box<DataFrame>),
    Running(SendableRecordBatchStream),
}

impl Rest {
    async fn running(self) -> Result<SendableRecordBatchStream> {
        match self {
            Self::Unstarted(query) => Ok(query.execute_stream().await?),
            Self::Running(run) => Ok(run),
        }
    }
}

fn take(rest: &Owned<Mutex<Option<Rest>>>) -> Result<Rest> {
    let lost = || Error::invalid("the query failed or was cancelled, so its other rows are gone");
    rest.get()?.lock().take().ok_or_else(lost)
}

impl Batches {
    fn next(&mut self, py: Python<'_>) -> PyResult<Option<RecordBatch>> {
        let (None, Some(owned)) = (self.ready.front(), &self.rest) else {
            return Ok(self.ready.pop_front());
        };
        // A quick reader would otherwise never wait long enough to look.
        py.check_signals()?;
        let rest = take(owned).or_raise(py)?;
        let next = owned.threads.wait(py, async {
            let mut run = rest.running().await?;
            while let Some(batch) = run.try_next().await? {
                if batch.num_rows() > 0 {
                    return Ok(Some((batch, run)));
                }
            }
            Ok(None)
        })?;
        let Some((batch, run)) = next else {
            self.rest = None;
            return Ok(None);
        };
        *owned.get().or_raise(py)?.lock() = Some(Rest::Running(run));
        Ok(Some(batch))
    }
}

/// Gives each batch as an answer of its own.
#[pyclass]
pub struct Reader {
    schema: SchemaRef,
    batches: Batches,
}

#[pymethods]
impl Reader {
    fn __iter__(this: PyRef<'_, Self>) -> PyRef<'_, Self> {
        this
    }

    fn __next__(&mut self, py: Python<'_>) -> PyResult<Option<Answer>> {
        Ok(self.batches.next(py)?.map(|batch| Answer::whole(Arc::clone(&self.schema), vec![batch])))
    }
}

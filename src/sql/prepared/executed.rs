//! [`Executed`]: the outcome of a prepared statement.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use futures::stream::BoxStream;
use headwater_base::Result;

/// What came of a [`Prepared`](crate::Prepared) statement.
#[derive(derive_more::Debug)]
pub enum Executed {
    /// It has no result.
    Done,
    /// A write, under PostgreSQL's name for it, and the rows that it has affected.
    Counted(&'static str, u64),
    /// The names and types of its columns, and its rows. A query runs as they are read.
    Rows(SchemaRef, #[debug(skip)] BoxStream<'static, Result<RecordBatch>>),
}

//! Opening a [`Writer`].

use headwater_base::Result;
use headwater_core::operation::Writer;

use crate::sql::Session;

/// The settings with which a [`Writer`] is opened.
///
/// ```
/// use std::sync::Arc;
///
/// use headwater::datafusion::arrow::array::{Int64Array, RecordBatch};
/// use headwater::{Headwater, WriteBatch};
///
/// # #[tokio::main] async fn main() -> headwater::Result<()> {
/// # let folder = tempfile::tempdir().unwrap();
/// # let db = Headwater::open(folder.path().to_str().unwrap()).await?;
/// db.sql("CREATE TABLE t (id BIGINT PRIMARY KEY)").await?;
/// let rows = RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![1, 2])) as _)])?;
///
/// let writer = db.writer("t").source("queue").open().await?;
/// writer.write(WriteBatch::new(rows).offset(41)).await?;
/// writer.close().await?;
///
/// // The offset was committed with the rows, so the next run knows where to resume.
/// assert_eq!(db.writer("t").source("queue").open().await?.offset(), Some(41));
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use]
pub struct WriterBuilder {
    session: Session,
    table: String,
    source: Option<String>,
}

impl WriterBuilder {
    pub(crate) fn new(session: &Session, table: String) -> Self {
        Self { session: session.clone(), table, source: None }
    }

    /// Names the source whose offsets the batches carry. They are stored with the rows.
    pub fn source(self, name: impl Into<String>) -> Self {
        Self { source: Some(name.into()), ..self }
    }

    /// Opens the writer, which then tells where to resume the source.
    pub async fn open(self) -> Result<Writer> {
        Writer::open(self.session.warehouse(), self.session.table(&self.table).await?, self.source)
            .await
    }

    /// Like [`Self::open`], but a table that does not exist gives `None`.
    pub async fn open_if_exists(self) -> Result<Option<Writer>> {
        let Some(table) = self.session.find_table(&self.table).await? else { return Ok(None) };
        Writer::open(self.session.warehouse(), table, self.source).await.map(Some)
    }
}

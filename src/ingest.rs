//! Loads files and streams into a table, exactly once: see [`Headwater::ingest`].
//!
//! A [`Source`] says where records and their offsets come from, and a [`Format`] what they mean.
//!
//! ```
//! use headwater::ingest::Options;
//!
//! # #[tokio::main] async fn main() -> headwater::Result<()> {
//! # let folder = tempfile::tempdir().unwrap();
//! # let db = headwater::Headwater::open(folder.path().to_str().unwrap()).await?;
//! # let file = folder.path().join("orders.csv");
//! # std::fs::write(&file, "id,status\n1,new\n2,paid\n").unwrap();
//! let mut options = Options::default();
//! options.create = true;
//! options.offset_column = Some("id".into());
//! let summary = db.ingest("orders").input(&file).options(options.clone()).run().await?;
//! assert_eq!(summary.rows, 2);
//!
//! // The offsets were committed with the rows, so a second run finds nothing new.
//! let again = db.ingest("orders").input(&file).options(options).run().await?;
//! assert_eq!(again.to_string(), "0 row(s) written, 2 already in the table");
//! # Ok(()) }
//! ```

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::TableReference;
use datafusion::prelude::DataFrame;
#[doc(no_inline)]
pub use encoding_rs::Encoding;
use headwater_ingest::Session;
#[doc(inline)]
pub use headwater_ingest::{
    Content, DateOrder, DecimalMark, EpochUnit, Format, Ingest, Message, Offsets, Options,
    Progress, Skipped, Source, Stop, Summary,
};

use crate::{Headwater, Result, Writer, WriterBuilder};

impl Headwater {
    /// Prepares to load files or streams into a table, given as `t` or `db.t`.
    pub fn ingest(&self, table: impl Into<String>) -> Ingest {
        Ingest::new(Arc::new(self.clone()), table.into())
    }
}

#[doc(hidden)]
#[async_trait]
impl Session for Headwater {
    async fn open_writer(&self, table: &str, source: Option<&str>) -> Result<Option<Writer>> {
        source.into_iter().fold(self.writer(table), WriterBuilder::source).open_if_exists().await
    }

    async fn execute(&self, sql: &str) -> Result<()> {
        self.sql(sql).await.map(drop)
    }

    async fn rows(&self, table: TableReference) -> Result<DataFrame> {
        Ok(self.context().table(table).await?)
    }
}

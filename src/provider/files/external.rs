//! `CREATE EXTERNAL TABLE … STORED AS CSV`, `JSON` or `PARQUET`, with our readers.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider, TableProviderFactory};
use datafusion::common::{GetExt, Result};
use datafusion::datasource::file_format::{FileFormat, FileFormatFactory};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::execution::SessionState;
use datafusion::logical_expr::CreateExternalTable;
use headwater_core::storage::Storage;
use headwater_ingest::Format;

use super::parquet::MendedParquet;
use super::paths::connect;
use super::text::TextFormat;

/// Has the context's own factory make the table, in a session where the format is ours.
#[derive(Debug)]
pub struct ExternalFiles {
    pub format: Format,
    pub storage: Arc<Storage>,
    pub inner: Arc<dyn TableProviderFactory>,
}

#[async_trait]
impl TableProviderFactory for ExternalFiles {
    async fn create(
        &self,
        session: &dyn Session,
        command: &CreateExternalTable,
    ) -> Result<Arc<dyn TableProvider>> {
        for location in &command.locations {
            connect(session.runtime_env(), &self.storage, &ListingTableUrl::parse(location)?)?;
        }
        let state = session.as_any().downcast_ref::<SessionState>().filter(|_| !command.unbounded);
        let Some((state, location)) = state.zip(command.locations.first()) else {
            return self.inner.create(session, command).await;
        };
        let (options, url) = (&command.options, || ListingTableUrl::parse(location));
        let format = match self.format {
            format if format == Format::PARQUET => MendedParquet::create(state, options)?,
            text => TextFormat::create(state, text, &url()?, options)?,
        };
        let mut state = state.clone();
        state.register_file_format(Arc::new(Made(format)), true)?;
        self.inner.create(&state, command).await
    }
}

/// A format that has its options already.
#[derive(Debug)]
struct Made(Arc<dyn FileFormat>);

impl GetExt for Made {
    fn get_ext(&self) -> String {
        self.0.get_ext()
    }
}

impl FileFormatFactory for Made {
    fn create(&self, _: &dyn Session, _: &HashMap<String, String>) -> Result<Arc<dyn FileFormat>> {
        Ok(self.default())
    }

    fn default(&self) -> Arc<dyn FileFormat> {
        Arc::clone(&self.0)
    }
}

//! Hands DataFusion's reader each footer as [`headwater_ingest::parquet`] mends it.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::datatypes::Schema;
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::ParquetFileReaderFactory;
use datafusion::datasource::physical_plan::parquet::CachedParquetFileReaderFactory;
use datafusion::parquet::arrow::arrow_reader::ArrowReaderOptions;
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::parquet::errors::{ParquetError, Result as ParquetResult};
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use headwater_base::Error;
use headwater_ingest::parquet::{
    Int96Chunk, TAIL, footer_range, in_micros, mended, micro_columns, without_foreign_field,
};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore};
use parking_lot::Mutex;

use super::schema;

/// The INT96 columns of each file that are in microseconds. It takes a read of them to tell.
pub type Units = Mutex<HashMap<Path, (ObjectMeta, Vec<usize>)>>;

#[derive(Debug)]
pub struct Footers {
    readers: CachedParquetFileReaderFactory,
    units: Arc<Units>,
    size_hint: Option<usize>,
    at_once: usize,
}

impl Footers {
    pub fn new(
        state: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        units: &Arc<Units>,
        size_hint: Option<usize>,
    ) -> Self {
        let cache = state.runtime_env().cache_manager.get_file_metadata_cache();
        Self {
            readers: CachedParquetFileReaderFactory::new(Arc::clone(store), cache),
            units: Arc::clone(units),
            size_hint,
            at_once: state.config_options().execution.meta_fetch_concurrency.get(),
        }
    }

    pub async fn of(&self, object: ObjectMeta) -> Result<Arc<ParquetMetaData>> {
        let path = object.location.clone();
        let (file, metrics) =
            (PartitionedFile::new_from_meta(object), ExecutionPlanMetricsSet::new());
        let footer =
            self.create_reader(0, file, self.size_hint, &metrics)?.get_metadata(None).await;
        Ok(footer.map_err(|error| match error {
            ParquetError::External(ref cause) if let Some(ours) = cause.downcast_ref::<Error>() => {
                ours.clone()
            }
            other => {
                // Each layer of the reader repeats these words.
                let message = other.to_string();
                let cause = message.rsplit("Parquet error: ").next().unwrap_or_default();
                Error::invalid(format!("cannot read {path} as Parquet: {cause}"))
            }
        })?)
    }

    /// The schema of each, in order.
    pub async fn schemas(&self, objects: Vec<ObjectMeta>) -> Result<Vec<Schema>> {
        let schema = |object| async { schema::of(&*self.of(object).await?) };
        stream::iter(objects).map(schema).buffered(self.at_once).boxed().try_collect().await
    }
}

impl ParquetFileReaderFactory for Footers {
    fn create_reader(
        &self,
        partition: usize,
        file: PartitionedFile,
        size_hint: Option<usize>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<Box<dyn AsyncFileReader + Send>> {
        let object = file.object_meta.clone();
        let inner = self.readers.create_reader(partition, file, size_hint, metrics)?;
        Ok(Box::new(Reader { inner, object, units: Arc::clone(&self.units) }))
    }
}

struct Reader {
    inner: Box<dyn AsyncFileReader + Send>,
    object: ObjectMeta,
    units: Arc<Units>,
}

impl Reader {
    async fn second_try(&mut self) -> Option<ParquetMetaData> {
        let size = self.object.size;
        let tail = self.inner.get_bytes(size.checked_sub(TAIL)?..size).await.ok()?;
        without_foreign_field(&self.inner.get_bytes(footer_range(size, &tail)?).await.ok()?)
    }

    async fn micro_columns(&mut self, footer: &ParquetMetaData) -> ParquetResult<Vec<usize>> {
        let path = self.object.location.clone();
        if let Some((object, columns)) = self.units.lock().get(&path)
            && *object == self.object
        {
            return Ok(columns.clone());
        }
        let mut needs = Vec::new();
        for chunk in Int96Chunk::all(footer) {
            let bytes = self.inner.get_bytes(chunk.range()).await?;
            needs.push(chunk.needs(bytes)?);
        }
        let columns = micro_columns(footer, &needs)
            .map_err(|error| ParquetError::External(error.context(&path).into()))?;
        if !needs.is_empty() {
            self.units.lock().insert(path, (self.object.clone(), columns.clone()));
        }
        Ok(columns)
    }
}

impl AsyncFileReader for Reader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        self.inner.get_bytes(range)
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        self.inner.get_byte_ranges(ranges)
    }

    fn get_metadata<'a>(
        &'a mut self,
        options: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        async move {
            let footer = mended(match self.inner.get_metadata(options).await {
                Ok(footer) => footer,
                Err(error) => self.second_try().await.ok_or(error)?.into(),
            })?;
            let columns = self.micro_columns(&footer).await?;
            in_micros(footer, &columns)
        }
        .boxed()
    }
}

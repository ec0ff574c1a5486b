//! DataFusion's Parquet format, with its pruning and parallel reads, on mended footers.

mod footers;
mod schema;
mod values;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::common::{ColumnStatistics, Result, Statistics};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::file_format::{FileFormat, FileMeta};
use datafusion::datasource::physical_plan::parquet::metadata::{
    DFParquetMetadata, ordering_from_parquet_metadata,
};
use datafusion::datasource::physical_plan::{
    FileScanConfig, FileSinkConfig, FileSource, ParquetSource,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::SessionState;
use datafusion::physical_expr::LexRequirement;
use headwater_base::Error;
use itertools::Itertools;
use object_store::{ObjectMeta, ObjectStore};

use self::footers::{Footers, Units};
use super::session_format::session_format;
use crate::plans::{Plan, delegate};

#[derive(Debug)]
pub struct MendedParquet {
    inner: ParquetFormat,
    units: Arc<Units>,
}

impl MendedParquet {
    /// Whoever names a unit for INT96 or a key to decrypt with gets the session's own format.
    pub fn create(
        state: &SessionState,
        options: &HashMap<String, String>,
    ) -> Result<Arc<dyn FileFormat>> {
        let theirs = session_format(state, "parquet", options)?;
        let options = theirs.downcast_ref::<ParquetFormat>().map(ParquetFormat::options);
        let Some(options) = options.filter(|options| {
            options.global.coerce_int96.is_none() && options.crypto == Default::default()
        }) else {
            return Ok(theirs);
        };
        let inner = ParquetFormat::new().with_options(options.clone());
        Ok(Arc::new(Self { inner, units: Arc::default() }))
    }

    fn footers(&self, state: &dyn Session, store: &Arc<dyn ObjectStore>) -> Footers {
        Footers::new(state, store, &self.units, self.inner.metadata_size_hint())
    }
}

#[async_trait]
impl FileFormat for MendedParquet {
    delegate! {
        to self.inner;
        fn get_ext(&self) -> String;
        fn get_ext_with_compression(&self, compression: &FileCompressionType) -> Result<String>;
        fn compression_type(&self) -> Option<FileCompressionType>;
        fn file_source(&self, schema: TableSchema) -> Arc<dyn FileSource>;
    }

    async fn infer_schema(
        &self,
        state: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        objects: &[ObjectMeta],
    ) -> Result<SchemaRef> {
        let objects = objects.iter().cloned().sorted_by(|a, b| a.location.cmp(&b.location));
        let objects = objects.collect_vec();
        let schemas = self.footers(state, store).schemas(objects.clone()).await?;
        Ok(Arc::new(schema::merged(objects.iter().zip(schemas), &self.inner)?))
    }

    async fn infer_stats(
        &self,
        state: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        table: SchemaRef,
        object: &ObjectMeta,
    ) -> Result<Statistics> {
        Ok(self.infer_stats_and_ordering(state, store, table, object).await?.statistics)
    }

    async fn infer_stats_and_ordering(
        &self,
        state: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        table: SchemaRef,
        object: &ObjectMeta,
    ) -> Result<FileMeta> {
        let footer = self.footers(state, store).of(object.clone()).await?;
        let file = schema::of(&footer)?;
        let mut statistics = DFParquetMetadata::statistics_from_parquet_metadata(&footer, &table)?;
        let mut has_other_types = false;
        for (column, field) in statistics.column_statistics.iter_mut().zip(table.fields()) {
            let stored = file.fields().find(field.name()).map(|(_, stored)| stored.data_type());
            if stored.is_some_and(|stored| !schema::has_same_values(stored, field.data_type())) {
                (*column, has_other_types) = (ColumnStatistics::new_unknown(), true);
            } else if field.data_type().is_floating() {
                // Writers leave NaN out of the bounds, and it is the greatest of all.
                column.max_value = column.max_value.clone().to_inexact();
            }
        }
        let ordering = ordering_from_parquet_metadata(&footer, &table)?;
        Ok(FileMeta::new(statistics).with_ordering(ordering.filter(|_| !has_other_types)))
    }

    async fn create_physical_plan(
        &self,
        state: &dyn Session,
        mut scan: FileScanConfig,
    ) -> Result<Plan> {
        let footers =
            self.footers(state, &state.runtime_env().object_store(&scan.object_store_url)?);
        let has_rows = scan.projected_schema()?.fields().iter().any(|f| f.data_type().is_nested());
        let files = scan.file_groups.iter().flat_map(|group| group.iter()).filter(|_| has_rows);
        let objects = files.map(|file| file.object_meta.clone()).collect();
        let schemas = footers.schemas(objects).await?;

        let source = scan.file_source.downcast_ref::<ParquetSource>().cloned();
        let mut source = source.ok_or_else(|| Error::internal("Parquet has another source"))?;
        if let Some(hint) = self.inner.metadata_size_hint() {
            source = source.with_metadata_size_hint(hint);
        }
        scan.file_source = Arc::new(source.with_parquet_file_reader_factory(Arc::new(footers)));
        values::mended(DataSourceExec::from_data_source(scan), &schemas, state)
    }

    async fn create_writer_physical_plan(
        &self,
        input: Plan,
        state: &dyn Session,
        sink: FileSinkConfig,
        order: Option<LexRequirement>,
    ) -> Result<Plan> {
        self.inner.create_writer_physical_plan(input, state, sink, order).await
    }
}

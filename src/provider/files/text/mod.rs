//! CSV and JSON as a DataFusion file format, read by `ingest`'s readers and written by DataFusion's.

mod assign;
mod checked;
mod objects;
mod options;
mod source;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::{Result, Statistics};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::datasource::physical_plan::{FileScanConfig, FileSinkConfig, FileSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::SessionState;
use datafusion::physical_expr::LexRequirement;
use headwater_base::Error;
use headwater_ingest::Format;
use headwater_ingest::query::TextFiles;
use itertools::Itertools;
use object_store::{ObjectMeta, ObjectStore};

pub use self::assign::assign_file_types;
use self::objects::Objects;
pub use self::options::TextFormat;
use self::source::TextSource;
use super::session_format::session_format;
use crate::plans::{Plan, delegate};

impl TextFormat {
    /// Options that only DataFusion's reader knows, such as another quote, give that reader.
    pub fn create(
        state: &SessionState,
        format: Format,
        url: &ListingTableUrl,
        given: &HashMap<String, String>,
    ) -> Result<Arc<dyn FileFormat>> {
        let name = if format == Format::CSV { "csv" } else { "json" };
        if options::need_datafusion(given) {
            return session_format(state, name, given);
        }
        let mut files = TextFiles::new(format);
        files.options.no_header = !state.config_options().catalog.has_header;
        let writer = session_format(state, name, &options::apply(given, &mut files.options)?)?;
        let objects = Objects::new(url, writer.compression_type());
        Ok(Arc::new(Self { writer, objects, files: files.into(), copied: Vec::new() }))
    }

    fn with_copy_of(&self, column: usize) -> Self {
        Self {
            writer: Arc::clone(&self.writer),
            objects: self.objects.clone(),
            files: self.files.lock().clone().into(),
            copied: [&self.copied[..], &[column]].concat(),
        }
    }
}

#[async_trait]
impl FileFormat for TextFormat {
    delegate! {
        to self.writer;
        fn get_ext(&self) -> String;
        fn get_ext_with_compression(&self, compression: &FileCompressionType) -> Result<String>;
        fn compression_type(&self) -> Option<FileCompressionType>;
    }

    async fn infer_schema(
        &self,
        state: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        objects: &[ObjectMeta],
    ) -> Result<SchemaRef> {
        let in_order = objects.iter().sorted_by_key(|object| &object.location);
        let inputs = in_order.map(|object| self.objects.input(store, object)).collect();
        let files = self.files.lock().clone();
        let (columns, files) = files.survey(inputs, state.config().target_partitions()).await?;
        *self.files.lock() = files;
        let fields = columns.into_iter().map(|c| Field::new(c.name, c.value_type.arrow, true));
        Ok(Arc::new(Schema::new(fields.collect_vec())))
    }

    async fn infer_stats(
        &self,
        _: &dyn Session,
        _: &Arc<dyn ObjectStore>,
        schema: SchemaRef,
        _: &ObjectMeta,
    ) -> Result<Statistics> {
        Ok(Statistics::new_unknown(&schema))
    }

    async fn create_physical_plan(
        &self,
        state: &dyn Session,
        mut scan: FileScanConfig,
    ) -> Result<Plan> {
        let source = scan.file_source.downcast_ref::<TextSource>();
        let source = source.ok_or_else(|| Error::internal("a text file has another source"))?;
        scan.file_source = Arc::new(source.in_session(state, scan.file_groups.len())?);
        Ok(DataSourceExec::from_data_source(scan))
    }

    async fn create_writer_physical_plan(
        &self,
        input: Plan,
        state: &dyn Session,
        sink: FileSinkConfig,
        order: Option<LexRequirement>,
    ) -> Result<Plan> {
        self.writer.create_writer_physical_plan(input, state, sink, order).await
    }

    fn file_source(&self, schema: TableSchema) -> Arc<dyn FileSource> {
        Arc::new(TextSource::new(self, schema))
    }
}

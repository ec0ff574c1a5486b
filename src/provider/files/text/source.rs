//! The scan of text files: which columns to convert, and their batches.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, FieldRef, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::Result as DataFusionResult;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileOpenFuture, FileOpener, FileScanConfig, FileSource,
};
use datafusion::datasource::projection::{ProjectionOpener, SplitProjection};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_plan::apply_expression_roots;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::{FutureExt, StreamExt, TryStreamExt, future, stream};
use headwater_base::{Error, Result};
use headwater_core::read::with_canonical_nans;
use headwater_ingest::query::{Conversion, Part, PartColumn, TextFiles};
use headwater_ingest::{Column, ValueType, Zone};
use itertools::Itertools;
use object_store::ObjectStore;

use super::objects::Objects;
use super::{TextFormat, checked};
use crate::plans::{Visited, Visitor};

#[derive(Clone)]
pub struct TextSource {
    files: TextFiles,
    objects: Objects,
    copied: Vec<usize>,
    schema: TableSchema,
    projection: SplitProjection,
    zone: Option<Zone>,
    /// For each file that is being read.
    threads: usize,
    batch_rows: usize,
    metrics: ExecutionPlanMetricsSet,
}

impl TextSource {
    pub fn new(format: &TextFormat, schema: TableSchema) -> Self {
        Self {
            files: format.files.lock().clone(),
            objects: format.objects.clone(),
            copied: format.copied.clone(),
            projection: SplitProjection::unprojected(&schema),
            schema,
            zone: None,
            threads: 1,
            batch_rows: usize::MAX,
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    /// With the session's time zone, and a share of its threads for each of the `partitions`.
    pub fn in_session(&self, state: &dyn Session, partitions: usize) -> Result<Self> {
        let zone = state.config_options().execution.time_zone.as_deref();
        Ok(Self {
            zone: zone.map(str::parse).transpose()?.map(Zone),
            threads: state.config().target_partitions().div_ceil(partitions.max(1)),
            ..self.clone()
        })
    }

    /// The files' own columns, without the copies.
    fn own_fields(&self) -> &[FieldRef] {
        let fields = self.schema.file_schema().fields();
        &fields[..fields.len() - self.copied.len()]
    }

    fn conversion(&self, index: usize) -> Conversion {
        let arrow = self.schema.file_schema().field(index).data_type();
        let (column, value_type) = match index.checked_sub(self.own_fields().len()) {
            Some(copy) => (self.copied[copy], checked::value_type(arrow).clone().into()),
            None => (index, read_as(arrow)),
        };
        Conversion { column, value_type, zone: self.zone }
    }

    fn batch(&self, part: Part, schema: &SchemaRef) -> Result<RecordBatch> {
        let array = |((column, index), field): ((PartColumn, &usize), &FieldRef)| {
            if *index >= self.own_fields().len() {
                return checked::array(column);
            }
            if let Some((_, problem)) = column.problems.iter().min() {
                return Err(Error::invalid(problem));
            }
            let exactly = CastOptions { safe: false, ..CastOptions::default() };
            let array = cast_with_options(&column.array, field.data_type(), &exactly);
            array
                .map(with_canonical_nans)
                .map_err(|error| Error::from(error).in_column(field.name()))
        };
        let columns = part.columns.into_iter().zip(&self.projection.file_indices);
        let arrays = columns.zip(schema.fields()).map(array).try_collect()?;
        let options = RecordBatchOptions::new().with_row_count(Some(part.rows));
        Ok(RecordBatch::try_new_with_options(Arc::clone(schema), arrays, &options)?)
    }
}

/// The readers know Paimon's types. An external table may declare others, which a cast then gives.
fn read_as(arrow: &DataType) -> ValueType {
    match arrow {
        DataType::Time64(_) => ValueType::STRING,
        other => ValueType::holding(other),
    }
}

impl FileSource for TextSource {
    fn create_file_opener(
        &self,
        store: Arc<dyn ObjectStore>,
        _: &FileScanConfig,
        _: usize,
    ) -> DataFusionResult<Arc<dyn FileOpener>> {
        let opener = Arc::new(Opener { source: Arc::new(self.clone()), store });
        ProjectionOpener::try_new(self.projection.clone(), opener, self.schema.file_schema())
    }

    fn table_schema(&self) -> &TableSchema {
        &self.schema
    }

    fn with_batch_size(&self, rows: usize) -> Arc<dyn FileSource> {
        Arc::new(Self { batch_rows: rows.max(1), ..self.clone() })
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        Some(&self.projection.source)
    }

    fn try_pushdown_projection(
        &self,
        projection: &ProjectionExprs,
    ) -> DataFusionResult<Option<Arc<dyn FileSource>>> {
        // In here, a check would also see the rows beyond a `LIMIT`.
        if projection.iter().any(|column| checked::is_in(&column.expr)) {
            return Ok(None);
        }
        let merged = self.projection.source.try_merge(projection)?;
        let projection = SplitProjection::new(self.schema.file_schema(), &merged);
        Ok(Some(Arc::new(Self { projection, ..self.clone() })))
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        &self.metrics
    }

    fn file_type(&self) -> &str {
        self.files.format.name
    }

    /// Only a reader that starts at the top knows the header and what is inside quotes.
    fn supports_repartitioning(&self) -> bool {
        false
    }

    fn apply_expressions(&self, visit: Visitor) -> Visited {
        apply_expression_roots(self.projection.source.iter(), visit)
    }
}

struct Opener {
    source: Arc<TextSource>,
    store: Arc<dyn ObjectStore>,
}

impl FileOpener for Opener {
    fn open(&self, file: PartitionedFile) -> DataFusionResult<FileOpenFuture> {
        let source = Arc::clone(&self.source);
        let wanted = &source.projection.file_indices;
        let schema = Arc::new(source.schema.file_schema().project(wanted)?);
        let column = |field: &FieldRef| Column::new(field.name(), read_as(field.data_type()));
        let mut parts = source.files.clone().scan(
            source.objects.input(&self.store, &file.object_meta),
            source.own_fields().iter().map(column).collect(),
            wanted.iter().map(|index| source.conversion(*index)).collect(),
            source.threads,
        )?;

        let batches = move |part: Result<Part>| -> DataFusionResult<_> {
            let (whole, most) = (source.batch(part?, &schema)?, source.batch_rows);
            let starts = (0..whole.num_rows()).step_by(most);
            Ok(stream::iter(
                starts.map(move |at| Ok(whole.slice(at, most.min(whole.num_rows() - at)))),
            ))
        };
        let parts = stream::poll_fn(move |task| parts.poll_recv(task));
        Ok(future::ok(parts.map(batches).try_flatten().boxed()).boxed())
    }
}

//! `PaimonRealtimeExec`: joins the scan of a snapshot with the rows that are not in it yet.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::filter_record_batch;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result as DataFusionResult, Statistics};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput,
};
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties,
    PlanProperties, StatisticsArgs,
};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use headwater_base::{Error, Result};
use headwater_core::merge::BatchStream;
use headwater_core::read::{RowIds, row_id_fields};
use headwater_core::realtime::{Replaced, TableView, Unflushed};
use headwater_core::scan::ScanFilter;
use headwater_core::table::Table;
use headwater_spec::{DataField, batch_of, output_schema};
use itertools::Itertools;
use tokio::sync::OnceCell;

use super::statistics::matching_keys;
use crate::plans::{Execution, Plan, Visited, Visitor, properties_of, stream_of};

#[derive(Debug, Clone)]
pub struct RealtimeExec {
    /// The snapshot's rows, in the [committed fields](Self::committed_fields).
    input: Plan,
    table: Arc<TableView>,
    unflushed: Unflushed,
    fields: Vec<DataField>,
    filter: ScanFilter,
    /// Found by the first partition that has a committed row.
    replaced: Arc<OnceCell<Replaced>>,
    /// The same for an append table.
    deleted: Arc<OnceCell<Arc<RowIds>>>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl RealtimeExec {
    /// What the scan below has to read: the wanted columns, and then what identifies a row.
    pub fn committed_fields(
        table: &Table,
        unflushed: &Unflushed,
        wanted: &[DataField],
    ) -> Result<Vec<DataField>> {
        if table.schema().has_primary_key() {
            return Ok(Unflushed::merger(table, wanted)?.layout().value_fields().to_vec());
        }
        let ids = row_id_fields().into_iter().filter(|_| unflushed.has_deletes());
        Ok(wanted.iter().cloned().chain(ids.filter(|id| !wanted.contains(id))).collect())
    }

    pub fn new(
        input: Plan,
        table: Arc<TableView>,
        unflushed: Unflushed,
        fields: Vec<DataField>,
        filter: ScanFilter,
    ) -> Self {
        let rows = EquivalenceProperties::new(output_schema(&fields));
        let properties = properties_of(rows, input.output_partitioning().partition_count()).into();
        let (replaced, deleted, metrics) = Default::default();
        Self { input, table, unflushed, fields, filter, replaced, deleted, properties, metrics }
    }

    /// The committed rows that no unflushed row replaces or deletes.
    fn standing(&self, committed: BatchStream) -> BatchStream {
        let is_keyed = self.table.schema().has_primary_key();
        if !is_keyed && !self.unflushed.has_deletes() {
            return committed;
        }
        let exec = Arc::new(self.clone());
        let standing = committed.and_then(move |batch| {
            let exec = Arc::clone(&exec);
            async move {
                match is_keyed {
                    true => exec.without_replaced(&batch).await,
                    false => exec.without_deleted(&batch).await,
                }
            }
        });
        standing.boxed()
    }

    async fn without_replaced(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let find = || async {
            let merger = Unflushed::merger(&self.table, &self.fields)?;
            self.unflushed.replaced(&self.table, merger.layout(), &self.filter).await
        };
        self.replaced.get_or_try_init(find).await?.remove_from(batch).await
    }

    async fn without_deleted(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let [Some(files), Some(positions)] = row_id_fields().map(|f| batch.column_by_name(&f.name))
        else {
            return Err(Error::internal("the scan under a realtime table gave no row ids"));
        };
        Ok(filter_record_batch(batch, &self.deleted().await?.lacks([files, positions]))?)
    }

    async fn deleted(&self) -> Result<Arc<RowIds>> {
        self.deleted.get_or_try_init(|| self.unflushed.deleted(&self.table)).await.cloned()
    }

    async fn recent(self) -> Result<BatchStream> {
        let Self { table, unflushed, fields, filter, .. } = &self;
        match table.schema().has_primary_key() {
            true => unflushed.merged(table, fields, filter),
            false => unflushed.appended(table, fields, filter, self.deleted().await?),
        }
    }
}

impl DisplayAs for RealtimeExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (rows, table) = (self.unflushed.count(), self.table.name());
        if matches!(format, DisplayFormatType::TreeRender) {
            return write!(f, "table={table}\nunflushed_rows={rows}");
        }
        let offsets = self.unflushed.first_offset..self.unflushed.next_offset();
        let columns = self.fields.iter().map(|field| &field.name).join(", ");
        write!(
            f,
            "{}: table={table}, unflushed_rows={rows}, offsets={offsets:?}, projection=[{columns}]",
            self.name()
        )
    }
}

impl ExecutionPlan for RealtimeExec {
    fn name(&self) -> &str {
        "PaimonRealtimeExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> DataFusionResult<Plan> {
        let input = children.into_iter().exactly_one();
        let input = input.map_err(|_| Error::internal("a realtime scan has one input"))?;
        let Self { table, unflushed, fields, filter, .. } = Arc::unwrap_or_clone(self);
        Ok(Arc::new(Self::new(input, table, unflushed, fields, filter)))
    }

    fn apply_expressions(&self, _: Visitor) -> Visited {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Execution {
        let mut rows = self.standing(self.input.execute(partition, context)?.err_into().boxed());
        if partition + 1 == self.properties.partitioning.partition_count() {
            rows = rows.chain(self.clone().recent().try_flatten_stream()).boxed();
        }
        let (schema, metrics) = (self.schema(), BaselineMetrics::new(&self.metrics, partition));
        let output = rows.map(move |batch| {
            let batch = batch?;
            let columns = batch.columns()[..schema.fields().len()].to_vec();
            Ok(batch_of(Arc::clone(&schema), columns, batch.num_rows())?.record_output(&metrics))
        });
        stream_of(self.schema(), output)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> DataFusionResult<Arc<Statistics>> {
        let committed = inputs.first().and_then(|input| input.num_rows.get_value().copied());
        let keys = matching_keys(self.table.schema(), &self.filter.predicate)?;
        let unflushed = keys.unwrap_or(usize::MAX).min(self.unflushed.count() as usize);
        let rows = committed.unwrap_or(0).saturating_add(unflushed);
        Ok(Statistics::new_unknown(&self.schema()).with_num_rows(Precision::Inexact(rows)).into())
    }
}

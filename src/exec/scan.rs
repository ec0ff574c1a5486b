//! `PaimonScanExec`: reads planned splits. It is `PaimonBTreeScanExec` where it consults an index.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Fields, Schema};
use datafusion::common::Statistics;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::config::ConfigOptions;
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{DynamicFilterTracking, EquivalenceProperties, PhysicalExpr};
use datafusion::physical_expr_common::physical_expr::snapshot_physical_expr;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::filter_pushdown::{
    ChildPushdownResult, FilterPushdownPhase, FilterPushdownPropagation, PushedDown,
};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricBuilder, MetricsSet,
};
use datafusion::physical_plan::statistics::StatisticsArgs;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::statistics::estimate;
use crate::error::Result;
use crate::format::DataField;
use crate::merge::BatchStream;
use crate::read::{IndexMetrics, IndexSearch, ReadMetrics, TableRead};
use crate::scan::{Predicate, Pruning, ScanFilter, ScanPlan, Split, spread};
use crate::table::Table;

#[derive(Debug, Clone)]
pub struct ScanExec {
    table: Arc<Table>,
    fields: Arc<[DataField]>,
    predicate: Predicate,
    /// From joins and top-k sorts. They tighten as the query runs, so each split reads them anew.
    dynamic_filters: Vec<Arc<dyn PhysicalExpr>>,
    index: Option<Arc<IndexSearch>>,
    /// The splits of each output partition.
    shares: Arc<Vec<Vec<Split>>>,
    pruning: Pruning,
    statistics: Arc<Statistics>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ScanExec {
    pub fn new(
        table: Arc<Table>,
        fields: Vec<DataField>,
        predicate: &Predicate,
        plan: ScanPlan,
        target_partitions: usize,
    ) -> Result<Self> {
        let schema =
            Arc::new(Schema::new(fields.iter().map(DataField::to_arrow).collect::<Fields>()));
        // The plan has settled partitions exactly.
        let partition_fields = table.schema().partition_fields()?;
        let predicate = predicate.only(&|id| partition_fields.iter().all(|field| field.id != id));
        let statistics = estimate(table.schema(), &fields, &predicate, &plan.splits)?;
        let is_tiny = statistics.num_rows.get_value().is_some_and(|rows| *rows < 1000);
        let shares = spread(plan.splits, if is_tiny { 1 } else { target_partitions });
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            // Not `Hash`: DataFusion would take our buckets for its own hash, and joins would miss rows.
            Partitioning::UnknownPartitioning(shares.len()),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Ok(Self {
            index: IndexSearch::new(&table, plan.buckets)?.map(Arc::new),
            table,
            fields: fields.into(),
            predicate,
            dynamic_filters: Vec::new(),
            shares: Arc::new(shares),
            pruning: plan.pruning,
            statistics: Arc::new(statistics),
            properties: Arc::new(properties),
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    fn open(&self, split: Split, metrics: &ReadMetrics) -> Result<BatchStream> {
        let mut predicate = self.predicate.clone();
        if !self.dynamic_filters.is_empty() {
            let current = self
                .dynamic_filters
                .iter()
                .map(|filter| snapshot_physical_expr(Arc::clone(filter)));
            let terms: Vec<_> = current
                .map_ok(|filter| Predicate::from_expr(&filter, &self.fields))
                .try_collect()?;
            let filter = ScanFilter::new(Predicate::and(terms.into_iter().chain([predicate])));
            if filter
                .partitions(self.table.schema(), std::iter::once(&split.bucket.partition))?
                .is_empty()
            {
                return Ok(stream::empty().boxed());
            }
            predicate = filter.predicate;
        }
        Ok(TableRead::new(&self.table, &self.fields)
            .with_predicate(predicate)
            .with_index(self.index.clone())
            .with_metrics(metrics.clone())
            .split(split))
    }

    /// The indexed columns that a filter compares.
    fn compared_indexes(&self) -> Vec<&str> {
        let dynamic = self.dynamic_filters.iter().flat_map(collect_columns).collect_vec();
        let is_compared = |field: &&DataField| {
            self.predicate.mentions(field.id) || dynamic.iter().any(|c| c.name() == field.name)
        };
        let indexed = self.index.iter().flat_map(|index| index.fields());
        indexed.filter(is_compared).map(|field| field.name.as_str()).collect()
    }

    fn read_metrics(&self, partition: usize) -> ReadMetrics {
        let counter = |name| MetricBuilder::new(&self.metrics).counter(name, partition);
        let index = (!self.compared_indexes().is_empty()).then(|| IndexMetrics {
            payloads_probed: counter("payloads_probed"),
            rows_selected: counter("rows_selected"),
            files_uncovered: counter("files_uncovered"),
            files_unselective: counter("files_unselective"),
        });
        ReadMetrics { index: index.unwrap_or_default(), ..read_metrics(&self.metrics, partition) }
    }
}

/// The counters of any read of data files.
pub(super) fn read_metrics(metrics: &ExecutionPlanMetricsSet, partition: usize) -> ReadMetrics {
    let counter = |name| MetricBuilder::new(metrics).counter(name, partition);
    ReadMetrics {
        index: IndexMetrics::default(),
        files_opened: counter("files_opened"),
        bytes_read: counter("bytes_read"),
        row_groups_pruned: counter("row_groups_pruned"),
        page_rows_pruned: counter("page_rows_pruned"),
        rows_decoded: counter("rows_decoded"),
        rows_merged: counter("rows_merged"),
        runs_spilled: counter("runs_spilled"),
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let splits = || self.shares.iter().flatten().filter(|split| split.part.start == 0);
        let details = [
            format!("table={}", self.table.name()),
            format!("snapshot={}", self.table.snapshot_id()),
            self.pruning.to_string(),
            format!("splits={}", splits().count()),
            format!("merged_splits={}", splits().filter(|split| split.needs_merge).count()),
        ];
        if matches!(format, DisplayFormatType::TreeRender) {
            return write!(f, "{}", details.join(", ").replace(", ", "\n"));
        }
        let columns = self.fields.iter().map(|field| &field.name).join(", ");
        write!(f, "{}: {}, projection=[{columns}]", self.name(), details.join(", "))?;
        if let indexes @ [_, ..] = &self.compared_indexes()[..] {
            write!(f, ", indexes=[{}]", indexes.join(", "))?;
        }
        self.dynamic_filters.iter().try_for_each(|filter| write!(f, ", {filter}"))
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        if self.compared_indexes().is_empty() { "PaimonScanExec" } else { "PaimonBTreeScanExec" }
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> DataFusionResult<TreeNodeRecursion>,
    ) -> DataFusionResult<TreeNodeRecursion> {
        self.dynamic_filters.iter().try_fold(TreeNodeRecursion::Continue, |so_far, filter| {
            so_far.visit_sibling(|| visit(filter))
        })
    }

    fn execute(
        &self,
        partition: usize,
        _: Arc<TaskContext>,
    ) -> DataFusionResult<SendableRecordBatchStream> {
        let (scan, schema) = (self.clone(), self.schema());
        let (metrics, baseline) =
            (self.read_metrics(partition), BaselineMetrics::new(&self.metrics, partition));
        let splits = stream::iter(self.shares.get(partition).cloned().unwrap_or_default());
        let mut batches = splits.map(move |split| scan.open(split, &metrics)).try_flatten().boxed();
        let output = stream::poll_fn(move |context| {
            let _timer = baseline.elapsed_compute().timer();
            let poll = batches.poll_next_unpin(context).map(|next| {
                next.map(|batch| {
                    let batch = batch?;
                    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
                    Ok(RecordBatch::try_new_with_options(
                        Arc::clone(&schema),
                        batch.columns().to_vec(),
                        &options,
                    )?)
                })
            });
            baseline.record_poll(poll)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), output)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> DataFusionResult<Arc<Statistics>> {
        if args.partition().is_none() || self.shares.len() == 1 {
            return Ok(Arc::clone(&self.statistics));
        }
        let mut share = Statistics::clone(&self.statistics).to_inexact();
        share.num_rows = share.num_rows.map(|rows| rows / self.shares.len());
        share.total_byte_size = share.total_byte_size.map(|bytes| bytes / self.shares.len());
        Ok(Arc::new(share))
    }

    fn handle_child_pushdown_result(
        &self,
        phase: FilterPushdownPhase,
        result: ChildPushdownResult,
        _: &ConfigOptions,
    ) -> DataFusionResult<FilterPushdownPropagation<Arc<dyn ExecutionPlan>>> {
        // We only prune by them, so whoever holds a filter still has to apply it.
        let answer =
            FilterPushdownPropagation::with_parent_pushdown_result(vec![
                PushedDown::No;
                result.parent_filters.len()
            ]);
        let filters = result.parent_filters.into_iter().map(|parent| parent.filter);
        let dynamic = filters
            .filter(|filter| DynamicFilterTracking::classify(filter).contains_dynamic_filter())
            .collect_vec();
        if phase != FilterPushdownPhase::Post || dynamic.is_empty() {
            return Ok(answer);
        }
        let mut scan = self.clone();
        scan.dynamic_filters.extend(dynamic);
        scan.statistics = Arc::new(Statistics::clone(&self.statistics).to_inexact());
        Ok(answer.with_updated_node(Arc::new(scan)))
    }
}

//! `PaimonScanExec`: reads planned splits. It is `PaimonBTreeScanExec` where it consults an index.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::{Result as DataFusionResult, Statistics};
use datafusion::config::ConfigOptions;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{DynamicFilterTracking, EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::filter_pushdown::{
    ChildPushdownResult, FilterPushdownPhase, FilterPushdownPropagation, PushedDown,
};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricBuilder, MetricsSet,
};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
    apply_expression_roots,
};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use headwater_base::Result;
use headwater_core::memory::Budget;
use headwater_core::merge::BatchStream;
use headwater_core::read::{IndexMetrics, IndexSearch, ReadMetrics, TableRead};
use headwater_core::realtime::TableView;
use headwater_core::scan::{
    DynamicFilter, Predicate, Pruning, ScanFilter, ScanPlan, Split, spread,
};
use headwater_core::table::Table;
use headwater_spec::{Bucket, BucketId, DataField, batch_of, output_schema};
use itertools::Itertools;

use super::statistics::estimate;
use crate::plans::{Execution, Plan, Visited, Visitor, properties_of, stream_of};

const CONCURRENT_SPLITS: usize = 8;
/// What each may hold: the pages of a row group or two.
const SPLIT_BYTES: usize = 32 << 20;

#[derive(Debug, Clone)]
pub struct ScanExec {
    table: Arc<TableView>,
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
        table: Arc<TableView>,
        fields: Vec<DataField>,
        predicate: &Predicate,
        plan: ScanPlan,
        target_partitions: usize,
    ) -> Result<Self> {
        // The plan has chosen partitions exactly.
        let partition_fields = table.schema().partition_fields()?;
        let predicate = predicate.only(&|id| partition_fields.iter().all(|field| field.id != id));
        let statistics = estimate(table.schema(), &fields, &predicate, &plan.splits)?;
        let is_tiny = statistics.num_rows.get_value().is_some_and(|rows| *rows < 1000);
        let shares = spread(plan.splits, if is_tiny { 1 } else { target_partitions });
        let rows = EquivalenceProperties::new(output_schema(&fields));
        // Not `Hash`: DataFusion would take our buckets for its own hash, and joins would miss rows.
        let properties = properties_of(rows, shares.len());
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

    fn open(
        &self,
        split: Split,
        dynamic: &Arc<DynamicFilter>,
        metrics: &ReadMetrics,
    ) -> Result<BatchStream> {
        let read = TableRead::new(&self.table, &self.fields)
            .with_index(self.index.clone())
            .with_metrics(metrics.clone());
        if self.dynamic_filters.is_empty() {
            return Ok(read.with_predicate(self.predicate.clone()).split(split));
        }
        let filter =
            ScanFilter::new(Predicate::and([dynamic.predicate()?, self.predicate.clone()]));
        let partition = std::iter::once(&split.bucket.partition);
        if filter.partitions(self.table.schema(), partition)?.is_empty() {
            return Ok(stream::empty().boxed());
        }
        Ok(read
            .with_predicate(filter.predicate)
            .with_dynamic_filter(Arc::clone(dynamic))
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

/// All that another process needs to run a scan.
pub struct ScanParts {
    pub table: Arc<TableView>,
    pub fields: Vec<DataField>,
    pub predicate: Predicate,
    pub dynamic_filters: Vec<Arc<dyn PhysicalExpr>>,
    /// The buckets whose indexes it consults.
    pub buckets: Vec<(BucketId, Arc<Bucket>)>,
    pub shares: Vec<Vec<Split>>,
}

#[cfg_attr(not(feature = "distributed"), expect(dead_code))]
impl ScanExec {
    pub fn table(&self) -> &Table {
        &self.table
    }

    pub fn shares(&self) -> &[Vec<Split>] {
        &self.shares
    }

    /// The same scan of other splits.
    pub fn with_shares(&self, shares: Vec<Vec<Split>>) -> Self {
        let partitioning = Partitioning::UnknownPartitioning(shares.len());
        let properties = PlanProperties::clone(&self.properties).with_partitioning(partitioning);
        let metrics = ExecutionPlanMetricsSet::new();
        Self { shares: shares.into(), properties: properties.into(), metrics, ..self.clone() }
    }

    pub fn to_parts(&self) -> ScanParts {
        // Every field is named, so that a new one cannot be left behind unnoticed.
        let Self {
            table,
            fields,
            predicate,
            dynamic_filters,
            index,
            shares,
            pruning: _,
            statistics: _,
            properties: _,
            metrics: _,
        } = self;
        let index = index.as_ref().filter(|_| !self.compared_indexes().is_empty());
        let ids = shares.iter().flatten().map(|split| &split.bucket).unique();
        let buckets = ids.filter_map(|id| Some((id.clone(), Arc::clone(index?.bucket(id)?))));
        ScanParts {
            table: Arc::clone(table),
            fields: fields.to_vec(),
            predicate: predicate.clone(),
            dynamic_filters: dynamic_filters.clone(),
            buckets: buckets.collect(),
            shares: shares.to_vec(),
        }
    }

    pub fn from_parts(parts: ScanParts) -> Result<Self> {
        let ScanParts { table, fields, predicate, dynamic_filters, buckets, shares } = parts;
        let plan = ScanPlan { buckets, ..ScanPlan::default() };
        let scan = Self::new(table, fields, &predicate, plan, 1)?.with_shares(shares);
        let statistics = Arc::new(Statistics::new_unknown(&scan.schema()));
        Ok(Self { dynamic_filters, statistics, ..scan })
    }
}

/// The same batches in the same order, with the first requests of a few reads made side by side.
fn overlapped(
    reads: impl Stream<Item = Result<BatchStream>> + Send + 'static,
    count: usize,
) -> BatchStream {
    let start = |read: Result<BatchStream>| async move {
        let (first, rest) = read?.fuse().into_future().await;
        Result::<_>::Ok(stream::iter(first).chain(rest))
    };
    reads.map(start).buffered(count).try_flatten().boxed()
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

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> DataFusionResult<Plan> {
        Ok(self)
    }

    fn apply_expressions(&self, visit: Visitor) -> Visited {
        apply_expression_roots(&self.dynamic_filters, visit)
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Execution {
        let (scan, schema) = (self.clone(), self.schema());
        let (metrics, baseline) =
            (self.read_metrics(partition), BaselineMetrics::new(&self.metrics, partition));
        let splits = stream::iter(self.shares.get(partition).cloned().unwrap_or_default());
        let key = self.table.schema().key_fields()?;
        let dynamic = Arc::new(DynamicFilter::new(&self.dynamic_filters, &self.fields, &key));
        let reads = splits.map(move |split| scan.open(split, &dynamic, &metrics));
        let share = Budget::of(&self.table, "Scan").share();
        let mut batches = match (share / SPLIT_BYTES).min(CONCURRENT_SPLITS) {
            count @ 2.. if !self.table.root().can().seek_cheaply => overlapped(reads, count),
            _ => reads.try_flatten().boxed(),
        };
        let in_schema = move |batch: RecordBatch| {
            Ok(batch_of(Arc::clone(&schema), batch.columns().to_vec(), batch.num_rows())?)
        };
        let output = stream::poll_fn(move |context| {
            let _timer = baseline.elapsed_compute().timer();
            let poll = batches.poll_next_unpin(context);
            baseline.record_poll(poll.map(|next| next.map(|batch| in_schema(batch?))))
        });
        stream_of(self.schema(), output)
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
    ) -> DataFusionResult<FilterPushdownPropagation<Plan>> {
        // We only prune by them, so whoever holds a filter still has to apply it.
        let refusals = vec![PushedDown::No; result.parent_filters.len()];
        let answer = FilterPushdownPropagation::with_parent_pushdown_result(refusals);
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

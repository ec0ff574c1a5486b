//! `PaimonChangesExec`: the net difference of two versions, or the changes of each commit.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, Int8Array, Int64Array, RecordBatch, StringViewArray, TimestampMillisecondArray,
};
use datafusion::arrow::compute::{SortOptions, take};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result as DataFusionResult;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::filter::batch_filter;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput,
};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{StreamExt, TryStreamExt, future, stream};
use headwater_base::{Error, Result};
use headwater_core::changes::{ChangeBatch, ChangeRead, ChangeStream, Span, Task, commit_changes};
use headwater_core::merge::BatchStream;
use headwater_core::realtime::TableView;
use headwater_core::scan::ScanFilter;
use headwater_core::table::Table;
use headwater_spec::{DataField, RowKind, TableSchema, TypeKind, batch_of, output_schema};
use itertools::Itertools;

use super::scan::read_metrics;
use crate::plans::{Execution, Plan, Visited, Visitor, properties_of, stream_of};

const CHANGE_ID: i32 = -11;
const SNAPSHOT_ID: i32 = -12;
const COMMIT_TIME_ID: i32 = -13;

/// The table's columns, then `_change`, `_snapshot_id` and, if asked for, `_commit_time`.
pub fn change_fields(schema: &TableSchema, with_time: bool) -> Vec<DataField> {
    let field = |id, name: &str, kind: TypeKind| {
        // A table that was filled from changes has such columns of its own.
        let mut name = name.to_owned();
        while schema.fields.iter().any(|field| field.name == name) {
            name.push('_');
        }
        DataField::new(id, name, kind.not_null())
    };
    let time = TypeKind::Timestamp { precision: 3, local_zone: false };
    // An earlier row may have NULL where a column has since become NOT NULL.
    let relaxed = schema.fields.iter().cloned().update(|field| {
        field.data_type.nullable |= !schema.primary_keys.contains(&field.name);
    });
    relaxed
        .chain([field(CHANGE_ID, "_change", TypeKind::STRING)])
        .chain([field(SNAPSHOT_ID, "_snapshot_id", TypeKind::BigInt)])
        .chain(with_time.then(|| field(COMMIT_TIME_ID, "_commit_time", time)))
        .collect()
}

/// Which changes of a span are read.
#[derive(Debug, Clone)]
pub enum Work {
    /// The net difference, as the tasks of each output partition.
    Net(Arc<Vec<Vec<Task>>>),
    /// Each commit's, in order. They are planned as they are reached.
    EachCommit,
}

/// What a query wants of the changes.
#[derive(Debug, Clone)]
pub struct Selection {
    /// Those of [`change_fields`] that are returned, and then those that only `condition` needs.
    pub fields: Vec<DataField>,
    pub returned: usize,
    pub filter: ScanFilter,
    /// Applied here, since a filter above would be run in parallel and lose the order.
    pub condition: Option<Arc<dyn PhysicalExpr>>,
}

#[derive(Debug, Clone)]
pub struct ChangesExec {
    span: Span,
    work: Work,
    selection: Arc<Selection>,
    /// While this lives, the query's other scans of the table take the same version as latest.
    _latest: Option<Arc<TableView>>,
    /// Of all of the selection's fields.
    unfiltered: SchemaRef,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ChangesExec {
    pub fn new(
        span: Span,
        work: Work,
        selection: Selection,
        latest: Option<Arc<TableView>>,
    ) -> Self {
        let returned = &selection.fields[..selection.returned];
        let by_snapshot = returned.iter().find_position(|field| field.id == SNAPSHOT_ID);
        let ordering = by_snapshot.map(|(position, field)| {
            let column = Arc::new(Column::new(&field.name, position));
            [PhysicalSortExpr::new(column, SortOptions { descending: false, nulls_first: false })]
        });
        let (ordering, partitions) = match &work {
            Work::Net(shares) => (None, shares.len()),
            Work::EachCommit => (ordering, 1),
        };
        let rows = EquivalenceProperties::new_with_orderings(output_schema(returned), ordering);
        Self {
            span,
            work,
            unfiltered: output_schema(&selection.fields),
            selection: Arc::new(selection),
            _latest: latest,
            properties: Arc::new(properties_of(rows, partitions)),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    /// What it was made of.
    #[cfg(feature = "distributed")]
    pub fn parts(&self) -> (&Span, &Work, &Selection) {
        (&self.span, &self.work, &self.selection)
    }

    /// The same changes, dealt otherwise.
    #[cfg(feature = "distributed")]
    pub fn with_work(&self, work: Work) -> Self {
        Self::new(self.span.clone(), work, Selection::clone(&self.selection), self._latest.clone())
    }

    fn batches(&self, partition: usize) -> BatchStream {
        let read = ChangeRead {
            table: self.span.after.clone(),
            fields: self.selection.fields.iter().filter(|field| field.id >= 0).cloned().collect(),
            predicate: self.selection.filter.predicate.clone(),
            metrics: read_metrics(&self.metrics, partition),
        };
        let Work::Net(shares) = &self.work else {
            let exec = self.clone();
            let commits = self.span.commits().and_then(move |commit| {
                let (exec, read) = (exec.clone(), read.clone());
                async move {
                    let changes = commit_changes(&read, &commit, &exec.selection.filter).await?;
                    Ok(exec.labelled(changes, commit.after))
                }
            });
            return commits.try_flatten().boxed();
        };
        let tasks = stream::iter(shares.get(partition).cloned().unwrap_or_default());
        self.labelled(tasks.flat_map(move |task| read.task(task)).boxed(), self.span.after.clone())
    }

    fn labelled(&self, changes: ChangeStream, version: Table) -> BatchStream {
        let exec = self.clone();
        changes.map(move |changes| exec.assemble(changes?, &version)).boxed()
    }

    fn assemble(&self, changes: ChangeBatch, version: &Table) -> Result<RecordBatch> {
        let (rows, mut columns) = (changes.kinds.len(), changes.columns.into_iter());
        let time = version.snapshot().map_or(0, |snapshot| snapshot.time_millis);
        let column = |field: &DataField| -> Result<ArrayRef> {
            Ok(match field.id {
                CHANGE_ID => kind_names(&changes.kinds).map_err(|e| version.context(e))?,
                SNAPSHOT_ID => Arc::new(Int64Array::from_value(version.snapshot_id(), rows)),
                COMMIT_TIME_ID => Arc::new(TimestampMillisecondArray::from_value(time, rows)),
                _ => columns.next().ok_or_else(|| Error::internal("a change lacks a column"))?,
            })
        };
        let columns = self.selection.fields.iter().map(column).try_collect()?;
        let mut batch = batch_of(Arc::clone(&self.unfiltered), columns, rows)?;
        if let Some(condition) = &self.selection.condition {
            batch = batch_filter(&batch, condition)?;
        }
        Ok(batch.project(&(0..self.selection.returned).collect_vec())?)
    }
}

fn kind_names(kinds: &Int8Array) -> Result<ArrayRef> {
    if kinds.values().iter().any(|kind| *kind as usize >= RowKind::ALL.len()) {
        return Err(Error::malformed("a changelog file has a row of no known kind"));
    }
    Ok(take(&StringViewArray::from_iter_values(RowKind::ALL.map(RowKind::as_str)), kinds, None)?)
}

impl DisplayAs for ChangesExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Span { before, after } = &self.span;
        let work = match &self.work {
            Work::Net(shares) => format!("tasks={}", shares.iter().flatten().count()),
            Work::EachCommit => "by=commit".to_owned(),
        };
        let (from, to) = (before.snapshot_id(), after.snapshot_id());
        let mut details = vec![
            format!("table={}", after.name()),
            format!("from={from}"),
            format!("to={to}"),
            work,
        ];
        details.extend(self.selection.condition.iter().map(|filter| format!("filter={filter}")));
        if matches!(format, DisplayFormatType::TreeRender) {
            return write!(f, "{}", details.join("\n"));
        }
        let columns = self.schema().fields().iter().map(|field| field.name()).join(", ");
        write!(f, "{}: {}, projection=[{columns}]", self.name(), details.join(", "))
    }
}

impl ExecutionPlan for ChangesExec {
    fn name(&self) -> &str {
        "PaimonChangesExec"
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
        self.selection.condition.as_ref().map_or(Ok(TreeNodeRecursion::Continue), visit)
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Execution {
        let baseline = BaselineMetrics::new(&self.metrics, partition);
        let batches =
            self.batches(partition).try_filter(|batch| future::ready(batch.num_rows() > 0));
        let batches = batches.map_ok(move |batch| batch.record_output(&baseline)).err_into();
        stream_of(self.schema(), batches)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}

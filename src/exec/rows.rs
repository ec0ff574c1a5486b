//! `PaimonRowsExec`: an application's batches, in the types of some columns.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, MutableArrayData, RecordBatch, RecordBatchOptions, make_array,
};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result as DataFusionResult, Statistics};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, StatisticsArgs,
};
use futures::StreamExt;
use headwater_base::Result;
use headwater_core::memory::Spool;
use headwater_core::operation::TableColumn;
use headwater_ingest::{Column, Zone, frame};
use itertools::Itertools;

use crate::plans::{Execution, Plan, Visited, Visitor, properties_of, stream_of};

/// Fewer rows are not worth another core.
const ROWS_PER_PARTITION: usize = 32_768;

/// A column, and which one of the batches fills it.
#[derive(Debug, Clone)]
pub struct RowsColumn {
    pub source: usize,
    pub column: Column,
    /// The table's column that it stands for, if it is being written.
    pub target: Option<TableColumn>,
}

/// Each partition has a run of neighbouring batches, so that the rows keep their order.
#[derive(Clone, derive_more::Debug)]
#[debug("RowsExec")]
pub struct RowsExec {
    batches: Arc<Spool>,
    columns: Arc<[RowsColumn]>,
    zone: Option<Zone>,
    copies: bool,
    properties: Arc<PlanProperties>,
}

impl RowsExec {
    /// With `copies`, its rows stay as they are even if the application then changes its memory.
    pub fn new(
        batches: Arc<Spool>,
        columns: Vec<RowsColumn>,
        zone: Option<Zone>,
        copies: bool,
        cores: usize,
    ) -> Self {
        let rows: usize = batches.batches().iter().map(|batch| batch.rows).sum();
        let partitions = (rows / ROWS_PER_PARTITION).min(cores).max(1);
        let properties =
            properties_of(EquivalenceProperties::new(Self::schema_of(&columns)), partitions);
        Self { batches, columns: columns.into(), zone, copies, properties: properties.into() }
    }

    pub fn schema_of(columns: &[RowsColumn]) -> SchemaRef {
        Schema::new(columns.iter().map(|own| own.column.field()).collect_vec()).into()
    }

    pub fn converted(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let column = |RowsColumn { source, column, target }: &RowsColumn| {
            // The slice of a list has the items of all rows, which would be converted for each.
            let given = batch.column(*source);
            let own =
                if given.data_type().is_nested() { copied(given)? } else { Arc::clone(given) };
            let values = frame::exactly(own, column, self.zone)?;
            target.iter().try_for_each(|target| target.check_keeps_nested(&values))?;
            if self.copies { copied(&values) } else { Ok(values) }
        };
        let columns = self.columns.iter().map(column).try_collect()?;
        let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(self.schema(), columns, &rows)?)
    }
}

fn copied(array: &ArrayRef) -> Result<ArrayRef> {
    let data = array.to_data();
    let mut copy = MutableArrayData::new(vec![&data], false, array.len());
    copy.try_extend(0, 0, array.len())?;
    let copy = make_array(copy.freeze());
    // Views still point to the old text.
    Ok(copy.as_string_view_opt().map_or(Arc::clone(&copy), |views| Arc::new(views.gc())))
}

impl DisplayAs for RowsExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.columns.iter().map(|own| &own.column.name);
        write!(f, "{}: columns=[{}]", self.name(), names.format(", "))
    }
}

impl ExecutionPlan for RowsExec {
    fn name(&self) -> &str {
        "PaimonRowsExec"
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

    fn apply_expressions(&self, _: Visitor) -> Visited {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Execution {
        let (own, partitions) = (self.clone(), self.properties.partitioning.partition_count());
        let batches = self.batches.replay_part(partition, partitions);
        stream_of(self.schema(), batches.map(move |batch| Ok(own.converted(&batch?)?)))
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> DataFusionResult<Arc<Statistics>> {
        let (all, partitions) =
            (self.batches.batches(), self.properties.partitioning.partition_count());
        let share =
            |sum: usize| Precision::Inexact(sum / args.partition().map_or(1, |_| partitions));
        let statistics = Statistics::new_unknown(&self.schema())
            .with_num_rows(share(all.iter().map(|batch| batch.rows).sum()))
            .with_total_byte_size(share(all.iter().map(|batch| batch.bytes).sum()));
        Ok(statistics.into())
    }
}

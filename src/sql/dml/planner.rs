//! Turns a DML statement into a physical plan against one version of its table.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::provider_as_source;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::SessionState;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{
    DmlStatement, LogicalPlan, Projection, SubqueryAlias, TableScan, WriteOp,
};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use headwater_base::{Error, Result};
use headwater_core::commit::Replace;
use headwater_core::operation::{Action, Edits, Route};
use headwater_core::realtime::TableView;
use headwater_core::scan::ScanFilter;
use headwater_core::table::Table;
use headwater_spec::options::ChangelogProducer;
use itertools::Itertools;

use super::{checkpoints, edit_rows, insert_rows, merge, row_fields};
use crate::exec::{Input, KeepRowOrder, WritePlan, WritePlanner};
use crate::plans::{Plan, provider_of, replace_nodes, replace_operators, row_inputs};
use crate::provider::{PaimonTable, Reads, is_partition_filter, scan_filter};

#[derive(Debug)]
pub struct DmlPlanner {
    state: SessionState,
    statement: LogicalPlan,
    /// The table as the statement was written for it.
    original: Table,
}

impl DmlPlanner {
    pub fn new(
        state: &SessionState,
        statement: &DmlStatement,
        target: &PaimonTable,
    ) -> Result<Self> {
        if !target.follows_latest() {
            let refusal = Error::invalid("an earlier version cannot be written");
            return Err(target.table().context(refusal));
        }
        let statement = LogicalPlan::Dml(statement.clone());
        Ok(Self { state: state.clone(), statement, original: target.table().clone() })
    }

    /// The statement, with every scan of its own table reading the version that it builds on.
    fn pinned(statement: LogicalPlan, table: &TableView, reads: &Reads) -> Result<DmlStatement> {
        let pin = |node: &LogicalPlan| match node {
            LogicalPlan::TableScan(scan)
                if let Some(scanned) = provider_of::<PaimonTable>(&scan.source)
                    && scanned.follows_latest()
                    && scanned.table().branch_root() == table.branch_root() =>
            {
                let source = provider_as_source(Arc::new(scanned.read_by_write(table, reads)));
                Ok(Some(LogicalPlan::TableScan(TableScan { source, ..scan.clone() })))
            }
            _ => Ok(None),
        };
        match replace_nodes(statement, pin)? {
            LogicalPlan::Dml(statement) => Ok(statement),
            _ => Err(Error::internal("a write is no DML statement")),
        }
    }

    async fn input(
        &self,
        table: &TableView,
        statement: DmlStatement,
        reads: &Reads,
    ) -> Result<Input> {
        let rows = Arc::unwrap_or_clone(statement.input);
        if matches!(statement.op, WriteOp::Insert(_) | WriteOp::Update) {
            row_fields::check_rows(&rows).map_err(|error| table.context(error))?;
        }
        let edits = match &statement.op {
            WriteOp::Insert(_) | WriteOp::Ctas => {
                let rows = insert_rows::assigned_rows(table, rows, self.state.config_options())?;
                return Ok(Input::Rows(match insert_rows::literal_rows(&rows) {
                    Some(batch) => {
                        MemorySourceConfig::try_new_from_batches(batch.schema(), vec![batch])?
                    }
                    None => self.physical(&rows).await?,
                }));
            }
            WriteOp::Truncate => return Ok(Input::Truncate),
            WriteOp::Delete
                if let Some(filter) = self.whole_partitions(table, &rows)?
                    && !Route::logs_delete_of(table, &filter).await? =>
            {
                return Ok(Input::Partitions(filter));
            }
            WriteOp::Delete => Edits::only(Action::Delete),
            WriteOp::Update => Edits::only(Action::Update),
            WriteOp::MergeInto(merge) => merge::edits(merge),
            other => return Err(Error::unsupported(format!("{other} is not supported"))),
        };
        edits.check_allowed(table.schema()).map_err(|error| table.context(error))?;
        let query = match statement.op {
            WriteOp::MergeInto(op) => {
                merge::query(&self.state, table, reads, statement.table_name, *op, rows).await?
            }
            WriteOp::Update => edit_rows::of_update(table, reads, rows)?,
            _ => edit_rows::of_delete(table, reads, rows)?,
        };
        Ok(Input::Edits(self.physical(&query).await?, edits))
    }

    /// The partitions that a `DELETE` empties, if that is all that it does. A table with a
    /// changelog deletes row by row, so that its readers hear of each.
    fn whole_partitions(&self, table: &Table, rows: &LogicalPlan) -> Result<Option<ScanFilter>> {
        let has_changelog = table.options().changelog_producer()? != ChangelogProducer::None;
        let is_by_partition = |condition| is_partition_filter(table, condition);
        if has_changelog
            || table.options().deletes_by_row()?
            || matches!(rows, LogicalPlan::Filter(filter) if !is_by_partition(&filter.predicate))
        {
            return Ok(None);
        }
        // The optimizer leaves such a condition to the scan alone.
        let optimized = self.state.optimize(rows)?;
        let mut scanned = &optimized;
        while let LogicalPlan::SubqueryAlias(SubqueryAlias { input, .. })
        | LogicalPlan::Projection(Projection { input, .. }) = scanned
        {
            scanned = input;
        }
        match scanned {
            LogicalPlan::TableScan(scan) if scan.fetch.is_none() => {
                scan_filter(table, &self.state, &scan.filters).map(Some)
            }
            _ => Ok(None),
        }
    }

    async fn physical(&self, query: &LogicalPlan) -> Result<Plan> {
        let shuffles = query.exists(|node| {
            use LogicalPlan::*;
            Ok(matches!(node, Join(_) | Aggregate(_) | Window(_) | Sort(_) | Distinct(_)))
        })?;
        if shuffles {
            return Ok(self.state.create_physical_plan(query).await?);
        }
        // The rows have an order, which decides between rows of one key. This would lose it.
        let mut state = self.state.clone();
        state.config_mut().set_extension(Arc::new(KeepRowOrder));
        state.config_mut().options_mut().optimizer.enable_round_robin_repartition = false;
        let mut plan = state.create_physical_plan(query).await?;
        if may_reorder_files(&plan) {
            state.config_mut().options_mut().optimizer.repartition_file_scans = false;
            plan = state.create_physical_plan(query).await?;
        }
        // Or else a partition that has ended takes the files of another.
        let in_order = |scan: &DataSourceExec| scan.with_preserve_order(true);
        Ok(replace_operators(plan, |node| Ok(node.downcast_ref().and_then(in_order)))?)
    }
}

/// Whether the rows of a file that was cut into partitions could leave this plan in another order.
fn may_reorder_files(node: &Plan) -> bool {
    let scan = node.downcast_ref::<DataSourceExec>();
    let Some(scan) = scan.and_then(|scan| scan.data_source().downcast_ref::<FileScanConfig>())
    else {
        let partitions = |plan: &Plan| plan.output_partitioning().partition_count();
        let inputs = row_inputs(node);
        let merges = inputs.iter().copied().map(partitions).sum::<usize>() > partitions(node);
        return merges || inputs.into_iter().any(may_reorder_files);
    };
    let pieces = scan.file_groups.iter().flat_map(|group| group.iter());
    let starts_apart = |(before, piece): (&PartitionedFile, &PartitionedFile)| {
        piece.range().0 > 0
            && (before.path() != piece.path() || before.range().1 != piece.range().0)
    };
    pieces.tuple_windows().any(starts_apart)
}

#[async_trait]
impl WritePlanner for DmlPlanner {
    async fn plan(&self, table: &TableView) -> Result<WritePlan> {
        let columns = |table: &Table| {
            let fields = table.schema().fields.iter();
            fields.map(|field| (field.id, field.kind().clone(), field.name.clone())).collect_vec()
        };
        if columns(table) != columns(&self.original) {
            return Err(table.context(Error::conflict(
                "its columns changed, and nothing was written: run the statement again",
            )));
        }
        let reads = Reads::default();
        let (statement, progress) = checkpoints::bind(self.statement.clone(), table).await?;
        let statement = Self::pinned(statement, table, &reads)?;
        let by_partition = !table.schema().partition_keys.is_empty()
            && table.options().dynamic_partition_overwrite()?;
        let replace = match statement.op {
            WriteOp::Insert(InsertOp::Overwrite) if by_partition => Replace::WrittenPartitions,
            WriteOp::Insert(InsertOp::Overwrite) => Replace::Everything,
            WriteOp::Insert(InsertOp::Replace) if !table.schema().has_primary_key() => {
                let refusal = Error::invalid("REPLACE needs a PRIMARY KEY: use INSERT");
                return Err(table.context(refusal));
            }
            _ => Replace::Nothing,
        };
        let input = self.input(table, statement, &reads).await?;
        let reads = std::mem::take(&mut *reads.lock());
        Ok(WritePlan { table: table.clone(), replace, input, progress, reads })
    }
}

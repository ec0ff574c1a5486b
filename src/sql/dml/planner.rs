//! Turns a DML statement into a physical plan against one version of its table.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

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
    DmlStatement, Expr, LogicalPlan, Projection, SubqueryAlias, TableScan, WriteOp,
};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use headwater_base::{Error, Result};
use headwater_core::commit::Replace;
use headwater_core::operation::{Action, Edits, Route};
use headwater_core::realtime::TableView;
use headwater_core::scan::{Predicate, ScanFilter};
use headwater_core::table::Table;
use headwater_spec::options::ChangelogProducer;
use itertools::Itertools;

use super::merge::{self, Merge};
use super::{checkpoints, edit_rows, insert_rows, merge_source, returning};
use crate::exec::{Input, KeepRowOrder, NamedPartitions, WritePlan, WritePlanner};
use crate::plans::{Plan, provider_of, replace_nodes, replace_operators, row_inputs};
use crate::provider::{
    PaimonTable, Reads, Repeats, WriteClauses, default_value, is_partition_filter, scan_filter,
};

#[derive(Debug)]
pub struct DmlPlanner {
    state: SessionState,
    statement: LogicalPlan,
    /// The table as the statement was written for it.
    original: Table,
    clauses: Arc<WriteClauses>,
    /// Whether a run has found that a row comes twice. Leaving those out takes a sort.
    has_repeats: AtomicBool,
}

impl DmlPlanner {
    pub fn new(state: &SessionState, statement: LogicalPlan, target: &PaimonTable) -> Self {
        let (original, clauses) = (target.table().clone(), Arc::clone(&target.clauses));
        Self { state: state.clone(), statement, original, clauses, has_repeats: false.into() }
    }

    /// The statement, with every scan of its own table reading the version that it builds on.
    fn pinned(statement: LogicalPlan, table: &TableView, reads: &Reads) -> Result<LogicalPlan> {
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
        Ok(replace_nodes(statement, pin)?)
    }

    async fn input(
        &self,
        table: &TableView,
        write: &DmlStatement,
        returning: Option<&[Expr]>,
        reads: &Reads,
        may_read: bool,
    ) -> Result<Input> {
        let (mut rows, options) = (LogicalPlan::clone(&write.input), self.state.config_options());
        let physical = async |rows| match returning {
            Some(values) => self.physical(&returning::append(rows, table, write, values)?).await,
            None => self.physical(&rows).await,
        };
        let keeps_deleted = returning.is_some();
        let edits = match &write.op {
            WriteOp::Insert(_) | WriteOp::Ctas => {
                let rows = insert_rows::assigned_rows(table, rows, options)?;
                return Ok(Input::Rows(
                    match insert_rows::literal_rows(&rows).filter(|_| returning.is_none()) {
                        Some(batch) => {
                            MemorySourceConfig::try_new_from_batches(batch.schema(), vec![batch])?
                        }
                        None => physical(rows).await?,
                    },
                ));
            }
            WriteOp::Truncate => {
                let named = self.clauses.partitions.as_ref();
                return Ok(Input::Truncate(
                    named.map(|named| ScanFilter::new(named.predicate.clone())).unwrap_or_default(),
                ));
            }
            WriteOp::Delete
                if returning.is_none()
                    && let Some(filter) = self.whole_partitions(table, &rows)?
                    && !Route::logs_delete_of(table, &filter).await? =>
            {
                return Ok(Input::Partitions(filter));
            }
            WriteOp::Delete => Edits::only(Action::Delete),
            WriteOp::Update => Edits::only(Action::Update),
            WriteOp::MergeInto(merge) => {
                Edits { inserts_once: self.clauses.is_upsert, ..merge::edits(merge) }
            }
            other => return Err(Error::unsupported(format!("{other} is not supported"))),
        };
        edits.check_allowed(table.schema()).map_err(|error| table.context(error))?;
        let query = match &write.op {
            WriteOp::MergeInto(op) => {
                let has_repeats = self.has_repeats.load(Ordering::Relaxed);
                if self.clauses.is_upsert {
                    rows = merge_source::of_upsert(table, rows, has_repeats, options)?;
                }
                let (name, mut reach) = (&write.table_name, Predicate::TRUE);
                if may_read {
                    (rows, reach) =
                        merge_source::read_ahead(&self.state, table, name, &op.on, rows).await?;
                }
                let changes_once = has_repeats && !self.clauses.is_upsert;
                Merge { table, reads, name, op, reach, changes_once, keeps_deleted }.query(rows)?
            }
            WriteOp::Update => edit_rows::of_update(table, reads, rows)?,
            _ => edit_rows::of_delete(table, reads, rows, keeps_deleted)?,
        };
        Ok(Input::Edits(physical(query).await?, edits))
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
    async fn plan(&self, table: &TableView, may_read: bool) -> Result<WritePlan> {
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
        let (write, _, returning) = returning::split(&statement)
            .ok_or_else(|| Error::internal("a write is no DML statement"))?;
        let (schema, overwrites) =
            (table.schema(), write.op == WriteOp::Insert(InsertOp::Overwrite));
        // DataFusion would take a default that cannot be planned for none.
        let mut computed =
            schema.fields.iter().filter(|field| schema.default_expression(field).is_some());
        computed.try_for_each(|field| default_value(table, field).map(drop))?;

        let by_partition = !schema.partition_keys.is_empty()
            && self.clauses.by_partition.unwrap_or(table.options().dynamic_partition_overwrite()?);
        let named = self.clauses.partitions.as_ref().filter(|_| write.op != WriteOp::Truncate);
        let partitions = named.map(|named| NamedPartitions {
            filter: ScanFilter::new(named.predicate.clone()),
            text: named.text.clone(),
            are_emptied: overwrites && (named.is_whole || !by_partition),
        });
        let replace = match write.op {
            _ if overwrites && (by_partition || named.is_some()) => Replace::WrittenPartitions,
            _ if overwrites => Replace::Everything,
            WriteOp::Insert(InsertOp::Replace) if !schema.has_primary_key() => {
                let refusal = Error::invalid("REPLACE needs a PRIMARY KEY: use INSERT");
                return Err(table.context(refusal));
            }
            _ => Replace::Nothing,
        };
        let input = self.input(table, write, returning, &reads, may_read).await?;
        let reads = std::mem::take(&mut *reads.lock());
        let statement = self.clauses.statement.unwrap_or(match write.op {
            WriteOp::Insert(InsertOp::Overwrite) => "INSERT OVERWRITE",
            WriteOp::Update => "UPDATE",
            WriteOp::Delete => "DELETE",
            WriteOp::MergeInto(_) => "MERGE",
            WriteOp::Truncate => "TRUNCATE",
            _ => "INSERT",
        });
        let is_provisional = !may_read && matches!(write.op, WriteOp::MergeInto(_));
        Ok(WritePlan {
            statement,
            table: table.clone(),
            replace,
            input,
            partitions,
            progress,
            reads,
            is_provisional,
        })
    }

    fn leave_out_repeats(&self) -> Result<()> {
        match self.clauses.repeats {
            Repeats::LeftOut if !self.has_repeats.swap(true, Ordering::Relaxed) => Ok(()),
            _ if self.clauses.is_upsert => Err(Error::invalid(
                "ON CONFLICT DO UPDATE got two rows of one key, and changed nothing: keep one of \
                 them, or use a plain INSERT, where the last wins",
            )),
            _ => Err(Error::invalid(
                "MERGE matched one target row with more than one source row, and changed nothing: make \
                 the source unique on the ON columns",
            )),
        }
    }
}

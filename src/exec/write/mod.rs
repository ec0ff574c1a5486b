//! `PaimonWriteExec`: a write as an operator, whose child is its query.

mod plan;
mod rows;
mod small;
mod statement;
mod transaction;

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

use datafusion::arrow::array::{RecordBatch, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::Result as DataFusionResult;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{EmissionType, SchedulingType};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::future::BoxFuture;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use headwater_base::Result;
use headwater_core::commit::redo;
use headwater_core::memory::Spool;
use headwater_core::realtime::TableView;
use headwater_core::warehouse::Warehouse;

pub use self::plan::{Input, NamedPartitions, WritePlan, WritePlanner};
use self::rows::Applied;
pub use self::small::insert_small;
use self::statement::Statement;
pub use self::transaction::{OpenTransaction, UsedTable};
use crate::plans::{
    Execution, Plan, Visited, Visitor, properties_of, replace_operators, stream_of,
};

/// Set in the session of a query whose rows are written one partition after another, because their
/// order decides between rows of one key.
#[derive(Debug)]
pub struct KeepRowOrder;

/// Where a write's rows go.
#[derive(Debug, Clone)]
pub enum WriteTarget {
    /// Into a commit of their own, on top of this version or a later one.
    Table(Box<TableView>),
    /// Into a transaction. A statement that reads the table has the view that it is planned on.
    Held(Arc<OpenTransaction>, Arc<UsedTable>, Option<Arc<TableView>>),
}

pub enum Outcome {
    /// Of the rows that it wrote, changed or deleted, if it knows.
    Count(Option<u64>),
    Returned(Arc<Spool>),
}

#[derive(Debug, Clone)]
pub struct WriteExec {
    warehouse: Warehouse,
    planner: Arc<dyn WritePlanner>,
    plan: WritePlan,
    target: WriteTarget,
    /// The columns of its rows, if it gives those instead of their count.
    returns: Option<SchemaRef>,
    /// Not until [`show_queries`] has run.
    shows_query: bool,
    /// A plan runs once, so a second execution makes another.
    has_run: Arc<AtomicBool>,
    /// It has the metrics, and differs from `plan` if the statement was planned again.
    committed: Arc<OnceLock<WritePlan>>,
    properties: Arc<PlanProperties>,
}

/// The result of every DML statement: how many rows it wrote, changed or deleted.
fn count_schema() -> SchemaRef {
    static SCHEMA: LazyLock<SchemaRef> =
        LazyLock::new(|| Arc::new(Schema::new(vec![Field::new("count", DataType::UInt64, false)])));
    Arc::clone(&SCHEMA)
}

pub fn count_batch(count: Option<u64>) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new(count_schema(), vec![Arc::new(UInt64Array::from_iter_values(count))])?)
}

impl WriteExec {
    /// Unless it `runs_at_once` it may be for an `EXPLAIN`, and planning it reads no row.
    pub async fn new(
        warehouse: &Warehouse,
        planner: Arc<dyn WritePlanner>,
        target: WriteTarget,
        returns: Option<SchemaRef>,
        runs_at_once: bool,
    ) -> Result<Self> {
        let rows = EquivalenceProperties::new(returns.clone().unwrap_or_else(count_schema));
        let properties = properties_of(rows, 1).with_emission_type(EmissionType::Final);
        let properties = Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative));
        let plan_on = async |table: &TableView| {
            table.check_writable()?;
            planner.plan(table, runs_at_once).await
        };
        let plan = match &target {
            WriteTarget::Table(table) => {
                let plan_on = &plan_on;
                redo(*table.clone(), |table, _| async move { plan_on(&table).await.map(Some) })
                    .await?
            }
            WriteTarget::Held(_, used, view) => {
                match plan_on(view.as_ref().unwrap_or(&used.base)).await {
                    Ok(plan) => plan,
                    failed => used.writes.lock().await.unless_expired(failed).await?,
                }
            }
        };
        let (warehouse, (shows_query, has_run, committed)) =
            (warehouse.clone(), Default::default());
        Ok(Self {
            warehouse,
            planner,
            plan,
            target,
            returns,
            shows_query,
            has_run,
            committed,
            properties,
        })
    }

    /// Like [`Self::run`], for an insert of constants. It may share its commit with others.
    pub fn run_shared(self, context: Arc<TaskContext>) -> BoxFuture<'static, Result<Outcome>> {
        Box::pin(async move {
            let transaction = match &self.target {
                WriteTarget::Table(_) => None,
                WriteTarget::Held(open, used, _) => Some((open, used)),
            };
            match small::insert_constants(&self.warehouse, &self.plan, &context, transaction)
                .await?
            {
                Some(count) => Ok(Outcome::Count(Some(count))),
                // Its query may have run.
                None => {
                    Self { plan: WritePlan { is_provisional: true, ..self.plan }, ..self }
                        .run(context)
                        .await
                }
            }
        })
    }

    pub async fn run(self, context: Arc<TaskContext>) -> Result<Outcome> {
        let Self { warehouse, planner, plan, target, returns, has_run, committed, .. } = self;
        let (has_run, table) = (has_run.swap(true, Ordering::Relaxed), plan.table.clone());
        let first = Some(plan).filter(|plan| !has_run && !plan.is_provisional).into();
        let statement = Statement { warehouse, planner, first, context, returns };
        let (Applied { count, returned }, plan) = match target {
            WriteTarget::Table(_) if has_run => statement.run(table.latest().await?.into()).await?,
            WriteTarget::Table(_) => statement.run(table).await?,
            WriteTarget::Held(transaction, used, view) => {
                transaction.check_usable()?;
                let step = transaction.step();
                transaction.claim(&used)?;
                let done = Box::pin(statement.hold(&used, view)).await?;
                step.succeed();
                done
            }
        };
        committed.get_or_init(|| plan);
        Ok(returned.map_or(Outcome::Count(count), Outcome::Returned))
    }
}

impl DisplayAs for WriteExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !matches!(format, DisplayFormatType::TreeRender) {
            write!(f, "{}: ", self.name())?;
        }
        let deletes = if self.plan.query().is_none() { ", deletes=whole partitions" } else { "" };
        write!(f, "table={}, replace={:?}{deletes}", self.plan.table.name(), self.plan.replace)
    }
}

impl ExecutionPlan for WriteExec {
    fn name(&self) -> &str {
        "PaimonWriteExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        let plan = self.committed.get().unwrap_or(&self.plan);
        plan.query().filter(|_| self.shows_query).into_iter().collect()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.children().len()]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> DataFusionResult<Plan> {
        let mut write = Self { committed: Arc::default(), ..Arc::unwrap_or_clone(self) };
        if let (Input::Rows(query) | Input::Edits(query, _), Some(child)) =
            (&mut write.plan.input, children.pop())
        {
            *query = child;
        }
        Ok(Arc::new(write))
    }

    fn apply_expressions(&self, _: Visitor) -> Visited {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Execution {
        let rows = self.clone().run(context).err_into().map_ok(|outcome| match outcome {
            Outcome::Count(count) => stream::iter([count_batch(count)]).err_into().boxed(),
            Outcome::Returned(rows) => rows.replay(),
        });
        let rows = rows.try_flatten_stream();
        stream_of(self.schema(), rows)
    }
}

/// The last rule of the optimizer, which makes each write's query its child. That query has been
/// optimized by itself already, and the other rules would now reorder its rows.
pub fn show_queries(plan: Plan) -> DataFusionResult<Plan> {
    let shown = |write: &WriteExec| Arc::new(WriteExec { shows_query: true, ..write.clone() }) as _;
    replace_operators(plan, |node| Ok(node.downcast_ref().map(shown)))
}

//! `PaimonWriteExec`: a write as an operator, whose child is its query.

mod statement;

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
use futures::{TryStreamExt, stream};
use headwater_base::Result;
use headwater_core::commit::redo;
use headwater_core::realtime::TableView;
use headwater_core::warehouse::Warehouse;

use self::statement::Statement;
pub use self::statement::{Input, WritePlan, WritePlanner};
use crate::plans::{
    Execution, Plan, Visited, Visitor, properties_of, replace_operators, stream_of,
};

/// Set in the session of a query whose rows are written one partition after another, because their
/// order decides between rows of one key.
#[derive(Debug)]
pub struct KeepRowOrder;

#[derive(Debug, Clone)]
pub struct WriteExec {
    warehouse: Warehouse,
    planner: Arc<dyn WritePlanner>,
    plan: WritePlan,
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

impl WriteExec {
    pub async fn new(
        warehouse: &Warehouse,
        planner: Arc<dyn WritePlanner>,
        table: TableView,
    ) -> Result<Self> {
        table.check_writable()?;
        let properties = properties_of(EquivalenceProperties::new(count_schema()), 1)
            .with_emission_type(EmissionType::Final);
        let properties = Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative));
        let planning = &planner;
        let plan =
            redo(table, |table, _| async move { planning.plan(&table).await.map(Some) }).await?;
        let (warehouse, has_run, committed) = (warehouse.clone(), Arc::default(), Arc::default());
        Ok(Self { warehouse, planner, plan, shows_query: false, has_run, committed, properties })
    }

    async fn run(self, context: Arc<TaskContext>) -> Result<RecordBatch> {
        let Self { warehouse, planner, plan, has_run, committed, .. } = self;
        let (table, first) = match has_run.swap(true, Ordering::Relaxed) {
            true => (plan.table.latest().await?.into(), None),
            false => (plan.table.clone(), Some(plan)),
        };
        let (rows, plan) =
            Statement { warehouse, planner, first: first.into(), context }.run(table).await?;
        committed.get_or_init(|| plan);
        Ok(RecordBatch::try_new(
            count_schema(),
            vec![Arc::new(UInt64Array::from_iter_values(rows))],
        )?)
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
        let count = stream::once(self.clone().run(context)).err_into();
        stream_of(count_schema(), count)
    }
}

/// The last rule of the optimizer, which makes each write's query its child. That query has been
/// optimized by itself already, and the other rules would now reorder its rows.
pub fn show_queries(plan: Plan) -> DataFusionResult<Plan> {
    let shown = |write: &WriteExec| Arc::new(WriteExec { shows_query: true, ..write.clone() }) as _;
    replace_operators(plan, |node| Ok(node.downcast_ref().map(shown)))
}

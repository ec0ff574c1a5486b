//! `PaimonWriteExec`: runs a statement's query, writes its rows and commits, and does it all again
//! if another commit changed what the query read.

use std::fmt;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, execute_stream,
    execute_stream_partitioned,
};
use futures::{StreamExt, TryStreamExt, stream};
use headwater_base::Result;
use headwater_core::changes::Progress;
use headwater_core::commit::{Outcome, Replace, Retry};
use headwater_core::merge::BatchStream;
use headwater_core::operation::{Edit, Editor, Edits, Hold, RealtimeWrite, Transaction};
use headwater_core::realtime::{LogFolder, SourceStep, Unflushed};
use headwater_core::scan::ScanFilter;
use headwater_core::table::Table;
use parking_lot::Mutex;

/// Plans one statement against whichever version of its table it is given.
#[async_trait]
pub trait WritePlanner: fmt::Debug + Send + Sync {
    async fn plan(&self, table: &Table) -> Result<WritePlan>;
}

/// DeletedRows the session of a query whose rows are written one partition after another, because their
/// order decides between rows of one key.
#[derive(Debug)]
pub struct KeepRowOrder;

/// A statement, planned against one version of its table.
#[derive(Debug, Clone)]
pub struct WritePlan {
    pub table: Table,
    pub replace: Replace,
    pub input: Input,
    /// Its scans of that table.
    pub reads: Vec<ScanFilter>,
    /// The checkpoints that it moves.
    pub progress: Vec<Progress>,
}

#[derive(Debug, Clone)]
pub enum Input {
    /// Rows of the table's columns.
    Rows(Arc<dyn ExecutionPlan>),
    Edits(Arc<dyn ExecutionPlan>, Edits),
    /// Every row of these partitions is deleted.
    Partitions(ScanFilter),
}

#[derive(Debug, Clone)]
pub struct WriteExec {
    planner: Arc<dyn WritePlanner>,
    /// The plan that is to run, and afterwards the one that did.
    plan: Arc<Mutex<(WritePlan, bool)>>,
    properties: Arc<PlanProperties>,
}

/// The result of every DML statement: how many rows it wrote, changed or deleted.
fn count_schema() -> SchemaRef {
    static SCHEMA: LazyLock<SchemaRef> =
        LazyLock::new(|| Arc::new(Schema::new(vec![Field::new("count", DataType::UInt64, false)])));
    Arc::clone(&SCHEMA)
}

/// Plans against `table` or, if that version expires meanwhile, against a later one.
async fn plan_from(planner: &dyn WritePlanner, mut table: Table) -> Result<WritePlan> {
    loop {
        if let Some(plan) = table.unless_expired(planner.plan(&table).await).await? {
            return Ok(plan);
        }
        table = table.latest_with_files().await?;
    }
}

impl WriteExec {
    pub async fn new(planner: Arc<dyn WritePlanner>, table: &Table) -> Result<Self> {
        table.check_writable()?;
        let properties = PlanProperties::new(
            EquivalenceProperties::new(count_schema()),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        let plan = Arc::new(Mutex::new((plan_from(&*planner, table.clone()).await?, false)));
        Ok(Self { planner, plan, properties: Arc::new(properties) })
    }

    async fn run(self, context: Arc<TaskContext>) -> Result<RecordBatch> {
        let (mut plan, has_run) = self.plan.lock().clone();
        if has_run {
            plan = plan_from(&*self.planner, plan.table.latest().await?).await?;
        }
        let mut retry = Retry::new(&plan.table);
        loop {
            let attempted = match plan.table.is_realtime()? {
                true => self.attempt_realtime(&mut plan, &context, &mut retry).await,
                false => attempt(self.running(&plan), &context, &mut retry).await,
            };
            if let Some(rows) = plan.table.unless_expired(attempted).await?.flatten() {
                futures::future::join_all(plan.progress.iter().map(Progress::save)).await;
                let count = Arc::new(UInt64Array::from(vec![rows]));
                return Ok(RecordBatch::try_new(count_schema(), vec![count])?);
            }
            retry.pause().await?;
            plan = plan_from(&*self.planner, plan.table.latest().await?).await?;
        }
    }

    fn running<'a>(&self, plan: &'a WritePlan) -> &'a WritePlan {
        *self.plan.lock() = (plan.clone(), true);
        plan
    }

    /// A statement that its table's store does not take runs on the flushed table, under the lock.
    async fn attempt_realtime(
        &self,
        plan: &mut WritePlan,
        context: &Arc<TaskContext>,
        retry: &mut Retry,
    ) -> Result<Option<u64>> {
        let stored = self.store(plan, context).await?;
        if stored.is_some() || !plan.table.is_realtime()? {
            return Ok(stored);
        }
        let lock = Arc::new(LogFolder::claim(&plan.table).await?.lock().await?);
        let hold = Hold::new(&plan.table, lock).await?;
        *plan = self.planner.plan(&hold.flushed.table).await?;
        attempt(self.running(plan), context, retry).await
    }

    /// The number of rows, or `None` if nothing was written. A statement that reads its table runs
    /// on what it finds under the lock.
    async fn store(&self, plan: &mut WritePlan, context: &Arc<TaskContext>) -> Result<Option<u64>> {
        let mut lock = None;
        if !plan.reads.is_empty() && plan.rows_to_store().is_some() {
            lock = Some(Arc::new(LogFolder::claim(&plan.table).await?.lock().await?));
            let present = Unflushed::pin(plan.table.clone()).await?;
            if !Unflushed::is_unchanged(&plan.table, &present) {
                *plan = self.planner.plan(&present).await?;
            }
        }
        let (Some((query, edits)), true) = (plan.rows_to_store(), plan.table.is_realtime()?) else {
            return Ok(None);
        };
        let table = &self.running(plan).table;
        let mut editor = edits.map(|edits| Editor::new(table, edits)).transpose()?;
        let (mut write, mut rows) = (RealtimeWrite::begin(table, lock).await?, 0);
        if edits.map_or(Ok(false), |edits| edits.inserts_may_lose(table.schema()))? {
            write.show_inserts();
        }
        let mut batches = rows_of(table, query, context)?;
        while let Some(batch) = batches.try_next().await? {
            rows += batch.num_rows() as u64;
            let edits = match &mut editor {
                Some(editor) => editor.apply(&batch).await.map_err(|error| table.context(error))?,
                None => vec![Edit::Write(batch.columns().to_vec(), None)],
            };
            for edit in edits {
                if !write.apply(edit).await? {
                    return Ok(None);
                }
            }
        }
        if let Some(editor) = editor {
            let mut last = editor.finish().await.map_err(|error| table.context(error))?;
            while let Some(batch) = last.inserts.try_next().await? {
                if !write.apply(Edit::Write(batch.columns().to_vec(), None)).await? {
                    return Ok(None);
                }
            }
        }
        Ok(write.try_commit(SourceStep::default()).await?.then_some(rows))
    }
}

impl WritePlan {
    /// The query, unless the statement removes files or moves a checkpoint.
    fn rows_to_store(&self) -> Option<(&Arc<dyn ExecutionPlan>, Option<&Edits>)> {
        match &self.input {
            _ if self.replace != Replace::Nothing || !self.progress.is_empty() => None,
            Input::Rows(query) => Some((query, None)),
            Input::Edits(query, edits) => Some((query, Some(edits))),
            Input::Partitions(_) => None,
        }
    }
}

/// The number of rows, or `None` if the statement has to be redone.
async fn attempt(
    plan: &WritePlan,
    context: &Arc<TaskContext>,
    retry: &mut Retry,
) -> Result<Option<u64>> {
    let mut transaction = Transaction::begin(&plan.table, plan.replace).await?;
    transaction.depend_on(plan.reads.iter().cloned());
    for progress in &plan.progress {
        transaction.record(progress.properties()?);
    }
    let mut rows = 0;
    match &plan.input {
        Input::Partitions(filter) => rows = transaction.drop_partitions(filter).await?,
        Input::Rows(query) => {
            let mut batches = rows_of(&plan.table, query, context)?;
            while let Some(batch) = batches.try_next().await? {
                rows += batch.num_rows() as u64;
                transaction.write(batch.columns(), None).await?;
            }
        }
        Input::Edits(query, edits) => {
            let mut editor = Editor::new(&plan.table, edits)?;
            let mut batches = rows_of(&plan.table, query, context)?;
            while let Some(batch) = batches.try_next().await? {
                rows += batch.num_rows() as u64;
                for edit in editor.apply(&batch).await.map_err(|error| plan.table.context(error))? {
                    if let Edit::Write(columns, kinds) = edit {
                        transaction.write(&columns, kinds).await?;
                    }
                }
            }
            let mut last = editor.finish().await.map_err(|error| plan.table.context(error))?;
            transaction.delete_rows(last.deleted.in_files);
            if last.are_apart {
                transaction.close_files().await?;
            }
            while let Some(batch) = last.inserts.try_next().await? {
                transaction.write(batch.columns(), None).await?;
            }
            if edits.inserts_may_lose(plan.table.schema())? {
                transaction.show_inserts();
            }
        }
    }
    Ok(matches!(transaction.commit(retry).await?, Outcome::Committed(_)).then_some(rows))
}

/// The query's rows, counted against the number that it expects to give.
fn rows_of(
    table: &Table,
    query: &Arc<dyn ExecutionPlan>,
    context: &Arc<TaskContext>,
) -> Result<BatchStream> {
    let statistics = StatisticsContext::new().compute(query.as_ref(), &StatisticsArgs::new());
    let expected = statistics.ok().and_then(|statistics| statistics.num_rows.get_value().copied());
    let job = table.environment().metrics.job(expected.unwrap_or(0) as u64);
    Ok(in_order(query, context)?.inspect_ok(move |batch| job.advance(batch.num_rows())).boxed())
}

/// The query's rows, one partition after another, so that "the last row wins" has a meaning.
/// Rows that were shuffled or joined have no order to keep. Their partitions wait for each other,
/// and so must all be drained at once.
fn in_order(query: &Arc<dyn ExecutionPlan>, context: &Arc<TaskContext>) -> Result<BatchStream> {
    let (query, context) = (Arc::clone(query), Arc::clone(context));
    let ties_partitions = |node: &Arc<dyn ExecutionPlan>| {
        Ok(node.is::<RepartitionExec>() || node.children().len() > 1 && !node.is::<UnionExec>())
    };
    Ok(match query.exists(ties_partitions)? {
        true => execute_stream(query, context)?.err_into().boxed(),
        false => {
            stream::iter(execute_stream_partitioned(query, context)?).flatten().err_into().boxed()
        }
    })
}

impl DisplayAs for WriteExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (WritePlan { table, replace, input, .. }, has_run) = &*self.plan.lock();
        if !matches!(format, DisplayFormatType::TreeRender) {
            write!(f, "{}: ", self.name())?;
        }
        write!(f, "table={}, replace={replace:?}", table.name())?;
        let (Input::Rows(query) | Input::Edits(query, _)) = input else {
            return write!(f, ", deletes=whole partitions");
        };
        let shown = match has_run {
            true => DisplayableExecutionPlan::with_metrics(query.as_ref()),
            false => DisplayableExecutionPlan::new(query.as_ref()),
        };
        shown.indent(false).to_string().lines().try_for_each(|line| write!(f, "\n  {line}"))
    }
}

impl ExecutionPlan for WriteExec {
    fn name(&self) -> &str {
        "PaimonWriteExec"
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
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> DataFusionResult<TreeNodeRecursion>,
    ) -> DataFusionResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(
        &self,
        _: usize,
        context: Arc<TaskContext>,
    ) -> DataFusionResult<SendableRecordBatchStream> {
        let count = stream::once(self.clone().run(context)).err_into();
        Ok(Box::pin(RecordBatchStreamAdapter::new(count_schema(), count)))
    }
}

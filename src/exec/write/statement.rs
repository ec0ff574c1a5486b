//! Runs a write's query, writes its rows and commits, and does it all again if another commit
//! changed what the query read.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{StatisticsArgs, StatisticsContext, execute_stream_partitioned};
use futures::{StreamExt, TryStreamExt};
use headwater_base::{Error, Result};
use headwater_core::changes::Progress;
use headwater_core::commit::{Replace, Retry, redo};
use headwater_core::operation::{Edits, Partitions, Route, Write, Written};
use headwater_core::realtime::{SourceStep, TableView};
use headwater_core::scan::ScanFilter;
use headwater_core::warehouse::Warehouse;
use parking_lot::Mutex;

use crate::plans::{Plan, row_inputs};

/// Plans one statement against whichever version of its table it is given.
#[async_trait]
pub trait WritePlanner: fmt::Debug + Send + Sync {
    async fn plan(&self, table: &TableView) -> Result<WritePlan>;
}

/// A statement, planned against one version of its table.
#[derive(Debug, Clone)]
pub struct WritePlan {
    pub table: TableView,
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
    Rows(Plan),
    Edits(Plan, Edits),
    /// Every row of these partitions is deleted.
    Partitions(ScanFilter),
    /// So is every row of the table, and none is read in order to count them.
    Truncate,
}

/// One run of a statement.
pub struct Statement {
    pub warehouse: Warehouse,
    pub planner: Arc<dyn WritePlanner>,
    /// The plan of the first attempt, unless that is to be made anew.
    pub first: Mutex<Option<WritePlan>>,
    pub context: Arc<TaskContext>,
}

impl WritePlan {
    pub fn query(&self) -> Option<&Plan> {
        let (Input::Rows(query) | Input::Edits(query, _)) = &self.input else { return None };
        Some(query)
    }

    /// Whether it neither removes files nor moves a checkpoint.
    fn fits_log(&self) -> bool {
        self.replace == Replace::Nothing && self.progress.is_empty() && self.query().is_some()
    }
}

impl Statement {
    /// Returns how many rows it wrote, changed or deleted if it knows, and the plan that did.
    pub async fn run(&self, table: TableView) -> Result<(Option<u64>, WritePlan)> {
        let (rows, plan) = redo(table, |table, retry| self.attempt(table, retry)).await?;
        futures::future::join_all(plan.progress.iter().map(Progress::save)).await;
        Ok((rows, plan))
    }

    async fn attempt(
        &self,
        table: TableView,
        retry: Retry,
    ) -> Result<Option<(Option<u64>, WritePlan)>> {
        let first = self.first.lock().take();
        let mut plan = match first {
            Some(plan) => plan,
            None => self.planner.plan(&table).await?,
        };
        let mut done = self.write(&mut plan, true, &retry).await;
        if matches!(done, Ok((Written::Unfit, _))) && plan.table.is_realtime()? {
            done = self.write(&mut plan, false, &retry).await;
        }
        let Some((Written::Committed, rows)) = plan.table.unless_expired(done).await? else {
            return Ok(None);
        };
        Ok(Some((rows, plan)))
    }

    async fn write(
        &self,
        plan: &mut WritePlan,
        may_log: bool,
        retry: &Retry,
    ) -> Result<(Written, Option<u64>)> {
        let (fits_log, reads_table) = (may_log && plan.fits_log(), !plan.reads.is_empty());
        let (route, present) =
            Route::choose(&self.warehouse, &plan.table, fits_log, reads_table).await?;
        if let Some(present) = present {
            *plan = self.planner.plan(&present).await?;
        }
        if matches!(route, Route::Log(..)) && !(plan.fits_log() && plan.table.is_realtime()?) {
            return Ok((Written::Unfit, None));
        }
        let mut write = Write::begin(&self.warehouse, &plan.table, route, plan.replace).await?;
        if let Some(transaction) = write.transaction() {
            transaction.depend_on(plan.reads.iter().cloned());
            for progress in &plan.progress {
                transaction.record(progress.properties()?);
            }
        }
        let in_log = || Error::internal("a log drops no files");
        let rows = match &plan.input {
            Input::Rows(query) => Some(write.insert(self.start(&plan.table, query)?).await?),
            Input::Edits(query, edits) => {
                Some(write.edit(edits, self.start(&plan.table, query)?).await?)
            }
            Input::Partitions(filter) => {
                write.transaction().ok_or_else(in_log)?.drop_partitions(filter, true).await?
            }
            Input::Truncate => {
                let everything = ScanFilter::default();
                write.transaction().ok_or_else(in_log)?.drop_partitions(&everything, false).await?
            }
        };
        Ok((write.commit(SourceStep::default(), retry).await?, rows))
    }

    /// The query's rows, counted against the number that it expects to give.
    fn start(&self, table: &TableView, query: &Plan) -> Result<Partitions> {
        let statistics =
            StatisticsContext::new().compute(query.as_ref(), &StatisticsArgs::new()).ok();
        let rows = statistics.as_ref().and_then(|known| known.num_rows.get_value().copied());
        let job = table.metrics().job(rows.unwrap_or(0) as u64);
        let counted = |rows: SendableRecordBatchStream| {
            let job = Arc::clone(&job);
            rows.err_into().inspect_ok(move |batch| job.advance(batch.num_rows())).boxed()
        };
        let streams = execute_stream_partitioned(Arc::clone(query), Arc::clone(&self.context))?;
        Ok(Partitions {
            streams: streams.into_iter().map(counted).collect(),
            are_tied: ties_partitions(query),
        })
    }
}

fn ties_partitions(node: &Plan) -> bool {
    let inputs = row_inputs(node);
    let is_join = inputs.len() > 1 && !node.is::<UnionExec>();
    is_join || node.is::<RepartitionExec>() || inputs.into_iter().any(ties_partitions)
}

//! One run of a write. By itself it commits, and does it all again if another commit changed what its
//! query read. In a transaction it leaves its rows with that.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlanProperties;
use headwater_base::{Error, Result};
use headwater_core::changes::Progress;
use headwater_core::commit::{Retry, redo};
use headwater_core::operation::{HeldWrites, Needs, Route, Write, Written};
use headwater_core::realtime::{SourceStep, TableView};
use headwater_core::warehouse::Warehouse;
use parking_lot::Mutex;

use super::plan::{Input, WritePlan, WritePlanner};
use super::rows::{Applied, Rows};
use super::transaction::UsedTable;

pub struct Statement {
    pub warehouse: Warehouse,
    pub planner: Arc<dyn WritePlanner>,
    /// The plan of the first attempt, unless that is to be made anew.
    pub first: Mutex<Option<WritePlan>>,
    pub context: Arc<TaskContext>,
    pub returns: Option<SchemaRef>,
}

impl Statement {
    /// Returns what it did, and the plan that did it.
    pub async fn run(&self, table: TableView) -> Result<(Applied, WritePlan)> {
        let (applied, plan) = redo(table, |table, retry| self.attempt(table, retry)).await?;
        futures::future::join_all(plan.progress.iter().map(Progress::save)).await;
        Ok((applied, plan))
    }

    async fn attempt(
        &self,
        table: TableView,
        retry: Retry,
    ) -> Result<Option<(Applied, WritePlan)>> {
        let first = self.first.lock().take();
        let mut plan = match first {
            Some(plan) => plan,
            None => self.planner.plan(&table, true).await?,
        };
        let mut done = self.write(&mut plan, true, &retry).await;
        if matches!(done, Ok((Written::Unfit, _))) && plan.table.is_realtime()? {
            done = self.write(&mut plan, false, &retry).await;
        }
        let Some((Written::Committed, applied)) = plan.table.unless_expired(done).await? else {
            return Ok(None);
        };
        Ok(applied.map(|applied| (applied, plan)))
    }

    async fn write(
        &self,
        plan: &mut WritePlan,
        may_log: bool,
        retry: &Retry,
    ) -> Result<(Written, Option<Applied>)> {
        loop {
            let (fits_log, reads_table) = (may_log && plan.fits_log(), !plan.reads.is_empty());
            let (route, present) =
                Route::choose(&self.warehouse, &plan.table, fits_log, reads_table).await?;
            if let Some(present) = present {
                *plan = self.planner.plan(&present, true).await?;
            }
            if matches!(route, Route::Log(..)) && !(plan.fits_log() && plan.table.is_realtime()?) {
                return Ok((Written::Unfit, None));
            }
            let mut write = Write::begin(&self.warehouse, &plan.table, route, plan.replace).await?;
            if let Some(applied) = self.apply(plan, &mut write).await? {
                return Ok((write.commit(SourceStep::default(), retry).await?, Some(applied)));
            }
            *plan = self.planner.plan(&plan.table, true).await?;
        }
    }

    /// The same as a step of a transaction. The first plan was made on `planned`, if it reads the table.
    pub async fn hold(
        &self,
        used: &UsedTable,
        planned: Option<Arc<TableView>>,
    ) -> Result<(Applied, WritePlan)> {
        let writes = &mut *used.writes.lock().await;
        let held = self.add_to(used, writes, planned).await;
        writes.unless_expired(held).await
    }

    async fn add_to(
        &self,
        used: &UsedTable,
        writes: &mut HeldWrites,
        planned: Option<Arc<TableView>>,
    ) -> Result<(Applied, WritePlan)> {
        let is_current = |then| used.view.lock().as_ref().is_some_and(|now| Arc::ptr_eq(then, now));
        let first = self.first.lock().take().filter(|_| planned.as_ref().is_none_or(is_current));
        let mut plan = match first {
            Some(plan) => plan,
            None => self.plan_in(used, writes).await?,
        };
        let mut may_log = true;
        loop {
            if !plan.progress.is_empty() && !used.progress.lock().is_empty() {
                return Err(Error::unsupported(
                    "only one statement of a transaction can advance checkpoints: COMMIT first",
                ));
            }
            let needs =
                Needs { fits_log: may_log && plan.fits_log(), changes_files: plan.changes_files() };
            let reads = used.reads.lock().clone();
            if writes.make_way(needs, &reads).await? {
                *used.view.lock() = None;
                plan = self.plan_in(used, writes).await?;
                continue;
            }
            let is_plain = matches!(&plan.input, Input::Rows(rows) if rows.output_partitioning().partition_count() == 1);
            let continues = is_plain && plan.fits_log() && plan.reads.is_empty();
            let mut write = writes.begin(plan.replace, continues).await?;
            if let Some(applied) = self.apply(&plan, &mut write).await? {
                *used.view.lock() = None;
                if writes.keep(write).await? == Written::Committed {
                    used.reads.lock().extend(plan.reads.iter().cloned());
                    used.progress.lock().extend(plan.progress.iter().cloned());
                    return Ok((applied, plan));
                }
                may_log = false;
            }
            plan = self.plan_in(used, writes).await?;
        }
    }

    async fn plan_in(&self, used: &UsedTable, writes: &mut HeldWrites) -> Result<WritePlan> {
        self.planner.plan(&*used.view_of(writes).await?, true).await
    }

    /// `None` if it is to be planned again, without the rows that come twice.
    async fn apply(&self, plan: &WritePlan, write: &mut Write) -> Result<Option<Applied>> {
        let rows = Rows { plan, context: &self.context, returns: self.returns.as_ref() };
        let applied = rows.apply(write).await?;
        if applied.is_none() {
            self.planner.leave_out_repeats().map_err(|error| plan.table.context(error))?;
        }
        Ok(applied)
    }
}

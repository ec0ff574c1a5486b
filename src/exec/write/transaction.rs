//! A session's open transaction: the version of each table that it reads, and what it has written.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::arrow::array::RecordBatch;
use headwater_base::{Error, Result, sqlstate};
use headwater_core::catalog::TableName;
use headwater_core::changes::Progress;
use headwater_core::operation::{HeldWrites, NewTable, SmallInsert};
use headwater_core::realtime::TableView;
use headwater_core::scan::ScanFilter;
use headwater_core::table::Table;
use headwater_core::warehouse::Warehouse;
use parking_lot::Mutex;

#[derive(derive_more::Debug)]
#[debug("OpenTransaction")]
pub struct OpenTransaction {
    warehouse: Warehouse,
    is_read_only: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    tables: Vec<Arc<UsedTable>>,
    /// The one table that it writes, besides the session's temporary ones.
    written: Option<Arc<UsedTable>>,
    created: Option<NewTable>,
    /// The temporary tables that go again unless it commits.
    temporary: Vec<TableName>,
    /// How many statements have begun to change something.
    changes: u64,
    changes_at_creation: u64,
    /// Each with the `changes` before it.
    savepoints: Vec<(String, u64)>,
    /// Whether it only gathers statements that a client has sent together.
    is_implicit: bool,
    /// Whether the last statement was refused only for what came before it.
    needs_another: bool,
    has_failed: bool,
    has_ended: bool,
}

/// A table as one transaction knows it.
#[derive(derive_more::Debug)]
#[debug("UsedTable({})", base.name())]
pub struct UsedTable {
    /// As it was when the transaction first read it.
    pub base: Arc<TableView>,
    /// The scans that its writes may rest on, by way of the client too.
    pub reads: Mutex<Vec<ScanFilter>>,
    pub(super) writes: tokio::sync::Mutex<HeldWrites>,
    /// With all its writes, unless some are still to be read for the first time.
    pub(super) view: Mutex<Option<Arc<TableView>>>,
    /// The checkpoints that its writes move.
    pub(super) progress: Mutex<Vec<Progress>>,
    is_written: AtomicBool,
    is_temporary: bool,
}

/// Fails its transaction when it is dropped, unless it has [succeeded](Self::succeed).
#[must_use]
pub struct Step(Option<Arc<OpenTransaction>>);

impl OpenTransaction {
    pub fn new(warehouse: &Warehouse, is_read_only: bool) -> Self {
        let is_read_only = is_read_only.into();
        Self { warehouse: warehouse.clone(), is_read_only, state: Mutex::default() }
    }

    pub fn make_read_only(&self) {
        self.is_read_only.store(true, Ordering::Relaxed);
    }

    pub fn is_implicit(&self) -> bool {
        self.state.lock().is_implicit
    }

    pub fn set_implicit(&self, is_implicit: bool) {
        self.state.lock().is_implicit = is_implicit;
    }

    /// Whether it is implicit, and its last statement could run in the next. That is then no failure.
    pub fn take_refusal(&self) -> bool {
        let mut state = self.state.lock();
        let goes_on = state.is_implicit && std::mem::take(&mut state.needs_another);
        state.has_failed &= !goes_on;
        goes_on
    }

    pub fn add_savepoint(&self, name: String) {
        let state = &mut *self.state.lock();
        state.savepoints.push((name, state.changes));
    }

    /// Forgets a savepoint, and those after it.
    pub fn release(&self, name: &str) -> Result<()> {
        let mut state = self.state.lock();
        state.savepoint(name).map(|(position, _)| state.savepoints.truncate(position))
    }

    /// Recovers from a failure. Writes are folded together, so none can be undone by itself.
    pub fn roll_back_to(&self, name: &str) -> Result<()> {
        let mut state = self.state.lock();
        let (position, changes) = state.savepoint(name)?;
        if changes != state.changes {
            return Err(Error::unsupported(
                "ROLLBACK TO cannot undo a write: ROLLBACK undoes the whole transaction",
            ));
        }
        state.savepoints.truncate(position + 1);
        state.has_failed = false;
        Ok(())
    }

    pub fn has_failed(&self) -> bool {
        self.state.lock().has_failed
    }

    /// As in PostgreSQL, nothing runs after a failure, so a script cannot commit half of its work.
    pub fn check_usable(&self) -> Result<()> {
        match *self.state.lock() {
            State { has_ended: true, .. } => {
                Err(Error::invalid("the statement's transaction ended before it ran"))
            }
            State { has_failed: true, .. } => Err(Error::invalid(
                "a statement of this transaction has failed, so no other runs: ROLLBACK",
            )
            .with_sqlstate(sqlstate::IN_FAILED_SQL_TRANSACTION)),
            _ => Ok(()),
        }
    }

    pub fn step(self: &Arc<Self>) -> Step {
        Step(Some(Arc::clone(self)))
    }

    /// The table that `is_it` picks among those that it has read or created.
    pub fn find(&self, is_it: impl Fn(&Table) -> bool) -> Option<Arc<UsedTable>> {
        self.state.lock().tables.iter().find(|used| is_it(&used.base)).cloned()
    }

    /// Fixes a table at this version, unless it has been fixed meanwhile.
    pub fn pin(&self, version: TableView, is_temporary: bool) -> Arc<UsedTable> {
        let tables = &mut self.state.lock().tables;
        if let Some(used) = tables.iter().find(|u| u.base.branch_root() == version.branch_root()) {
            return Arc::clone(used);
        }
        let writes = HeldWrites::new(&self.warehouse, version.clone()).into();
        let (base, (reads, progress, is_written)) = (Arc::new(version), Default::default());
        let view = Some(Arc::clone(&base)).into();
        let used =
            Arc::new(UsedTable { base, reads, writes, view, progress, is_written, is_temporary });
        tables.push(Arc::clone(&used));
        used
    }

    /// Refuses to write the table `name` after another.
    pub fn check_may_write(&self, name: &TableName) -> Result<()> {
        self.check_is_not_read_only()?;
        let state = &mut *self.state.lock();
        state.needs_another = state.written.is_some();
        match &state.written {
            Some(first) => Err(Error::unsupported(format!(
                "a transaction writes one table, since Paimon commits each by itself, and this one \
                 has written {}: COMMIT before you write {name}",
                first.base.name()
            ))),
            None => Ok(()),
        }
    }

    /// Notes that a table is to be written.
    pub(super) fn claim(&self, used: &Arc<UsedTable>) -> Result<()> {
        if !used.is_temporary {
            self.check_is_not_read_only()?;
            if !used.is_written.load(Ordering::Relaxed) {
                self.check_may_write(used.base.name())?;
                self.state.lock().written = Some(Arc::clone(used));
            }
        }
        used.is_written.store(true, Ordering::Relaxed);
        self.state.lock().changes += 1;
        Ok(())
    }

    /// Holds rows that `insert` has admitted for the version that `used` is at.
    pub async fn insert(
        self: &Arc<Self>,
        used: &Arc<UsedTable>,
        insert: &SmallInsert,
        rows: RecordBatch,
    ) -> Result<()> {
        self.check_usable()?;
        let step = self.step();
        self.claim(used)?;
        let (writes, reads) = (&mut *used.writes.lock().await, used.reads.lock().clone());
        *used.view.lock() = None;
        let held = Box::pin(writes.insert(insert, rows, &reads)).await;
        writes.unless_expired(held).await.map(|()| step.succeed())
    }

    /// Takes on a table that appears when it commits.
    pub fn create(&self, new: NewTable) -> Result<()> {
        self.claim(&self.pin(new.table.clone().into(), false))?;
        let mut state = self.state.lock();
        (state.created, state.changes_at_creation) = (Some(new), state.changes);
        Ok(())
    }

    /// Gives up the table that it has created, unless anything has been changed since.
    pub fn take_new_table(&self) -> Option<NewTable> {
        let state = &mut *self.state.lock();
        let new = state.created.take_if(|_| state.changes == state.changes_at_creation)?;
        let written = state.written.take()?;
        state.tables.retain(|used| !Arc::ptr_eq(used, &written));
        Some(new)
    }

    pub fn created(&self) -> Option<Table> {
        self.state.lock().created.as_ref().map(|new| new.table.clone())
    }

    pub fn note_temporary(&self, name: TableName) {
        let mut state = self.state.lock();
        state.temporary.push(name);
        state.changes += 1;
    }

    /// Lets a statement commit by itself, if nothing is written yet. The tables are then read anew.
    pub fn make_way_for(&self, statement: &str) -> Result<()> {
        self.check_usable()?;
        self.check_is_not_read_only()?;
        let mut state = self.state.lock();
        if state.tables.iter().any(|used| used.is_written.load(Ordering::Relaxed)) {
            state.needs_another = true;
            return Err(Error::unsupported(format!(
                "{statement} commits by itself, so it cannot follow a write in a transaction: run \
                 it first, or after COMMIT"
            ))
            .with_sqlstate(sqlstate::ACTIVE_SQL_TRANSACTION));
        }
        state.changes += 1;
        state.tables.clear();
        Ok(())
    }

    /// Also returns the temporary tables that are to go.
    pub async fn end(&self, commits: bool) -> (Result<()>, Vec<TableName>) {
        let ended = State { has_ended: true, ..State::default() };
        let State { mut tables, written, created, temporary, has_failed, .. } =
            std::mem::replace(&mut *self.state.lock(), ended);
        tables.retain(|used| used.is_written.load(Ordering::Relaxed));
        // Nobody else writes a temporary table, so only the first commit can meet a conflict.
        tables.sort_by_key(|used| written.as_ref().is_none_or(|first| !Arc::ptr_eq(first, used)));
        let mut outcome = match commits && has_failed {
            true => Err(Error::invalid(
                "a statement of the transaction had failed, so it was rolled back and nothing was \
                 written",
            )
            .with_sqlstate(sqlstate::IN_FAILED_SQL_TRANSACTION)),
            false => Ok(()),
        };
        for used in tables {
            let nothing = HeldWrites::new(&self.warehouse, TableView::clone(&used.base));
            let writes = std::mem::replace(&mut *used.writes.lock().await, nothing);
            if commits && outcome.is_ok() {
                outcome = used.commit(writes).await;
            }
        }
        if let Some(new) = created {
            new.end().await;
        }
        let undone = if commits && outcome.is_ok() { Vec::new() } else { temporary };
        (outcome, undone)
    }

    fn check_is_not_read_only(&self) -> Result<()> {
        match self.is_read_only.load(Ordering::Relaxed) {
            true => Err(Error::invalid("the transaction is READ ONLY: end it before you write")
                .with_sqlstate(sqlstate::READ_ONLY_SQL_TRANSACTION)),
            false => Ok(()),
        }
    }
}

impl State {
    /// The position of the last one of this name, and the changes before it.
    fn savepoint(&self, name: &str) -> Result<(usize, u64)> {
        let position =
            self.savepoints.iter().rposition(|(own, _)| own == name).ok_or_else(|| {
                Error::invalid(format!("there is no savepoint '{name}'"))
                    .with_sqlstate(sqlstate::INVALID_SAVEPOINT_SPECIFICATION)
            })?;
        Ok((position, self.savepoints[position].1))
    }
}

impl UsedTable {
    /// The table with all that the transaction has written.
    pub async fn view(&self) -> Result<Arc<TableView>> {
        if let Some(view) = self.view.lock().clone() {
            return Ok(view);
        }
        self.view_of(&mut *self.writes.lock().await).await
    }

    pub(super) async fn view_of(&self, writes: &mut HeldWrites) -> Result<Arc<TableView>> {
        if let Some(view) = self.view.lock().clone() {
            return Ok(view);
        }
        let reads = self.reads.lock().clone();
        let view = Arc::new(writes.view(&reads).await?);
        *self.view.lock() = Some(Arc::clone(&view));
        Ok(view)
    }

    async fn commit(&self, writes: HeldWrites) -> Result<()> {
        let reads = std::mem::take(&mut *self.reads.lock());
        Box::pin(writes.commit(&reads)).await?;
        let progress = std::mem::take(&mut *self.progress.lock());
        futures::future::join_all(progress.iter().map(Progress::save)).await;
        Ok(())
    }
}

impl Step {
    pub fn succeed(mut self) {
        self.0 = None;
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        if let Some(transaction) = &self.0 {
            transaction.state.lock().has_failed = true;
        }
    }
}

//! `BEGIN`, `COMMIT`, `ROLLBACK` and savepoints.

use headwater_base::{Error, Result, sqlstate};

use super::Session;
use super::parser::Control;
use crate::exec::OpenTransaction;

impl Session {
    /// As in PostgreSQL, one that has nothing to do only warns. Drivers count on that.
    pub(super) async fn control(&self, control: Control) -> Result<()> {
        match (control, self.catalog.transaction()) {
            (Control::Begin { is_read_only }, None) => {
                self.catalog
                    .set_transaction(Some(OpenTransaction::new(self.warehouse(), is_read_only)));
            }
            (Control::Begin { is_read_only }, Some(open)) if open.is_implicit() => {
                open.set_implicit(false);
                if is_read_only {
                    open.make_read_only();
                }
            }
            (Control::Begin { .. }, Some(open)) => {
                open.check_usable()?;
                tracing::warn!("BEGIN does nothing, since a transaction is open already");
            }
            (Control::Set { is_read_only }, Some(open)) => {
                open.check_usable()?;
                if is_read_only {
                    open.make_read_only();
                }
            }
            (Control::Savepoint(name), Some(open)) => {
                open.check_usable().map(|()| open.add_savepoint(name))?;
            }
            (Control::Release(name), Some(open)) => {
                open.check_usable().and_then(|()| open.release(&name))?;
            }
            (Control::RollbackTo(name), Some(open)) => open.roll_back_to(&name)?,
            (Control::Savepoint(_) | Control::Release(_) | Control::RollbackTo(_), None) => {
                let refusal = Error::invalid("a savepoint is part of a transaction: BEGIN first");
                return Err(refusal.with_sqlstate(sqlstate::NO_ACTIVE_SQL_TRANSACTION));
            }
            (_, None) => tracing::warn!("no transaction is open, so the statement does nothing"),
            (end, Some(_)) => self.end_transaction(matches!(end, Control::Commit)).await?,
        }
        Ok(())
    }

    /// Has the statements from here on commit together, unless a transaction is open.
    pub fn begin_implicit(&self) {
        if self.catalog.transaction().is_none() {
            let open = OpenTransaction::new(self.warehouse(), false);
            open.set_implicit(true);
            self.catalog.set_transaction(Some(open));
        }
    }

    /// The transaction is over whether or not this fails.
    pub async fn end_transaction(&self, commits: bool) -> Result<()> {
        let Some(open) = self.catalog.set_transaction(None) else { return Ok(()) };
        let (outcome, undone) = open.end(commits).await;
        for name in undone {
            self.drop_own_table(&name.database, &name.table).await?;
        }
        outcome
    }
}

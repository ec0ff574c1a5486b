//! `BEGIN`, `COMMIT` and `ROLLBACK`.

use headwater_base::Result;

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
            (_, None) => tracing::warn!("no transaction is open, so the statement does nothing"),
            (end, Some(_)) => self.end_transaction(matches!(end, Control::Commit)).await?,
        }
        Ok(())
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

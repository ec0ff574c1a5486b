//! `BEGIN`, `COMMIT`, `ROLLBACK` and savepoints, in PostgreSQL's spellings.

use datafusion::sql::sqlparser::ast::{
    TransactionAccessMode, TransactionIsolationLevel, TransactionMode,
};
use datafusion::sql::sqlparser::keywords::Keyword::*;
use headwater_base::{Error, Result};

use super::statement::Control;
use super::tokens::Parser;

impl Parser<'_> {
    pub(super) fn control(&mut self) -> Result<Option<Control>> {
        if self.keywords(&[SET, TRANSACTION]) {
            return Ok(Some(Control::Set { is_read_only: self.is_read_only()? }));
        }
        if self.keywords(&[SAVEPOINT]) {
            return Ok(Some(Control::Savepoint(self.identifier()?)));
        }
        if self.keywords(&[RELEASE]) {
            return Ok(Some(Control::Release(self.savepoint()?)));
        }
        let Some(word) = self.one_of(&[BEGIN, START, COMMIT, END, ROLLBACK, ABORT]) else {
            return Ok(None);
        };
        self.one_of(&[TRANSACTION, WORK]);
        Ok(Some(match word {
            BEGIN | START => Control::Begin { is_read_only: self.is_read_only()? },
            COMMIT | END => Control::Commit,
            _ if self.keywords(&[TO]) => Control::RollbackTo(self.savepoint()?),
            _ => Control::Rollback,
        }))
    }

    fn savepoint(&mut self) -> Result<String> {
        self.keywords(&[SAVEPOINT]);
        self.identifier()
    }

    /// Takes the modes, of which no other makes a difference.
    fn is_read_only(&mut self) -> Result<bool> {
        let modes = self.inner.parser.parse_transaction_modes()?;
        if modes.contains(&TransactionMode::IsolationLevel(TransactionIsolationLevel::Serializable))
        {
            return Err(Error::unsupported(
                "SERIALIZABLE is not supported, since a commit checks only the table that it \
                 writes: use REPEATABLE READ",
            ));
        }
        let read_only = TransactionMode::AccessMode(TransactionAccessMode::ReadOnly);
        Ok(modes.contains(&read_only))
    }
}

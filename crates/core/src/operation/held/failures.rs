//! Why a transaction cannot go on.

use headwater_base::Error;

use crate::table::Table;

pub fn overtaken(table: &Table) -> Error {
    table.context(Error::conflict(
        "another writer has changed what this transaction read, and nothing was written: try the \
         transaction again",
    ))
}

pub fn cut_short(table: &Table) -> Error {
    table.context(Error::invalid("a write of this transaction was cut short: ROLLBACK"))
}

//! A write on its way into a store, and what comes of it.

use arrow::array::RecordBatch;
use headwater_base::{Error, Result};
use tokio::sync::oneshot;

use super::Summary;
use crate::metadata::offsets::SourceOffsets;
use crate::table::Table;

/// How far one write takes its sources.
#[derive(Debug, Clone, Default)]
pub struct SourceStep {
    /// The offsets that the writer believes the table to have.
    pub from: SourceOffsets,
    pub to: SourceOffsets,
}

impl SourceStep {
    /// Refuses the step if another writer has moved one of its offsets.
    pub fn check(&self, stored: &SourceOffsets) -> Result<()> {
        match self.to.keys().find(|name| stored.get(*name) != self.from.get(*name)) {
            Some(name) => Err(Error::conflict(format!(
                "the offset of source '{name}' was changed by another writer or a rollback, so \
                 nothing was written: open the writer again, and resume where it says"
            ))),
            None => Ok(()),
        }
    }
}

/// The rows of one statement: the table's columns and then, in a key table, the kinds. An append
/// table's deletes end in the ids of their rows.
#[derive(Debug, Clone)]
pub struct Append {
    /// The version that the rows were checked against.
    pub table: Table,
    pub rows: Vec<RecordBatch>,
    pub sources: SourceStep,
}

#[derive(Debug, Clone)]
pub enum Appended {
    /// With all that is now unflushed.
    Stored(Summary),
    /// Nothing was stored, since too much is unflushed.
    Full,
    /// Nothing was stored, since the table or its store is not as the rows need it.
    Unfit,
}

#[derive(Debug)]
pub struct Waiting(pub Append, pub oneshot::Sender<Result<Appended>>);

//! What a commit of ours says of the statement that made it, for `DESCRIBE HISTORY`.

use serde::{Deserialize, Serialize};

use crate::{RowKind, Snapshot};

/// Not among the keys that a commit carries forward.
const PROPERTY: &str = "operation.headwater";
const VERSION: i32 = 1;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Operation {
    /// Such as `DELETE`. A transaction lists each kind of statement that it had.
    pub statement: String,
    pub user: Option<String>,
    pub inserted: u64,
    pub updated: u64,
    /// `None` if it dropped files without counting their rows.
    pub deleted: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: i32,
    #[serde(flatten)]
    operation: Operation,
}

impl Operation {
    pub const FLUSH: &str = "FLUSH";

    pub fn new(statement: &str) -> Self {
        Self { statement: statement.to_owned(), deleted: Some(0), ..Self::default() }
    }

    /// `None` if another engine or an earlier release made the snapshot.
    pub fn of(snapshot: &Snapshot) -> Option<Self> {
        let text = snapshot.properties.as_ref().filter(|_| snapshot.is_ours())?.get(PROPERTY)?;
        let stored: Stored = serde_json::from_str(text).ok()?;
        (stored.version == VERSION).then_some(stored.operation)
    }

    pub fn into_property(self) -> Option<(String, String)> {
        let text = serde_json::to_string(&Stored { version: VERSION, operation: self }).ok()?;
        Some((PROPERTY.to_owned(), text))
    }

    /// Counts rows of this kind. An update's `-U` half is not counted.
    pub fn count(&mut self, kind: RowKind, rows: usize) {
        match kind {
            RowKind::Insert => self.inserted += rows as u64,
            RowKind::UpdateAfter => self.updated += rows as u64,
            RowKind::Delete => self.deleted = self.deleted.map(|before| before + rows as u64),
            RowKind::UpdateBefore => {}
        }
    }

    pub fn count_kinds(&mut self, kinds: &[i8]) {
        for kind in RowKind::ALL {
            self.count(kind, kinds.iter().filter(|own| **own == kind as i8).count());
        }
    }

    /// Adds what a later statement, or another part of this one, did.
    pub fn add(&mut self, later: &Self) {
        if self.statement.is_empty() {
            self.statement.clone_from(&later.statement);
        } else if !later.statement.is_empty()
            && !self.statement.split(", ").any(|own| own == later.statement)
        {
            self.statement = format!("{}, {}", self.statement, later.statement);
        }
        self.inserted += later.inserted;
        self.updated += later.updated;
        self.deleted = self.deleted.zip(later.deleted).map(|(before, more)| before + more);
    }
}

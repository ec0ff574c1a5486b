//! A statement that writes, as it is planned against one version of its table.

use std::fmt;

use async_trait::async_trait;
use headwater_base::Result;
use headwater_core::changes::Progress;
use headwater_core::commit::Replace;
use headwater_core::operation::Edits;
use headwater_core::realtime::TableView;
use headwater_core::scan::ScanFilter;

use crate::plans::Plan;

/// Plans one statement against whichever version of its table it is given.
#[async_trait]
pub trait WritePlanner: fmt::Debug + Send + Sync {
    /// With `may_read`, it runs a query if that makes for a better plan.
    async fn plan(&self, table: &TableView, may_read: bool) -> Result<WritePlan>;

    /// Hears that one row came twice. It fails, or else its later plans leave out the repeats.
    fn leave_out_repeats(&self) -> Result<()>;
}

#[derive(Debug, Clone)]
pub struct WritePlan {
    /// What the history calls it.
    pub statement: &'static str,
    pub table: TableView,
    pub replace: Replace,
    pub input: Input,
    /// The partitions that it names. No row may be in another.
    pub partitions: Option<NamedPartitions>,
    /// Its scans of that table.
    pub reads: Vec<ScanFilter>,
    /// The checkpoints that it moves.
    pub progress: Vec<Progress>,
    /// Whether a plan that may read would be better.
    pub is_provisional: bool,
}

#[derive(Debug, Clone)]
pub struct NamedPartitions {
    pub filter: ScanFilter,
    /// As the statement has them.
    pub text: String,
    /// Whether they are overwritten even where it has no row for them.
    pub are_emptied: bool,
}

/// The batches of a query may end in further columns, which are for `RETURNING`.
#[derive(Debug, Clone)]
pub enum Input {
    /// Rows of the table's columns.
    Rows(Plan),
    Edits(Plan, Edits),
    /// Every row of these partitions is deleted.
    Partitions(ScanFilter),
    /// The same, and none is read in order to count them.
    Truncate(ScanFilter),
}

impl WritePlan {
    pub fn query(&self) -> Option<&Plan> {
        let (Input::Rows(query) | Input::Edits(query, _)) = &self.input else { return None };
        Some(query)
    }

    /// Whether it neither removes files nor moves a checkpoint.
    pub(super) fn fits_log(&self) -> bool {
        self.replace == Replace::Nothing && self.progress.is_empty() && self.query().is_some()
    }

    pub(super) fn changes_files(&self) -> bool {
        match self.input {
            Input::Rows(_) => self.replace != Replace::Nothing,
            Input::Edits(..) => !self.table.schema().has_primary_key(),
            Input::Partitions(_) | Input::Truncate(_) => true,
        }
    }
}

//! [`FlushedTable`]: proof that every row of a table is in its snapshot.

use std::sync::Arc;

use crate::realtime::{FileGuard, WriteLock};
use crate::table::Table;

/// A table with nothing unflushed, which stays so for as long as this lives. Whatever would miss or
/// lose unflushed rows asks for one, and only a flush makes one.
#[derive(derive_more::Deref)]
pub struct FlushedTable {
    #[deref]
    pub(super) table: Table,
    /// `None` if it has no store here.
    pub(super) locks: Option<(Arc<WriteLock>, FileGuard)>,
}

impl FlushedTable {
    /// The lock that keeps others from adding rows to its store.
    pub(crate) fn write_lock(&self) -> Option<&Arc<WriteLock>> {
        self.locks.as_ref().map(|(lock, _)| lock)
    }
}

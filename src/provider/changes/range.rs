//! Which changes of which table a function asks for.

use std::sync::Arc;

use headwater_core::changes::Start;
use headwater_core::table::{Table, Version};

use crate::provider::versions::{Loaded, Versions};

/// What is told about a range of versions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Net,
    EachCommit,
    Files,
}

/// A range of a table's versions, as a call names it. It is resolved anew by each query, so that
/// a view over `changes_since` moves with its table.
#[derive(Debug, Clone)]
pub struct ChangeRange {
    pub(super) table: Table,
    pub(super) loaded: Loaded,
    pub(super) versions: Arc<Versions>,
    pub(super) start: Start,
    /// `None` is the latest snapshot.
    pub(super) end: Option<Version>,
}

//! What a read of changes is to give.

use std::sync::Arc;

use headwater_spec::DataField;

use crate::read::ReadMetrics;
use crate::scan::Predicate;
use crate::table::Table;

/// Reads some columns of a table's changes.
#[derive(Debug, Clone)]
pub struct ChangeRead {
    /// In the schema of the changes.
    pub table: Table,
    pub fields: Arc<[DataField]>,
    /// Rows that fail it may be left out or be wrong, so the caller has to filter by it.
    pub predicate: Predicate,
    pub metrics: ReadMetrics,
}

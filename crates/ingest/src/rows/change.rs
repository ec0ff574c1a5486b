//! What a change event tells of its row, besides the values.

use std::sync::Arc;

use headwater_spec::RowKind;

use crate::Offset;

#[derive(Debug, Clone)]
pub struct Change {
    /// A `-U` stands right before its `+U`, and may have another key. A `-U` or `-D` has its key,
    /// but NULL may stand elsewhere.
    pub kind: RowKind,
    /// Two rows may be the halves of one change only if theirs are equal.
    pub pair_id: u64,
    /// Whether an old row may have zeros and defaults in place of its values outside the key.
    pub is_partial: bool,
    /// Whether the table must have a row with this key. If it has none, the event may mean a row
    /// with another key.
    pub needs_row: bool,
    /// `None` if the event could not be read.
    pub layout: Option<Arc<Layout>>,
    /// It is set once the offsets have been read, if there are any.
    pub offset: Option<Offset>,
}

impl Change {
    pub const INSERT: Self = Self {
        kind: RowKind::Insert,
        pair_id: 0,
        is_partial: false,
        needs_row: false,
        layout: None,
        offset: None,
    };

    pub fn retracts(&self) -> bool {
        matches!(self.kind, RowKind::UpdateBefore | RowKind::Delete)
    }
}

/// The shape of a run of events.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Layout {
    pub table: Arc<SourceTable>,
    pub has_schema: bool,
    /// There are none in a truncate.
    pub fields: Vec<String>,
    /// Those that the schema gives a default, or requires. Every row of the source has a value.
    pub filled: Vec<String>,
    /// The fields of the source's key, if Kafka's message has that.
    pub key: Option<Vec<String>>,
}

/// A table of the source database.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct SourceTable {
    /// Its database, schema and own name, as far as the events give them.
    pub name: String,
    /// Which name of `--source-table` it has, or 0 without that flag.
    pub choice: Option<usize>,
    /// Only other connectors are known to send whole rows.
    pub may_be_postgres: bool,
}

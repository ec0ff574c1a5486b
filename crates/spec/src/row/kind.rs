//! Inserts, updates and deletes.

/// What a row of a primary-key table does to its key. Files store it in `_VALUE_KIND`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[repr(i8)]
pub enum RowKind {
    /// `+I`: a new row.
    Insert = 0,
    /// `-U`: a row as it was before an update.
    UpdateBefore = 1,
    /// `+U`: a row as it is after an update.
    UpdateAfter = 2,
    /// `-D`: a deleted row.
    Delete = 3,
}

impl RowKind {
    /// The four kinds, in the order of their stored values.
    pub const ALL: [Self; 4] = [Self::Insert, Self::UpdateBefore, Self::UpdateAfter, Self::Delete];

    /// `+I`, `-U`, `+U` or `-D`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Insert => "+I",
            Self::UpdateBefore => "-U",
            Self::UpdateAfter => "+U",
            Self::Delete => "-D",
        }
    }

    /// Whether a stored kind takes a row away: `-U` or `-D`.
    #[doc(hidden)]
    pub fn retracts(stored: i8) -> bool {
        stored & 1 == 1
    }
}

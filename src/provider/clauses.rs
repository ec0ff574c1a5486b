//! The clauses of a write that DataFusion's plans have no place for. Its target carries them.

use headwater_core::scan::Predicate;

#[derive(Debug, Clone, Default)]
pub struct WriteClauses {
    /// What the history calls it, if that is not what its plan says.
    pub statement: Option<&'static str>,
    pub repeats: Repeats,
    /// Whether the source of its `MERGE` is the rows of an `INSERT … ON CONFLICT`.
    pub is_upsert: bool,
    pub partitions: Option<PartitionClause>,
    /// Whether an overwrite takes the partitions that it writes or all, if not as the table says.
    pub by_partition: Option<bool>,
    /// Whether it gives rows instead of a count, which a projection above it describes.
    pub returns_rows: bool,
}

/// What becomes of a statement that reaches one row twice.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Repeats {
    #[default]
    Refused,
    /// It counts once.
    LeftOut,
}

/// `PARTITION (day = …)`.
#[derive(Debug, Clone)]
pub struct PartitionClause {
    pub predicate: Predicate,
    pub text: String,
    /// Whether it gives every partition column a value.
    pub is_whole: bool,
}

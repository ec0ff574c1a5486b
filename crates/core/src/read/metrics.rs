//! What reading did, for `EXPLAIN ANALYZE`.

use datafusion::physical_plan::metrics::Count;

#[derive(Debug, Clone, Default)]
pub struct ReadMetrics {
    pub files_opened: Count,
    pub bytes_read: Count,
    pub row_groups_pruned: Count,
    /// Rows in the other row groups that page statistics ruled out.
    pub page_rows_pruned: Count,
    pub rows_decoded: Count,
    pub rows_merged: Count,
    pub runs_spilled: Count,
    pub index: IndexMetrics,
}

/// What the indexes did, for `EXPLAIN ANALYZE`.
#[derive(Debug, Clone, Default)]
pub struct IndexMetrics {
    pub payloads_probed: Count,
    /// Matches that no deletion vector marks.
    pub rows_selected: Count,
    /// Files that were scanned for lack of a payload that can be read.
    pub files_uncovered: Count,
    /// Files that were scanned because too many of their rows match.
    pub files_unselective: Count,
}

//! Making new files: runs from records, runs from runs, indexes, and the routing prefix of a root.
//!
//! Merges and index builds go in steps. A budget counts entries, and how it is split never changes
//! the result. Their inputs are only read, so they stay searchable, and their output belongs to
//! nobody until it is finished. A failed step fails all later calls of that job.

mod compose;
mod index;
mod merge;
#[cfg(test)]
mod tests;
mod writer;

pub use compose::Compose;
pub use index::IndexJob;
pub use merge::MergeJob;
pub use writer::RunWriter;

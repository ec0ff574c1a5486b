//! Work that keeps a table fast and small without changing its rows.

mod append_compaction;
mod commit_message;
mod partitions;

pub use self::append_compaction::{
    AppendCompactCoordinator, AppendCompactTask, Clustering, Eagerness, OrderStrategy, plan_tasks,
};
pub use self::commit_message::CommitMessage;
pub use self::partitions::{partition_predicate, with_overrides};

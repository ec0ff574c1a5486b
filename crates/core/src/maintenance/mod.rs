//! Work that keeps a table fast, small and sound, and that manages its history.

mod append_compaction;
mod automatic_tags;
mod branches;
pub mod cleanup;
mod commit_message;
mod leftovers;
mod partition_expiry;
mod partitions;
mod rewind;
mod tags;
mod verify;

pub use self::append_compaction::{
    AppendCompactCoordinator, AppendCompactTask, Clustering, Eagerness, OrderStrategy, plan_tasks,
};
pub use self::automatic_tags::{delete_automatic_tags, update_tags, update_tags_if_due};
pub use self::branches::{create_branch, delete_branch};
pub use self::commit_message::CommitMessage;
pub use self::leftovers::{Holder, holders};
pub use self::partition_expiry::{expire_partitions, expire_partitions_if_due};
pub use self::partitions::{partition_predicate, with_overrides};
pub use self::rewind::{Discarded, fast_forward, find_version, rollback};
pub use self::tags::{create_tag, delete_tag};
pub use self::verify::verify;

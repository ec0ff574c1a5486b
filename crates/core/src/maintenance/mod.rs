//! Work that keeps a table fast, small and sound, and that manages its history.

mod after_commit;
mod append_compaction;
mod automatic_tags;
mod background;
mod backlog;
mod branches;
pub mod cleanup;
mod compaction;
mod flush;
mod flushed;
mod flusher;
mod leftovers;
mod partition_expiry;
mod partitions;
mod rebase;
mod reindex;
mod rescale;
mod rewind;
mod service;
mod storage_use;
mod sweep;
mod tag_copies;
mod tags;
mod verify;

pub use self::append_compaction::{
    AppendCompactCoordinator, AppendCompactTask, Clustering, Eagerness, OrderStrategy, plan_tasks,
};
pub use self::automatic_tags::delete_automatic_tags;
pub use self::branches::{create_branch, delete_branch};
pub use self::compaction::{CompactRequest, Compacted, commit_messages, compact, compact_buckets};
pub use self::flush::{Flushed, write_unflushed};
pub use self::flushed::FlushedTable;
pub use self::leftovers::{Holder, holders};
pub use self::partition_expiry::expire_partitions;
pub use self::partitions::{partition_predicate, with_overrides};
pub use self::reindex::reindex;
pub use self::rescale::{Rescaled, buckets_for};
pub use self::rewind::{Discarded, fast_forward, find_version, rollback};
pub use self::service::MaintenanceService;
pub use self::storage_use::{StorageUse, storage_use};
pub use self::sweep::{SweepLag, Sweeper};
pub use self::tag_copies::TagCopies;
pub use self::tags::{create_tag, delete_tag};
pub use self::verify::verify;

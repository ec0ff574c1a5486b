//! Getting the disk back without taking what a snapshot, tag, branch or consumer needs.
//!
//! `history` finds the snapshots and tags of every branch, and `usage` the files that they use.
//! `removal` deletes those that have lost their last user, which is how snapshots expire and
//! tags and branches go. `orphans` finds by listing what no metadata leads to.

mod drop;
mod expiry;
mod history;
mod orphans;
mod release;
mod removal;
mod strays;
#[cfg(test)]
mod tests;
mod usage;

pub use self::drop::external_files;
pub use self::expiry::{Expired, Retention, expire_consumers, expire_if_due, expire_snapshots};
pub use self::history::{BranchHistory, History, branch_from_tag};
pub use self::orphans::{find_orphans, remove_empty_partitions, remove_orphans};
pub use self::release::{abandon, release, unless_damaged};
pub use self::removal::{Removal, Unfinished, finish_removals};
pub use self::strays::remove_strays;
pub use self::usage::{UsedFile, UsedFiles, files_beyond};

//! File changes in, snapshot out: conflicts, retries and manifest merging.
//!
//! A write prepares [`CommitMessage`]s, and a [`Commit`] publishes any number of them through the
//! table's catalog. A writer that loses the race for a snapshot's id checks its changes against the
//! winner's, and either tries the next id or tells its caller to [`redo`] them.

mod attempts;
mod conflicts;
mod last_look;
mod manifest_merge;
mod message;
mod other_engines;
mod prepare;
mod properties;
mod proposal;
mod publish;
mod reads;
mod retry;
mod shared_keys;
#[cfg(test)]
mod tests;

pub use self::attempts::Outcome;
pub use self::conflicts::Conflict;
pub use self::message::{CommitMessage, SentMessage};
pub use self::other_engines::{check_quiet, last_foreign_snapshot};
pub use self::properties::{Properties, inherited_properties};
pub use self::proposal::{Commit, Replace};
pub use self::reads::reads_are_stale;
pub use self::retry::{Attempt, Retry, redo};

//! A finished compaction that is yet to be committed.

use std::sync::Arc;

use headwater_base::{Error, Result};
use headwater_spec::{BucketChange, BucketId, Changes, CommitKind};

use crate::commit::Commit;
use crate::write::Destination;

/// The files that a compaction task wrote and those that they replace.
///
/// Pass it to [`Headwater::commit`](crate::Headwater::commit). Dropping it deletes the new files.
#[derive(Debug)]
#[must_use = "nothing changes until the message is committed"]
pub struct CommitMessage {
    pub(crate) destination: Destination,
    pub(crate) bucket: BucketId,
    pub(crate) change: BucketChange,
}

impl CommitMessage {
    /// The names of the files that are replaced.
    pub fn compact_before(&self) -> impl Iterator<Item = &str> {
        self.change.removed.iter().map(|file| file.file_name.as_str())
    }

    /// The names of the files that replace them.
    pub fn compact_after(&self) -> impl Iterator<Item = &str> {
        self.change.added.iter().map(|file| file.file_name.as_str())
    }

    /// One `COMPACT` commit of messages that were made against the same snapshot.
    pub(crate) fn to_commit(messages: &[Self]) -> Result<Option<Commit>> {
        let Some(Destination { table, staging, .. }) = messages.first().map(|m| &m.destination)
        else {
            return Ok(None);
        };
        let mut changes = Changes::new();
        for Self { destination, bucket, change } in messages {
            if destination.table.branch_root() != table.branch_root()
                || !destination.table.is_at(table)
            {
                return Err(Error::invalid("commit the messages of one coordinator at a time"));
            }
            changes.entry(bucket.clone()).or_default().then(change.clone());
        }
        let stagings =
            messages.iter().map(|message| Arc::clone(&message.destination.staging)).collect();
        Ok(Some(Commit { stagings, ..Commit::new(table, CommitKind::Compact, changes, staging) }))
    }
}

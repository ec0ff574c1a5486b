//! Follows a table as it grows, commit by commit.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use headwater_base::Result;

use super::Span;
use super::span::rolled_back;
use crate::table::{Table, Version};

/// A span for each commit after `start`, without end. It looks for new ones every `interval`.
pub fn follow(start: Table, interval: Duration) -> BoxStream<'static, Result<Span>> {
    let commits = stream::try_unfold(start, move |before| async move {
        loop {
            if let Some(after) = successor(&before).await? {
                return Ok(Some((Span { before, after: after.clone() }, after)));
            }
            before.storage().sleep(interval).await;
        }
    });
    commits.boxed()
}

async fn successor(version: &Table) -> Result<Option<Table>> {
    let (latest, id) = (version.latest().await?, version.snapshot_id());
    if latest.is_at(version) {
        return Ok(None);
    }
    if latest.snapshot_id() <= id {
        return Err(rolled_back(version));
    }
    let next = latest.version(&Version::Snapshot(id + 1)).await?;
    // Afterwards, so that a rollback in between cannot pass another commit off as the next.
    if id > 0 && !latest.version(&Version::Snapshot(id)).await?.is_at(version) {
        return Err(rolled_back(version));
    }
    next.check_readable()?;
    Ok(Some(next))
}

//! The two ends of a range of versions, and the commits between them.

use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use headwater_base::{Error, Result};
use headwater_spec::TableSchema;

use super::Checkpoint;
use super::checkpoint::version_or_empty;
use super::view::merges_alike;
use crate::storage::CONCURRENCY;
use crate::table::{Table, Version};

/// Where a range of versions starts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Start {
    Version(Version),
    Checkpoint(String),
}

/// An earlier and a later version of one branch, each in its own schema.
#[derive(Debug, Clone)]
pub struct Span {
    pub before: Table,
    pub after: Table,
}

impl Span {
    /// From `start` to the version `end`, or else to `latest`.
    pub async fn resolve(latest: &Table, start: &Start, end: Option<&Version>) -> Result<Self> {
        let before = match start {
            Start::Version(version) => version_or_empty(latest, version).await?,
            Start::Checkpoint(name) => {
                Checkpoint::require(latest, name).await?.version(latest).await?
            }
        };
        Self::starting_at(before, latest, end).await
    }

    pub async fn starting_at(before: Table, latest: &Table, end: Option<&Version>) -> Result<Self> {
        let after = match end {
            Some(version) => version_or_empty(latest, version).await?,
            // Another process may have saved a checkpoint since `latest` was loaded.
            None if before.snapshot_id() > latest.snapshot_id() => {
                present(&latest.latest().await?).await?
            }
            None => present(latest).await?,
        };
        let (from, to) = (before.snapshot_id(), after.snapshot_id());
        if from > to {
            return Err(latest.context(Error::invalid(format!(
                "the range is reversed: it starts at snapshot {from} and ends at snapshot {to}"
            ))));
        }
        after.check_continues(&before)?;
        before.check_readable()?;
        after.check_readable()?;
        Ok(Self { before, after })
    }

    /// The schema in which the changes are given.
    pub fn schema(&self) -> &Arc<TableSchema> {
        self.after.schema()
    }

    /// Whether both ends are one commit.
    pub fn is_empty(&self) -> bool {
        self.before.is_at(&self.after)
    }

    /// Whether every commit from one end to the other is still in the table's history.
    pub(super) async fn is_in_history(&self) -> Result<bool> {
        let (before, after) =
            futures::try_join!(self.before.is_expired(), self.after.is_expired())?;
        Ok(!before && !after)
    }

    /// A span for each commit after the start, up to the end. It is an error if one is gone.
    pub fn commits(&self) -> BoxStream<'static, Result<Self>> {
        let (table, end) = (self.after.clone(), self.after.clone());
        let versions = stream::iter(self.before.snapshot_id() + 1..=self.after.snapshot_id());
        let versions = versions.map(move |id| {
            let table = table.clone();
            async move { table.version(&Version::Snapshot(id)).await }
        });
        let mut previous = self.before.clone();
        let commits = versions.buffered(CONCURRENCY).map(move |after| {
            let after = after?;
            end.check_continues(&after)?;
            if after.snapshot_id() == end.snapshot_id() && !after.is_at(&end) {
                return Err(rolled_back(&end));
            }
            Ok(Self { before: std::mem::replace(&mut previous, after.clone()), after })
        });
        let start = self.before.clone();
        let checked = async move {
            // A tag outlives its snapshot, whose id may since have gone to another commit.
            let present = start.snapshots().get(start.snapshot_id()).await?;
            match present.is_some() && !start.at(present).is_at(&start) {
                true => Err(rolled_back(&start)),
                false => Ok(commits),
            }
        };
        stream::once(checked).try_flatten().boxed()
    }
}

pub(super) fn rolled_back(version: &Table) -> Error {
    version.context(Error::invalid(format!(
        "snapshot {} was undone by a rollback, and its id now stands for another commit",
        version.snapshot_id()
    )))
}

/// The latest snapshot, with the columns that were altered since. Options that merge rows
/// otherwise wait for the next commit, or their effect would be reported again with it.
async fn present(latest: &Table) -> Result<Table> {
    let Some(snapshot) = latest.snapshot() else { return Ok(latest.clone()) };
    let committed = latest.as_of(Arc::clone(snapshot)).await?;
    Ok(if merges_alike(committed.schema(), latest.schema())? { latest.clone() } else { committed })
}

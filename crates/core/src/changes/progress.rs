//! Applying a table's changes to another table exactly once.
//!
//! The write records how far it has read in the target's own snapshot, so the rows and the record
//! land together. The next write starts from that record. The checkpoint follows afterwards, and a
//! crash that leaves it behind only keeps snapshots for longer.

use headwater_base::{Error, Result};

use super::{Checkpoint, Span};
use crate::commit::{Properties, inherited_properties};
use crate::table::{Table, Version};

const PROPERTY: &str = "headwater.checkpoint.";

/// The changes that one write applies, from a checkpoint on.
#[derive(Debug, Clone)]
pub struct Progress {
    pub span: Span,
    reached: Checkpoint,
}

impl Progress {
    /// What `target`, the version that the write builds on, has yet to get from `source`.
    pub async fn resume(
        source: &Table,
        name: &str,
        end: Option<&Version>,
        target: &Table,
    ) -> Result<Self> {
        source.check_access()?;
        let saved = Checkpoint::require(source, name).await?;
        let start = recorded(source, &saved, target).await?.unwrap_or(saved);
        let span = Span::starting_at(start.version(source).await?, source, end).await?;
        Ok(Self { reached: start.moved_to(&span.after), span })
    }

    /// What the write's commit records. With no new snapshot to read there is nothing.
    pub fn properties(&self) -> Result<Properties> {
        let key = property(&self.span.after, self.reached.name());
        let value = serde_json::to_string(&self.reached).map_err(Error::internal)?;
        Ok((!self.span.is_empty()).then_some((key, value)).into_iter().collect())
    }

    /// Moves the checkpoint after the commit. The write stands even if this fails.
    pub async fn save(&self) {
        let (source, reached) = (&self.span.after, &self.reached);
        let is_behind = |saved: Checkpoint| {
            saved.shares_origin(reached) && saved.snapshot_id < reached.snapshot_id
        };
        let saved = async {
            match Checkpoint::load(source, reached.name()).await?.is_some_and(is_behind) {
                true => reached.store(source).await,
                false => Ok(()),
            }
        };
        if let Err(error) = saved.await {
            let name = reached.name();
            tracing::warn!(
                "the write is committed, but checkpoint '{name}' follows later: {error}"
            );
        }
    }
}

/// How far `target` has read by this checkpoint, under any name that `source` has had.
async fn recorded(
    source: &Table,
    saved: &Checkpoint,
    target: &Table,
) -> Result<Option<Checkpoint>> {
    let (own_key, mut records) = (property(source, saved.name()), Vec::new());
    for (key, text) in inherited_properties(target).await? {
        if !key.starts_with(PROPERTY) || !key.ends_with(saved.name()) {
            continue;
        }
        let record: Checkpoint = serde_json::from_str(&text).map_err(|cause| {
            target.context(Error::corrupt(format!("the snapshot property '{key}'"), cause))
        })?;
        if record.name() == saved.name()
            && record.shares_origin(saved)
            && (key == own_key || record.is_at_commit_of(source).await?)
        {
            records.push(record);
        }
    }
    Ok(records.into_iter().max_by_key(|record| record.snapshot_id))
}

fn property(source: &Table, name: &str) -> String {
    format!("{PROPERTY}{}.{name}", source.name())
}

//! Applying a table's changes to another table exactly once.
//!
//! The write records how far it has read in the target's own snapshot, so the rows and the record
//! land together. The next write starts from that record. The checkpoint follows afterwards, and a
//! crash that leaves it behind only keeps snapshots for longer.

use super::{Checkpoint, Span};
use crate::commit::{Properties, inherited_properties};
use crate::error::{Error, Result};
use crate::table::{Table, Version};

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
        if target
            .options()
            .get("realtime.enabled")
            .is_some_and(|on| on.trim().eq_ignore_ascii_case("true"))
        {
            return Err(target.blame(Error::unsupported(
                "a write to a realtime table makes no snapshot that could record a checkpoint: \
                 leave out 'advance', and CALL save_checkpoint afterwards",
            )));
        }
        let saved = Checkpoint::require(source, name).await?;
        let key = property(source, name);
        let recorded = inherited_properties(target).await?.remove(&key);
        let recorded = recorded.map(|text| serde_json::from_str::<Checkpoint>(&text)).transpose();
        let recorded = recorded.map_err(|cause| {
            target.blame(Error::corrupt(format!("the snapshot property '{key}'"), cause))
        })?;
        let start = recorded.filter(|recorded| recorded.shares_origin(&saved)).unwrap_or(saved);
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

fn property(source: &Table, name: &str) -> String {
    format!("headwater.checkpoint.{}.{name}", source.name())
}

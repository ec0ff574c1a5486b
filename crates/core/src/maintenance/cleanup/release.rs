//! Letting go of the snapshots of a tag, a branch or a rollback.

use std::sync::Arc;

use headwater_base::{ErrorKind, Result};
use headwater_spec::Snapshot;

use super::{History, Removal, Unfinished, files_beyond};
use crate::table::Table;

/// Runs `unpublish`, which deletes whatever kept the `released` snapshots, and then deletes the
/// files that nothing else needs. If damage hides which those are, they are left as orphans.
pub async fn release(
    table: &Table,
    released: &[Arc<Snapshot>],
    unpublish: impl Future<Output = Result<()>>,
) -> Result<usize> {
    let noted = note_files(table, released, Unfinished::Started).await?;
    unpublish.await?;
    let Some(mut removal) = noted else { return Ok(0) };
    let Some(needed) = unless_damaged(table, History::needed_files(table).await)? else {
        return Ok(0);
    };
    removal.spare(&needed);
    removal.run().await
}

/// Writes down the files that `released` use and `table`'s own snapshot does not.
async fn note_files(
    table: &Table,
    released: &[Arc<Snapshot>],
    why: Unfinished,
) -> Result<Option<Removal>> {
    let anchor = table.snapshot().map(|snapshot| snapshot.without_changelog());
    let files = files_beyond(table, anchor.as_ref(), released).await;
    let Some(files) = unless_damaged(table, files)?.filter(|files| !files.is_empty()) else {
        return Ok(None);
    };
    let mut removal = Removal::of(table, &files).await?;
    removal.note(why).await?;
    Ok(Some(removal))
}

pub fn unless_damaged<T>(table: &Table, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::Corrupt => {
            tracing::warn!("table {}: files are left as orphans: {error}", table.name());
            Ok(None)
        }
        other => other.map(Some),
    }
}

/// Leaves the files of snapshots that are about to be deleted, with a note for `purge`.
pub async fn abandon(table: &Table, released: &[Arc<Snapshot>]) -> Result<()> {
    note_files(table, released, Unfinished::Abandoned).await.map(drop)
}

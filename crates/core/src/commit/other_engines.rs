//! Refuses a commit that another engine could overwrite, or whose files it would not find.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use headwater_base::{Error, Result};
use headwater_spec::Snapshot;

use crate::storage::CONCURRENCY;
use crate::table::Table;

/// Java publishes a snapshot by a rename, which an object store does as an unconditional copy. If
/// it races us for an id, it replaces a snapshot that we have acknowledged.
///
/// Only the latest snapshot counts: if that is ours, its writer made this check of the one before.
pub fn check_quiet(latest: &Table) -> Result<()> {
    let foreign = latest.snapshot().filter(|s| !s.is_ours());
    let Some(snapshot) = foreign.filter(|_| !latest.root().can().stop_rivals) else {
        return Ok(());
    };
    let age = latest.storage().now_millis().saturating_sub(snapshot.time_millis).max(0);
    if age >= latest.options().other_engines_quiet_period()?.0 {
        return Ok(());
    }
    Err(latest.context(Error::invalid(format!(
        "another engine committed snapshot {} only {} s ago, so nothing was changed. On an object \
         store Java Paimon commits by a rename, which can overwrite a snapshot of ours and lose its \
         rows. If that engine has stopped, or never writes at the same time, run: ALTER TABLE {} \
         SET TBLPROPERTIES ('commit.other-engines.quiet-period' = '0 s')",
        snapshot.id,
        age / 1000,
        latest.name()
    ))))
}

/// Java looks for a file in the folder that its own zone spells.
pub async fn check_same_zone(latest: &Table) -> Result<()> {
    let paths = latest.paths();
    if !paths.depends_on_zone() {
        return Ok(());
    }
    let files = latest.files().await?;
    let foreign = files
        .iter()
        .find_map(|(id, bucket)| Some((id, bucket.files.iter().find(|file| !file.is_ours())?)));
    let Some((id, file)) = foreign else { return Ok(()) };
    let found = paths.find_data_file(id, file).await?;
    if found == paths.data_file(id, file)? {
        return Ok(());
    }
    Err(latest.context(Error::unsupported(format!(
        "it is read but cannot be written: under 'partition.legacy-name' = 'false' another engine \
         has named {} by a zone other than UTC, and would not find our files",
        found.parent().parent()
    ))))
}

/// The last snapshot that another engine has committed since this time, of those that are left.
pub async fn last_foreign_snapshot(
    latest: &Table,
    since_millis: i64,
) -> Result<Option<Arc<Snapshot>>> {
    let reads = stream::iter((1..=latest.snapshot_id()).rev()).map(|id| latest.snapshots().get(id));
    let mut snapshots = reads.buffered(CONCURRENCY).boxed();
    while let Some(snapshot) = snapshots.try_next().await?.flatten()
        && snapshot.time_millis >= since_millis
    {
        if !snapshot.is_ours() {
            return Ok(Some(snapshot));
        }
    }
    Ok(None)
}

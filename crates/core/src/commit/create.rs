//! The step that commits: the catalog takes the snapshot, and with it the staged files.

use std::sync::Arc;

use futures::FutureExt;
use headwater_base::{Error, ErrorKind, Result, Subject};
use headwater_spec::{Files, Snapshot};
use itertools::Itertools;
use parking_lot::Mutex;

use super::Commit;
use super::last_look::Parent;
use super::prepare::Prepared;
use crate::storage::{Creation, Location, Staging};
use crate::table::Table;

pub fn stagings<'a>(
    commit: &'a Commit,
    prepared: &'a Prepared,
) -> impl Iterator<Item = &'a Arc<Staging>> {
    commit.stagings.iter().chain([&prepared.staging])
}

/// Creates the snapshot's file. Also returns the files that each staging has given up to it.
pub async fn create(
    commit: &Commit,
    parent: &Parent,
    prepared: &Prepared,
) -> Result<(Creation, Vec<Vec<Location>>)> {
    let all = stagings(commit, prepared).cloned().collect_vec();
    // From the moment that the snapshot may exist, no failure or cancellation may delete its files.
    let kept = Mutex::new(None);
    let ready = async {
        futures::future::try_join_all(all.iter().map(|staging| staging.sync())).await?;
        parent.check_files(&all).await?;
        let stands = parent.stands(prepared.started_millis).await?;
        *kept.lock() = stands.then(|| all.iter().map(|staging| staging.keep()).collect_vec());
        Ok(stands)
    };
    let (table, snapshot) = (&parent.table, &prepared.snapshot);
    let may_be_undone = || parent.may_have_undone(snapshot).boxed();
    let (catalog, snapshots) = (table.catalog(), table.snapshots());
    let created = catalog
        .commit_snapshot(table.name(), snapshots, snapshot, ready.boxed(), &may_be_undone)
        .await;
    match (created, kept.into_inner()) {
        (Ok(creation), kept) => Ok((creation, kept.unwrap_or_default())),
        (Err(error), None) => Err(error),
        (Err(error), Some(_)) => Err(in_doubt(table, prepared, error)),
    }
}

pub fn in_doubt(table: &Table, prepared: &Prepared, error: Error) -> Error {
    let id = prepared.snapshot.id;
    let advice =
        format!("The statement may have committed as snapshot {id}: check before you run it again");
    table.context(
        error.advise(advice).with_kind(ErrorKind::CommitUnknown).about(Subject::Snapshot, id),
    )
}

/// Whether `next` was made from our snapshot, rather than from another of the same id.
pub async fn continues(parent: &Table, next: &Snapshot, ours: &Prepared) -> Result<bool> {
    let store = parent.manifests();
    let entries = store.entries(&store.list(next.base()).await?).await?;
    let theirs = Files::from_entries(entries.iter().flat_map(|entries| entries.iter()), &[]);
    let names = |files: &'_ Files| {
        let all = files.iter().flat_map(|(_, bucket)| &bucket.files);
        all.map(|file| (file.level, file.file_name.clone())).sorted().collect_vec()
    };
    if names(&theirs) != names(&ours.files) {
        return Ok(false);
    }
    if names(&ours.files) != names(&*parent.files().await?)
        || next.index_manifest == ours.snapshot.index_manifest
    {
        return Ok(true);
    }
    // We changed only index files, and so did whatever came next.
    Err(Error::conflict("the snapshot's parent expired before it could be confirmed"))
}

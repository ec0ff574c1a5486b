//! One attempt to put a snapshot on top of another.

use std::sync::Arc;

use futures::FutureExt;
use headwater_base::{Error, ErrorKind, Result, Subject};
use headwater_spec::{Changes, CommitKind, Files, Snapshot};
use itertools::Itertools;
use parking_lot::Mutex;

use super::last_look::Parent;
use super::prepare::{Prepared, prepare};
use super::{Commit, properties};
use crate::storage::{Creation, Location};
use crate::table::Table;

pub enum Published {
    /// With the table at the new snapshot.
    Landed(Table),
    /// Another writer took the id.
    Lost,
    /// The id had been used and had expired. Any expiry that met our snapshot took its new files.
    Withdrawn,
}

/// Makes a prepared snapshot the table's latest, unless another writer comes first.
pub async fn publish(parent: &Parent, prepared: Prepared) -> Result<Published> {
    let table = &parent.table;
    properties::protect(table, &prepared.snapshot).await?;
    let (creation, kept) = create(parent, &prepared).await?;
    let setback = match creation {
        Creation::Created => {
            confirm(table, &prepared).await.map(|is| (!is).then_some(Published::Withdrawn))
        }
        Creation::Refused => Ok(Some(Published::Lost)),
        Creation::Replaced => {
            Box::pin(close_off(table, &prepared)).await.map(|()| Some(Published::Lost))
        }
    };
    if let Some(setback) = setback.map_err(|error| in_doubt(table, &prepared, error))? {
        prepared.stagings.iter().zip(kept).for_each(|(staging, files)| staging.reclaim(files));
        return Ok(setback);
    }
    table.manifests().remember(&prepared.snapshot, &prepared.manifests, prepared.files);
    let snapshot = table.snapshots().remember(Arc::new(prepared.snapshot));
    let committed = table.at(Some(Arc::clone(&snapshot)));
    if let Err(error) = parent.hint_at(&committed).await {
        tracing::warn!(%error, "committed, but could not update the LATEST hint");
    }
    if let Err(error) = properties::release_earlier(table, &snapshot).await {
        let what = "the commit landed, but older snapshots cannot expire yet";
        table.warn_of_maintenance(what, &error);
    }
    Ok(Published::Landed(committed))
}

/// Whether a snapshot that we created is part of the table's history.
///
/// A writer that stalled may create an id that others have used and expired meanwhile. That
/// snapshot is withdrawn. Expiry goes upwards, so it cannot have happened while the parent is there.
async fn confirm(parent: &Table, ours: &Prepared) -> Result<bool> {
    let (snapshots, id) = (parent.snapshots(), ours.snapshot.id);
    // Nothing expires or is undone beside a table that is not there yet.
    if parent.schema_store().is_unpublished() || id > 1 && !parent.is_expired().await? {
        return Ok(true);
    }
    if snapshots.ids().await?.last() == Some(&id) {
        return Ok(true);
    }
    let continued = match snapshots.get(id + 1).await? {
        Some(next) => continues(parent, &next, ours).await?,
        None => false,
    };
    if !continued && !snapshots.get(id).await?.is_some_and(|found| found.is(&ours.snapshot)) {
        return Err(Error::conflict("the snapshot expired or was undone before it was confirmed"));
    }
    if !continued {
        snapshots.file(id).delete().await?;
    }
    Ok(continued)
}

/// The step that commits: the catalog takes the snapshot, and with it the staged files. Also
/// returns the files that each staging has given up to it.
async fn create(parent: &Parent, prepared: &Prepared) -> Result<(Creation, Vec<Vec<Location>>)> {
    let all = &prepared.stagings;
    // From the moment that the snapshot may exist, no failure or cancellation may delete its files.
    let kept = Mutex::new(None);
    let ready = async {
        futures::future::try_join_all(all.iter().map(|staging| staging.sync())).await?;
        parent.check_files(all).await?;
        let stands = parent.stands(prepared.started_millis).await?;
        *kept.lock() = stands.then(|| all.iter().map(|staging| staging.keep()).collect_vec());
        // A file gets its name at once, and the next writer need not wait for that to be synced.
        if parent.table.root().can().lock_files {
            parent.turn.lock().take();
        }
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

fn in_doubt(table: &Table, prepared: &Prepared, error: Error) -> Error {
    let id = prepared.snapshot.id;
    let advice =
        format!("The statement may have committed as snapshot {id}: check before you run it again");
    table.context(
        error.advise(advice).with_kind(ErrorKind::CommitUnknown).about(Subject::Snapshot, id),
    )
}

/// Whether `next` was made from our snapshot, rather than from another of the same id.
async fn continues(parent: &Table, next: &Snapshot, ours: &Prepared) -> Result<bool> {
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

/// Returns once nothing can be built on `ours`, over which another engine has renamed its own
/// snapshot on a local disk.
///
/// Ours was never acknowledged, and our own writers build on neither until it is clear which
/// stays. But a second writer of that engine may have read ours in the meantime, and may yet commit
/// on top of it. So the next id is taken, by an empty commit, before our files are let go.
async fn close_off(parent: &Table, ours: &Prepared) -> Result<()> {
    let (snapshots, id) = (parent.snapshots(), ours.snapshot.id);
    let rival = parent.latest().await?.at(snapshots.get(id).await?);
    let empty = Commit::new(&rival, CommitKind::Append, Changes::new());
    if rival.snapshot().is_some() {
        let prepared = prepare(&empty, &rival, &empty.changes).await?;
        properties::protect(&rival, &prepared.snapshot).await?;
        let asked_millis = rival.storage().now_millis();
        // If it is replaced too, its few files are left as orphans.
        create(&Parent::new(rival, asked_millis, None), &prepared).await?;
    }
    if let Some(next) = snapshots.get(id + 1).await?
        && !next.is_ours()
        && continues(parent, &next, ours).await?
    {
        return Err(Error::malformed(format!(
            "two writers of another engine raced each other, and snapshot {} lacks what one \
             committed as snapshot {id}. Give that engine a lock, and write those rows again",
            next.id
        )));
    }
    Ok(())
}

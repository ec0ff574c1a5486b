//! One attempt to put a snapshot on top of another.

use std::sync::Arc;

use headwater_base::{Error, ErrorKind, Result, Subject};
use headwater_spec::{
    BucketChange, Changes, CommitKind, DataFileMeta, FileKind, Files, IndexFileMeta, ManifestEntry,
    ManifestFileMeta, Snapshot,
};
use itertools::Itertools;
use parking_lot::Mutex;

use super::last_look::Parent;
use super::{Commit, inherited_properties, manifest_merge, properties, replaced};
use crate::storage::{Creation, Location, Staging};
use crate::table::Table;

/// A snapshot whose manifests are written, with the state that it stands for.
pub struct Prepared {
    staging: Arc<Staging>,
    started_millis: i64,
    pub snapshot: Snapshot,
    manifests: Vec<ManifestFileMeta>,
    files: Arc<Files>,
}

pub enum Attempt {
    /// With the table at the new snapshot.
    Landed(Table),
    /// Another writer took the id.
    Lost,
    /// The id had been used and had expired. Any expiry that met our snapshot took its new files.
    Withdrawn,
}

/// Makes a prepared snapshot the table's latest, unless another writer comes first.
pub async fn publish(commit: &Commit, parent: &Parent, prepared: Prepared) -> Result<Attempt> {
    let table = &parent.table;
    properties::protect(table, &prepared.snapshot).await?;
    let (creation, kept) = create(commit, parent, &prepared).await?;
    let setback = match creation {
        Creation::Created => {
            confirm(table, &prepared).await.map(|is| (!is).then_some(Attempt::Withdrawn))
        }
        Creation::Refused => Ok(Some(Attempt::Lost)),
        Creation::Replaced => {
            Box::pin(replaced::close_off(table, &prepared)).await.map(|()| Some(Attempt::Lost))
        }
    };
    if let Some(setback) = setback.map_err(|error| in_doubt(table, &prepared, error))? {
        stagings(commit, &prepared).zip(kept).for_each(|(staging, files)| staging.reclaim(files));
        return Ok(setback);
    }
    table.manifests().remember(&prepared.snapshot, &prepared.manifests, prepared.files);
    let snapshot = table.snapshots().remember(Arc::new(prepared.snapshot));
    let committed = table.at(Some(Arc::clone(&snapshot)));
    if let Err(error) = parent.hint_at(&committed).await {
        tracing::warn!(%error, "committed, but could not update the LATEST hint");
    }
    if let Err(error) = properties::release_earlier(table, &snapshot).await {
        table.warn_of_maintenance(
            "the commit landed, but older snapshots cannot expire yet",
            &error,
        );
    }
    Ok(Attempt::Landed(committed))
}

fn stagings<'a>(
    commit: &'a Commit,
    prepared: &'a Prepared,
) -> impl Iterator<Item = &'a Arc<Staging>> {
    commit.stagings.iter().chain([&prepared.staging])
}

/// Creates the snapshot's file. Also returns the files that each staging has given up to it.
pub(super) async fn create(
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
    let created =
        table.snapshots().create(snapshot, ready, || parent.may_have_undone(snapshot)).await;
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

/// Writes the manifests of a snapshot on top of `parent`, which nobody can see yet.
pub async fn prepare(commit: &Commit, parent: &Table, changes: &Changes) -> Result<Prepared> {
    let id = parent.snapshot_id() + 1;
    let staging = &Staging::new(parent.storage());
    let (store, schema, previous) = (parent.manifests(), parent.schema(), parent.snapshot());
    let before = parent.files().await?;
    let mut files = Files::clone(&before);
    files.apply(changes);

    let inherited = match previous {
        Some(previous) => store.manifests(previous).await?,
        None => Vec::new(),
    };
    // As in Java, a compaction of no files is one of the manifests.
    let in_full = commit.kind == CommitKind::Compact && changes.is_empty();
    let (base, mut drafts) = manifest_merge::merge(parent, staging, inherited, in_full).await?;
    let base_list = store.draft_list(id, &base)?;
    let mut draft_list = |entries: &[ManifestEntry]| {
        let (manifests, new) = store.draft_manifests(staging, schema, entries)?;
        drafts.extend(new);
        store.draft_list(id, &manifests).map(|list| (manifests, list))
    };
    // Removals come first: Java's expiry would delete an upgraded file whose ADD came before.
    let removed = changes.iter().flat_map(|(id, change)| {
        let total_buckets =
            before.get(id).map_or(change.total_buckets, |bucket| bucket.total_buckets);
        change
            .removed
            .iter()
            .map(move |file| ManifestEntry::new(FileKind::Delete, id, total_buckets, file))
    });
    let delta_entries = removed.chain(additions(changes, |change| &change.added)).collect_vec();
    let changelog_entries = additions(changes, |change| &change.changelog).collect_vec();
    let (delta, delta_list) = draft_list(&delta_entries)?;
    let changelog = (!changelog_entries.is_empty()).then(|| draft_list(&changelog_entries));
    let changelog_list = changelog.transpose()?.map(|(_, list)| list);

    let mut index_manifest = previous.and_then(|previous| previous.index_manifest.clone());
    if changes.values().any(BucketChange::changes_index) {
        let entries = files.index_entries();
        let draft =
            (!entries.is_empty()).then(|| store.draft_index(staging, entries)).transpose()?;
        index_manifest = draft.as_ref().map(|draft| draft.name.clone());
        drafts.extend(draft);
    }
    let total_before = match previous.map_or(Some(0), |previous| previous.total_record_count) {
        Some(total) => total,
        None => {
            before.iter().flat_map(|(_, bucket)| &bucket.files).map(|file| file.row_count).sum()
        }
    };
    let mut properties = inherited_properties(parent).await?;
    properties.extend(commit.properties.clone());
    let snapshot = Snapshot {
        version: Some(Snapshot::VERSION),
        id,
        schema_id: schema.id,
        base_manifest_list: base_list.name.clone(),
        base_manifest_list_size: Some(base_list.size()),
        delta_manifest_list: delta_list.name.clone(),
        delta_manifest_list_size: Some(delta_list.size()),
        changelog_manifest_list: changelog_list.as_ref().map(|list| list.name.clone()),
        changelog_manifest_list_size: changelog_list.as_ref().map(|list| list.size()),
        index_manifest,
        commit_user: format!("{}{}", Snapshot::USER_PREFIX, parent.storage().unique_id()),
        commit_identifier: i64::MAX,
        commit_kind: label(commit.kind, changes),
        // Time travel and expiry search by time, so it must not run backwards with the clock.
        time_millis: parent.storage().now_millis().max(previous.map_or(0, |p| p.time_millis)),
        total_record_count: Some(total_before + net_rows(&delta_entries)),
        delta_record_count: Some(net_rows(&delta_entries)),
        changelog_record_count: changelog_list.as_ref().map(|_| net_rows(&changelog_entries)),
        watermark: previous.and_then(|previous| previous.watermark),
        statistics: previous
            .filter(|p| p.schema_id == schema.id)
            .and_then(|p| p.statistics.clone()),
        properties: Snapshot::sealed(properties),
        next_row_id: previous.and_then(|previous| previous.next_row_id),
        other: serde_json::Map::new(),
    };
    drafts.extend([base_list, delta_list].into_iter().chain(changelog_list));
    let started_millis = parent.storage().now_millis();
    store.write(staging, drafts).await?;
    Ok(Prepared {
        staging: Arc::clone(staging),
        started_millis,
        snapshot,
        manifests: [base, delta].concat(),
        files: Arc::new(files),
    })
}

fn additions(
    changes: &Changes,
    files: fn(&BucketChange) -> &Vec<Arc<DataFileMeta>>,
) -> impl Iterator<Item = ManifestEntry> {
    changes.iter().flat_map(move |(id, change)| {
        files(change)
            .iter()
            .map(|file| ManifestEntry::new(FileKind::Add, id, change.total_buckets, file))
    })
}

fn net_rows(entries: &[ManifestEntry]) -> i64 {
    let rows = |entry: &ManifestEntry| match entry.kind {
        FileKind::Add => entry.file.row_count,
        FileKind::Delete => -entry.file.row_count,
    };
    entries.iter().map(rows).sum()
}

/// Streaming readers take an `APPEND` to have only added rows, so one that removes any is not one.
fn label(kind: CommitKind, changes: &Changes) -> CommitKind {
    let removes_rows = |change: &BucketChange| {
        !change.removed.is_empty()
            || change
                .added_index
                .iter()
                .any(|file| file.index_type == IndexFileMeta::DELETION_VECTORS)
    };
    if kind == CommitKind::Append && changes.values().any(removes_rows) {
        CommitKind::Overwrite
    } else {
        kind
    }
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

/// Whether `next` was made from our snapshot, rather than from another of the same id.
pub(super) async fn continues(parent: &Table, next: &Snapshot, ours: &Prepared) -> Result<bool> {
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

//! Writes the manifests of a snapshot that nobody can see yet.

use std::sync::Arc;

use headwater_base::Result;
use headwater_spec::{
    BucketChange, Changes, CommitKind, DataFileMeta, FileKind, Files, IndexFileMeta, ManifestEntry,
    ManifestFileMeta, Operation, Snapshot,
};
use itertools::Itertools;

use super::{Commit, inherited_properties, manifest_merge};
use crate::storage::Staging;
use crate::table::Table;

/// A snapshot whose manifests are written, with the state that it stands for.
pub struct Prepared {
    /// The commit's new files, and then the manifests.
    pub(super) stagings: Vec<Arc<Staging>>,
    pub(super) started_millis: i64,
    pub snapshot: Snapshot,
    pub(super) manifests: Vec<ManifestFileMeta>,
    pub(super) files: Arc<Files>,
}

/// Writes the manifests of a snapshot on top of `parent`, which nobody can see yet.
pub async fn prepare(commit: &Commit, parent: &Table, changes: &Changes) -> Result<Prepared> {
    let id = parent.snapshot_id() + 1;
    let staging = Staging::new(parent.storage());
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
    let (base, mut drafts) = manifest_merge::merge(parent, &staging, inherited, in_full).await?;
    let base_list = store.draft_list(id, &base)?;
    let mut draft_list = |entries: &[ManifestEntry]| {
        let (manifests, new) = store.draft_manifests(&staging, schema, entries)?;
        drafts.extend(new);
        store.draft_list(id, &manifests).map(|list| (manifests, list))
    };
    // Removals come first: Java's expiry would delete an upgraded file whose ADD came before.
    let removed = changes.iter().flat_map(|(id, change)| {
        let buckets = before.get(id).map_or(change.total_buckets, |bucket| bucket.total_buckets);
        let entry = move |file| ManifestEntry::new(FileKind::Delete, id, buckets, file);
        change.removed.iter().map(entry)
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
            (!entries.is_empty()).then(|| store.draft_index(&staging, entries)).transpose()?;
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
    let user = commit.base.user().map(Into::into);
    properties.extend(Operation { user, ..commit.operation.clone() }.into_property());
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
        commit_user: format!(
            "{}{}{}",
            Snapshot::USER_PREFIX,
            commit.purpose,
            parent.storage().unique_id()
        ),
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
    store.write(&staging, drafts).await?;
    let (manifests, files) = ([base, delta].concat(), Arc::new(files));
    let stagings = commit.stagings.iter().cloned().chain([staging]).collect();
    Ok(Prepared { stagings, started_millis, snapshot, manifests, files })
}

fn additions(
    changes: &Changes,
    files: fn(&BucketChange) -> &Vec<Arc<DataFileMeta>>,
) -> impl Iterator<Item = ManifestEntry> {
    changes.iter().flat_map(move |(id, change)| {
        let entry = |file| ManifestEntry::new(FileKind::Add, id, change.total_buckets, file);
        files(change).iter().map(entry)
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
    let has_vectors =
        |file: &Arc<IndexFileMeta>| file.index_type == IndexFileMeta::DELETION_VECTORS;
    let removes_rows = |change: &BucketChange| {
        !change.removed.is_empty() || change.added_index.iter().any(has_vectors)
    };
    match kind {
        CommitKind::Append if changes.values().any(removes_rows) => CommitKind::Overwrite,
        _ => kind,
    }
}

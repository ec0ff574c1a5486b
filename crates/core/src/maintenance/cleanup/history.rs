//! The snapshots and tags of all of a table's branches: everything that keeps files alive.

use std::sync::Arc;

use headwater_base::{Error, ErrorKind, Result};
use headwater_spec::Snapshot;
use itertools::Itertools;

use super::{UsedFiles, files_beyond};
use crate::metadata::{SnapshotStore, TagStore};
use crate::storage::read_all;
use crate::table::Table;

/// What one branch keeps.
#[derive(Debug)]
pub struct BranchHistory {
    /// `None` is the main branch.
    pub name: Option<String>,
    /// Oldest first.
    pub snapshots: Vec<Arc<Snapshot>>,
    /// Oldest first. A tag does not keep its snapshot's changelog.
    pub tags: Vec<(String, Arc<Snapshot>)>,
}

#[derive(Debug)]
pub struct History(pub Vec<BranchHistory>);

impl History {
    pub async fn load(table: &Table) -> Result<Self> {
        let mut branches = Vec::new();
        for name in table.all_branches().await? {
            branches.push(BranchHistory::load(table, name, i64::MAX).await?);
        }
        Ok(Self(branches))
    }

    /// As much of the history as can share a file with `table`'s snapshots below `end`, other
    /// than the snapshots of its own branch.
    ///
    /// Branches share files through common commits, which have the same id in both. So a later
    /// snapshot of another branch has such a file only if its first one from `end` on has it.
    pub async fn beside(table: &Table, end: i64) -> Result<Self> {
        let mut branches = Vec::new();
        for name in table.all_branches().await? {
            branches.push(match name == table.name().branch {
                true => BranchHistory::with_tags(table, name, Vec::new()).await?,
                false => BranchHistory::load(table, name, end).await?,
            });
        }
        Ok(Self(branches))
    }

    /// Every snapshot that is kept, with neighbours in time next to each other.
    pub fn snapshots(&self) -> Vec<Arc<Snapshot>> {
        self.0.iter().flat_map(BranchHistory::all).collect()
    }

    /// Every file that the table needs now.
    pub async fn needed_files(table: &Table) -> Result<UsedFiles> {
        let mut snapshots = Self::load(table).await?.snapshots();
        loop {
            let error = match files_beyond(table, None, &snapshots).await {
                Ok(files) => return Ok(files),
                Err(error) => error,
            };
            // A manifest is not missing if its snapshot has expired meanwhile.
            let now = Self::load(table).await?.snapshots();
            if snapshots.iter().all(|then| now.contains(then)) {
                return Err(name_damaged_tag(table, error).await);
            }
            snapshots = now;
        }
    }
}

impl BranchHistory {
    /// A branch's tags, and its snapshots up to the first whose id is at least `end`.
    pub async fn load(table: &Table, name: Option<String>, end: i64) -> Result<Self> {
        let store = SnapshotStore::new(table.storage(), &table.root_of_branch(name.as_deref()));
        let snapshots = loop {
            let hint = store.latest_hint().await?;
            let mut ids = store.ids().await?;
            if let Some(hint) = hint.filter(|hint| ids.last().is_none_or(|last| last < hint)) {
                let last = store.get(ids.last().copied().unwrap_or(0)).await?;
                table.check_not_lost(name.as_deref(), hint, last.as_deref()).await?;
            }
            ids.truncate(ids.partition_point(|id| *id < end) + 1);
            let found = read_snapshots(table, &store, &ids).await?;
            // If even the last has expired, its files have passed to one that was not listed.
            if found.last().map(|snapshot| &snapshot.id) == ids.last() {
                break found;
            }
        };
        // Tags are read second: one that is made of a snapshot that then expires is not missed.
        Self::with_tags(table, name, snapshots).await
    }

    async fn with_tags(
        table: &Table,
        name: Option<String>,
        snapshots: Vec<Arc<Snapshot>>,
    ) -> Result<Self> {
        let tags = TagStore::new(&table.root_of_branch(name.as_deref())).list().await?;
        let tags = tags.into_iter().map(|tag| (tag.name, tag.value.snapshot.without_changelog()));
        Ok(Self { name, snapshots, tags: tags.sorted_by_key(|(_, tagged)| tagged.id).collect() })
    }

    /// The snapshots of its tags, and then its own.
    pub fn all(&self) -> Vec<Arc<Snapshot>> {
        self.tags.iter().map(|(_, tagged)| tagged).chain(&self.snapshots).cloned().collect()
    }
}

/// Says which tag, if any, stops cleanup with this damage. One that is made just after its snapshot
/// expired has no manifests, and it stays if its maker dies before taking it back.
pub(super) async fn name_damaged_tag(table: &Table, error: Error) -> Error {
    if error.kind() != ErrorKind::Corrupt {
        return error;
    }
    let tags = table.tags().list().await.unwrap_or_default();
    for tag in tags {
        let tagged = [tag.value.snapshot.without_changelog()];
        let files = files_beyond(table, None, &tagged).await;
        if files.is_err_and(|found| found.kind() == ErrorKind::Corrupt) {
            let name = tag.name;
            return error.context(format!(
                "the tag '{name}' stops all cleanup until it is repaired, or removed by CALL delete_tag"
            ));
        }
    }
    error
}

/// Those of these snapshots that exist.
pub(super) async fn read_snapshots(
    table: &Table,
    store: &SnapshotStore,
    ids: &[i64],
) -> Result<Vec<Arc<Snapshot>>> {
    let found = read_all(ids.iter().map(|id| store.get(*id)).collect()).await?;
    let mut found = found.into_iter().flatten().collect_vec();
    // Java starts a branch with a copy of a tag, whose changelog may be long gone.
    if let Some(first) = found.first_mut()
        && let Some((list, _)) = first.changelog()
        && !table.manifests().file(list)?.exists().await?
    {
        *first = first.without_changelog();
    }
    Ok(found)
}

/// A branch other than `except` that was made from this tag, or else that has this copy of it.
pub async fn branch_from_tag(
    table: &Table,
    name: &str,
    snapshot: &Snapshot,
    except: Option<&str>,
) -> Result<Option<String>> {
    let own = table.name().branch.as_deref();
    for other in table.all_branches().await? {
        let other = other.as_deref();
        if other == own || other.is_some() && other == except {
            continue;
        }
        let copy = TagStore::new(&table.root_of_branch(other)).get(name).await?;
        if copy.is_some_and(|copy| copy.snapshot.is(snapshot)) {
            return Ok(Some(other.or(own).unwrap_or_default().to_owned()));
        }
    }
    Ok(None)
}

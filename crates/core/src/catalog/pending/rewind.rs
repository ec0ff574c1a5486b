//! The files that a rollback or a fast-forward deletes and copies. Doing it twice does no harm.

use std::sync::Arc;
use std::time::Duration;

use headwater_base::Result;
use headwater_spec::Snapshot;
use serde::{Deserialize, Serialize};

use crate::catalog::folders::branch_root;
use crate::catalog::lock::GRACE_MILLIS;
use crate::metadata::offsets::PROPERTIES_CONSUMER;
use crate::metadata::{
    Consumer, ConsumerStore, ManifestStore, SchemaStore, SnapshotStore, TagStore,
};
use crate::storage::{Location, Storage, check_name};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rewind {
    /// The branch that changes. `None` is main.
    pub branch: Option<String>,
    /// What becomes its latest snapshot.
    pub target: Arc<Snapshot>,
    /// The branch whose schemas, snapshots and tags it gets.
    pub source: Option<String>,
    /// What is deleted, newest first.
    pub snapshots: Vec<i64>,
    pub tags: Vec<String>,
    /// The manifest lists that would pass for those of a commit under way.
    pub lists: Vec<String>,
    /// The delta manifest list of each snapshot that can be the latest until this is done.
    pub known: Vec<String>,
}

impl Rewind {
    /// Other engines do not wait for it. Once one has committed, finishing would undo that too.
    pub fn still_applies(&self, latest: Option<&Snapshot>) -> bool {
        latest.is_none_or(|latest| self.known.contains(&latest.delta_manifest_list))
    }

    pub fn source_root(&self, root: &Location) -> Result<Option<Location>> {
        self.source.as_deref().map(|name| checked_root(root, Some(name))).transpose()
    }

    pub(super) async fn run(&self, storage: &Arc<Storage>, root: &Location) -> Result<()> {
        let branch = checked_root(root, self.branch.as_deref())?;
        let (store, consumers) =
            (SnapshotStore::new(storage, &branch), ConsumerStore::new(&branch));
        if !self.still_applies(store.latest().await?.as_deref()) {
            return Ok(());
        }
        if consumers.get(PROPERTIES_CONSUMER).await?.is_some() {
            // Another engine's snapshot has its properties from some earlier one of ours.
            let kept = if self.target.properties.is_some() { self.target.id } else { 1 };
            consumers.save(PROPERTIES_CONSUMER, &Consumer::new(kept)).await?;
        }
        store.clear_hints().await?;
        let source = self.source_root(root)?;
        if source.is_none() && !store.get(self.target.id).await?.is_some_and(|s| s.is(&self.target))
        {
            store.replace(&self.target).await?;
        }
        for name in &self.tags {
            TagStore::new(&branch).delete(name).await?;
        }
        for id in &self.snapshots {
            store.file(*id).delete().await?;
        }
        store.folder().sync_names().await?;
        if let Some(source) = source {
            copy_branch(storage, &source, &branch).await?;
        }
        store.reset_hints().await?;
        if !root.can().lock_files {
            for name in &self.lists {
                ManifestStore::new(storage, root).file(name)?.delete().await?;
            }
            // A commit lists snapshots and schemas at once, and must not get the one from before
            // this and the other from after the lock.
            storage.sleep(Duration::from_millis(GRACE_MILLIS as u64)).await;
        }
        Ok(())
    }
}

fn checked_root(root: &Location, branch: Option<&str>) -> Result<Location> {
    branch.map(|name| check_name("branch", name)).transpose()?;
    Ok(branch_root(root, branch))
}

async fn copy_branch(storage: &Arc<Storage>, source: &Location, target: &Location) -> Result<()> {
    let [theirs, ours] = [source, target].map(|branch| SchemaStore::new(storage, branch));
    let ids = theirs.ids().await?;
    for id in ours.ids().await?.into_iter().rev().filter(|id| Some(id) > ids.last()) {
        ours.file(id).delete().await?;
    }
    ours.folder().sync_names().await?;
    for id in ids {
        copy_if_different(&theirs.file(id), &ours.file(id)).await?;
    }
    let [theirs, ours] = [source, target].map(|branch| SnapshotStore::new(storage, branch));
    for id in theirs.ids().await? {
        let Some(snapshot) = theirs.get(id).await? else { continue };
        if !ours.get(id).await?.is_some_and(|present| present.is(&snapshot)) {
            ours.replace(&*readable(storage, target, snapshot).await?).await?;
        }
    }
    for tag in TagStore::new(source).list().await? {
        TagStore::new(target).create(&tag.name, &tag.value).await?;
    }
    Ok(())
}

/// Java starts a branch with a copy of a tag, whose changelog may be long gone.
async fn readable(
    storage: &Arc<Storage>,
    root: &Location,
    snapshot: Arc<Snapshot>,
) -> Result<Arc<Snapshot>> {
    let Some((list, _)) = snapshot.changelog() else { return Ok(snapshot) };
    let is_there = ManifestStore::new(storage, root).file(list)?.exists().await?;
    Ok(if is_there { snapshot } else { snapshot.without_changelog() })
}

async fn copy_if_different(from: &Location, to: &Location) -> Result<()> {
    let content = from.read().await?;
    match to.read_if_present().await?.is_some_and(|present| present == content) {
        true => Ok(()),
        false => to.overwrite(content).await,
    }
}

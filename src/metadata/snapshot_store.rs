//! Finding, reading and adding the snapshot files of one branch.
//!
//! Snapshots are never cached: a rollback gives their ids to other commits.

use std::sync::Arc;

use super::{Snapshot, from_json, numbered_files, to_json};
use crate::error::{Error, Result};
use crate::storage::{Location, Storage};

const PREFIX: &str = "snapshot-";
const LATEST: &str = "LATEST";
const EARLIEST: &str = "EARLIEST";

/// A branch's `snapshot` folder.
#[derive(Debug, Clone)]
pub struct SnapshotStore {
    storage: Arc<Storage>,
    folder: Location,
}

/// The id that this process last saw as the latest, which spares reading the hint.
struct LastSeen(i64);

impl SnapshotStore {
    pub fn new(storage: &Arc<Storage>, branch: &Location) -> Self {
        Self { storage: Arc::clone(storage), folder: branch.join("snapshot") }
    }

    pub fn folder(&self) -> &Location {
        &self.folder
    }

    pub fn file(&self, id: i64) -> Location {
        self.folder.join(format_args!("{PREFIX}{id}"))
    }

    /// The ids of all snapshots, ascending.
    pub async fn ids(&self) -> Result<Vec<i64>> {
        numbered_files(&self.folder, PREFIX).await
    }

    /// The snapshot with this id, unless it has expired or is yet to come.
    pub async fn get(&self, id: i64) -> Result<Option<Arc<Snapshot>>> {
        let file = self.file(id);
        let Some(bytes) = file.read_if_present().await? else { return Ok(None) };
        let snapshot: Snapshot = from_json(&file, &bytes)?;
        if snapshot.id != id {
            return Err(Error::corrupt(file, format!("it says that its id is {}", snapshot.id)));
        }
        Ok(Some(Arc::new(snapshot)))
    }

    /// The newest snapshot, or `None` if nothing was ever committed.
    pub async fn latest(&self) -> Result<Option<Arc<Snapshot>>> {
        let last_seen = self.storage.cache().get::<LastSeen>(&self.folder.to_string());
        if let Some(found) = self.latest_from(last_seen.map(|seen| seen.0)).await? {
            return Ok(Some(found));
        }
        if let Some(found) = self.latest_from(self.hint(LATEST).await?).await? {
            return Ok(Some(found));
        }
        let mut listed = None;
        // The newest one listed may expire before it is read, but then there is a newer one.
        while let Some(id) = self.ids().await?.pop().filter(|id| listed != Some(*id)) {
            if let Some(found) = self.get(id).await? {
                self.remember(id);
                return Ok(Some(found));
            }
            listed = Some(id);
        }
        listed.map_or(Ok(None), |id| Err(Error::corrupt(self.file(id), "it cannot be opened")))
    }

    /// The newest snapshot, if it is `guess` or a few commits later.
    async fn latest_from(&self, guess: Option<i64>) -> Result<Option<Arc<Snapshot>>> {
        const MAX_STEPS: i64 = 3;
        let Some(guess) = guess else { return Ok(None) };
        for id in guess..guess.saturating_add(MAX_STEPS) {
            // In this order: expiry goes upwards, so if `id` is still there, no successor expired.
            if !self.file(id + 1).exists().await? {
                return Ok(self.get(id).await?.inspect(|_| self.remember(id)));
            }
        }
        Ok(None)
    }

    /// The id of the oldest snapshot that is left.
    pub async fn earliest_id(&self) -> Result<Option<i64>> {
        match self.hint(EARLIEST).await? {
            Some(id) if self.file(id).exists().await? => Ok(Some(id)),
            _ => Ok(self.ids().await?.first().copied()),
        }
    }

    /// Creates a snapshot's file once `ready` succeeds, unless its id is taken. This is the commit.
    pub async fn create(
        &self,
        snapshot: &Snapshot,
        ready: impl Future<Output = Result<()>>,
    ) -> Result<bool> {
        self.file(snapshot.id).create_after(to_json(snapshot)?, ready).await
    }

    /// Writes a snapshot that was committed earlier or elsewhere, over any other of its id.
    pub async fn replace(&self, snapshot: &Snapshot) -> Result<()> {
        self.file(snapshot.id).overwrite(to_json(snapshot)?).await
    }

    pub async fn latest_hint(&self) -> Result<Option<i64>> {
        self.hint(LATEST).await
    }

    pub async fn clear_hints(&self) -> Result<()> {
        self.folder.join(LATEST).delete().await?;
        self.folder.join(EARLIEST).delete().await
    }

    /// Makes the hints name the oldest and the newest snapshot, if there is any.
    pub async fn reset_hints(&self) -> Result<()> {
        let ids = self.ids().await?;
        let (Some(first), Some(last)) = (ids.first(), ids.last()) else { return Ok(()) };
        self.set_earliest_hint(*first).await?;
        self.set_latest_hint(*last).await
    }

    pub async fn set_latest_hint(&self, id: i64) -> Result<()> {
        self.remember(id);
        self.folder.join(LATEST).overwrite_hint(id.to_string().into()).await
    }

    pub async fn set_earliest_hint(&self, id: i64) -> Result<()> {
        self.folder.join(EARLIEST).overwrite_hint(id.to_string().into()).await
    }

    fn remember(&self, id: i64) {
        self.storage.cache().insert(&self.folder.to_string(), Arc::new(LastSeen(id)), 0);
    }

    /// Hints are only advice, so one that makes no sense is no hint.
    async fn hint(&self, name: &str) -> Result<Option<i64>> {
        let bytes = self.folder.join(name).read_if_present().await?;
        Ok(bytes.and_then(|bytes| str::from_utf8(&bytes).ok()?.trim().parse().ok()))
    }
}

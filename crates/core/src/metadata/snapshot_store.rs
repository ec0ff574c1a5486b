//! Finding, reading and adding the snapshot files of one branch.
//!
//! A snapshot is never cached by its id alone: a rollback gives the id to another commit.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use headwater_base::{Error, Result};
use headwater_spec::{Snapshot, from_json, to_json};

use super::{highest, numbered_files};
use crate::storage::{CommitWatch, Creation, Location, Question, Storage};

const PREFIX: &str = "snapshot-";
const LATEST: &str = "LATEST";
const EARLIEST: &str = "EARLIEST";

/// A branch's `snapshot` folder.
#[derive(Debug, Clone)]
pub struct SnapshotStore {
    storage: Arc<Storage>,
    folder: Location,
}

/// What the search for the newest snapshot found.
#[derive(Debug, Default)]
pub struct Latest {
    pub snapshot: Option<Arc<Snapshot>>,
    /// The id in the `LATEST` hint, if that is beyond all snapshots.
    pub hint_beyond: Option<i64>,
}

/// The snapshot that this process last saw as the latest, which spares reading the hint.
struct LastSeen(Arc<Snapshot>);

/// The snapshot last read from an object store, and the store's tag for its file.
struct Tagged(Arc<Snapshot>, String);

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
        snapshot.check_properties().map_err(|error| error.in_file(&file))?;
        if snapshot.id != id {
            return Err(Error::corrupt(file, format!("it says that its id is {}", snapshot.id)));
        }
        Ok(Some(Arc::new(snapshot)))
    }

    /// The newest snapshot, or `None` if nothing was ever committed.
    pub async fn latest(&self) -> Result<Option<Arc<Snapshot>>> {
        Ok(self.find_latest().await?.snapshot)
    }

    pub async fn find_latest(&self) -> Result<Latest> {
        let found =
            |snapshot| Latest { snapshot: Some(self.remember(snapshot)), hint_beyond: None };
        let seen = self.storage.cache().get::<LastSeen>(&self.folder.to_string());
        if let Some(seen) = seen
            && let Some(snapshot) = self.latest_from(seen.0.id, Some(&seen.0)).await?
        {
            return Ok(found(snapshot));
        }
        let hint = self.hint(LATEST).await?;
        if let Some(hint) = hint
            && let Some(snapshot) = self.latest_from(hint, None).await?
        {
            return Ok(found(snapshot));
        }
        let mut listed = None;
        // The newest one listed may expire before it is read, but then there is a newer one.
        while let Some(id) = self.ids().await?.pop() {
            if listed.replace(id) == Some(id) {
                return Err(Error::corrupt(self.file(id), "it cannot be opened"));
            }
            if let Some(snapshot) = self.get_listed(id).await? {
                return Ok(match hint.filter(|hint| *hint > id) {
                    // If it were remembered, the next look would pass over the hint.
                    Some(hint) => Latest { snapshot: Some(snapshot), hint_beyond: Some(hint) },
                    None => found(snapshot),
                });
            }
        }
        Ok(Latest { snapshot: None, hint_beyond: hint.filter(|hint| *hint > 0) })
    }

    /// The newest snapshot, if it is `guess` or a few commits later. `seen` had that id.
    async fn latest_from(
        &self,
        guess: i64,
        seen: Option<&Snapshot>,
    ) -> Result<Option<Arc<Snapshot>>> {
        const MAX_STEPS: i64 = 3;
        if self.folder.can().list_tags {
            return self.latest_listed_from(guess).await;
        }
        for id in guess..guess.saturating_add(MAX_STEPS) {
            if self.file(id + 1).exists().await? {
                continue;
            }
            let Some(found) = self.get(id).await? else { break };
            // A stalled writer may create an id again that has expired together with its successor.
            // Expiry goes upwards, so an earlier snapshot that is still there rules that out.
            let is_vouched_for = match seen {
                Some(seen) => found.is(seen) || self.get(guess).await?.is_some_and(|s| s.is(seen)),
                None => self.file(guess.saturating_sub(1)).exists().await?,
            };
            return Ok(is_vouched_for.then_some(found));
        }
        Ok(None)
    }

    /// The newest snapshot on an object store, in one round trip if it is `guess`.
    ///
    /// Asking for two ids side by side would not do: both may expire between the two answers.
    async fn latest_listed_from(&self, mut guess: i64) -> Result<Option<Arc<Snapshot>>> {
        let (cache, name) = (self.storage.cache(), self.folder.to_string());
        let known = cache.get::<Tagged>(&name);
        loop {
            // Names sort as text, so where ids gain a digit only a whole listing shows the next.
            let gains_digit = guess.to_string().bytes().all(|digit| digit == b'9');
            let after =
                if gains_digit || guess < 10 { String::new() } else { (guess / 10).to_string() };
            let after = format!("{PREFIX}{after}");
            let is_known = known.as_ref().is_some_and(|known| known.0.id == guess);
            let early = async { if is_known { Ok(None) } else { self.get(guess).await } };
            let (listed, early) = futures::try_join!(self.folder.tags_after(&after), early)?;
            let (id, tag) = match highest(listed.unwrap_or_default(), PREFIX) {
                Some((id, tag)) if id >= guess => (id, tag),
                _ => return Ok(None),
            };
            // Ids that are longer than the listing's may be missing from it.
            let is_sure = after == PREFIX || id < 10_i64.saturating_pow(guess.ilog10() + 1) - 1;
            if !is_sure {
                guess = id;
                continue;
            }
            let snapshot = match known.filter(|k| k.0.id == id && Some(&k.1) == tag.as_ref()) {
                Some(known) => Some(Arc::clone(&known.0)),
                None if id == guess && early.is_some() => early,
                None => self.get_listed(id).await?,
            };
            if let Some((snapshot, tag)) = snapshot.clone().zip(tag) {
                cache.insert(&name, Arc::new(Tagged(snapshot, tag)), 1 << 10);
            }
            return Ok(snapshot);
        }
    }

    /// The snapshot that a listing ended with, unless it has since expired and a stalled writer
    /// may have created its id again.
    async fn get_listed(&self, id: i64) -> Result<Option<Arc<Snapshot>>> {
        let found = self.get(id).await?;
        if found.is_none() || self.file(id - 1).exists().await? {
            return Ok(found);
        }
        let last = self.ids().await?.pop();
        Ok(found.filter(|_| last <= Some(id)))
    }

    /// The id of the oldest snapshot that is left.
    pub async fn earliest_id(&self) -> Result<Option<i64>> {
        match self.hint(EARLIEST).await? {
            Some(id) if self.file(id).exists().await? => Ok(Some(id)),
            _ => Ok(self.ids().await?.first().copied()),
        }
    }

    /// Creates a snapshot's file once `ready` says yes, unless its id is taken.
    /// `may_be_undone` tells whether a rollback or a drop can have deleted that file again.
    pub async fn create(
        &self,
        snapshot: &Snapshot,
        ready: BoxFuture<'_, Result<bool>>,
        may_be_undone: &Question<'_>,
    ) -> Result<Creation> {
        CommitWatch::note();
        let id = snapshot.id;
        let may_have_gone = || {
            async move {
                let ids = self.ids().await?;
                Ok(ids.last() > Some(&id) && !ids.contains(&(id - 1)) || may_be_undone().await?)
            }
            .boxed()
        };
        self.file(id).create_after(to_json(snapshot)?, ready, &may_have_gone).await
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
        self.folder.join(EARLIEST).delete().await?;
        // Or a power cut could bring back a hint of a snapshot that is deleted next.
        self.folder.sync_names().await
    }

    /// Makes the hints name the oldest and the newest snapshot.
    pub async fn reset_hints(&self) -> Result<()> {
        let ids = self.ids().await?;
        let (Some(first), Some(last)) = (ids.first(), ids.last()) else {
            return self.clear_hints().await;
        };
        self.set_earliest_hint(*first).await?;
        self.set_latest_hint(*last).await
    }

    pub async fn set_latest_hint(&self, id: i64) -> Result<()> {
        self.folder.join(LATEST).overwrite_hint(id.to_string().into()).await
    }

    pub async fn set_earliest_hint(&self, id: i64) -> Result<()> {
        self.folder.join(EARLIEST).overwrite_hint(id.to_string().into()).await
    }

    /// Notes a snapshot that is known to be part of the history as the one to search from.
    pub fn remember(&self, latest: Arc<Snapshot>) -> Arc<Snapshot> {
        let seen = Arc::new(LastSeen(Arc::clone(&latest)));
        self.storage.cache().insert(&self.folder.to_string(), seen, size_of::<Snapshot>());
        latest
    }

    /// Hints are only advice, so one that makes no sense is no hint.
    async fn hint(&self, name: &str) -> Result<Option<i64>> {
        let bytes = self.folder.join(name).read_if_present().await?;
        Ok(bytes.and_then(|bytes| str::from_utf8(&bytes).ok()?.trim().parse().ok()))
    }
}

//! Earlier versions of a table, by snapshot, tag or time.

use std::fmt::{self, Display};
use std::sync::Arc;

use headwater_base::{Error, Result, Subject};
use headwater_spec::{DataField, Snapshot};
use itertools::Itertools;

use super::Table;
use crate::metadata::{ConsumerStore, Named, Tag, TagStore};

/// Names one snapshot of a branch.
#[derive(Debug, Clone, PartialEq, Eq, derive_more::From)]
#[non_exhaustive]
pub enum Version {
    /// The snapshot with this id.
    #[from]
    Snapshot(i64),
    /// The snapshot that this tag keeps.
    #[from(String, &str)]
    Tag(String),
    /// The last snapshot committed at or before this time, in milliseconds since the epoch.
    Timestamp(i64),
}

impl Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Snapshot(id) => write!(f, "snapshot {id}"),
            Self::Tag(name) => write!(f, "tag '{name}'"),
            Self::Timestamp(millis) => match chrono::DateTime::from_timestamp_millis(*millis) {
                Some(time) => write!(f, "{time}"),
                None => write!(f, "{millis} ms since 1970"),
            },
        }
    }
}

impl Table {
    pub fn tags(&self) -> TagStore {
        TagStore::new(self.branch_root())
    }

    pub fn consumers(&self) -> ConsumerStore {
        ConsumerStore::new(self.branch_root())
    }

    /// This table at that version's snapshot, and in that snapshot's schema.
    pub async fn version(&self, version: &Version) -> Result<Self> {
        let snapshot = match version {
            Version::Snapshot(id) => self.snapshots().get(*id).await?,
            Version::Tag(name) => Some(self.tag(name).await?.snapshot),
            Version::Timestamp(millis) => self.snapshot_as_of(*millis).await?,
        };
        if let Some(snapshot) = snapshot {
            return self.as_of(snapshot).await;
        }
        let why = self.why_missing(version).await?;
        Err(self.context(match version {
            Version::Snapshot(id) => Error::not_found(Subject::Snapshot, id, why),
            _ => Error::not_found(Subject::Snapshot, version, why),
        }))
    }

    /// This table at `snapshot`, and in that snapshot's schema.
    pub async fn as_of(&self, snapshot: Arc<Snapshot>) -> Result<Self> {
        let schema = self.schemas.get(snapshot.schema_id).await?;
        Ok(self.at(Some(snapshot)).in_schema(schema).with_options(&self.overrides))
    }

    /// The tag of this name, or an error that lists the tags.
    pub async fn tag(&self, name: &str) -> Result<Tag> {
        if let Some(tag) = self.tags().get(name).await? {
            return Ok(tag);
        }
        let known = match self.tags().list().await? {
            tags if tags.is_empty() => "it has no tags".to_owned(),
            tags => format!("the tags are {}", tags.iter().map(|tag| &tag.name).join(", ")),
        };
        let message = format!("there is no tag '{name}': {known}");
        Err(self.context(Error::not_found(Subject::Tag, name, message)))
    }

    /// The last snapshot that was committed at or before this time, unless it has expired.
    pub async fn snapshot_as_of(&self, millis: i64) -> Result<Option<Arc<Snapshot>>> {
        let snapshots = self.snapshots();
        let (Some(mut low), Some(latest)) =
            futures::try_join!(snapshots.earliest_id(), snapshots.latest())?
        else {
            return Ok(None);
        };
        let (mut high, mut found) = (latest.id, None);
        while low <= high {
            let middle = low + (high - low) / 2;
            match snapshots.get(middle).await? {
                Some(snapshot) if snapshot.time_millis > millis => high = middle - 1,
                // One that has expired meanwhile took all earlier ones with it.
                snapshot => (low, found) = (middle + 1, snapshot),
            }
        }
        Ok(found)
    }

    /// Whether a payload of files from this schema could have been built while the column had
    /// another type. A payload does not tell, and a rollback can bring one back that was dropped.
    pub async fn was_indexed_as_other_type(&self, field: &DataField, since: i64) -> Result<bool> {
        for id in since..self.schema().id {
            let differs = |old: &&DataField| old.id == field.id && old.kind() != field.kind();
            if self.schemas().get(id).await?.indexed_fields().iter().any(differs) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn why_missing(&self, version: &Version) -> Result<String> {
        let ids = self.snapshots().ids().await?;
        let (Some(&oldest), Some(&latest)) = (ids.first(), ids.last()) else {
            return Ok(format!("there is no version for {version}: nothing was committed yet"));
        };
        let mut left = format!("the oldest one left is snapshot {oldest}");
        if let Some(snapshot) = self.snapshots().get(oldest).await? {
            left += &format!(", of {}", Version::Timestamp(snapshot.time_millis));
        }
        Ok(match version {
            Version::Snapshot(id) if (1..oldest).contains(id) => {
                format!("{version} has expired: {left}")
            }
            Version::Timestamp(millis) => {
                let tags = self.tags().list().await?.into_iter();
                let older = tags.filter(|tag| tag.value.snapshot.time_millis <= *millis);
                if let Some(Named { name, .. }) = older.max_by_key(|tag| tag.value.snapshot.id) {
                    left += &format!(
                        ". The last version that is left from before then is tag => '{name}'"
                    );
                }
                format!("no snapshot is as old as {version}: {left}")
            }
            _ => format!("there is no {version}: the snapshots are {oldest} to {latest}"),
        })
    }
}

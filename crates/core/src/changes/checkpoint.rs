//! Checkpoints: how far a job has read a table's changes, kept as two Paimon consumers.
//!
//! The consumer `<name>` has the next snapshot to read, as Java means it. A difference needs the
//! snapshot before that one too, which `<name>.base` keeps from any engine's expiry.

use futures::future::BoxFuture;
use headwater_base::{Error, Result, Subject};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::metadata::{BASE_SUFFIX, Consumer};
use crate::storage::check_name;
use crate::table::{Table, Version};

const COMMIT_KEY: &str = "baseDeltaManifestList";
const ORIGIN_KEY: &str = "origin";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkpoint {
    name: String,
    /// The last snapshot that was read, or 0.
    pub snapshot_id: i64,
    /// That snapshot's delta manifest list, which tells it from another with its id.
    commit: Option<String>,
    /// Unique to the last time that the checkpoint was set by hand. Advancing keeps it.
    origin: String,
}

impl Checkpoint {
    pub async fn load(table: &Table, name: &str) -> Result<Option<Self>> {
        check(table, name)?;
        let Some(consumer) = table.consumers().get(name).await? else { return Ok(None) };
        let text = |key| consumer.other.get(key).and_then(|value| value.as_str()).map(String::from);
        let snapshot_id = consumer.next_snapshot.max(1) - 1;
        // A consumer that another engine wrote has neither key.
        let origin = text(ORIGIN_KEY).unwrap_or_else(|| format!("snapshot-{snapshot_id}"));
        Ok(Some(Self { name: name.to_owned(), snapshot_id, commit: text(COMMIT_KEY), origin }))
    }

    /// The checkpoint of this name, or an error that lists the checkpoints.
    pub async fn require(table: &Table, name: &str) -> Result<Self> {
        match Self::load(table, name).await? {
            Some(checkpoint) => Ok(checkpoint),
            None => Err(unknown(table, name).await?),
        }
    }

    /// Sets a checkpoint, new or not, to `version` or else to the table's own.
    pub fn save<'a>(
        table: &'a Table,
        name: &'a str,
        version: Option<&'a Version>,
    ) -> BoxFuture<'a, Result<Self>> {
        Box::pin(async move {
            let version = &match version {
                Some(version) => version_or_empty(table, version).await?,
                None => table.clone(),
            };
            check(version, name)?;
            let origin = version.storage().unique_id().to_string();
            let checkpoint = Self { name: name.to_owned(), snapshot_id: 0, commit: None, origin };
            let checkpoint = checkpoint.moved_to(version);
            // One that only moves on keeps its snapshot already. Any other must not meet an expiry.
            let present = Self::load(version, name).await.ok().flatten();
            match present.is_some_and(|present| present.snapshot_id <= checkpoint.snapshot_id) {
                true => checkpoint.store(version).await?,
                false => version.exclusively(|_| checkpoint.store(version)).await?,
            }
            Ok(checkpoint)
        })
    }

    /// Removes a checkpoint, which lets its snapshots expire, and returns where it stood.
    pub async fn remove(table: &Table, name: &str) -> Result<Option<i64>> {
        let (present, consumers) = (Self::load(table, name).await?, table.consumers());
        consumers.delete(name).await?;
        // A crash may have left the base alone.
        if !consumers.delete(&format!("{name}{BASE_SUFFIX}")).await? && present.is_none() {
            return Err(unknown(table, name).await?);
        }
        Ok(present.map(|checkpoint| checkpoint.snapshot_id))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The version that the checkpoint stands at.
    pub async fn version(&self, table: &Table) -> Result<Table> {
        let (name, id) = (&self.name, self.snapshot_id);
        if id == 0 {
            return Ok(table.at(None));
        }
        let cause = match table.snapshots().get(id).await? {
            Some(snapshot)
                if self.commit.as_ref().is_none_or(|c| *c == snapshot.delta_manifest_list) =>
            {
                return table.as_of(snapshot).await;
            }
            None if table.snapshots().earliest_id().await?.is_some_and(|first| id < first) => {
                "has expired"
            }
            _ => "was undone by a rollback",
        };
        Err(table.context(Error::invalid(format!(
            "checkpoint '{name}' is at snapshot {id}, which {cause}: load the table's rows again, \
             and CALL save_checkpoint"
        ))))
    }

    pub(super) fn moved_to(&self, version: &Table) -> Self {
        let commit = version.snapshot().map(|snapshot| snapshot.delta_manifest_list.clone());
        Self { snapshot_id: version.snapshot_id(), commit, ..self.clone() }
    }

    /// Whether the commit that it stands at is in this table's history.
    pub(super) async fn is_at_commit_of(&self, table: &Table) -> Result<bool> {
        let snapshot = table.snapshots().get(self.snapshot_id).await?;
        Ok(snapshot.is_some_and(|found| self.commit.as_ref() == Some(&found.delta_manifest_list)))
    }

    /// Whether neither was set by hand since the other.
    pub(super) fn shares_origin(&self, other: &Self) -> bool {
        self.origin == other.origin
    }

    /// Writes both consumers, such that a crash at any point leaves the checkpoint's snapshot kept.
    pub(super) async fn store(&self, table: &Table) -> Result<()> {
        let (consumers, base) = (table.consumers(), format!("{}{BASE_SUFFIX}", self.name));
        let keeping = |id: i64| Consumer::new(id.max(1));
        self.version(table).await?;
        if consumers.get(&base).await?.is_none_or(|base| base.next_snapshot > self.snapshot_id) {
            consumers.save(&base, &keeping(self.snapshot_id)).await?;
        }
        let mut consumer = Consumer::new(self.snapshot_id + 1);
        consumer.other.extend(self.commit.clone().map(|commit| (COMMIT_KEY.into(), commit.into())));
        consumer.other.insert(ORIGIN_KEY.into(), self.origin.clone().into());
        consumers.save_sealed(&self.name, &consumer).await?;

        // Of several savers, the last to write either file looks at both afterwards.
        loop {
            let Some(saved) = Self::load(table, &self.name).await? else {
                return consumers.delete(&base).await.map(drop);
            };
            let wanted = keeping(saved.snapshot_id);
            if consumers.get(&base).await?.as_ref() == Some(&wanted) {
                return Ok(());
            }
            consumers.save(&base, &wanted).await?;
        }
    }
}

fn check(table: &Table, name: &str) -> Result<()> {
    if name.ends_with(BASE_SUFFIX) {
        let refusal =
            format!("'{name}' cannot name a checkpoint: '{BASE_SUFFIX}' marks what one holds");
        return Err(table.context(Error::invalid(refusal)));
    }
    check_name("checkpoint", name)?;
    check_name("consumer", &format!("{name}{BASE_SUFFIX}")).map_err(|error| {
        error.context(format!("a checkpoint is also kept as '<name>{BASE_SUFFIX}'"))
    })
}

async fn unknown(table: &Table, name: &str) -> Result<Error> {
    let consumers = table.consumers().list().await?;
    let mut names = consumers.iter().map(|c| &c.name).filter(|name| !name.ends_with(BASE_SUFFIX));
    let known = match names.join(", ") {
        none if none.is_empty() => "CALL save_checkpoint makes one".to_owned(),
        names => format!("the checkpoints are {names}"),
    };
    let message = format!("there is no checkpoint '{name}': {known}");
    Ok(table.context(Error::not_found(Subject::Checkpoint, name, message)))
}

/// Snapshot 0 is the empty table.
pub async fn version_or_empty(latest: &Table, version: &Version) -> Result<Table> {
    match version {
        Version::Snapshot(0) => Ok(latest.at(None)),
        _ => latest.version(version).await,
    }
}

//! [`CommitMessage`]: what a write prepared, in this process or another.

use std::sync::Arc;

use headwater_base::{Error, Result};
use headwater_spec::{BucketChange, BucketId, Changes, CommitKind, Snapshot, from_json, sealed};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::catalog::TableName;
use crate::storage::Staging;
use crate::table::Table;

const VERSION: i32 = 1;

/// The files that some work wrote, and those that they replace.
///
/// Pass it to `Headwater::commit`. Dropping it deletes the new files.
#[derive(Debug)]
#[must_use = "nothing changes until the message is committed"]
pub struct CommitMessage {
    /// The version that the work was done on.
    pub(crate) base: Table,
    pub(crate) kind: CommitKind,
    pub(crate) changes: Changes,
    pub(crate) staging: Arc<Staging>,
}

/// A message on its way between processes.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SentMessage {
    version: i32,
    database: String,
    /// With its branch.
    table: String,
    /// The id and the time of the latest schema, which tell a table from another of its name.
    schema: (i64, i64),
    snapshot: Option<Arc<Snapshot>>,
    kind: CommitKind,
    started_millis: i64,
    changes: Vec<(BucketId, BucketChange)>,
}

impl CommitMessage {
    /// The names of the files that are replaced.
    pub fn compact_before(&self) -> impl Iterator<Item = &str> {
        self.changes.values().flat_map(|change| &change.removed).map(|file| file.file_name.as_str())
    }

    /// The names of the files that replace them.
    pub fn compact_after(&self) -> impl Iterator<Item = &str> {
        self.changes.values().flat_map(|change| &change.added).map(|file| file.file_name.as_str())
    }

    /// The message as bytes, of which `Headwater::commit_message` makes it again in any process.
    ///
    /// Its files are durable by then, and are no longer deleted with it: unless it is committed,
    /// they stay until `remove_orphan_files`.
    pub async fn into_bytes(self) -> Result<Vec<u8>> {
        let Self { base, kind, changes, staging } = self;
        staging.sync().await?;
        let sent = sealed::encode(&SentMessage {
            version: VERSION,
            database: base.name().database.clone(),
            table: base.name().reference().table().to_owned(),
            schema: schema_of(&base),
            snapshot: base.snapshot().cloned(),
            kind,
            started_millis: staging.started_millis(),
            changes: changes.into_iter().collect(),
        })?;
        staging.keep();
        Ok(sent.into())
    }
}

impl SentMessage {
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        const WHAT: &str = "the commit message";
        #[derive(Deserialize)]
        struct Header {
            version: i32,
        }
        sealed::require(bytes).map_err(|_| Error::invalid(format!("{WHAT} is not whole")))?;
        match from_json(WHAT, bytes)? {
            Header { version: VERSION } => from_json(WHAT, bytes),
            Header { version } => Err(Error::newer_format(WHAT, version)),
        }
    }

    pub fn table_name(&self) -> Result<TableName> {
        TableName::new(&self.database, &self.table)
    }

    /// The message for the latest version of its table, unless what it was prepared on is gone.
    pub async fn receive(self, latest: &Table) -> Result<CommitMessage> {
        let base = latest.at(self.snapshot);
        if schema_of(latest) != self.schema || base.is_expired().await? {
            let advice = "the version that the message was prepared on is gone: plan again";
            return Err(latest.context(Error::conflict(advice)));
        }
        let (paths, mut files) = (base.paths(), Vec::new());
        for (id, change) in &self.changes {
            let data = change.added.iter().chain(&change.changelog).map(|f| paths.data_file(id, f));
            files.extend(data.chain(change.added_index.iter().map(|f| paths.index_file(id, f))));
        }
        let files = files.into_iter().try_collect()?;
        let staging = Staging::of_others(base.storage(), files, self.started_millis);
        let changes = self.changes.into_iter().collect();
        Ok(CommitMessage { base, kind: self.kind, changes, staging })
    }
}

fn schema_of(table: &Table) -> (i64, i64) {
    (table.schemas().latest().id, table.schemas().latest().time_millis)
}

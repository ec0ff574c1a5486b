//! A change of many files that counts as done once it is written down.
//!
//! The statement puts a note in the `schema` folder, makes the change and deletes the note, all
//! under the exclusive lock. Queries that meet the note read the table as it is going to be. If the
//! statement is cut short, whoever takes the lock next finishes it.

mod drop;
mod rewind;

use std::sync::Arc;

use futures::future::BoxFuture;
use headwater_base::{Error, ErrorKind, Result};
use headwater_spec::{from_json, sealed};
use serde::{Deserialize, Serialize};

pub use self::drop::{discard_folder, sweep_discarded};
pub use self::rewind::Rewind;
use super::lock::TableLock;
use super::{TableName, catalog};
use crate::metadata::{Notices, SchemaStore};
use crate::storage::{Location, LockMode, Storage};

const VERSION: i32 = 1;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "change", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Pending {
    /// The table is being filled, and exists only once it has a schema.
    Create {
        /// Whether the folder had files already, which a failure must not take along.
        shares_folder: bool,
    },
    /// The table is gone, with these files on its external paths.
    Drop {
        external_files: Vec<String>,
    },
    /// The branch does not exist: it is being made, or deleted.
    DropBranch {
        name: String,
    },
    /// The table is being copied here. It has arrived once its old folder says that it has left.
    Arrive {
        from: Rename,
    },
    Leave {
        to: Rename,
    },
    Rewind(Box<Rewind>),
}

/// The other end of a rename on an object store.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rename {
    pub database: String,
    pub table: String,
    /// The same at both ends.
    pub id: String,
}

#[derive(Serialize, Deserialize)]
struct Note {
    version: i32,
    #[serde(flatten)]
    pending: Pending,
}

impl Pending {
    pub async fn load(root: &Location) -> Result<Option<Self>> {
        let file = file(root);
        let Some(bytes) = file.read_if_present().await? else { return Ok(None) };
        sealed::require(&bytes).map_err(|error| error.in_file(&file))?;
        match from_json(&file, &bytes)? {
            Note { version: VERSION, pending } => Ok(Some(pending)),
            Note { version, .. } => Err(Error::newer_format(file, version)),
        }
    }

    pub async fn write(&self, root: &Location) -> Result<()> {
        let note = sealed::encode(&Note { version: VERSION, pending: self.clone() })?;
        file(root).overwrite(note).await
    }

    pub async fn delete(root: &Location) -> Result<()> {
        file(root).delete().await?;
        file(root).parent().sync_names().await
    }

    /// Writes the change down, and makes it.
    pub async fn apply(&self, storage: &Arc<Storage>, root: &Location) -> Result<()> {
        self.write(root).await.map_err(Error::in_doubt)?;
        self.finish(storage, root).await.map_err(|error| {
            let outcome =
                "The statement is committed, and the next to change this table completes it";
            error.advise(outcome).with_kind(ErrorKind::CommitUnknown)
        })
    }

    /// Whether the table, or its branch `branch`, is to be taken for absent.
    pub async fn hides(&self, root: &Location, branch: Option<&str>) -> Result<bool> {
        Ok(match self {
            Self::Drop { .. } | Self::Leave { .. } => true,
            Self::DropBranch { name } => branch == Some(name),
            // The old folder forgets only after this one has.
            Self::Arrive { from } => {
                !from.has_left(root).await? && Self::load(root).await?.as_ref() == Some(self)
            }
            Self::Create { .. } | Self::Rewind(_) => false,
        })
    }

    /// Does all that is left to do, and deletes the note. The caller has the exclusive lock.
    pub fn finish<'a>(
        &'a self,
        storage: &'a Arc<Storage>,
        root: &'a Location,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            match self {
                Self::Create { shares_folder }
                    if SchemaStore::new(storage, root).ids().await?.is_empty() =>
                {
                    if !shares_folder {
                        return drop::table(storage, root, &[]).await;
                    }
                    drop::delete_snapshots(storage, root).await?;
                }
                Self::Arrive { from } if !from.has_left(root).await? => {
                    return drop::table(storage, root, &[]).await;
                }
                Self::Create { .. } | Self::Arrive { .. } => {}
                Self::Drop { external_files } => {
                    return drop::table(storage, root, external_files).await;
                }
                Self::Leave { to } => {
                    let target = to.root(root)?;
                    if matches!(Self::load(&target).await?, Some(Self::Arrive { from }) if from.id == to.id)
                    {
                        let lock = TableLock::of_folder(storage, &target)?;
                        lock.run(LockMode::Shared, |_| async { Ok(()) }).await?;
                    }
                    return drop::table(storage, root, &[]).await;
                }
                Self::DropBranch { name } => drop::branch(storage, root, name).await?,
                Self::Rewind(rewind) => rewind.run(storage, root).await?,
            }
            Self::delete(root).await
        })
    }
}

impl Rename {
    /// Its folder, in the warehouse of the table in `sibling`.
    fn root(&self, sibling: &Location) -> Result<Location> {
        catalog::table_root(
            &sibling.parent().parent(),
            &TableName::new(&self.database, &self.table)?,
        )
    }

    async fn has_left(&self, target: &Location) -> Result<bool> {
        let note = Pending::load(&self.root(target)?).await?;
        Ok(matches!(note, Some(Pending::Leave { to }) if to.id == self.id))
    }
}

fn file(root: &Location) -> Location {
    root.join("schema").join(Notices::PENDING)
}

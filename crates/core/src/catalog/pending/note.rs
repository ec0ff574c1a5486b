//! The note of a pending change, and what it means to a reader.

use std::sync::Arc;

use headwater_base::{Error, Result};
use headwater_spec::{TableSchema, from_json, sealed};
use serde::{Deserialize, Serialize};

use super::Rewind;
use crate::catalog::{TableName, folders};
use crate::metadata::Notices;
use crate::storage::Location;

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
    /// This is the branch's latest schema as soon as a snapshot names it.
    Redefine {
        branch: Option<String>,
        schema: Arc<TableSchema>,
    },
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

    /// Whether the table, or its branch `branch`, is to be taken for absent.
    pub async fn hides(&self, root: &Location, branch: Option<&str>) -> Result<bool> {
        Ok(match self {
            Self::Drop { .. } | Self::Leave { .. } => true,
            Self::DropBranch { name } => branch == Some(name),
            // The old folder forgets only after this one has.
            Self::Arrive { from } => {
                !from.has_left(root).await? && Self::load(root).await?.as_ref() == Some(self)
            }
            Self::Create { .. } | Self::Rewind(_) | Self::Redefine { .. } => false,
        })
    }
}

impl Rename {
    /// Its folder, in the warehouse of the table in `sibling`.
    pub(super) fn root(&self, sibling: &Location) -> Result<Location> {
        let name = TableName::new(&self.database, &self.table)?;
        folders::table_root(&sibling.parent().parent(), &name)
    }

    pub(super) async fn has_left(&self, target: &Location) -> Result<bool> {
        let note = Pending::load(&self.root(target)?).await?;
        Ok(matches!(note, Some(Pending::Leave { to }) if to.id == self.id))
    }
}

fn file(root: &Location) -> Location {
    root.join("schema").join(Notices::PENDING)
}

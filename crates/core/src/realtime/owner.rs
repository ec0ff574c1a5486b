//! The file in a table that says which realtime store is the table's.
//!
//! The store is found by an id that is kept in the table, so it follows the table through a rename
//! or a move, and a new table of the same name never inherits it.

use std::sync::Arc;

use bytes::Bytes;
use headwater_base::{Error, Result};
use headwater_spec::{TableSchema, from_json, sealed};
use serde::{Deserialize, Serialize};

use crate::catalog::REALTIME_OWNER;
use crate::metadata::offsets::BucketOffsets;
use crate::storage::{Location, Storage, check_name};
use crate::table::Table;

const VERSION: i32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Owner {
    version: i32,
    /// The name of the table's folder within the realtime folder. Whoever has that owns the table.
    pub id: String,
    /// The realtime folder as it was then called.
    pub folder: String,
    /// Whether that is another than the one in the table's warehouse, whatever its name.
    #[serde(default)]
    pub is_outside: bool,
    /// Counts the stores that the table has had in that folder. Only the last has rows.
    pub epoch: u64,
    /// The store has no rows below this offset, whatever the snapshots say.
    pub first_offset: i64,
    /// The schema of the store's rows.
    pub schema: Arc<TableSchema>,
}

impl Owner {
    pub fn new(table: &Table, folder: String, is_outside: bool, first_offset: i64) -> Self {
        let (id, schema) = (table.storage().unique_id().to_string(), Arc::clone(table.schema()));
        Self { version: VERSION, id, folder, is_outside, epoch: 0, first_offset, schema }
    }

    /// The owner of the next store in the same folder.
    pub fn successor(&self, table: &Table, first_offset: i64) -> Self {
        let schema = Arc::clone(table.schema());
        Self { epoch: self.epoch + 1, first_offset, schema, ..self.clone() }
    }

    pub async fn load(table: &Table) -> Result<Option<Self>> {
        if table.name().branch.is_some() {
            return Ok(None);
        }
        Self::load_at(table.storage(), table.root()).await
    }

    /// The owner of the table in this folder.
    pub async fn load_at(storage: &Storage, root: &Location) -> Result<Option<Self>> {
        let file = file(root);
        let Some(bytes) = file.read_if_present().await? else { return Ok(None) };
        let (cache, name) = (storage.cache(), file.to_string());
        if let Some(known) = cache.get::<(Bytes, Self)>(&name).filter(|known| known.0 == bytes) {
            return Ok(Some(known.1.clone()));
        }
        sealed::check(&bytes).map_err(|error| Error::corrupt(&file, error))?;
        let owner: Self = from_json(&file, &bytes)?;
        if owner.version != VERSION {
            return Err(Error::newer_format(file, owner.version));
        }
        check_name("folder", &owner.id).map_err(|error| Error::corrupt(file, error))?;
        let weight = 4 * bytes.len();
        cache.insert(&name, Arc::new((bytes, owner.clone())), weight);
        Ok(Some(owner))
    }

    /// Returns whether it became the owner, rather than finding another.
    pub async fn create(&self, table: &Table) -> Result<bool> {
        file(table.root()).create(sealed::encode(self)?).await
    }

    pub async fn replace(&self, table: &Table) -> Result<()> {
        file(table.root()).overwrite(sealed::encode(self)?).await
    }
}

fn file(root: &Location) -> Location {
    BucketOffsets::folder(root).join(REALTIME_OWNER)
}

//! Consumers: how far each reader of a table's changes has come. Expiry waits for them.

use headwater_base::Result;
use headwater_spec::{sealed, to_json};
use serde::{Deserialize, Serialize};

use super::named_files::{Named, NamedFiles};
use crate::storage::Location;

/// The content of a `consumer-<name>` file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Consumer {
    /// This snapshot and all later ones are kept.
    pub next_snapshot: i64,
    /// Further keys, which Java ignores.
    #[serde(flatten)]
    pub other: serde_json::Map<String, serde_json::Value>,
}

impl Consumer {
    pub fn new(next_snapshot: i64) -> Self {
        Self { next_snapshot, other: serde_json::Map::new() }
    }
}

/// A branch's `consumer` folder.
#[derive(Debug, Clone)]
pub struct ConsumerStore(NamedFiles);

impl ConsumerStore {
    pub fn new(branch: &Location) -> Self {
        Self(NamedFiles::new(branch, "consumer"))
    }

    pub async fn get(&self, name: &str) -> Result<Option<Consumer>> {
        self.0.get(name).await
    }

    /// All consumers, by name.
    pub async fn list(&self) -> Result<Vec<Named<Consumer>>> {
        self.0.list().await
    }

    /// Adds or replaces a consumer, durably and in one step.
    pub async fn save(&self, name: &str, consumer: &Consumer) -> Result<()> {
        self.0.file(name)?.overwrite(to_json(consumer)?).await
    }

    /// The same with a checksum, for one whose further keys are ours.
    pub async fn save_sealed(&self, name: &str, consumer: &Consumer) -> Result<()> {
        self.0.file(name)?.overwrite(sealed::encode(consumer)?).await
    }

    /// Says whether there was one to delete.
    pub async fn delete(&self, name: &str) -> Result<bool> {
        self.0.delete(name).await
    }
}

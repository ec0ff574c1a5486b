//! Consumers: how far each reader of a table's changes has come. Expiry waits for them.

use headwater_base::Result;
use headwater_spec::{sealed, to_json};
use serde::{Deserialize, Serialize};

use super::named_files::{Content, NamedFiles};

/// What follows a checkpoint's name in that of its second consumer, which keeps its snapshot.
pub const BASE_SUFFIX: &str = ".base";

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

impl Content for Consumer {
    const KIND: &str = "consumer";
}

/// A branch's `consumer` folder.
pub type ConsumerStore = NamedFiles<Consumer>;

impl ConsumerStore {
    /// Adds or replaces a consumer, durably and in one step.
    pub async fn save(&self, name: &str, consumer: &Consumer) -> Result<()> {
        self.file(name)?.overwrite(to_json(consumer)?).await
    }

    /// The same with a checksum, for one whose further keys are ours.
    pub async fn save_sealed(&self, name: &str, consumer: &Consumer) -> Result<()> {
        self.file(name)?.overwrite(sealed::encode(consumer)?).await
    }
}

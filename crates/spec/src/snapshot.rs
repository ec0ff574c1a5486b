//! A snapshot: the state of a table after one commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use headwater_base::Result;
use itertools::chain;
use serde::{Deserialize, Serialize};

use crate::checks::well_formed;

/// Not among the keys that a commit carries forward.
const CHECKSUM: &str = "checksum.headwater";

/// What a commit did. Java reads no other kinds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum CommitKind {
    /// Added files.
    Append,
    /// Replaced files with others that hold the same rows.
    Compact,
    /// Removed files or rows, and perhaps added others.
    Overwrite,
    /// Recorded statistics.
    Analyze,
}

impl CommitKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Append => "APPEND",
            Self::Compact => "COMPACT",
            Self::Overwrite => "OVERWRITE",
            Self::Analyze => "ANALYZE",
        }
    }

    pub fn changes_rows(self) -> bool {
        matches!(self, Self::Append | Self::Overwrite)
    }
}

/// The content of a `snapshot-<id>` file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    pub version: Option<i32>,
    pub id: i64,
    pub schema_id: i64,
    /// The manifests of all earlier commits.
    pub base_manifest_list: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_manifest_list_size: Option<u64>,
    /// The manifests of this commit. The name is unique, even after a rollback reuses the id.
    pub delta_manifest_list: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delta_manifest_list_size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changelog_manifest_list: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changelog_manifest_list_size: Option<u64>,
    /// Every live index file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index_manifest: Option<String>,
    pub commit_user: String,
    pub commit_identifier: i64,
    pub commit_kind: CommitKind,
    pub time_millis: i64,
    /// Physical rows in the live files, which is not a `COUNT(*)`.
    pub total_record_count: Option<i64>,
    pub delta_record_count: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changelog_record_count: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watermark: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub statistics: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub properties: Option<BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_row_id: Option<i64>,
    /// Keys that we do not use, kept so that a copy of the snapshot is whole.
    #[serde(flatten)]
    pub other: serde_json::Map<String, serde_json::Value>,
}

/// A manifest list's name, and its size if the snapshot records one.
pub type ListRef<'a> = (&'a str, Option<u64>);

impl Snapshot {
    pub const VERSION: i32 = 3;
    /// What `commitUser` starts with, which tells our commits from other engines'.
    pub const USER_PREFIX: &str = "headwater-";

    pub fn base(&self) -> ListRef<'_> {
        (&self.base_manifest_list, self.base_manifest_list_size)
    }

    pub fn delta(&self) -> ListRef<'_> {
        (&self.delta_manifest_list, self.delta_manifest_list_size)
    }

    pub fn changelog(&self) -> Option<ListRef<'_>> {
        Some((self.changelog_manifest_list.as_ref()?, self.changelog_manifest_list_size))
    }

    /// The same rows, without the changelog that expires with the snapshot even if it is tagged.
    pub fn without_changelog(&self) -> Arc<Self> {
        Arc::new(Self {
            changelog_manifest_list: None,
            changelog_manifest_list_size: None,
            changelog_record_count: None,
            ..self.clone()
        })
    }

    /// These properties with their checksum. They say where sources and the realtime log resume,
    /// so a changed digit would lose rows.
    pub fn sealed(mut properties: BTreeMap<String, String>) -> Option<BTreeMap<String, String>> {
        let checksum = checksum_of(&properties);
        (!properties.is_empty()).then(|| {
            properties.insert(CHECKSUM.to_owned(), checksum);
            properties
        })
    }

    pub fn check_properties(&self) -> Result<()> {
        let Some(properties) = self.properties.as_ref().filter(|_| self.is_ours()) else {
            return Ok(());
        };
        let is_intact = properties.get(CHECKSUM).is_none_or(|sum| *sum == checksum_of(properties));
        well_formed(is_intact, "its properties fail their checksum")
    }

    /// The names of its manifest lists.
    pub fn lists(&self) -> impl Iterator<Item = &String> {
        chain([&self.base_manifest_list, &self.delta_manifest_list], &self.changelog_manifest_list)
    }

    /// Whether `headwater` committed it.
    pub fn is_ours(&self) -> bool {
        self.commit_user.starts_with(Self::USER_PREFIX)
    }

    /// Whether both stand for one commit. Ids alone do not tell, since a rollback reuses them.
    pub fn is(&self, other: &Self) -> bool {
        self.id == other.id && self.delta_manifest_list == other.delta_manifest_list
    }
}

fn checksum_of(properties: &BTreeMap<String, String>) -> String {
    let mut hasher = crc32fast::Hasher::new();
    for (key, value) in properties.iter().filter(|(key, _)| *key != CHECKSUM) {
        [key, "=", value, "\n"].iter().for_each(|text| hasher.update(text.as_bytes()));
    }
    format!("{:08x}", hasher.finalize())
}

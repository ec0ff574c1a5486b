//! The offsets that snapshots record: the realtime store's, and those of outside sources.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::OptionFuture;
use headwater_base::{Error, Result};
use headwater_spec::from_json;
use serde::{Deserialize, Serialize};

use crate::storage::Location;

/// The snapshot property with the offset below which the realtime store's rows are committed.
pub const FLUSHED_OFFSET: &str = "headwater.realtime.offset";
/// The snapshot property with the path of a [`BucketOffsets`] file.
pub const BUCKET_OFFSETS: &str = "realtime.offsets";
/// The consumer that keeps any engine from expiring our last commit, and its properties with it.
pub const PROPERTIES_CONSUMER: &str = "headwater.offsets";
const SOURCE_PREFIX: &str = "headwater.source.";
const VERSION: i32 = 1;

type Properties = BTreeMap<String, String>;

/// The last offset that was applied from each source, under `<source>` or `<source>/<key>`.
pub type SourceOffsets = BTreeMap<String, i64>;

pub fn flushed_offset(properties: &Properties) -> Result<i64> {
    properties.get(FLUSHED_OFFSET).map_or(Ok(0), |value| parse(FLUSHED_OFFSET, value))
}

pub fn source_offsets(properties: &Properties) -> Result<SourceOffsets> {
    let of_source = |(key, value): (&String, &String)| {
        let name = key.strip_prefix(SOURCE_PREFIX)?;
        Some(parse(key, value).map(|offset| (name.to_owned(), offset)))
    };
    properties.iter().filter_map(of_source).collect()
}

pub fn source_properties(offsets: &SourceOffsets) -> Properties {
    offsets.iter().map(|(name, n)| (format!("{SOURCE_PREFIX}{name}"), n.to_string())).collect()
}

/// The name of one of a source's offsets.
pub fn offset_name(source: &str, key: Option<&str>) -> String {
    key.map_or(source.to_owned(), |key| format!("{source}/{key}"))
}

/// The source and the key of an [`offset_name`].
pub fn split_offset_name(name: &str) -> (&str, Option<&str>) {
    name.split_once('/').map_or((name, None), |(source, key)| (source, Some(key)))
}

fn parse(key: &str, value: &str) -> Result<i64> {
    let damaged = |_| Error::corrupt("the latest snapshot", format!("'{key}' is '{value}'"));
    value.parse().map_err(damaged)
}

/// The content of a `metadata/<uuid>.offsets` file, as paimon-cpp defines it.
#[derive(Debug, Serialize, Deserialize)]
pub struct BucketOffsets {
    version: i32,
    offsets: Vec<BucketOffset>,
}

#[derive(Debug, Serialize, Deserialize)]
struct BucketOffset {
    partition: BTreeMap<String, String>,
    bucket: i32,
    /// The end of the last flush that wrote to the bucket.
    offset: i64,
}

impl BucketOffsets {
    pub fn folder(branch: &Location) -> Location {
        branch.join("metadata")
    }

    /// The file that the properties name. It is found by its name, so a table can be moved.
    pub fn file(branch: &Location, properties: &Properties) -> Result<Option<Location>> {
        let name = properties.get(BUCKET_OFFSETS).and_then(|path| path.rsplit('/').next());
        name.map(|name| super::paths::file_in(&Self::folder(branch), name)).transpose()
    }

    /// Only other engines depend on the file, so one that is gone does not hold up a flush.
    pub async fn load(file: Option<&Location>) -> Result<Self> {
        let bytes = OptionFuture::from(file.map(Location::read_if_present)).await.transpose()?;
        let Some((file, bytes)) = file.zip(bytes.flatten()) else {
            return Ok(Self { version: VERSION, offsets: Vec::new() });
        };
        match from_json::<Self>(file, &bytes)? {
            known if known.version == VERSION => Ok(known),
            Self { version, .. } => Err(Error::newer_format(file, version)),
        }
    }

    /// Forgets all other partitions than these, and says whether there were any.
    pub fn keep_only(&mut self, partitions: Vec<Vec<(String, String)>>) -> bool {
        let kept: BTreeSet<BTreeMap<_, _>> =
            partitions.into_iter().map(BTreeMap::from_iter).collect();
        let is_dropped =
            |old: &mut BucketOffset| !old.partition.is_empty() && !kept.contains(&old.partition);
        self.offsets.extract_if(.., is_dropped).count() > 0
    }

    /// Moves these buckets, each a partition's columns and values and a number, to `offset`.
    pub fn advance(&mut self, buckets: Vec<(Vec<(String, String)>, i32)>, offset: i64) {
        let known = self.offsets.drain(..).map(|old| ((old.partition, old.bucket), old.offset));
        let written = buckets.into_iter().map(|(p, b)| ((p.into_iter().collect(), b), offset));
        let all: BTreeMap<_, _> = known.chain(written).collect();
        let entry = |((partition, bucket), offset)| BucketOffset { partition, bucket, offset };
        self.offsets = all.into_iter().map(entry).collect();
    }
}

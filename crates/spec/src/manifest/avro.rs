//! The Avro schemas of manifests, as Java writes them. `container.rs` frames their files.

use std::sync::LazyLock;

use headwater_base::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_avro_fast::Schema;

use super::container;
use super::entries::{IndexRecord, ManifestEntry, ManifestFileMeta};
use super::record::AvroType;

pub type LazySchema = LazyLock<Result<Schema>>;

pub static MANIFEST_LIST: LazySchema = LazyLock::new(root::<ManifestFileMeta>);
pub static MANIFEST: LazySchema = LazyLock::new(root::<ManifestEntry>);
pub static INDEX_MANIFEST: LazySchema = LazyLock::new(root::<IndexRecord>);

fn root<T: AvroType>() -> Result<Schema> {
    let mut schema = T::schema("record");
    schema["namespace"] = "org.apache.paimon.avro.generated".into();
    schema.to_string().parse().map_err(Error::internal)
}

pub fn encode<T: Serialize>(schema: &LazySchema, records: &[T]) -> Result<Vec<u8>> {
    container::encode(schema.as_ref().map_err(Error::clone)?, records, None)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<Vec<T>> {
    decode_blocks(bytes, |_| true)
}

pub fn decode_blocks<T: DeserializeOwned>(
    bytes: &[u8],
    wanted: impl Fn(usize) -> bool,
) -> Result<Vec<T>> {
    let ours = [&MANIFEST_LIST, &MANIFEST, &INDEX_MANIFEST].map(|schema| schema.as_ref());
    container::decode(bytes, &ours.into_iter().flatten().collect::<Vec<_>>(), wanted)
}

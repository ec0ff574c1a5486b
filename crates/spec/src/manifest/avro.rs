//! The Avro schemas of manifests, as Java writes them. `container.rs` frames their files.

use std::sync::LazyLock;

use headwater_base::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_avro_fast::Schema;
use serde_json::{Value, json};

use super::container;

pub type LazySchema = LazyLock<Result<Schema>>;

pub static MANIFEST_LIST: LazySchema = LazyLock::new(|| {
    root(vec![
        field("_VERSION", "int"),
        field("_FILE_NAME", "string"),
        field("_FILE_SIZE", "long"),
        field("_NUM_ADDED_FILES", "long"),
        field("_NUM_DELETED_FILES", "long"),
        field("_PARTITION_STATS", stats("record__PARTITION_STATS")),
        field("_SCHEMA_ID", "long"),
        optional("_MIN_BUCKET", "int"),
        optional("_MAX_BUCKET", "int"),
        optional("_MIN_LEVEL", "int"),
        optional("_MAX_LEVEL", "int"),
        optional("_MIN_ROW_ID", "long"),
        optional("_MAX_ROW_ID", "long"),
    ])
});

pub static MANIFEST: LazySchema = LazyLock::new(|| {
    let file = vec![
        field("_FILE_NAME", "string"),
        field("_FILE_SIZE", "long"),
        field("_ROW_COUNT", "long"),
        field("_MIN_KEY", "bytes"),
        field("_MAX_KEY", "bytes"),
        field("_KEY_STATS", stats("record__FILE__KEY_STATS")),
        field("_VALUE_STATS", stats("record__FILE__VALUE_STATS")),
        field("_MIN_SEQUENCE_NUMBER", "long"),
        field("_MAX_SEQUENCE_NUMBER", "long"),
        field("_SCHEMA_ID", "long"),
        field("_LEVEL", "int"),
        field("_EXTRA_FILES", array("string")),
        optional("_CREATION_TIME", json!({"type": "long", "logicalType": "timestamp-millis"})),
        optional("_DELETE_ROW_COUNT", "long"),
        optional("_EMBEDDED_FILE_INDEX", "bytes"),
        optional("_FILE_SOURCE", "int"),
        optional("_VALUE_STATS_COLS", array("string")),
        optional("_EXTERNAL_PATH", "string"),
        optional("_FIRST_ROW_ID", "long"),
        optional("_WRITE_COLS", array("string")),
    ];
    root(vec![
        field("_VERSION", "int"),
        field("_KIND", "int"),
        field("_PARTITION", "bytes"),
        field("_BUCKET", "int"),
        field("_TOTAL_BUCKETS", "int"),
        field("_FILE", record("record__FILE", file)),
    ])
});

pub static INDEX_MANIFEST: LazySchema = LazyLock::new(|| {
    let range = vec![
        field("f0", "string"),
        field("f1", "int"),
        field("f2", "int"),
        optional("_CARDINALITY", "long"),
    ];
    let global = vec![
        field("_ROW_RANGE_START", "long"),
        field("_ROW_RANGE_END", "long"),
        field("_INDEX_FIELD_ID", "int"),
        optional("_EXTRA_FIELD_IDS", array("int")),
        optional("_INDEX_META", "bytes"),
        optional("_SOURCE_META", "bytes"),
    ];
    let range = record("record__DELETIONS_VECTORS_RANGES", range);
    root(vec![
        field("_VERSION", "int"),
        field("_KIND", "int"),
        field("_PARTITION", "bytes"),
        field("_BUCKET", "int"),
        field("_INDEX_TYPE", "string"),
        field("_FILE_NAME", "string"),
        field("_FILE_SIZE", "long"),
        field("_ROW_COUNT", "long"),
        optional("_DELETIONS_VECTORS_RANGES", array(json!(["null", range]))),
        optional("_EXTERNAL_PATH", "string"),
        optional("_GLOBAL_INDEX", record("record__GLOBAL_INDEX", global)),
    ])
});

fn root(fields: Vec<Value>) -> Result<Schema> {
    let mut schema = record("record", fields);
    schema["namespace"] = json!("org.apache.paimon.avro.generated");
    schema.to_string().parse().map_err(Error::internal)
}

fn record(name: &str, fields: Vec<Value>) -> Value {
    json!({"type": "record", "name": name, "fields": fields})
}

fn stats(name: &str) -> Value {
    let null_counts = optional("_NULL_COUNTS", array(json!(["null", "long"])));
    record(name, vec![field("_MIN_VALUES", "bytes"), field("_MAX_VALUES", "bytes"), null_counts])
}

fn array(items: impl Serialize) -> Value {
    json!({"type": "array", "items": items})
}

fn field(name: &str, of: impl Serialize) -> Value {
    json!({"name": name, "type": of})
}

/// Java assumes that null is the first branch of a union.
fn optional(name: &str, of: impl Serialize) -> Value {
    json!({"name": name, "type": ["null", of], "default": null})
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

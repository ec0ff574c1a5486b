//! Any bytes, as manifests, schemas, snapshots and the values of options.

use std::sync::{Arc, LazyLock};

use headwater_noise::variants;
use serde::Serialize;
use serde_avro_fast::object_container_file_encoding::{
    Compression, CompressionLevel, WriterBuilder,
};
use serde_avro_fast::ser::SerializerConfig;
use serde_json::{from_slice, from_value, json};

use crate::manifest::{IndexRecord, avro};
use crate::options::{Access, Instant, OptionValue, TimeFormat};
use crate::{
    Files, IndexManifestEntry, ManifestEntry, ManifestFileMeta, Options, PartitionNames, Snapshot,
    TableSchema,
};

const MARKER: [u8; 16] = [9; 16];
const SCHEMA: &str = r#"{"version":3,"id":0,"fields":[{"id":0,"name":"p","type":"TIMESTAMP(3)"},
{"id":1,"name":"k","type":"DECIMAL(20, 2) NOT NULL"},{"id":2,"name":"m","type":{"type":"MAP",
"key":"CHAR(2)","value":{"type":"ROW","fields":[{"id":3,"name":"t","type":"TIME(0)"}]}}}],
"highestFieldId":3,"partitionKeys":["p"],"primaryKeys":["p","k"],"options":{"bucket":"2"}}"#;
const SNAPSHOT: &str = r#"{"id":4,"schemaId":0,"baseManifestList":"b","deltaManifestList":"d",
"commitUser":"u","commitIdentifier":1,"commitKind":"APPEND","timeMillis":5,"properties":{"a":"b"}}"#;

fn entry() -> ManifestEntry {
    let row = [&[0, 0, 0, 1], &[0; 8][..], &[5; 8]].concat();
    let stats = json!({"_MIN_VALUES": row, "_MAX_VALUES": row, "_NULL_COUNTS": [0]});
    let file = json!({
        "_FILE_NAME": "data-0.parquet", "_FILE_SIZE": 9, "_ROW_COUNT": 2, "_MIN_KEY": row,
        "_MAX_KEY": row, "_KEY_STATS": stats, "_VALUE_STATS": stats, "_MIN_SEQUENCE_NUMBER": 0,
        "_MAX_SEQUENCE_NUMBER": 1, "_SCHEMA_ID": 0, "_LEVEL": 5, "_EXTRA_FILES": ["x"],
        "_CREATION_TIME": 7, "_FILE_SOURCE": 1,
    });
    let entry = json!({
        "_VERSION": 2, "_KIND": 0, "_PARTITION": row, "_BUCKET": 0, "_TOTAL_BUCKETS": 2, "_FILE": file,
    });
    from_value(entry).unwrap()
}

/// As another engine writes it, with no checksum to stop an edit short of the records.
fn foreign(schema: &avro::LazySchema, record: impl Serialize, codec: Compression) -> Vec<u8> {
    let mut config = SerializerConfig::new(schema.as_ref().unwrap());
    let writer = WriterBuilder::new(&mut config).compression(codec).sync_marker(MARKER);
    let mut writer = writer.build(Vec::new()).unwrap();
    writer.serialize_all([&record, &record]).unwrap();
    writer.into_inner().unwrap()
}

/// A manifest in each codec, and an index manifest.
static MANIFESTS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let index: IndexRecord = from_value(json!({
        "_VERSION": 1, "_KIND": 0, "_PARTITION": [], "_BUCKET": 0, "_FILE_NAME": "index-0",
        "_INDEX_TYPE": "DELETION_VECTORS", "_FILE_SIZE": 9, "_ROW_COUNT": 1,
        "_DELETIONS_VECTORS_RANGES": [{"f0": "data-0.parquet", "f1": 1, "f2": 4}],
    }))
    .unwrap();
    let level = CompressionLevel::new(1);
    let (deflate, zstd) = (Compression::Deflate { level }, Compression::Zstandard { level });
    let codecs = [Compression::Null, Compression::Snappy, deflate, zstd];
    let manifests = codecs.into_iter().map(|codec| foreign(&avro::MANIFEST, entry(), codec));
    manifests.chain([foreign(&avro::INDEX_MANIFEST, index, Compression::Null)]).collect()
});

fn use_entry(schema: &TableSchema, entry: &ManifestEntry) {
    schema.fields.iter().for_each(|field| drop(entry.file.column_stats(schema, field)));
    let names = schema.partition_fields().and_then(|f| PartitionNames::new(f, &schema.options));
    drop((entry.file.created_millis(), names.and_then(|names| names.path(&entry.partition))));
}

pub fn manifest(input: &[u8]) {
    let Some((choice, input)) = input.split_first() else { return };
    let schema: TableSchema = from_slice(SCHEMA.as_bytes()).unwrap();
    let sample = &MANIFESTS[usize::from(*choice) % MANIFESTS.len()];
    // The header is most of the sample, so most inputs leave it whole.
    let marker = sample.windows(MARKER.len()).position(|bytes| bytes == MARKER).unwrap();
    let (kept, rest) = sample.split_at(if *choice < 200 { marker + MARKER.len() } else { 0 });
    for file in variants(rest, input).map(|rest| [kept, &rest].concat()) {
        let entries: Vec<ManifestEntry> = avro::decode(&file).unwrap_or_default();
        entries.iter().for_each(|entry| use_entry(&schema, entry));
        let index: Vec<IndexRecord> = avro::decode(&file).unwrap_or_default();
        let index: Vec<_> = index.into_iter().map(IndexManifestEntry::from).collect();
        for (_, bucket) in Files::from_entries(&entries, &index).iter() {
            drop((bucket.deletion_vectors(), bucket.index_sources()));
            bucket.next_sequence_number();
        }
        drop(avro::decode::<ManifestFileMeta>(&file));
    }
}

pub fn json_metadata(input: &[u8]) {
    for bytes in variants(SCHEMA.as_bytes(), input) {
        let Ok(Ok(schema)) = from_slice(&bytes).map(TableSchema::upgraded) else { continue };
        drop((schema.to_arrow(), schema.bucket_mode(), schema.bucket_key_fields()));
        use_entry(&schema, &entry());
        assert_eq!(from_value::<TableSchema>(json!(schema)).unwrap(), schema);
    }
    for bytes in variants(SNAPSHOT.as_bytes(), input) {
        let Ok(snapshot) = from_slice::<Arc<Snapshot>>(&bytes) else { continue };
        assert!(from_value::<Snapshot>(json!(snapshot)).unwrap().is(&snapshot));
    }
}

pub fn option_value(input: &[u8]) {
    const SAMPLES: [&str; 5] = [
        "9007199254740991 kb",
        "10 min",
        "truncate(16)",
        "yy'T'MMdd SSS",
        "2026-01-31 12:00:00+01",
    ];
    let Some((choice, input)) = input.split_first() else { return };
    for bytes in variants(SAMPLES[usize::from(*choice) % SAMPLES.len()].as_bytes(), input) {
        let text = String::from_utf8_lossy(&bytes);
        for key in Options::KEYS {
            let options = Options::from_iter([(*key, &*text)]);
            drop((options.check_values(), options.top_level()));
        }
        drop(Options::from_iter([(&*text, "")]).check_supported(Access::Define));
        let formats = TimeFormat::parse(&text).into_iter().chain([TimeFormat::standard()]);
        let times = formats.flat_map(|format| [format.read(&text), format.read("26T0131 999")]);
        times.for_each(drop);
        let _ = (Instant::parse(&text), Options::split_field_option(&text));
    }
}

#[test]
fn no_bytes_make_a_decoder_panic() {
    for target in [manifest, json_metadata, option_value] {
        headwater_noise::check(200, target);
    }
}

#[test]
fn manifests_are_read_in_every_codec() {
    for file in &MANIFESTS[..4] {
        assert_eq!(avro::decode::<ManifestEntry>(file).unwrap(), [entry(), entry()]);
    }
}

#[test]
fn no_flip_or_cut_of_our_manifest_gives_other_entries() {
    let file = avro::encode(&avro::MANIFEST, &[entry()]).unwrap();
    assert_eq!(avro::decode::<ManifestEntry>(&file).unwrap(), [entry()]);
    for at in 0..file.len() {
        assert!(avro::decode::<ManifestEntry>(&file[..at]).is_err(), "{at}");
        let mut flipped = file.clone();
        flipped[at] ^= 1 << (at % 8);
        let read = avro::decode::<ManifestEntry>(&flipped);
        assert!(read.ok().is_none_or(|entries| entries == [entry()]), "{at}");
    }
}

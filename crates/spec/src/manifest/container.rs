//! Avro's container files, framed here so that no length in one is trusted with an allocation.
//!
//! ```text
//! file   = "Obj" 01 | header: map of bytes | marker: 16 bytes | block*
//! block  = records: long | size: long | the records, compressed | marker
//! ```
//!
//! Avro has no checksum, and a file cut after a block is valid. So our headers also have the
//! number of records and a CRC-32 of all other bytes of the file. They may also have a summary of
//! each block, by which a reader skips it. Other engines ignore all three.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{BufRead, Read};
use std::ops::Range;

use headwater_base::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_avro_fast::Schema;
use serde_avro_fast::de::read::SliceRead;
use serde_avro_fast::de::{DeserializerConfig, DeserializerState};
use serde_avro_fast::object_container_file_encoding::{
    Compression, CompressionLevel, WriterBuilder,
};
use serde_avro_fast::ser::SerializerConfig;

use crate::checks::well_formed;
use crate::checksums::checksum_around;
use crate::varint;

const MAGIC: &[u8] = b"Obj\x01";
const MARKER_BYTES: usize = 16;
const RECORDS: &str = "headwater.records";
const CHECKSUM: &str = "headwater.crc32";
const SUMMARIES: &str = "headwater.blocks";
/// The records in each block of a file that we write, but for its last.
pub const BLOCK_RECORDS: usize = 256;
/// Far more than any writer puts in a block.
const MAX_BLOCK_BYTES: u64 = 1 << 30;
/// No Snappy block grows by more than this factor.
const SNAPPY_MAX_RATIO: usize = 32;

/// `summaries` is text, since some readers take every value of the header for that.
pub fn encode<T: Serialize>(
    schema: &Schema,
    records: &[T],
    summaries: Option<String>,
) -> Result<Vec<u8>> {
    let mut config = SerializerConfig::new(schema);
    let mut ours =
        BTreeMap::from([(RECORDS, records.len().to_string()), (CHECKSUM, "0".repeat(8))]);
    ours.extend(summaries.map(|summaries| (SUMMARIES, summaries)));
    let mut write = || {
        let mut writer = WriterBuilder::new(&mut config)
            .compression(Compression::Zstandard { level: CompressionLevel::new(1) })
            .build_with_user_metadata(Vec::new(), &ours)?;
        // Given one record at a time, the writer would end its blocks by size.
        let mut config = SerializerConfig::new(schema);
        for block in records.chunks(BLOCK_RECORDS) {
            let append = |bytes, record| serde_avro_fast::to_datum(record, bytes, &mut config);
            let bytes = block.iter().try_fold(Vec::new(), append)?;
            writer.push_serialized(&bytes, block.len() as u64)?;
            writer.finish_block()?;
        }
        writer.into_inner()
    };
    let mut file = write().map_err(Error::internal)?;
    if let Some(place) = Header::decode(&file)?.place_of(CHECKSUM) {
        let checksum = checksum_around(&file, &place);
        file.splice(place, checksum.into_bytes());
    }
    Ok(file)
}

/// What `encode` was given, and empty if it was given none.
pub fn summaries(file: &[u8]) -> Result<Cow<'_, str>> {
    Ok(Header::checked(file)?.text(SUMMARIES))
}

/// The records of the blocks whose numbers are `wanted`. A schema that is `known` need not be
/// parsed, which takes longer than a small file's records.
pub fn decode<T: DeserializeOwned>(
    file: &[u8],
    known: &[&Schema],
    wanted: impl Fn(usize) -> bool,
) -> Result<Vec<T>> {
    let header = Header::checked(file)?;
    let json = header.text("avro.schema");
    let schema = match known.iter().find(|schema| schema.json() == json) {
        Some(schema) => *schema,
        None => &json.parse::<Schema>().map_err(Error::malformed)?,
    };
    let (mut rest, mut records) = (header.blocks, Vec::new());
    let (mut number, mut found) = (0, 0_i64);
    while !rest.is_empty() {
        let (count, stored) = (take_long(&mut rest)?, take_bytes(&mut rest)?);
        let marker = take(&mut rest, MARKER_BYTES)?;
        well_formed(marker == header.marker, "a block does not end with the file's marker")?;
        if wanted(number) {
            let block = decompress(&header.text("avro.codec"), stored)?;
            decode_block(schema, &block, count, &mut records)?;
        }
        (number, found) = (number + 1, found.saturating_add(count));
    }
    match header.text(RECORDS) {
        expected if expected.is_empty() || expected == found.to_string() => Ok(records),
        expected => Err(Error::malformed(format!("it has {found} of its {expected} records"))),
    }
}

struct Header<'a> {
    file: &'a [u8],
    /// Where in the file each key's value is.
    values: BTreeMap<&'a [u8], Range<usize>>,
    marker: &'a [u8],
    blocks: &'a [u8],
}

impl<'a> Header<'a> {
    fn checked(file: &'a [u8]) -> Result<Self> {
        if file.starts_with(b"ORC") {
            return Err(Error::unsupported(
                "manifests in ORC ('manifest.format') are not supported",
            ));
        }
        let header = Self::decode(file)?;
        let is_intact = |at: Range<usize>| checksum_around(file, &at).as_bytes() == &file[at];
        well_formed(header.place_of(CHECKSUM).is_none_or(is_intact), "it fails its checksum")?;
        Ok(header)
    }

    fn decode(file: &'a [u8]) -> Result<Self> {
        let mut rest =
            file.strip_prefix(MAGIC).ok_or_else(|| Error::malformed("it is not Avro"))?;
        let mut values = BTreeMap::new();
        while let count @ (..=-1 | 1..) = take_long(&mut rest)? {
            // A negative count is followed by the size of its entries.
            if count < 0 {
                take_long(&mut rest)?;
            }
            for _ in 0..count.unsigned_abs() {
                let (key, value) = (take_bytes(&mut rest)?, take_bytes(&mut rest)?);
                let end = file.len() - rest.len();
                values.insert(key, end - value.len()..end);
            }
        }
        let marker = take(&mut rest, MARKER_BYTES)?;
        Ok(Self { file, values, marker, blocks: rest })
    }

    fn place_of(&self, key: &str) -> Option<Range<usize>> {
        self.values.get(key.as_bytes()).cloned()
    }

    /// Empty if there is no such key.
    fn text(&self, key: &str) -> Cow<'a, str> {
        String::from_utf8_lossy(&self.file[self.place_of(key).unwrap_or_default()])
    }
}

fn decompress<'a>(codec: &str, stored: &'a [u8]) -> Result<Cow<'a, [u8]>> {
    let mut block = Vec::new();
    let read = match codec {
        "" | "null" => return Ok(stored.into()),
        "snappy" => return decompress_snappy(stored).map(Into::into),
        "deflate" => flate2::bufread::DeflateDecoder::new(stored)
            .take(MAX_BLOCK_BYTES)
            .read_to_end(&mut block),
        "zstandard" => zstd::Decoder::with_buffer(stored)
            .and_then(|frames| frames.take(MAX_BLOCK_BYTES).read_to_end(&mut block)),
        other => return Err(Error::unsupported(format!("the codec {other:?} is not supported"))),
    };
    read.map(|_| block.into()).map_err(Error::malformed)
}

fn decompress_snappy(stored: &[u8]) -> Result<Vec<u8>> {
    let damaged = || Error::malformed("a block fails its checksum");
    let (raw, checksum) = stored.split_last_chunk().ok_or_else(damaged)?;
    let length = snap::raw::decompress_len(raw).map_err(Error::malformed)?;
    well_formed(length / SNAPPY_MAX_RATIO <= raw.len(), "a block is not as long as it says")?;
    let block = snap::raw::Decoder::new().decompress_vec(raw).map_err(Error::malformed)?;
    (crc32fast::hash(&block) == u32::from_be_bytes(*checksum)).then_some(block).ok_or_else(damaged)
}

fn decode_block<T: DeserializeOwned>(
    schema: &Schema,
    block: &[u8],
    count: i64,
    records: &mut Vec<T>,
) -> Result<()> {
    // Every record of a manifest, and every item of its arrays, takes at least a byte.
    let miscounted = || Error::malformed("a block does not have as many records as it says");
    let count = usize::try_from(count).ok().filter(|n| *n <= block.len()).ok_or_else(miscounted)?;
    let mut config = DeserializerConfig::new(schema);
    config.max_seq_size = block.len();
    let mut state = DeserializerState::with_config(SliceRead::new(block), config);
    for _ in 0..count {
        // Some writers make the root a union with null.
        let record: Option<T> =
            serde::Deserialize::deserialize(state.deserializer()).map_err(Error::malformed)?;
        records.extend(record);
    }
    matches!(state.into_reader().fill_buf(), Ok([])).then_some(()).ok_or_else(miscounted)
}

fn take_long(bytes: &mut &[u8]) -> Result<i64> {
    varint::take(bytes).map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

fn take_bytes<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8]> {
    let length = usize::try_from(take_long(bytes)?).unwrap_or(usize::MAX);
    take(bytes, length)
}

fn take<'a>(bytes: &mut &'a [u8], length: usize) -> Result<&'a [u8]> {
    bytes.split_off(..length).ok_or_else(|| Error::malformed("it ends too soon"))
}

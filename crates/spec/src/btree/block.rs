//! A block: sorted entries that are compressed and checksummed together.
//!
//! ```text
//! block   = stored bytes | codec: u8 | CRC-32 of both: u32
//! content = entry* | entry size: i32 | 00                  if all entries have one size
//!         | entry* | offset: i32 × n | n: i32 | 01         otherwise
//! entry   = varint | key | varint | value
//! stored  = content                                                     codec 0
//!         | content length: varint | zstd frame                         codec 1
//!         | content length: varint | lengths: i32 × 2 | raw LZ4 block   codec 2
//! ```

use std::io::Read;
use std::ops::Range;

use bytes::Bytes;
use headwater_base::{Error, Result};

use crate::checks::well_formed;
use crate::{bytes_at, slice_at, varint};

/// The codec and the checksum, which a block's recorded size leaves out.
pub const TRAILER_BYTES: u64 = 5;
/// The entry size or count, and the byte that tells which it is.
const TAIL_BYTES: usize = 5;

const PLAIN: u8 = 0;
const ZSTD: u8 = 1;
const LZ4: u8 = 2;
/// No LZ4 block grows by more than this factor.
const LZ4_MAX_RATIO: usize = 255;

/// How blocks are compressed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Codec {
    #[default]
    None,
    Zstd {
        level: i32,
    },
    Lz4,
}

#[derive(Default)]
pub struct BlockEncoder {
    content: Vec<u8>,
    offsets: Vec<u32>,
    first_size: usize,
    sizes_vary: bool,
}

impl BlockEncoder {
    /// Adds an entry whose value is these parts, joined.
    pub fn push(&mut self, key: &[u8], value: &[&[u8]]) {
        let start = self.content.len();
        varint::put(&mut self.content, key.len() as u64);
        self.content.extend(key);
        varint::put(&mut self.content, value.iter().map(|part| part.len() as u64).sum());
        value.iter().for_each(|part| self.content.extend(*part));
        let size = self.content.len() - start;
        if self.is_empty() {
            self.first_size = size;
        }
        self.sizes_vary |= size != self.first_size;
        self.offsets.push(start as u32);
    }

    pub fn is_empty(&self) -> bool {
        self.offsets.is_empty()
    }

    /// How long the content would be if the block ended here.
    pub fn size(&self) -> usize {
        let offsets = if self.sizes_vary { size_of_val(&self.offsets[..]) } else { 0 };
        self.content.len() + offsets + TAIL_BYTES
    }

    /// Appends the block to `out` and starts a new one. Returns its size without the trailer.
    pub fn finish(&mut self, codec: Codec, out: &mut Vec<u8>) -> Result<u64> {
        if i32::try_from(self.size()).is_err() {
            return Err(Error::unsupported("one value's rows need over 2 GiB: use more buckets"));
        }
        let lists_offsets = self.sizes_vary || self.is_empty();
        let mut last = self.first_size;
        if lists_offsets {
            self.content.extend(self.offsets.iter().flat_map(|offset| offset.to_le_bytes()));
            last = self.offsets.len();
        }
        self.content.extend((last as u32).to_le_bytes());
        self.content.push(lists_offsets.into());

        let start = out.len();
        let worthwhile = self.content.len() - self.content.len() / 8;
        match compress(codec, &self.content)?.filter(|(_, stored)| stored.len() < worthwhile) {
            Some((id, stored)) => out.extend(stored.iter().chain([&id])),
            None => out.extend(self.content.iter().chain([&PLAIN])),
        }
        out.extend(crc32fast::hash(&out[start..]).to_le_bytes());
        self.content.clear();
        self.offsets.clear();
        self.sizes_vary = false;
        Ok((out.len() - start) as u64 - TRAILER_BYTES)
    }
}

/// The codec's id and the stored bytes.
fn compress(codec: Codec, content: &[u8]) -> Result<Option<(u8, Vec<u8>)>> {
    let mut stored = Vec::new();
    varint::put(&mut stored, content.len() as u64);
    Ok(match codec {
        Codec::None => None,
        Codec::Zstd { level } => {
            stored.extend(zstd::bulk::compress(content, level).map_err(Error::internal)?);
            Some((ZSTD, stored))
        }
        Codec::Lz4 => {
            let raw = lz4_flex::block::compress(content);
            stored.extend([raw.len(), content.len()].map(|n| (n as u32).to_le_bytes()).concat());
            stored.extend(raw);
            Some((LZ4, stored))
        }
    })
}

fn decompress(codec: u8, mut stored: &[u8]) -> Result<Vec<u8>> {
    let length = varint::take(&mut stored)?;
    // The length is not trusted with an allocation until the bytes bear it out.
    let mut content = Vec::new();
    match codec {
        ZSTD => {
            let frame = zstd::Decoder::with_buffer(stored).map_err(Error::internal)?;
            frame.take(length).read_to_end(&mut content).map_err(Error::malformed)?;
        }
        LZ4 => {
            let raw = slice_at(stored, 8, u32::from_le_bytes(bytes_at(stored, 0)?) as usize)?;
            let room = (length as usize).min(raw.len().saturating_mul(LZ4_MAX_RATIO));
            content = lz4_flex::block::decompress(raw, room).map_err(Error::malformed)?;
        }
        _ => return Err(Error::unsupported("only zstd and lz4 blocks can be decompressed")),
    }
    well_formed(content.len() as u64 == length, "a block is not as long as it says")?;
    Ok(content)
}

/// A block that has passed its checksum.
#[derive(Debug)]
pub struct Block {
    entries: Bytes,
    starts: Starts,
    len: usize,
}

#[derive(Debug)]
enum Starts {
    Every(usize),
    Listed(Bytes),
}

impl Block {
    /// Decodes a block together with its trailer.
    pub fn decode(block: Bytes) -> Result<Self> {
        let end = block.len().saturating_sub(TRAILER_BYTES as usize);
        let [codec, checksum @ ..] = bytes_at::<{ TRAILER_BYTES as usize }>(&block, end)?;
        let is_intact = crc32fast::hash(&block[..=end]) == u32::from_le_bytes(checksum);
        well_formed(is_intact, "a block fails its checksum")?;
        let mut entries = match codec {
            PLAIN => block.slice(..end),
            _ => decompress(codec, &block[..end])?.into(),
        };
        let end = entries.len().saturating_sub(TAIL_BYTES);
        let [number @ .., lists_offsets] = bytes_at::<TAIL_BYTES>(&entries, end)?;
        let number = u32::from_le_bytes(number) as usize;
        entries.truncate(end);
        let (starts, len) = match lists_offsets {
            0 if number > 0 && end.is_multiple_of(number) => (Starts::Every(number), end / number),
            1 if number <= end / 4 => (Starts::Listed(entries.split_off(end - 4 * number)), number),
            _ => return Err(Error::malformed("a block's entries cannot be told apart")),
        };
        Ok(Self { entries, starts, len })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn memory_size(&self) -> usize {
        self.entries.len() + 4 * self.len
    }

    /// The key and the value of an entry.
    pub fn entry(&self, index: usize) -> Result<(Bytes, &[u8])> {
        let start = match &self.starts {
            Starts::Every(size) => index * size,
            Starts::Listed(offsets) => u32::from_le_bytes(bytes_at(offsets, 4 * index)?) as usize,
        };
        let mut rest = self.entries.get(start..).unwrap_or_default();
        let mut part = || {
            let length = varint::take(&mut rest)? as usize;
            rest.split_off(..length).ok_or_else(|| Error::malformed("an entry ends too soon"))
        };
        Ok((self.entries.slice_ref(part()?), part()?))
    }

    /// An entry of the index block: a data block's last key, and where it lies with its trailer.
    pub fn handle(&self, index: usize) -> Result<(Bytes, Range<u64>)> {
        let (key, mut value) = self.entry(index)?;
        let (offset, size) = (varint::take(&mut value)?, varint::take(&mut value)?);
        Ok((key, offset..offset.saturating_add(size).saturating_add(TRAILER_BYTES)))
    }
}

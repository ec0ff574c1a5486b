//! What the index manifest says of a payload: its sources and its keys.
//!
//! ```text
//! _SOURCE_META = 1: i32 | level: i32 | count: i32 | (name | rows: i64)*       big endian
//! name         = length: u16 | Java's modified UTF-8
//! _INDEX_META  = length: i32 | first key | length: i32 | last key | has nulls: u8 | 01 | flags: u8
//! ```

use bytes::Bytes;
use headwater_base::Result;

use crate::{bytes_at, slice_at};

const VERSION: u8 = 1;
/// How the source meta of a Data Evolution table starts. Its row ids mean something else.
const DATA_EVOLUTION: &[u8] = b"DEIX";
/// The flags of a payload that has neither a first nor a last key.
const NO_KEYS: u8 = 3;

/// The level and the files that a payload was built from. Equal sources have equal bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SourceMeta<'a>(pub &'a [u8]);

impl SourceMeta<'_> {
    /// Encodes each source's name and number of rows.
    pub fn encode<'a>(
        level: i32,
        sources: impl ExactSizeIterator<Item = (&'a str, i64)>,
    ) -> Vec<u8> {
        let header = [VERSION.into(), level, sources.len() as i32];
        let mut out: Vec<u8> = header.into_iter().flat_map(i32::to_be_bytes).collect();
        for (name, rows) in sources {
            let name = modified_utf8(name);
            out.extend((name.len() as u16).to_be_bytes());
            out.extend(name);
            out.extend(rows.to_be_bytes());
        }
        out
    }

    pub fn is_of_data_evolution(self) -> bool {
        self.0.starts_with(DATA_EVOLUTION)
    }

    pub fn level(self) -> Option<i32> {
        bytes_at(self.0, 4).ok().map(i32::from_be_bytes)
    }
}

/// Each UTF-16 unit on its own, with NUL in two bytes.
fn modified_utf8(text: &str) -> Vec<u8> {
    let mut out = Vec::with_capacity(text.len());
    for unit in text.encode_utf16() {
        let six_bits = |shift: u16| 0x80 | (unit >> shift & 0x3F) as u8;
        match unit {
            1..0x80 => out.push(unit as u8),
            ..0x800 => out.extend([0xC0 | (unit >> 6) as u8, six_bits(0)]),
            _ => out.extend([0xE0 | (unit >> 12) as u8, six_bits(6), six_bits(0)]),
        }
    }
    out
}

/// Enough about a payload's keys to rule it out unopened.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KeyBounds {
    /// The first and the last, unless every row is null.
    pub keys: Option<[Bytes; 2]>,
    pub has_nulls: bool,
}

impl KeyBounds {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        for key in self.keys.clone().unwrap_or_default() {
            out.extend((key.len() as u32).to_le_bytes());
            out.extend(key);
        }
        out.extend([self.has_nulls.into(), VERSION, if self.keys.is_some() { 0 } else { NO_KEYS }]);
        out
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let key_at =
            |at| slice_at(bytes, at + 4, u32::from_le_bytes(bytes_at(bytes, at)?) as usize);
        let first = key_at(0)?;
        let last = key_at(4 + first.len())?;
        let end = 8 + first.len() + last.len();
        let has_nulls = bytes_at(bytes, end)? != [0];
        let has_keys = match bytes.get(end + 2) {
            Some(flags) => *flags == 0,
            // An older form has no flags.
            None => !(has_nulls && first.is_empty() && last.is_empty()),
        };
        Ok(Self { keys: has_keys.then(|| [first, last].map(Bytes::copy_from_slice)), has_nulls })
    }
}

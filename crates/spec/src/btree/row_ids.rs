//! The rows that have one value, and those that have none.
//!
//! ```text
//! version 1 = count | id*                                          all varints
//! version 2 = 00 | id   or   01 | count | first id | gap*   or   02 | Roaring bitmap of 64 bits
//! nulls     = Roaring bitmap of 64 bits | its CRC-32: u32
//! ```

use headwater_base::{Error, Result};
use roaring::RoaringTreemap;

use crate::checks::well_formed;
use crate::{bytes_at, varint};

pub const CHECKSUM_BYTES: u64 = 4;

/// A data entry's value, decoded as far as its length.
pub enum RowIds<'a> {
    Varints { count: u64, bytes: &'a [u8], are_gaps: bool },
    Bitmap(RoaringTreemap),
}

impl<'a> RowIds<'a> {
    pub fn decode(version: u32, mut bytes: &'a [u8]) -> Result<Self> {
        let (count, are_gaps) = match (version, varint::take(&mut bytes)?) {
            (1, count @ 1..) => (count, false),
            (2, 0) => (1, false),
            (2, 1) => (varint::take(&mut bytes)?, true),
            (2, 2) => return bitmap(bytes).map(Self::Bitmap),
            _ => return Err(Error::malformed("a list of rows is of no known form")),
        };
        Ok(Self::Varints { count, bytes, are_gaps })
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::Varints { count, .. } => *count,
            Self::Bitmap(ids) => ids.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn append_to(self, out: &mut Vec<u64>) -> Result<()> {
        match self {
            Self::Bitmap(ids) => out.extend(ids),
            Self::Varints { count, mut bytes, are_gaps } => {
                let mut id = 0_u64;
                for _ in 0..count {
                    let number = varint::take(&mut bytes)?;
                    id = if are_gaps { id.saturating_add(number) } else { number };
                    out.push(id);
                }
                well_formed(bytes.is_empty(), "a list of rows is longer than it says")?;
            }
        }
        Ok(())
    }
}

pub(super) fn encode_nulls(out: &mut Vec<u8>, nulls: &RoaringTreemap) -> Result<()> {
    let optimized = nulls.bitmaps().map(|(high, low)| {
        let mut low = low.clone();
        low.optimize();
        (high, low)
    });
    let start = out.len();
    RoaringTreemap::from_bitmaps(optimized).serialize_into(&mut *out).map_err(Error::internal)?;
    out.extend(crc32fast::hash(&out[start..]).to_le_bytes());
    Ok(())
}

pub fn decode_nulls(bytes: &[u8]) -> Result<RoaringTreemap> {
    let end = bytes.len().saturating_sub(CHECKSUM_BYTES as usize);
    let is_intact = crc32fast::hash(&bytes[..end]) == u32::from_le_bytes(bytes_at(bytes, end)?);
    well_formed(is_intact, "its null bitmap fails its checksum")?;
    bitmap(&bytes[..end])
}

fn bitmap(bytes: &[u8]) -> Result<RoaringTreemap> {
    RoaringTreemap::deserialize_from(bytes).map_err(Error::malformed)
}

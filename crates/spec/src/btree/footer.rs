//! The end of a payload, which tells where its parts are.
//!
//! ```text
//!  0  bloom filter   offset: i64 | size: i32 | entries: i64     neither written nor used
//! 20  index block    offset: i64 | size: i32                    without its trailer
//! 32  null bitmap    offset: i64 | size: i32                    without its checksum; zeros if none
//! 44  version: i32 | "ITBP"
//! ```

use std::ops::Range;

use headwater_base::{Error, Result};

use super::block::TRAILER_BYTES;
use super::row_ids::CHECKSUM_BYTES;
use crate::bytes_at;
use crate::checks::well_formed;

pub const FOOTER_BYTES: u64 = 52;
const MAGIC: [u8; 4] = *b"ITBP";

/// Its ranges include the trailer or checksum of their part.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Footer {
    pub index: Range<u64>,
    pub nulls: Option<Range<u64>>,
    pub version: u32,
}

impl Footer {
    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.extend([0; 20]);
        let parts = [(Some(&self.index), TRAILER_BYTES), (self.nulls.as_ref(), CHECKSUM_BYTES)];
        for (part, trailer) in parts {
            let (offset, size) = part.map_or((0, 0), |at| (at.start, at.end - at.start - trailer));
            out.extend(offset.to_le_bytes());
            out.extend((size as u32).to_le_bytes());
        }
        out.extend(self.version.to_le_bytes());
        out.extend(MAGIC);
    }

    /// Decodes the last [`FOOTER_BYTES`] of a file of this size.
    pub fn decode(bytes: &[u8], file_size: u64) -> Result<Self> {
        well_formed(bytes_at(bytes, 48)? == MAGIC, "it does not end like a BTree payload")?;
        let version = u32::from_le_bytes(bytes_at(bytes, 44)?);
        if !(1..=2).contains(&version) {
            return Err(Error::unsupported(format!("version {version} of payloads is not known")));
        }
        // No checksum covers the footer, and Java would follow half a handle.
        let (filter, entries) = (bytes_at::<12>(bytes, 0)?, bytes_at::<8>(bytes, 12)?);
        let is_whole = (filter == [0; 12]) == (entries == [0; 8]);
        well_formed(is_whole, "its footer has a part of a bloom filter")?;
        let part = |at, trailer| {
            let offset = u64::from_le_bytes(bytes_at(bytes, at)?);
            let size = u64::from(u32::from_le_bytes(bytes_at(bytes, at + 8)?));
            match offset.checked_add(size + trailer).filter(|end| *end <= file_size) {
                Some(end) => Ok(offset..end),
                None => Err(Error::malformed("its footer points beyond its end")),
            }
        };
        let nulls = Some(part(32, CHECKSUM_BYTES)?).filter(|at| *at != (0..CHECKSUM_BYTES));
        Ok(Self { index: part(20, TRAILER_BYTES)?, nulls, version })
    }
}

//! Deletion vectors: the positions of a data file's rows that no longer count.
//!
//! ```text
//! file   = 01 | record*
//! record = size: i32 BE | body | CRC-32 of the body: i32 BE
//! body   = 5E 43 F2 D0 | Roaring bitmap                 32-bit; the manifest records `size`
//!        | D1 D3 39 64 | Roaring bitmap of 64 bits      64-bit; the manifest records `size + 8`
//! ```

use headwater_base::{Error, Result};
use roaring::{RoaringBitmap, RoaringTreemap};

use crate::checks::well_formed;
use crate::{bytes_at, slice_at};

/// Positions in one data file. No file has 2³² rows, so both formats fit.
pub type DeletionVector = RoaringBitmap;

/// The first byte of a file of vectors.
pub const FILE_VERSION: u8 = 1;
/// The size and checksum around a body.
pub const FRAME_BYTES: u64 = 8;

const MAGIC_32: [u8; 4] = [0x5E, 0x43, 0xF2, 0xD0];
const MAGIC_64: [u8; 4] = [0xD1, 0xD3, 0x39, 0x64];

/// Appends a record to `file`, and returns the offset and length for its manifest entry.
pub fn append(file: &mut Vec<u8>, vector: &DeletionVector, bitmap64: bool) -> Result<(i32, i32)> {
    let mut vector = vector.clone();
    vector.optimize();
    let mut body = Vec::from(if bitmap64 { MAGIC_64 } else { MAGIC_32 });
    let written = match bitmap64 {
        true => RoaringTreemap::from_bitmaps([(0, vector)]).serialize_into(&mut body),
        false => vector.serialize_into(&mut body),
    };
    written.map_err(Error::internal)?;

    let offset = file.len();
    file.extend((body.len() as u32).to_be_bytes());
    file.extend(&body);
    file.extend(crc32fast::hash(&body).to_be_bytes());
    if i32::try_from(file.len()).is_err() {
        return Err(Error::unsupported("a bucket's deletion vectors exceed 2 GiB: compact it"));
    }
    let length = if bitmap64 { file.len() - offset } else { body.len() };
    Ok((offset as i32, length as i32))
}

/// Decodes the record at the start of `bytes`.
pub fn decode(bytes: &[u8]) -> Result<DeletionVector> {
    let size = u32::from_be_bytes(bytes_at(bytes, 0)?) as usize;
    let body = slice_at(bytes, 4, size)?;
    let checksum = u32::from_be_bytes(bytes_at(bytes, 4 + size)?);
    well_formed(crc32fast::hash(body) == checksum, "a deletion vector fails its checksum")?;
    match body.split_first_chunk() {
        Some((&MAGIC_32, bitmap)) => {
            RoaringBitmap::deserialize_from(bitmap).map_err(Error::malformed)
        }
        Some((&MAGIC_64, bitmap)) => {
            let wide = RoaringTreemap::deserialize_from(bitmap).map_err(Error::malformed)?;
            if wide.max().is_some_and(|max| max > u32::MAX.into()) {
                return Err(Error::unsupported("a data file has more than 2^32 rows"));
            }
            Ok(wide.bitmaps().next().map(|(_, low)| low.clone()).unwrap_or_default())
        }
        _ => Err(Error::malformed("a deletion vector has an unknown magic number")),
    }
}

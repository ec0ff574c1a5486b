//! Parts of a byte slice that may be too short.

use headwater_base::{Error, Result};

/// The `N` bytes at `offset`, for decoders that must not trust their input.
pub fn bytes_at<const N: usize>(bytes: &[u8], offset: usize) -> Result<[u8; N]> {
    let found = bytes.get(offset..).and_then(<[u8]>::first_chunk);
    found.copied().ok_or_else(|| Error::malformed("it ends too soon"))
}

/// The `length` bytes at `offset`.
pub fn slice_at(bytes: &[u8], offset: usize, length: usize) -> Result<&[u8]> {
    let found = bytes.get(offset..).and_then(|rest| rest.get(..length));
    found.ok_or_else(|| Error::malformed("it ends too soon"))
}

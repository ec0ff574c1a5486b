//! The checksums that cover every byte of a Parquet file of ours.
//!
//! Parquet's own cover only the bodies of pages, and its Rust writer makes none. Ours are two
//! entries of the footer's key-value metadata, which other readers pass over:
//!
//! ```text
//! headwater.pages   <length>:<CRC-32> of each page, from byte 0 on, in hex and joined by commas
//! headwater.crc32   the CRC-32 of all that follows the last page, less these eight digits
//! ```

use std::iter;
use std::ops::Range;

use headwater_base::{Error, Result};
use itertools::Itertools;

pub const PAGES_KEY: &str = "headwater.pages";
pub const TAIL_KEY: &str = "headwater.crc32";
/// What the footer is written with, until its checksum is known.
pub const BLANK: &str = "00000000";

/// Where each page ends, and its checksum. The file's first four bytes count as a page.
#[derive(Debug, Default)]
pub struct Checksums(Vec<(u64, u32)>);

impl Checksums {
    /// Notes the next bytes of the file, which are pages of these lengths.
    pub fn extend(
        &mut self,
        mut bytes: &[u8],
        lengths: impl IntoIterator<Item = usize>,
    ) -> Result<()> {
        let unpaged = || Error::internal("a file's pages do not add up to its bytes");
        for length in lengths.into_iter().filter(|length| *length > 0) {
            let page = bytes.split_off(..length).ok_or_else(unpaged)?;
            self.0.push((self.end() + length as u64, crc32fast::hash(page)));
        }
        bytes.is_empty().then_some(()).ok_or_else(unpaged)
    }

    /// Where the last page ends.
    pub fn end(&self) -> u64 {
        self.0.last().map_or(0, |(end, _)| *end)
    }

    pub fn encode(&self) -> String {
        let starts = iter::once(0).chain(self.0.iter().map(|(end, _)| *end));
        let pages = self.0.iter().zip(starts);
        pages.map(|((end, checksum), start)| format!("{:x}:{checksum:x}", end - start)).join(",")
    }

    pub fn decode(text: &str) -> Result<Self> {
        let mut end = 0_u64;
        let page = |page: &str| {
            let (length, checksum) = page.split_once(':')?;
            end = end.checked_add(u64::from_str_radix(length, 16).ok()?)?;
            Some((end, u32::from_str_radix(checksum, 16).ok()?))
        };
        text.split(',').map(page).collect::<Option<_>>().map(Self).ok_or_else(footer_fails)
    }

    /// Checks bytes that were read at `start`, which must be whole pages.
    pub fn check(&self, mut start: u64, mut bytes: &[u8]) -> Result<()> {
        let mut pages = self.0[self.0.partition_point(|(end, _)| *end <= start)..].iter();
        while !bytes.is_empty() {
            let intact = pages.next().filter(|(end, checksum)| {
                bytes.split_off(..(end - start) as usize).map(crc32fast::hash) == Some(*checksum)
            });
            let fails = || Error::malformed(format!("the page at byte {start} fails its checksum"));
            start = intact.ok_or_else(fails)?.0;
        }
        Ok(())
    }

    /// Stretches of whole pages that cover them all, each of about `bytes` unless one page is more.
    pub fn stretches(&self, bytes: u64) -> Vec<Range<u64>> {
        let mut stretches = Vec::<Range<u64>>::new();
        for (end, _) in &self.0 {
            match stretches.last_mut() {
                Some(last) if last.end - last.start < bytes => last.end = *end,
                last => {
                    let start = last.map_or(0, |last| last.end);
                    stretches.push(start..*end);
                }
            }
        }
        stretches
    }

    pub fn memory_size(&self) -> usize {
        size_of_val(&self.0[..])
    }
}

/// Fills in the checksum of all that follows the last page.
pub fn seal_tail(tail: &mut [u8]) -> Result<()> {
    let place = place_in(tail).ok_or_else(|| Error::internal("a footer has no checksum"))?;
    let checksum = checksum_around(tail, &place);
    tail[place].copy_from_slice(checksum.as_bytes());
    Ok(())
}

pub fn check_tail(tail: &[u8]) -> Result<()> {
    let place =
        place_in(tail).filter(|at| checksum_around(tail, at).as_bytes() == &tail[at.clone()]);
    place.map(drop).ok_or_else(footer_fails)
}

pub fn footer_fails() -> Error {
    Error::malformed("its footer fails its checksum")
}

/// No name or value of a user's comes after the key-value metadata.
fn place_in(tail: &[u8]) -> Option<Range<usize>> {
    /// Thrift puts the value's field and its length between the two.
    const BETWEEN: usize = 2;
    let start = memchr::memmem::rfind(tail, TAIL_KEY.as_bytes())? + TAIL_KEY.len() + BETWEEN;
    Some(start..start + BLANK.len()).filter(|place| place.end <= tail.len())
}

/// The CRC-32 of `bytes` without those at `place`, as eight hex digits.
pub fn checksum_around(bytes: &[u8], place: &Range<usize>) -> String {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&bytes[..place.start]);
    hasher.update(&bytes[place.end..]);
    format!("{:08x}", hasher.finalize())
}

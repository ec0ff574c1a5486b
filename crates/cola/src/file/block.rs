//! A block: a short list of byte strings that can be searched in place.
//!
//! ```text
//! u8     number of strings
//! u32*   where each string ends, counted from the start of the first
//! byte*  the strings, end to end
//! ```

use std::cmp::Ordering;
use std::ops::Range;
use std::path::Path;

use headwater_base::{Error, Result};

/// A view of one block of the file at `path`.
#[derive(Clone, Copy)]
pub(crate) struct Block<'a> {
    ends: &'a [[u8; 4]],
    strings: &'a [u8],
    path: &'a Path,
}

impl<'a> Block<'a> {
    #[inline]
    pub(super) fn parse(bytes: &'a [u8], path: &'a Path) -> Option<Self> {
        let (&count, rest) = bytes.split_first()?;
        let (ends, strings) = rest.split_at_checked(4 * usize::from(count))?;
        Some(Self { ends: ends.as_chunks().0, strings, path })
    }

    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub(crate) fn get(&self, slot: usize) -> Result<&'a [u8]> {
        let end = |slot: usize| self.ends.get(slot).map(|&end| u32::from_le_bytes(end) as usize);
        let start = slot.checked_sub(1).map_or(Some(0), end);
        let string = start.zip(end(slot)).and_then(|(start, end)| self.strings.get(start..end));
        string.ok_or_else(|| self.lacks(slot))
    }

    #[cold]
    fn lacks(&self, slot: usize) -> Error {
        Error::corrupt(self.path.display(), format_args!("a block has no string {slot}"))
    }
}

/// Replaces the contents of `out` with a block of `strings`.
pub(crate) fn encode_block<'a>(
    strings: impl Iterator<Item = &'a [u8]> + Clone,
    out: &mut Vec<u8>,
) -> Result<()> {
    let overflow = |_| Error::internal("a COLA block outgrew its format");
    out.clear();
    out.push(u8::try_from(strings.clone().count()).map_err(overflow)?);
    let mut end = 0;
    for string in strings.clone() {
        end += string.len();
        out.extend(u32::try_from(end).map_err(overflow)?.to_le_bytes());
    }
    strings.for_each(|string| out.extend_from_slice(string));
    Ok(())
}

/// Orders keys as bytes. Most differ within the first eight, which need no call to `memcmp`.
#[inline]
pub(crate) fn compare(left: &[u8], right: &[u8]) -> Ordering {
    let prefix = |key: &[u8]| key.first_chunk().map(|bytes| u64::from_be_bytes(*bytes));
    match (prefix(left), prefix(right)) {
        (Some(left), Some(right)) if left != right => left.cmp(&right),
        _ => left.cmp(right),
    }
}

/// A binary search for the first position in `range` where `is_before` stops holding.
#[inline]
pub(crate) fn partition_point(
    mut range: Range<usize>,
    is_before: impl Fn(usize) -> Result<bool>,
) -> Result<usize> {
    while !range.is_empty() {
        let middle = range.start + range.len() / 2;
        if is_before(middle)? {
            range.start = middle + 1;
        } else {
            range.end = middle;
        }
    }
    Ok(range.start)
}

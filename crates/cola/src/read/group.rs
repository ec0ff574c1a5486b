//! The groups of a two-route index: how they are cut, stored and searched.
//!
//! Three sorted streams make up the *augmented order* of a pair: the keys of its native run, the
//! first key of each group of its main target, and the first key of each block of its secondary
//! target. Equal keys order as the streams are listed. The order is cut into groups of sixteen,
//! and each group is one block of the index file, with these strings:
//!
//! ```text
//! 0   for the native, main and secondary stream: u64 entries before the group, u8 entries in it
//! 1   the group's first key, which is what an index above borrows
//! 2…  the keys borrowed from the main target, then those from the secondary target
//! ```

use std::ops::Range;

use headwater_base::Result;

use super::{Pair, Sources};
use crate::STRIDE;
use crate::file::{Block, MappedFile, compare, encode_block, partition_point, take, take_usize};

const HEADER_SLOT: usize = 0;
const FIRST_KEY_SLOT: usize = 1;
const BORROWED_SLOT: usize = 2;

/// One group of an index, with the part of each stream that falls in it.
pub(super) struct Group<'a> {
    block: Block<'a>,
    native: Range<usize>,
    main: Range<usize>,
    secondary: Range<usize>,
}

impl<'a> Group<'a> {
    #[inline]
    pub(super) fn read(index: &'a MappedFile, number: usize) -> Result<Self> {
        let block = index.block(number)?;
        let mut header = block.get(HEADER_SLOT)?;
        let mut next_range = || {
            let (start, [count]) = (take_usize(&mut header)?, take(&mut header)?);
            Some(start..start.checked_add(count.into())?)
        };
        match (next_range(), next_range(), next_range()) {
            (Some(native), Some(main), Some(secondary)) => {
                Ok(Self { block, native, main, secondary })
            }
            _ => Err(index.damaged(format_args!("group {number} has an impossible header"))),
        }
    }

    pub(super) fn first_key(index: &'a MappedFile, number: usize) -> Result<&'a [u8]> {
        index.block(number)?.get(FIRST_KEY_SLOT)
    }

    /// The native ordinals to search. A native key precedes its borrowed twins, so a cut can fall
    /// between them: the window starts one record early.
    pub(super) fn native_window(&self) -> Range<usize> {
        self.native.start.saturating_sub(1)..self.native.end
    }

    /// The group of the main target that covers `key`, unless `key` precedes that whole target.
    pub(super) fn main_group(&self, key: &[u8]) -> Result<Option<usize>> {
        self.last_borrowed(&self.main, BORROWED_SLOT, key)
    }

    /// The ordinals of the secondary target that cover `key`.
    pub(super) fn secondary_window(&self, key: &[u8]) -> Result<Range<usize>> {
        let block = self.last_borrowed(&self.secondary, BORROWED_SLOT + self.main.len(), key)?;
        let start = block.map(|block| block.saturating_mul(STRIDE));
        Ok(start.map_or(0..0, |start| start..start.saturating_add(STRIDE)))
    }

    /// The last entry of a stream that is not above `key`. It may lie before this group.
    fn last_borrowed(&self, part: &Range<usize>, slot: usize, key: &[u8]) -> Result<Option<usize>> {
        let is_passed = |at| Ok(compare(self.block.get(slot + at)?, key).is_le());
        let passed = partition_point(0..part.len(), is_passed)?;
        Ok((part.start + passed).checked_sub(1))
    }
}

/// Walks the augmented order of some sources and encodes each group as it completes.
#[derive(Debug, Default)]
pub(crate) struct Grouper {
    /// The position in each stream where the open group began.
    start: [usize; 3],
    next: [usize; 3],
    block: Vec<u8>,
}

#[derive(Clone, Copy)]
enum Stream {
    Native,
    Main,
    Secondary,
}

impl Stream {
    const ALL: [Self; 3] = [Self::Native, Self::Main, Self::Secondary];

    /// The stream's key at `position`, or nothing past its end.
    fn key(self, sources: &Sources, position: usize) -> Result<Option<&[u8]>> {
        let key = match (self, sources) {
            (Self::Native, Sources { native: Some(run), .. }) if position < run.len() => {
                run.key(position)
            }
            (Self::Main, Sources { main: Some(pair), .. }) if position < pair.groups() => {
                Group::first_key(pair.index(), position)
            }
            (Self::Secondary, Sources { secondary: Some(run), .. }) if position < run.blocks() => {
                run.key(position * STRIDE)
            }
            _ => return Ok(None),
        };
        key.map(Some)
    }
}

impl Grouper {
    /// The entries walked so far.
    pub(crate) fn walked(&self) -> usize {
        self.next.iter().sum()
    }

    /// Walks at most `budget` entries and hands each finished group to `emit`.
    pub(crate) fn advance(
        &mut self,
        sources: &Sources,
        budget: usize,
        mut emit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let total = sources.entries();
        let mut heads = heads(sources, self.next)?;
        for _ in 0..budget {
            let streams = Stream::ALL.into_iter().zip(&mut self.next).zip(&mut heads);
            let live = streams.filter(|(_, head)| head.is_some());
            let Some(((stream, next), head)) = live.min_by(|a, b| a.1.cmp(&b.1)) else { break };
            *next += 1;
            *head = stream.key(sources, *next)?;
            if self.walked().is_multiple_of(STRIDE) || self.walked() == total {
                self.encode_group(sources)?;
                emit(&self.block)?;
                self.start = self.next;
            }
        }
        Ok(())
    }

    fn encode_group(&mut self, sources: &Sources) -> Result<()> {
        let mut header = Vec::with_capacity(27);
        let mut keys = Vec::with_capacity(1 + STRIDE);
        keys.extend(heads(sources, self.start)?.into_iter().flatten().min());
        for ((stream, start), end) in Stream::ALL.into_iter().zip(self.start).zip(self.next) {
            header.extend((start as u64).to_le_bytes());
            header.push((end - start) as u8);
            if !matches!(stream, Stream::Native) {
                for position in start..end {
                    keys.extend(stream.key(sources, position)?);
                }
            }
        }
        encode_block([header.as_slice()].into_iter().chain(keys.iter().copied()), &mut self.block)
    }
}

/// The key of each stream at its position.
fn heads(sources: &Sources, [native, main, secondary]: [usize; 3]) -> Result<[Option<&[u8]>; 3]> {
    Ok([
        Stream::Native.key(sources, native)?,
        Stream::Main.key(sources, main)?,
        Stream::Secondary.key(sources, secondary)?,
    ])
}

impl Pair {
    /// Checks the index by deriving it again.
    pub(super) fn verify(&self) -> Result<()> {
        self.index().verify()?;
        let mut number = 0;
        Grouper::default().advance(self.sources(), usize::MAX, |expected| {
            if self.index().block_bytes(number)? != expected {
                let detail = format_args!("group {number} differs from the files that it indexes");
                return Err(self.index().damaged(detail));
            }
            number += 1;
            Ok(())
        })
    }
}

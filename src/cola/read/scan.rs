//! The range query, which interleaves the runs of a root in key order.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::iter::FusedIterator;
use std::mem;
use std::ops::Bound;

use super::{Contribution, Run};
use crate::error::Result;

/// The contributions in a range of keys, made by [`Root::range`](crate::cola::Root::range).
///
/// It holds its runs itself, so it may outlive the root. After an error it is done.
#[derive(Debug)]
#[must_use = "a scan reads only when it is advanced"]
pub struct Scan {
    heads: BinaryHeap<Head>,
}

/// The next record of one run.
#[derive(Debug)]
struct Head {
    record: Contribution,
    /// The run's place in the root, which breaks ties.
    place: usize,
    /// The ordinal at which the run leaves the range.
    end: usize,
}

impl Scan {
    pub(super) fn new<'a>(
        runs: impl Iterator<Item = &'a Run>,
        start: Bound<&[u8]>,
        end: Bound<&[u8]>,
    ) -> Result<Self> {
        let mut heads = BinaryHeap::new();
        for (place, run) in runs.enumerate() {
            let start = match start {
                Bound::Included(bound) => run.rank(|key| key < bound)?,
                Bound::Excluded(bound) => run.rank(|key| key <= bound)?,
                Bound::Unbounded => 0,
            };
            let end = match end {
                Bound::Included(bound) => run.rank(|key| key <= bound)?,
                Bound::Excluded(bound) => run.rank(|key| key < bound)?,
                Bound::Unbounded => run.len(),
            };
            heads.extend(read_below(run, start, end)?.map(|record| Head { record, place, end }));
        }
        Ok(Self { heads })
    }

    fn advance(&mut self) -> Result<Option<Contribution>> {
        let Some(mut head) = self.heads.peek_mut() else { return Ok(None) };
        Ok(Some(match read_below(&head.record.run, head.record.ordinal + 1, head.end)? {
            Some(following) => mem::replace(&mut head.record, following),
            None => PeekMut::pop(head).record,
        }))
    }
}

fn read_below(run: &Run, ordinal: usize, end: usize) -> Result<Option<Contribution>> {
    if ordinal < end { run.contribution(ordinal) } else { Ok(None) }
}

impl Iterator for Scan {
    type Item = Result<Contribution>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().inspect_err(|_| self.heads.clear()).transpose()
    }
}

impl FusedIterator for Scan {}

impl Ord for Head {
    /// Reversed, because the heap yields its greatest element first.
    fn cmp(&self, other: &Self) -> Ordering {
        (&other.record.key, other.place).cmp(&(&self.record.key, self.place))
    }
}

impl PartialOrd for Head {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Head {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Head {}

//! The range query, which interleaves the runs of a root in key order.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::iter::FusedIterator;
use std::mem;
use std::ops::Bound;

use headwater_base::Result;
use itertools::izip;

use super::group::Group;
use super::{Contribution, Root, Run, Sources};
use crate::file::compare;

/// The contributions in a range of keys, made by [`Root::range`](crate::Root::range).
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

impl Root {
    /// Every contribution, by ascending key and then in the order of [`Self::runs`].
    pub fn scan(&self) -> Result<Scan> {
        self.range(Bound::Unbounded, Bound::Unbounded)
    }

    /// The part of [`Self::scan`] between two bounds. It is empty if they cross.
    pub fn range(&self, start: Bound<&[u8]>, end: Bound<&[u8]>) -> Result<Scan> {
        let starts = match start {
            Bound::Included(bound) => ranks(self, bound, Ordering::is_lt)?,
            Bound::Excluded(bound) => ranks(self, bound, Ordering::is_le)?,
            Bound::Unbounded => self.runs().map(|_| 0).collect(),
        };
        let ends = match end {
            Bound::Included(bound) => ranks(self, bound, Ordering::is_le)?,
            Bound::Excluded(bound) => ranks(self, bound, Ordering::is_lt)?,
            Bound::Unbounded => self.runs().map(Run::len).collect(),
        };
        let mut heads = BinaryHeap::new();
        for (place, (run, start, end)) in izip!(self.runs(), starts, ends).enumerate() {
            heads.extend(read_below(run, start, end)?.map(|record| Head { record, place, end }));
        }
        Ok(Scan { heads })
    }
}

impl Scan {
    fn advance(&mut self) -> Result<Option<Contribution>> {
        let Some(mut head) = self.heads.peek_mut() else { return Ok(None) };
        Ok(Some(match read_below(&head.record.run, head.record.ordinal + 1, head.end)? {
            Some(following) => mem::replace(&mut head.record, following),
            None => PeekMut::pop(head).record,
        }))
    }
}

/// For each run, how many of its keys come before `bound`. It cascades, as a lookup does.
fn ranks(root: &Root, bound: &[u8], is_before: fn(Ordering) -> bool) -> Result<Vec<usize>> {
    let is_before = |key: &[u8]| is_before(compare(key, bound));
    let (mut ranks, mut next) = (Vec::new(), root.start());
    while let Some((pair, group)) = next {
        let group = Group::read(pair.index(), group)?;
        let Sources { native, main, secondary } = pair.sources();
        if let Some(run) = native {
            ranks.push(run.rank(group.native_window(), is_before)?);
        }
        if let Some(run) = secondary {
            ranks.push(run.rank(group.secondary_window(bound)?, is_before)?);
        }
        next = main.as_ref().zip(group.main_group(bound)?);
    }
    // The route ends early where the bound precedes all that it leads to.
    ranks.resize(root.runs().count(), 0);
    Ok(ranks)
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
        compare(&other.record.key, &self.record.key).then(other.place.cmp(&self.place))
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

//! The point query, which cascades from a root through one group of each index.

use std::iter::FusedIterator;

use headwater_base::Result;

use super::group::Group;
use super::{Contribution, Pair, Run, Sources, shortcut};

/// A search for every contribution to one key, made by [`Root::lookup`](crate::Root::lookup).
///
/// Iterate over it, or drive it with [`Self::step`] to bound the work of each call. After an error
/// it is done.
#[derive(Debug)]
#[must_use = "a cursor searches only when it is advanced"]
pub struct Cursor<'a> {
    key: &'a [u8],
    /// The next pair to visit, and its group that covers the key.
    next: Option<(&'a Pair, usize)>,
    /// The key's hash, if every run has a shortcut. No group is read then.
    hash: Option<u64>,
    /// The second match of the level last visited.
    waiting: Option<Contribution>,
}

/// Why [`Cursor::step`] returned.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Step {
    /// It found a contribution. There may be more.
    Match(Contribution),
    /// It used up its budget.
    Paused,
    /// There are no more contributions.
    Done,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(next: Option<(&'a Pair, usize)>, key: &'a [u8]) -> Self {
        let runs = next.iter().flat_map(|(head, _)| head.chain()).flat_map(|p| p.sources().runs());
        let cold = runs.filter(|run| !run.has_shortcut()).count();
        Self { key, next, hash: (cold == 0).then(|| shortcut::hash(key)), waiting: None }
    }

    /// Visits at most `budget` levels, and stops early at a match.
    pub fn step(&mut self, mut budget: usize) -> Result<Step> {
        if let Some(found) = self.waiting.take() {
            return Ok(Step::Match(found));
        }
        while let Some((pair, group)) = self.next.take_if(|_| budget > 0) {
            budget -= 1;
            if let Some(found) = self.visit(pair, group)? {
                return Ok(Step::Match(found));
            }
        }
        Ok(if self.next.is_some() { Step::Paused } else { Step::Done })
    }

    /// Searches one level, and returns the first of its two possible matches.
    fn visit(&mut self, pair: &'a Pair, group: usize) -> Result<Option<Contribution>> {
        let (Sources { native, main, secondary }, key) = (pair.sources(), self.key);
        let (first, mut second, next_group) = match self.hash {
            Some(hash) => {
                let find = |run: &Run| run.find_hashed(key, hash);
                (find_in(native, find)?, find_in(secondary, find)?, Some(0))
            }
            None => {
                let group = Group::read(pair.index(), group)?;
                let first = find_in(native, |run| run.find(key, group.native_window()))?;
                let second = find_in(secondary, |run| run.find(key, group.secondary_window(key)?))?;
                (first, second, group.main_group(key)?)
            }
        };
        self.next = main.as_ref().zip(next_group);
        let found = first.or_else(|| second.take());
        self.waiting = second;
        Ok(found)
    }
}

fn find_in(
    run: &Option<Run>,
    find: impl FnOnce(&Run) -> Result<Option<Contribution>>,
) -> Result<Option<Contribution>> {
    run.as_ref().map_or(Ok(None), find)
}

impl Iterator for Cursor<'_> {
    type Item = Result<Contribution>;

    fn next(&mut self) -> Option<Self::Item> {
        match self.step(usize::MAX) {
            Ok(Step::Match(found)) => Some(Ok(found)),
            Ok(Step::Paused | Step::Done) => None,
            Err(error) => Some(Err(error)),
        }
    }
}

impl FusedIterator for Cursor<'_> {}

//! A run: sorted records with unique keys, in a native file that knows nothing of indexes.
//!
//! Block `b` holds the records from ordinal `16 b` on: first all their keys, so that a search
//! touches few cache lines, then their values.

use std::hint::black_box;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use headwater_base::Result;

use super::shortcut::Shortcut;
use crate::STRIDE;
use crate::file::{Block, Id, MappedFile, compare, encode_block, partition_point};

/// An immutable file of sorted records. Clones share one mapping and one pin.
///
/// Two runs are equal when they are the same file; equal contents are not enough.
#[derive(Debug, Clone)]
pub struct Run {
    file: Arc<MappedFile>,
    shortcut: Arc<Shortcut>,
}

/// The record that one run holds for a key. Its bytes point into the run's mapping.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Contribution {
    /// The record's key.
    pub key: Bytes,
    /// The record's value.
    pub value: Bytes,
    /// The run that holds the record.
    pub run: Run,
    /// The record's position in that run, from zero.
    pub ordinal: usize,
}

impl Run {
    pub(crate) fn new(file: Arc<MappedFile>) -> Self {
        Self { file, shortcut: Arc::default() }
    }

    /// The number of records.
    pub fn len(&self) -> usize {
        self.file.entries()
    }

    /// Whether it has no records.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Where the file is.
    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// Finds a key by a binary search of this run alone.
    pub fn get(&self, key: &[u8]) -> Result<Option<Contribution>> {
        let is_reached = |block| Ok(compare(self.file.block(block)?.get(0)?, key).is_le());
        let start = partition_point(0..self.blocks(), is_reached)?.saturating_sub(1) * STRIDE;
        self.find(key, start..start + STRIDE)
    }

    pub(crate) fn id(&self) -> Id {
        self.file.id()
    }

    pub(super) fn blocks(&self) -> usize {
        self.file.blocks()
    }

    pub(super) fn key(&self, ordinal: usize) -> Result<&[u8]> {
        self.records(ordinal / STRIDE)?.get(ordinal % STRIDE)
    }

    /// The key and the value at `ordinal`, or nothing past the end.
    pub(crate) fn record(&self, ordinal: usize) -> Result<Option<(&[u8], &[u8])>> {
        if ordinal >= self.len() {
            return Ok(None);
        }
        let (records, slot) = (self.records(ordinal / STRIDE)?, ordinal % STRIDE);
        Ok(Some((records.get(slot)?, records.get(records.len() / 2 + slot)?)))
    }

    pub(super) fn contribution(&self, ordinal: usize) -> Result<Option<Contribution>> {
        Ok(self.record(ordinal)?.map(|(key, value)| Contribution {
            key: self.file.share(key),
            value: self.file.share(value),
            run: self.clone(),
            ordinal,
        }))
    }

    /// Looks for `key` among the ordinals of `window`, which may reach past the end.
    pub(super) fn find(&self, key: &[u8], window: Range<usize>) -> Result<Option<Contribution>> {
        let (mut start, end) = (window.start, window.end.min(self.len()));
        while start < end {
            let records = self.records(start / STRIDE)?;
            let base = start - start % STRIDE;
            let slots = start - base..STRIDE.min(end - base);
            let is_below = |slot| Ok(compare(records.get(slot)?, key).is_lt());
            let slot = partition_point(slots.clone(), is_below)?;
            if slot < slots.end {
                let found = compare(records.get(slot)?, key).is_eq();
                return if found { self.contribution(base + slot) } else { Ok(None) };
            }
            start = base + STRIDE;
        }
        Ok(None)
    }

    /// Counts a lookup, and returns whether [`Self::find_hashed`] can serve it.
    pub(super) fn has_shortcut(&self) -> bool {
        self.shortcut.is_ready(self.len(), |ordinal| self.key(ordinal))
    }

    pub(super) fn find_hashed(&self, key: &[u8], hash: u64) -> Result<Option<Contribution>> {
        for ordinal in self.shortcut.candidates(hash) {
            let Some((found, value)) = self.record(ordinal)? else { continue };
            // So that the value is on its way from memory while the key is compared.
            black_box(value.first().copied());
            if found == key {
                return self.contribution(ordinal);
            }
        }
        Ok(None)
    }

    /// The number of leading keys for which `is_before` holds, if that lies within `window`.
    pub(super) fn rank(
        &self,
        window: Range<usize>,
        is_before: impl Fn(&[u8]) -> bool,
    ) -> Result<usize> {
        let window = window.start..window.end.min(self.len());
        partition_point(window, |ordinal| self.key(ordinal).map(&is_before))
    }

    /// A block, which has a key and a value for each of its records.
    #[inline]
    fn records(&self, number: usize) -> Result<Block<'_>> {
        let block = self.file.block(number)?;
        let count = STRIDE.min(self.len().saturating_sub(number * STRIDE));
        if block.len() != 2 * count {
            return Err(self.file.damaged(format_args!("block {number} is not {count} records")));
        }
        Ok(block)
    }

    pub(super) fn verify(&self) -> Result<()> {
        self.file.verify()?;
        let mut previous = None;
        for ordinal in 0..self.len() {
            let key = self.record(ordinal)?.map(|(key, _)| key);
            if key <= previous {
                return Err(self.file.damaged(format_args!("record {ordinal} is out of order")));
            }
            previous = key;
        }
        Ok(())
    }
}

impl PartialEq for Run {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Run {}

/// Replaces the contents of `out` with one block of a run.
pub(crate) fn encode_records<'a>(
    records: impl Iterator<Item = &'a (Vec<u8>, Vec<u8>)> + Clone,
    out: &mut Vec<u8>,
) -> Result<()> {
    let keys = records.clone().map(|(key, _)| key.as_slice());
    encode_block(keys.chain(records.map(|(_, value)| value.as_slice())), out)
}

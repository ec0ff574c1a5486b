//! `min` and `max` of text by group. DataFusion compares each row by a call to `memcmp`, so it is
//! given only the rows whose first bytes could beat those of their group's best.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::common::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};

const PREFIX_BYTES: usize = size_of::<u128>();

pub struct TextExtremes {
    theirs: Box<dyn GroupsAccumulator>,
    /// All ones for `min`, which turns the order around.
    flip: u128,
    /// For each group, the greatest prefix so far.
    best: Vec<u128>,
}

impl TextExtremes {
    pub fn new(theirs: Box<dyn GroupsAccumulator>, is_min: bool) -> Self {
        Self { theirs, flip: if is_min { u128::MAX } else { 0 }, best: Vec::new() }
    }
}

/// The first bytes of a string view, padded with zeros, as a number that orders as they do.
fn prefix(view: u128, buffers: &[&[u8]]) -> u128 {
    const INLINE_BYTES: usize = 12;
    let length = view as u32 as usize;
    if length <= INLINE_BYTES {
        return (view >> 32).swap_bytes();
    }
    let bytes = &buffers[(view >> 64) as u32 as usize][(view >> 96) as usize..];
    let Some(first) = bytes.first_chunk() else { return padded(&bytes[..length]) };
    let mask = match length {
        13 => u128::MAX << 24,
        14 => u128::MAX << 16,
        15 => u128::MAX << 8,
        _ => u128::MAX,
    };
    u128::from_be_bytes(*first) & mask
}

/// For a string at the end of its buffer.
#[cold]
fn padded(bytes: &[u8]) -> u128 {
    u128::from_be_bytes(std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0)))
}

impl GroupsAccumulator for TextExtremes {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        let Some(text) = values[0].as_string_view_opt().filter(|_| filter.is_none()) else {
            return self.theirs.update_batch(values, groups, filter, count);
        };
        self.best.resize(count, 0);
        let buffers: Vec<_> = text.data_buffers().iter().map(|buffer| buffer.as_slice()).collect();
        let mut rows = Vec::new();
        let (best, flip, nulls) = (&mut self.best[..], self.flip, text.nulls());
        for (row, (view, group)) in text.views().iter().zip(groups).enumerate() {
            if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
                let prefix = prefix(*view, &buffers) ^ flip;
                if prefix >= best[*group] {
                    best[*group] = prefix;
                    rows.push(row as u32);
                }
            }
        }
        let groups: Vec<_> = rows.iter().map(|row| groups[*row as usize]).collect();
        self.theirs.update_batch(
            &[take(text, &UInt32Array::from(rows), None)?],
            &groups,
            None,
            count,
        )
    }

    fn merge_batch(&mut self, values: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.theirs.merge_batch(values, groups, count)
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        self.best.clear();
        self.theirs.evaluate(emit)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        self.best.clear();
        self.theirs.state(emit)
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        self.theirs.convert_to_state(values, filter)
    }

    fn size(&self) -> usize {
        self.theirs.size() + self.best.capacity() * PREFIX_BYTES
    }
}

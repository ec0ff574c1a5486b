//! Turns rows that are sorted by value, and then by id, into the bytes of a payload.

use std::mem;
use std::ops::Range;

use bytes::Bytes;
use headwater_base::Result;
use roaring::RoaringTreemap;

use super::block::{BlockEncoder, TRAILER_BYTES};
use super::row_ids::encode_nulls;
use super::{Codec, Footer, KeyBounds};
use crate::varint;

#[derive(Default)]
pub struct PayloadEncoder {
    block_size: usize,
    codec: Codec,
    data: BlockEncoder,
    index: BlockEncoder,
    nulls: RoaringTreemap,
    first_key: Option<Bytes>,
    /// The entry that is still open: its key, how many rows it has, and their ids as varints.
    key: Vec<u8>,
    count: u64,
    ids: Vec<u8>,
    scratch: Vec<u8>,
    /// Finished bytes, and how many came before them.
    output: Vec<u8>,
    taken: u64,
}

impl PayloadEncoder {
    pub fn new(block_size: usize, codec: Codec) -> Self {
        Self { block_size, codec, ..Self::default() }
    }

    pub fn push_nulls(&mut self, ids: &[u64]) {
        self.nulls.extend(ids);
    }

    /// Adds rows whose key is the last one again, or the next.
    pub fn push(&mut self, key: &[u8], ids: &[u64]) -> Result<()> {
        if self.first_key.is_none() {
            self.first_key = Some(Bytes::copy_from_slice(key));
        } else if self.key != key {
            self.close_entry();
            if self.data.size() > self.block_size {
                self.close_block()?;
            }
        }
        key.clone_into(&mut self.key);
        self.count += ids.len() as u64;
        ids.iter().for_each(|id| varint::put(&mut self.ids, *id));
        Ok(())
    }

    /// The bytes that are finished since the last call.
    pub fn take_output(&mut self) -> Bytes {
        self.taken = self.position();
        mem::take(&mut self.output).into()
    }

    /// The rest of the bytes, and what the manifest records of the keys.
    pub fn finish(mut self) -> Result<(Bytes, KeyBounds)> {
        if self.count > 0 {
            self.close_entry();
            self.close_block()?;
        }
        let has_nulls = !self.nulls.is_empty();
        let start = self.position();
        if has_nulls {
            encode_nulls(&mut self.output, &self.nulls)?;
        }
        let nulls = start..self.position();
        let size = self.index.finish(self.codec, &mut self.output)?;
        let index = Range { start: nulls.end, end: nulls.end + size + TRAILER_BYTES };
        Footer { index, nulls: has_nulls.then_some(nulls), version: 1 }.encode(&mut self.output);
        let keys = self.first_key.map(|first| [first, self.key.into()]);
        Ok((self.output.into(), KeyBounds { keys, has_nulls }))
    }

    fn position(&self) -> u64 {
        self.taken + self.output.len() as u64
    }

    fn close_entry(&mut self) {
        self.scratch.clear();
        varint::put(&mut self.scratch, mem::take(&mut self.count));
        self.data.push(&self.key, &[&self.scratch, &self.ids]);
        self.ids.clear();
    }

    fn close_block(&mut self) -> Result<()> {
        let handle = [self.position(), self.data.finish(self.codec, &mut self.output)?];
        self.scratch.clear();
        handle.into_iter().for_each(|number| varint::put(&mut self.scratch, number));
        self.index.push(&self.key, &[&self.scratch]);
        Ok(())
    }
}

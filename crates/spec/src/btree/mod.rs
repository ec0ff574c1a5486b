//! The payload of a BTree index: a sorted table from a column's values to row ids.
//!
//! ```text
//! file    = data block* | null bitmap? | bloom filter? | index block | footer
//! data    : value              -> the ids of the rows that have it
//! index   : a block's last key -> the block's offset and size
//! ```
//!
//! Integers are little endian, and a varint is unsigned LEB128. Version 1 is written; version 2,
//! which packs row ids differently, is also read.

mod block;
mod encoder;
mod footer;
mod key;
mod meta;
mod row_ids;
#[cfg(test)]
mod tests;

pub use self::block::{Block, Codec};
pub use self::encoder::PayloadEncoder;
pub use self::footer::{FOOTER_BYTES, Footer};
pub use self::key::{decode_key, encode_key, is_indexable};
pub use self::meta::{KeyBounds, SourceMeta};
pub use self::row_ids::{RowIds, decode_nulls};

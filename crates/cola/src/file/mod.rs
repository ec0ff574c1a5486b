//! The container that runs and indexes share: checksummed blocks, written once and then mapped.
//!
//! ```text
//! block*      see `block`
//! directory   for each block: u64 offset of its end, u32 CRC-32 of its bytes
//! footer      see `footer`
//! ```
//!
//! Integers are little-endian. A block's CRC starts from its number, so that a block in the wrong
//! place fails the check too.

mod block;
mod footer;
mod mapped;
#[cfg(test)]
mod tests;
mod writer;

pub(super) use block::{Block, compare, encode_block, partition_point};
pub(super) use footer::Targets;
pub(super) use headwater_base::disk::cannot;
pub(super) use mapped::{MappedFile, Seal};
use uuid::Uuid;
pub(super) use writer::FileWriter;

const DIRECTORY_ENTRY_LEN: usize = 12;

/// The name of a file or an owner. It is random, so it is never used twice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, derive_more::Display)]
#[display("{}", _0.simple())]
pub(super) struct Id(Uuid);

impl Id {
    pub(super) fn fresh() -> Self {
        #[expect(clippy::disallowed_methods, reason = "nothing is ordered by these ids")]
        Self(Uuid::new_v4())
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        Uuid::try_parse(text).ok().map(Self)
    }
}

/// What the blocks of a file hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Run = 1,
    Index = 2,
}

impl Kind {
    pub(super) const ALL: [Self; 2] = [Self::Run, Self::Index];

    /// Its name in the catalog, and the extension of its files.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Run => "run",
            Self::Index => "index",
        }
    }

    pub(super) fn file_name(self, id: Id) -> String {
        format!("{id}.{}", self.name())
    }
}

/// Splits a fixed-width field off the front of `bytes`.
pub(super) fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (field, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*field)
}

/// Splits off a `u64` that counts or locates something in a mapped file.
pub(super) fn take_usize(bytes: &mut &[u8]) -> Option<usize> {
    u64::from_le_bytes(take(bytes)?).try_into().ok()
}

fn block_checksum(number: usize, block: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(number as u32);
    hasher.update(block);
    hasher.finalize()
}

//! A hash table in memory over the keys of a run that is looked up often.
//!
//! The cascade waits for memory several times at each level, and this once. It takes a pass over
//! the keys and some 8 bytes for each, so a run gets one only when its lookups have cost as much.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, OnceLock};

use hashbrown::HashTable;
use headwater_base::Result;

/// Hashing this many keys takes about as long as one lookup by the cascade.
const KEYS_PER_LOOKUP: usize = 32;

#[derive(Debug, Default)]
pub(super) struct Shortcut {
    lookups: AtomicUsize,
    /// `None` if the run is damaged or too long, so that the cascade goes on serving it.
    ordinals: OnceLock<Option<HashTable<u32>>>,
}

pub(super) fn hash(key: &[u8]) -> u64 {
    static SEED: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    SEED.hash_one(key)
}

impl Shortcut {
    /// Counts a lookup in a run of `len` keys, and returns whether there is a table for it.
    pub(super) fn is_ready<'a>(&self, len: usize, key: impl Fn(usize) -> Result<&'a [u8]>) -> bool {
        // One caller builds it, and no other waits.
        if self.ordinals.get().is_none()
            && self.lookups.fetch_add(1, Ordering::Relaxed)
                == len / KEYS_PER_LOOKUP + KEYS_PER_LOOKUP
        {
            self.ordinals.get_or_init(|| build(len, key));
        }
        matches!(self.ordinals.get(), Some(Some(_)))
    }

    /// The ordinals whose keys may have this hash.
    pub(super) fn candidates(&self, hash: u64) -> impl Iterator<Item = usize> {
        let table = self.ordinals.get().into_iter().flatten();
        table.flat_map(move |table| table.iter_hash(hash)).map(|ordinal| *ordinal as usize)
    }
}

fn build<'a>(len: usize, key: impl Fn(usize) -> Result<&'a [u8]>) -> Option<HashTable<u32>> {
    let mut table = HashTable::with_capacity(len);
    for ordinal in 0..u32::try_from(len).ok()? {
        // It never grows, so no key is hashed again.
        table.insert_unique(hash(key(ordinal as usize).ok()?), ordinal, |_| 0);
    }
    Some(table)
}

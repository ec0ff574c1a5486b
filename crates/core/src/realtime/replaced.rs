//! Takes the keys that a view has out of a snapshot's rows, in bounded memory.
//!
//! The view's keys are held in a set while they fit. Otherwise a sieve of their hashes clears most
//! committed rows, and the keys of the rest are searched in the view.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use headwater_base::Result;

use super::key_set::{KeySet, filter_for, rows_where};
use super::unflushed::Unflushed;
use crate::merge::{Key, Keys, Layout};
use crate::scan::ScanFilter;
use crate::table::Table;

/// The most that one scan takes, and never more than a quarter of the pool.
const MAX_BYTES: usize = 64 << 20;
/// Few enough that a store searches for each key, rather than reading all.
const KEYS_PER_SEARCH: usize = 1024;

/// The keys whose committed rows a view replaces.
#[derive(Debug)]
pub struct Replaced {
    unflushed: Unflushed,
    table: Table,
    layout: Arc<Layout>,
    known: Known,
    _reservation: MemoryReservation,
}

#[derive(Debug)]
enum Known {
    Keys(KeySet),
    Hashes(Sieve),
}

/// One bit for each hash value.
#[derive(Debug)]
struct Sieve(Vec<u8>);

impl Unflushed {
    /// `layout` is that of the committed batches, which end before its system columns.
    pub async fn replaced(
        &self,
        table: &Table,
        layout: &Arc<Layout>,
        filter: &ScanFilter,
    ) -> Result<Replaced> {
        let reservation = table.reservation("UnflushedKeys");
        let limit = table.compute().memory_limit().map_or(MAX_BYTES, |n| MAX_BYTES.min(n / 4));
        let reserve = |bytes| bytes <= limit && reservation.try_resize(bytes).is_ok();
        let known = match self.key_set(table, filter, reserve).await? {
            Some(keys) => Known::Keys(keys),
            None => {
                let wanted = (self.count() as usize).saturating_mul(4);
                let mut sizes = (0..usize::BITS).map(|halvings| wanted >> halvings);
                let bytes = sizes.find(|bytes| reserve(*bytes)).unwrap_or(0);
                Known::Hashes(self.sieve(table, filter, bytes).await?)
            }
        };
        let (unflushed, table, layout) = (self.clone(), table.clone(), Arc::clone(layout));
        Ok(Replaced { unflushed, table, layout, known, _reservation: reservation })
    }

    /// `None` if `reserve` refuses the memory.
    async fn key_set(
        &self,
        table: &Table,
        filter: &ScanFilter,
        reserve: impl Fn(usize) -> bool,
    ) -> Result<Option<KeySet>> {
        let (mut set, mut all) = (KeySet::default(), self.keys(table, filter)?);
        while let Some(keys) = all.try_next().await? {
            set.extend(keys.iter());
            if !reserve(set.memory_size()) {
                return Ok(None);
            }
        }
        Ok(Some(set))
    }

    async fn sieve(&self, table: &Table, filter: &ScanFilter, bytes: usize) -> Result<Sieve> {
        let (mut sieve, mut all) = (Sieve(vec![0; bytes.max(1)]), self.keys(table, filter)?);
        while let Some(keys) = all.try_next().await? {
            keys.iter().for_each(|key| sieve.insert(key));
        }
        Ok(sieve)
    }

    fn keys(&self, table: &Table, filter: &ScanFilter) -> Result<BoxStream<'static, Result<Keys>>> {
        let windows = self.versions(table, Self::merger(table, &[])?.layout(), filter)?;
        let keys = windows.map_ok(|window| stream::iter(window).map(|versions| Ok(versions.keys)));
        Ok(keys.try_flatten().boxed())
    }
}

impl Replaced {
    /// The rows of a committed batch that still stand.
    pub async fn remove_from(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let without = |keys: &KeySet| rows_where(&self.layout, batch, |key| !keys.contains(key));
        match &self.known {
            Known::Keys(keys) => without(keys),
            Known::Hashes(sieve) => {
                let suspects = rows_where(&self.layout, batch, |key| sieve.may_contain(key))?;
                without(&self.search(&suspects).await?)
            }
        }
    }

    /// Those keys of the rows that the view has.
    async fn search(&self, rows: &RecordBatch) -> Result<KeySet> {
        let (mut wanted, mut found) = (KeySet::default(), KeySet::default());
        wanted.extend(self.layout.keys(rows)?.iter());
        for start in (0..rows.num_rows()).step_by(KEYS_PER_SEARCH) {
            let part = rows.slice(start, KEYS_PER_SEARCH.min(rows.num_rows() - start));
            let filter = filter_for(&self.layout, &[&part])?;
            let mut candidates = self.unflushed.keys(&self.table, &filter)?;
            while let Some(keys) = candidates.try_next().await? {
                found.extend(keys.iter().filter(|key| wanted.contains(*key)));
            }
        }
        Ok(found)
    }
}

impl Sieve {
    fn insert(&mut self, key: Key<'_>) {
        let (byte, bit) = self.place(key);
        self.0[byte] |= bit;
    }

    fn may_contain(&self, key: Key<'_>) -> bool {
        let (byte, bit) = self.place(key);
        self.0[byte] & bit != 0
    }

    fn place(&self, key: Key<'_>) -> (usize, u8) {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(key);
        ((hash / 8) as usize % self.0.len(), 1 << (hash % 8))
    }
}

//! One bounded cache for whatever is decoded from files that never change.

use std::any::{Any, TypeId};
use std::sync::Arc;

use futures::FutureExt;
use headwater_base::{Error, Result};
use quick_cache::Weighter;

use super::in_flight::InFlight;

/// The same name may cache several types, such as a file's footer and its keys.
type Key = (TypeId, String);
type Entries = quick_cache::sync::Cache<Key, Entry, ByBytes>;

#[derive(Clone)]
struct Entry {
    value: Arc<dyn Any + Send + Sync>,
    bytes: usize,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<Key, Entry> for ByBytes {
    fn weight(&self, key: &Key, entry: &Entry) -> u64 {
        (key.1.len() + entry.bytes + size_of::<(Key, Entry)>()) as u64
    }
}

/// Decoded values by name, evicted once they outweigh the capacity.
#[derive(derive_more::Debug)]
#[debug("Cache({} bytes)", entries.weight())]
pub struct Cache {
    entries: Entries,
    loads: InFlight<Key, Entry>,
}

impl Cache {
    pub fn new(capacity_bytes: usize) -> Self {
        // An entry must fit in its shard, and the file list of a large table is large.
        let options = quick_cache::OptionsBuilder::new()
            .estimated_items_capacity(4096)
            .weight_capacity(capacity_bytes as u64)
            .shards(1)
            .build();
        let entries = match options {
            Ok(options) => {
                Entries::with_options(options, ByBytes, Default::default(), Default::default())
            }
            Err(_) => Entries::with_weighter(1, 0, ByBytes),
        };
        Self { entries, loads: InFlight::default() }
    }

    pub fn resize(&self, capacity_bytes: usize) {
        self.entries.set_capacity(capacity_bytes as u64);
    }

    pub fn get<T: Any + Send + Sync>(&self, name: &str) -> Option<Arc<T>> {
        self.entries.get(&(TypeId::of::<T>(), name.to_owned()))?.value.downcast().ok()
    }

    /// Stores a value that takes about `bytes` of memory.
    pub fn insert<T: Any + Send + Sync>(&self, name: &str, value: Arc<T>, bytes: usize) {
        self.entries.insert((TypeId::of::<T>(), name.to_owned()), Entry { value, bytes });
    }

    /// The cached value, or else the one that `load` gives together with its size. Those who ask
    /// while it loads share that load.
    pub async fn get_or_load<T: Any + Send + Sync, F>(
        self: &Arc<Self>,
        name: &str,
        load: impl FnOnce() -> F,
    ) -> Result<Arc<T>>
    where
        F: Future<Output = Result<(T, usize)>> + Send + 'static,
    {
        if let Some(value) = self.get(name) {
            return Ok(value);
        }
        let key = (TypeId::of::<T>(), name.to_owned());
        let start = || {
            let (cache, key, load) = (Arc::clone(self), key.clone(), load().boxed());
            let load_and_store = async move {
                // Another load may have ended since the caller looked.
                if let Some(entry) = cache.entries.get(&key) {
                    return Ok(entry);
                }
                let loaded =
                    load.await.map(|(value, bytes)| Entry { value: Arc::new(value), bytes });
                loaded.inspect(|entry| cache.entries.insert(key, entry.clone()))
            };
            load_and_store.boxed()
        };
        let entry = self.loads.join(key.clone(), start).await?;
        entry.value.downcast().map_err(|_| Error::internal("the cache mixed up two types"))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::time::Duration;

    use futures::future::join_all;
    use futures::poll;

    use super::*;

    async fn get(cache: &Arc<Cache>, loads: &Arc<AtomicUsize>) -> Result<usize> {
        let load = || {
            let earlier = loads.fetch_add(1, Ordering::Relaxed);
            tokio::time::sleep(Duration::from_millis(20)).map(move |()| match earlier {
                0 => Err(Error::storage("read", "the first load fails")),
                _ => Ok((earlier, 1)),
            })
        };
        cache.get_or_load("file", load).await.map(|value| *value)
    }

    #[tokio::test]
    async fn readers_of_a_cold_file_share_one_load_and_its_failure_is_not_kept() {
        let (cache, loads) = (Arc::new(Cache::new(1 << 20)), Arc::default());
        let readers = || join_all((0..20).map(|_| get(&cache, &loads)));
        assert!(readers().await.iter().all(Result::is_err));
        assert!(readers().await.iter().all(|value| matches!(value, Ok(1))));
        assert_eq!(loads.load(Ordering::Relaxed), 2);
    }

    #[tokio::test]
    async fn a_reader_that_stalls_holds_up_no_other() {
        let (cache, loads) = (Arc::new(Cache::new(1 << 20)), Arc::new(AtomicUsize::new(1)));
        let mut stalled = Box::pin(get(&cache, &loads));
        assert!(poll!(&mut stalled).is_pending());
        assert_eq!(get(&cache, &loads).await.unwrap(), 1);
    }
}

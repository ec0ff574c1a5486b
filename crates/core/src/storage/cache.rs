//! One bounded cache for whatever is decoded from files that never change.

use std::any::{Any, TypeId};
use std::fmt;
use std::sync::Arc;

use headwater_base::Result;
use quick_cache::Weighter;

/// The same name may cache several types, such as a file's footer and its keys.
type Key = (TypeId, String);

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
pub struct Cache(quick_cache::sync::Cache<Key, Entry, ByBytes>);

impl Cache {
    pub fn new(capacity_bytes: usize) -> Self {
        // An entry must fit in its shard, and the file list of a large table is large.
        let options = quick_cache::OptionsBuilder::new()
            .estimated_items_capacity(4096)
            .weight_capacity(capacity_bytes as u64)
            .shards(1)
            .build();
        Self(match options {
            Ok(options) => quick_cache::sync::Cache::with_options(
                options,
                ByBytes,
                Default::default(),
                Default::default(),
            ),
            Err(_) => quick_cache::sync::Cache::with_weighter(1, 0, ByBytes),
        })
    }

    pub fn resize(&self, capacity_bytes: usize) {
        self.0.set_capacity(capacity_bytes as u64);
    }

    pub fn get<T: Any + Send + Sync>(&self, name: &str) -> Option<Arc<T>> {
        self.0.get(&(TypeId::of::<T>(), name.to_owned()))?.value.downcast().ok()
    }

    /// Stores a value that takes about `bytes` of memory.
    pub fn insert<T: Any + Send + Sync>(&self, name: &str, value: Arc<T>, bytes: usize) {
        self.0.insert((TypeId::of::<T>(), name.to_owned()), Entry { value, bytes });
    }

    /// The cached value, or else the one that `load` gives together with its size.
    pub async fn get_or_load<T: Any + Send + Sync>(
        &self,
        name: &str,
        load: impl Future<Output = Result<(T, usize)>>,
    ) -> Result<Arc<T>> {
        if let Some(value) = self.get(name) {
            return Ok(value);
        }
        let (value, bytes) = load.await?;
        let value = Arc::new(value);
        self.insert(name, Arc::clone(&value), bytes);
        Ok(value)
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cache({} bytes)", self.0.weight())
    }
}

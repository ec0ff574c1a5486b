//! Lets all who ask for one thing at the same time share one fetch of it.

use std::collections::HashMap;
use std::hash::Hash;

use futures::FutureExt;
use futures::future::{BoxFuture, WeakShared};
use headwater_base::Result;
use parking_lot::Mutex;

/// Any waiter drives a fetch, so one that stalls or gives up holds up no other.
#[derive(Debug)]
pub struct InFlight<K, V>(Mutex<HashMap<K, WeakShared<BoxFuture<'static, Result<V>>>>>);

impl<K: Clone + Eq + Hash, V: Clone> InFlight<K, V> {
    /// The outcome of the fetch of `key` that is under way, or else of the one that `start` gives.
    pub async fn join(
        &self,
        key: K,
        start: impl FnOnce() -> BoxFuture<'static, Result<V>>,
    ) -> Result<V> {
        let fetch = {
            let mut fetches = self.0.lock();
            fetches.get(&key).and_then(WeakShared::upgrade).unwrap_or_else(|| {
                let fetch = start().shared();
                fetches.retain(|_, given_up| given_up.upgrade().is_some());
                fetches.extend(fetch.downgrade().map(|weak| (key.clone(), weak)));
                fetch
            })
        };
        let outcome = fetch.await;
        self.0.lock().remove(&key);
        outcome
    }
}

impl<K, V> Default for InFlight<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

//! [`Storage`]: from a path or URL to the store that has it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::BoxFuture;
use headwater_base::{Error, Result};
use object_store::ObjectStore;
use parking_lot::Mutex;
use uuid::Uuid;

use super::location::{Store, s3_bucket};
use super::remote::ObjectFileIo;
use super::secrets::check_has_no_secret;
use super::{Cache, Clock, Connector, FileIo, LocalFileIo, Location, clock, local};

/// What all tables of one warehouse share: stores, the clock and the cache.
#[derive(Debug)]
pub struct Storage {
    /// By `scheme://bucket`; the local disk is under the empty string.
    stores: Mutex<HashMap<String, Arc<Store>>>,
    connector: Connector,
    clock: Arc<dyn Clock>,
    cache: Arc<Cache>,
    read_only: bool,
    queues: Mutex<HashMap<String, Weak<Queue>>>,
}

type Queue = tokio::sync::Mutex<()>;

impl Storage {
    pub fn new(connector: Connector, clock: Arc<dyn Clock>, cache: Cache, read_only: bool) -> Self {
        let (stores, queues) = Default::default();
        Self { stores, connector, clock, cache: cache.into(), read_only, queues }
    }

    /// The same stores and clock, with a small cache that starts empty.
    pub fn with_own_cache(&self) -> Self {
        let (stores, cache) = (self.stores.lock().clone().into(), Cache::new(16 << 20).into());
        Self {
            stores,
            cache,
            connector: self.connector.clone(),
            clock: Arc::clone(&self.clock),
            queues: Mutex::default(),
            ..*self
        }
    }

    /// The same clock and cache, for files of our own on the local disk.
    pub fn writable(&self) -> Self {
        let (stores, queues) = Default::default();
        let (connector, clock, cache) =
            (self.connector.clone(), Arc::clone(&self.clock), Arc::clone(&self.cache));
        Self { stores, connector, clock, cache, read_only: false, queues }
    }

    /// Serves every URL in the bucket of `url` from `io`.
    pub fn mount(&self, url: &str, io: Arc<dyn FileIo>) -> Result<()> {
        let no_url = || format!("an object store needs a URL like s3://bucket/path, not '{url}'");
        let (authority, _) = split_url(url).ok_or_else(|| Error::invalid(no_url()))?;
        let spellings = match s3_bucket(authority) {
            Some(bucket) => vec![format!("s3://{bucket}"), format!("s3a://{bucket}")],
            None => vec![authority.to_owned()],
        };
        for authority in spellings {
            let store = self.store(&authority, Arc::clone(&io));
            self.stores.lock().insert(authority, store);
        }
        Ok(())
    }

    fn store(&self, authority: &str, io: Arc<dyn FileIo>) -> Arc<Store> {
        let prefix = if authority.is_empty() { String::new() } else { format!("{authority}/") };
        Arc::new(Store { prefix, io, read_only: self.read_only, reads: Default::default() })
    }

    pub fn bucket(&self, objects: Arc<dyn ObjectStore>) -> Arc<dyn FileIo> {
        Arc::new(ObjectFileIo::new(objects, Arc::clone(&self.clock)))
    }

    /// The location that a path or URL names. Like Java, this decodes no `%` escapes.
    pub fn locate(&self, url: &str) -> Result<Location> {
        let (authority, key) = match (url.strip_prefix("file:"), split_url(url)) {
            (Some(path), _) => {
                ("", local::absolute(&format!("/{}", path.trim_start_matches('/')))?)
            }
            (None, Some((authority, key))) => {
                check_has_no_secret(url)?;
                (authority, key.trim_matches('/').to_owned())
            }
            (None, None) => ("", local::absolute(url)?),
        };
        let mut stores = self.stores.lock();
        if let Some(store) = stores.get(authority) {
            return Ok(Location { store: Arc::clone(store), key });
        }
        let io = match authority {
            "" => Arc::new(LocalFileIo::new(Arc::clone(&self.clock))),
            _ => self.bucket(self.connector.connect(authority)?),
        };
        let store = self.store(authority, io);
        stores.insert(authority.to_owned(), Arc::clone(&store));
        Ok(Location { store, key })
    }

    pub fn now_millis(&self) -> i64 {
        self.clock.now_millis()
    }

    /// A value that no other call returns, for naming files and commits.
    pub fn unique_id(&self) -> Uuid {
        Uuid::from_u128(self.clock.unique_id())
    }

    /// Waits for a random part of `longest`, so that rivals fall out of step.
    pub fn sleep_within(&self, longest: Duration) -> BoxFuture<'static, ()> {
        self.sleep(longest.mul_f64(f64::from(self.unique_id().as_bytes()[0]) / 256.0))
    }

    pub fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        self.clock.sleep(duration)
    }

    /// Runs a call that may wait for the disk, without holding up other tasks.
    pub async fn blocking<T: Send + 'static>(
        &self,
        call: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        clock::blocking(&*self.clock, call).await?
    }

    /// The lock of this name, which the tasks that share this storage take in the order they ask.
    pub fn queue(&self, name: String) -> Arc<Queue> {
        let mut queues = self.queues.lock();
        queues.retain(|_, queue| queue.strong_count() > 0);
        let queue = queues.get(&name).and_then(Weak::upgrade).unwrap_or_default();
        queues.insert(name, Arc::downgrade(&queue));
        queue
    }

    pub fn cache(&self) -> &Arc<Cache> {
        &self.cache
    }

    pub fn is_read_only(&self) -> bool {
        self.read_only
    }
}

/// `s3://bucket/a/b` as `s3://bucket` and `/a/b`.
fn split_url(url: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = url.split_once("://")?;
    let bucket = rest.split('/').next()?;
    url.split_at_checked(scheme.len() + "://".len() + bucket.len())
}

/// Refuses a name that could not be a single path segment. `what` is `table`, `tag` and so on.
pub fn check_name(what: &str, name: &str) -> Result<()> {
    const MAX_BYTES: usize = 200;
    let unsafe_char = |c: char| c.is_control() || c == '/' || c == '\\';
    if name.trim().is_empty() || name.starts_with('.') || name.contains(unsafe_char) {
        return Err(Error::invalid(format!(
            "{name:?} cannot name a {what}: a name is not blank, does not start with a dot, and \
             has no slash or control character"
        )));
    }
    if name.len() > MAX_BYTES {
        return Err(Error::invalid(format!("a {what} name has at most {MAX_BYTES} bytes")));
    }
    Ok(())
}

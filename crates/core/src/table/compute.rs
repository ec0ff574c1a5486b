//! The storage, memory and cores that the tables of one warehouse share.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::runtime_env::RuntimeEnv;
use headwater_base::Result;
use parking_lot::Mutex;
use tokio::task::JoinSet;

use super::{Expressions, Recorder};
use crate::catalog::Access;
use crate::storage::{Cache, Storage};

/// What a table is opened with.
#[derive(Debug, Clone)]
pub struct Resources {
    pub storage: Arc<Storage>,
    pub compute: Arc<Compute>,
    pub metrics: Arc<Recorder>,
    pub expressions: Option<Arc<dyn Expressions>>,
    /// Whom the history names for a commit.
    pub user: Option<Arc<str>>,
    /// `None` for whoever opened the warehouse, who reaches its files anyway.
    pub access: Option<Arc<Access>>,
}

/// Memory, the spill folder and the cores.
#[derive(derive_more::Debug)]
#[debug("{:?}", last_seen.lock().memory_pool)]
pub struct Compute {
    /// How many buckets or files are worked on at once.
    pub parallelism: usize,
    /// The runtime that a `SET` may have put in the place of the last one seen.
    newer: Box<dyn Fn() -> Option<Arc<RuntimeEnv>> + Send + Sync>,
    last_seen: Mutex<Arc<RuntimeEnv>>,
    /// The cache, if its size is to follow the memory limit.
    cache: Option<Arc<Cache>>,
}

/// The size of the memory pool, if it has one.
pub fn limit_of(runtime: &RuntimeEnv) -> Option<usize> {
    match runtime.memory_pool.memory_limit() {
        MemoryLimit::Finite(bytes) => Some(bytes),
        _ => None,
    }
}

impl Compute {
    pub fn new(
        runtime: Arc<RuntimeEnv>,
        newer: impl Fn() -> Option<Arc<RuntimeEnv>> + Send + Sync + 'static,
        parallelism: usize,
        cache: Option<Arc<Cache>>,
    ) -> Self {
        Self { parallelism, newer: Box::new(newer), last_seen: runtime.into(), cache }
    }

    /// The size of a cache that suits the memory limit.
    pub fn cache_bytes(runtime: &RuntimeEnv) -> usize {
        (limit_of(runtime).unwrap_or(usize::MAX) / 4).min(256 << 20)
    }

    /// DataFusion's memory pool and spill folder, as they are now.
    pub fn runtime(&self) -> Arc<RuntimeEnv> {
        let Some(now) = (self.newer)() else { return Arc::clone(&self.last_seen.lock()) };
        let before = std::mem::replace(&mut *self.last_seen.lock(), Arc::clone(&now));
        if let Some(cache) = self.cache.as_ref().filter(|_| !Arc::ptr_eq(&before, &now)) {
            cache.resize(Self::cache_bytes(&now));
        }
        now
    }

    /// Runs jobs on as many cores as there are, and returns their results in order. The first
    /// failure, or dropping the future, stops the rest.
    pub async fn run_all<T: Send + 'static>(
        &self,
        mut jobs: Vec<impl Future<Output = Result<T>> + Send + 'static>,
    ) -> Result<Vec<T>> {
        if jobs.len() == 1
            && let Some(only) = jobs.pop()
        {
            return Ok(vec![only.await?]);
        }
        let mut waiting = jobs.into_iter().enumerate();
        let (mut running, mut done) = (JoinSet::new(), BTreeMap::new());
        loop {
            for (index, job) in waiting.by_ref().take(self.parallelism.max(1) - running.len()) {
                running.spawn(async move { job.await.map(|result| (index, result)) });
            }
            match running.join_next().await {
                Some(finished) => done.extend([finished??]),
                None => return Ok(done.into_values().collect()),
            }
        }
    }

    /// The size of the memory pool, if it has one.
    pub fn memory_limit(&self) -> Option<usize> {
        limit_of(&self.runtime())
    }
}

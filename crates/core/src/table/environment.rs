//! The storage, memory and cores that the tables of one warehouse share.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Weak};

use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::prelude::SessionContext;
use headwater_base::Result;
use parking_lot::{Mutex, RwLock};
use tokio::task::JoinSet;

use super::Recorder;
use crate::storage::Storage;

/// What every table of a warehouse works with.
#[derive(Debug)]
pub struct Environment {
    pub storage: Arc<Storage>,
    pub memory: Arc<Memory>,
    /// How many buckets or files are worked on at once.
    pub parallelism: usize,
    pub metrics: Recorder,
    /// The open realtime stores, whose type belongs to a later layer.
    pub realtime: Arc<dyn Any + Send + Sync>,
}

/// The memory pool and spill folder of a session, which `SET` may replace.
pub struct Memory {
    session: Weak<RwLock<SessionState>>,
    /// Outlasts the session, as a running query may.
    last_seen: Mutex<Arc<RuntimeEnv>>,
    /// The size of the cache, if that is not to follow the limit.
    cache_bytes: Option<usize>,
}

impl Memory {
    pub fn of(context: &SessionContext, cache_bytes: Option<usize>) -> Self {
        Self {
            session: context.state_weak_ref(),
            last_seen: context.runtime_env().into(),
            cache_bytes,
        }
    }

    pub fn cache_bytes(&self) -> usize {
        const MOST_BYTES: usize = 256 << 20;
        let share = || limit_of(&self.last_seen.lock()).map_or(MOST_BYTES, |limit| limit / 4);
        self.cache_bytes.unwrap_or_else(|| share().min(MOST_BYTES))
    }
}

impl fmt::Debug for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.last_seen.lock().memory_pool.fmt(f)
    }
}

/// The size of the memory pool, if it has one.
pub fn limit_of(runtime: &RuntimeEnv) -> Option<usize> {
    match runtime.memory_pool.memory_limit() {
        MemoryLimit::Finite(bytes) => Some(bytes),
        _ => None,
    }
}

impl Environment {
    /// DataFusion's memory pool and spill folder, as the session has them now.
    pub fn runtime(&self) -> Arc<RuntimeEnv> {
        let Memory { session, last_seen, .. } = &*self.memory;
        // Whoever is changing the session may be waiting for our caller.
        let now = session
            .upgrade()
            .and_then(|state| Some(Arc::clone(state.try_read_recursive()?.runtime_env())));
        let Some(now) = now else { return Arc::clone(&last_seen.lock()) };
        let before = std::mem::replace(&mut *last_seen.lock(), Arc::clone(&now));
        if !Arc::ptr_eq(&before, &now) {
            self.storage.cache().resize(self.memory.cache_bytes());
        }
        now
    }

    /// The same, but for a cache that starts empty and metrics that nobody reads.
    pub(super) fn with_own_cache(&self) -> Self {
        Self {
            storage: Arc::new(self.storage.with_own_cache()),
            memory: Arc::clone(&self.memory),
            parallelism: self.parallelism,
            metrics: Recorder::default(),
            realtime: Arc::clone(&self.realtime),
        }
    }

    /// An empty reservation from the memory pool, for work that spills when it cannot grow.
    pub(super) fn reservation(&self, name: String) -> MemoryReservation {
        MemoryConsumer::new(name).with_can_spill(true).register(&self.runtime().memory_pool)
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

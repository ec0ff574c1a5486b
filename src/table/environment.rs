//! The storage, memory and cores that the tables of one warehouse share.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnv;
use tokio::task::JoinSet;

use super::Recorder;
use crate::error::Result;
use crate::storage::Storage;

/// What every table of a warehouse works with.
#[derive(Debug)]
pub struct Environment {
    pub storage: Arc<Storage>,
    /// DataFusion's memory pool and spill folder.
    pub runtime: Arc<RuntimeEnv>,
    /// How many buckets or files are worked on at once.
    pub parallelism: usize,
    pub metrics: Recorder,
    /// The open realtime stores, whose type belongs to a later layer.
    pub realtime: Arc<dyn Any + Send + Sync>,
}

impl Environment {
    /// The same, but for a cache that starts empty and metrics that nobody reads.
    pub(super) fn with_own_cache(&self) -> Self {
        Self {
            storage: Arc::new(self.storage.with_own_cache()),
            runtime: Arc::clone(&self.runtime),
            parallelism: self.parallelism,
            metrics: Recorder::default(),
            realtime: Arc::clone(&self.realtime),
        }
    }

    /// An empty reservation from the memory pool, for work that spills when it cannot grow.
    pub(super) fn reservation(&self, name: String) -> MemoryReservation {
        MemoryConsumer::new(name).with_can_spill(true).register(&self.runtime.memory_pool)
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
        match self.runtime.memory_pool.memory_limit() {
            MemoryLimit::Finite(bytes) => Some(bytes),
            _ => None,
        }
    }
}

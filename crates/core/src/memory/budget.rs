//! How much of the memory pool one piece of work may hold.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::RecordBatch;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryPool, MemoryReservation, UnboundedMemoryPool,
};
use datafusion::execution::runtime_env::RuntimeEnv;
use headwater_base::Result;

use crate::merge::{release_spare, release_unused};
use crate::table::{Table, limit_of};

/// A reservation for work that spills when it is refused.
///
/// A small floor is granted even from a full pool, so no work can starve another. Beyond it, three
/// eighths of the pool are left to what cannot spill, to the cache, and to freed memory that the
/// allocator has yet to give back.
#[derive(Debug)]
pub struct Budget {
    size: AtomicUsize,
    /// As much of `size` as the pool had room for.
    reservation: MemoryReservation,
    pool: Arc<dyn MemoryPool>,
    limit: usize,
    ways: usize,
    share: usize,
}

impl Budget {
    /// The budget of one of `ways` like pieces of work that run side by side.
    pub fn new(runtime: &RuntimeEnv, name: impl Into<String>, ways: usize) -> Self {
        let (pool, ways) = (Arc::clone(&runtime.memory_pool), ways.max(1));
        let limit = limit_of(runtime).unwrap_or(usize::MAX);
        let reservation = MemoryConsumer::new(name).with_can_spill(true).register(&pool);
        Self { size: 0.into(), reservation, pool, limit, ways, share: limit / 2 / ways }
    }

    /// The budget of some work on one of a table's buckets.
    pub fn of(table: &Table, work: &str) -> Self {
        let compute = table.compute();
        Self::new(&compute.runtime(), format!("{work}({})", table.name()), compute.parallelism)
    }

    /// Lets it take the shares of the others too, while they do not use them.
    pub fn greedy(self) -> Self {
        Self { share: self.limit, ..self }
    }

    pub fn at_most(self, bytes: usize) -> Self {
        Self { share: self.share.min(bytes), ..self }
    }

    pub fn size(&self) -> usize {
        self.size.load(Ordering::Relaxed)
    }

    /// The most that it ever holds.
    pub fn share(&self) -> usize {
        self.share
    }

    /// What it can always hold.
    pub fn floor(&self) -> usize {
        (self.limit / 16 / self.ways).min(16 << 20)
    }

    /// About what it could hold now.
    pub fn available(&self) -> usize {
        let unclaimed = (self.limit / 8 * 5).saturating_sub(self.pool.reserved());
        (self.reservation.size() + unclaimed).min(self.share).max(self.floor())
    }

    /// The bytes of a batch on its way between operators, of which nobody keeps count.
    pub fn batch_bytes(&self) -> usize {
        (self.limit / 64 / self.ways).clamp(4 << 10, 32 << 20)
    }

    /// Returns whether it now holds `bytes`.
    #[must_use]
    pub fn try_resize(&self, bytes: usize) -> bool {
        let is_granted = bytes <= self.size().max(self.floor())
            || bytes <= self.available() && self.reservation.try_resize(bytes).is_ok();
        if is_granted {
            self.resize(bytes);
        }
        is_granted
    }

    #[must_use]
    pub fn try_grow(&self, bytes: usize) -> bool {
        self.try_resize(self.size().saturating_add(bytes))
    }

    /// For memory without which the work cannot go on. The pool hears of it only up to its last
    /// eighth, since in a full one even `count(*)` fails.
    pub fn resize(&self, bytes: usize) {
        self.size.store(bytes, Ordering::Relaxed);
        let room = (self.limit / 8 * 7).saturating_sub(self.pool.reserved());
        self.reservation.resize(bytes.min(self.reservation.size().saturating_add(room)));
    }

    /// The same rows, to be held for what they weigh. A gathered batch has a megabyte of room for
    /// each column of strings, which is worth a copy once memory is in demand.
    pub fn to_hold(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        match self.pool.reserved() > self.limit / 32 {
            true => release_spare(batch),
            false => release_unused(batch),
        }
    }
}

/// A context for an operator whose memory is reserved already, or comes from `pool`.
pub fn without_limit(
    context: &TaskContext,
    batch_rows: usize,
    pool: Option<Arc<dyn MemoryPool>>,
) -> Arc<TaskContext> {
    let mut config = context.session_config().clone();
    if config.batch_size() != batch_rows {
        config = config.with_batch_size(batch_rows.max(1));
    }
    let memory_pool = pool.unwrap_or_else(|| Arc::new(UnboundedMemoryPool::default()));
    let runtime = RuntimeEnv { memory_pool, ..RuntimeEnv::clone(&context.runtime_env()) };
    // An operator's expressions carry their functions.
    let (scalar, lambda, aggregate, window) = Default::default();
    let (task, session) = (context.task_id(), context.session_id());
    TaskContext::new(task, session, config, scalar, lambda, aggregate, window, runtime.into())
        .into()
}

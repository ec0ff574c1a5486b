//! Tells whoever gives up on a statement whether that is sure to have changed nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

tokio::task_local!(static WATCH: CommitWatch);

/// Knows whether some work has come to a step that commits.
#[derive(Debug, Clone, Default)]
pub struct CommitWatch(Arc<AtomicBool>);

impl CommitWatch {
    /// Does the work, and watches it.
    pub async fn during<T>(&self, work: impl Future<Output = T>) -> T {
        WATCH.scope(self.clone(), work).await
    }

    /// If this is false, dropping the work leaves every table as it was.
    pub fn may_have_committed(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Comes before each step that commits.
    pub(crate) fn note() {
        let _ = WATCH.try_with(|watch| watch.0.store(true, Ordering::Relaxed));
    }
}

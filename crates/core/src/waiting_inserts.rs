//! The small inserts that wait for a commit or a sync of their table to end, and will share the next.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use headwater_base::Result;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::realtime::LogFolder;
use crate::table::Table;

/// A table's folder, and the user whom its history is to name.
pub type Queue = (String, Option<String>);

#[derive(Debug)]
pub struct WaitingInsert {
    /// The version that the rows were checked against.
    pub table: Table,
    pub log: Option<Arc<LogFolder>>,
    pub rows: Vec<RecordBatch>,
    /// Whether they are committed. If not, nothing was written.
    pub reply: oneshot::Sender<Result<bool>>,
}

/// A queue is here for as long as somebody commits for it.
#[derive(Debug, Default)]
pub struct WaitingInserts(Mutex<HashMap<Queue, Waiting>>);

#[derive(Debug, Default)]
struct Waiting {
    inserts: Vec<WaitingInsert>,
    /// Who is to be told when there are this many.
    awaited: Option<(usize, oneshot::Sender<()>)>,
}

impl WaitingInserts {
    /// Returns whether the queue is new, so that the caller must see to its commits.
    pub fn add(&self, queue: &Queue, insert: WaitingInsert) -> bool {
        let mut queues = self.0.lock();
        let is_new = !queues.contains_key(queue);
        let Waiting { inserts, awaited } = queues.entry(queue.clone()).or_default();
        inserts.push(insert);
        if let Some((_, arrived)) = awaited.take_if(|(count, _)| inserts.len() >= *count) {
            let _ = arrived.send(());
        }
        is_new
    }

    /// Ends once so many more have come than wait now.
    pub fn more(&self, queue: &Queue, count: usize) -> oneshot::Receiver<()> {
        let (arrived, arrival) = oneshot::channel();
        if let Some(waiting) = self.0.lock().get_mut(queue) {
            waiting.awaited = Some((waiting.inserts.len() + count, arrived));
        }
        arrival
    }

    /// All that wait. If none does, the queue ends.
    pub fn take(&self, queue: &Queue) -> Option<Vec<WaitingInsert>> {
        let mut queues = self.0.lock();
        let waiting = queues.get_mut(queue).map(|waiting| std::mem::take(waiting).inserts);
        waiting.filter(|all| !all.is_empty()).or_else(|| queues.remove(queue).and(None))
    }
}

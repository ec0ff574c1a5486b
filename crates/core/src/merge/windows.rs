//! Cuts sorted runs at common keys, so that each window can be merged on its own.

use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use headwater_base::Result;

use super::{BatchStream, Layout, Versions};
use crate::storage::CONCURRENCY;

/// Key-value batches in key order. Each key is there at most once, or else, in a
/// [combined](super::COMBINED) run, in one batch only.
pub struct SortedRun {
    pub level: i32,
    pub batches: BatchStream,
}

struct Cursor {
    run: SortedRun,
    /// The rows that were read but not yet given out.
    pending: Option<Versions>,
}

/// Windows over ascending key ranges. Each has the runs' rows in that range, in the order of
/// `runs`, less the runs that have none.
pub fn windows(
    layout: Arc<Layout>,
    runs: Vec<SortedRun>,
) -> BoxStream<'static, Result<Vec<Versions>>> {
    let cursors: Vec<_> = runs.into_iter().map(|run| Cursor { run, pending: None }).collect();
    stream::try_unfold((layout, cursors), |(layout, mut cursors)| async move {
        let refills = cursors.iter_mut().filter(|cursor| cursor.pending.is_none());
        let refills: Vec<_> = refills.map(|cursor| cursor.refill(&layout)).collect();
        // Each may take a connection to an object store.
        stream::iter(refills).buffer_unordered(CONCURRENCY).try_collect::<()>().await?;
        cursors.retain(|cursor| cursor.pending.is_some());
        Ok(cut(&mut cursors).map(|window| (window, (layout, cursors))))
    })
    .boxed()
}

impl Cursor {
    /// It leaves nothing pending only at the end of the run.
    async fn refill(&mut self, layout: &Layout) -> Result<()> {
        while self.pending.is_none()
            && let Some(batch) = self.run.batches.try_next().await?
        {
            if batch.num_rows() > 0 {
                self.pending = Some(Versions::new(layout, batch, self.run.level)?);
            }
        }
        Ok(())
    }
}

/// Takes the rows up to the lowest last key: no run has an unread row at or below that.
fn cut(cursors: &mut [Cursor]) -> Option<Vec<Versions>> {
    let pending = cursors.iter().filter_map(|cursor| cursor.pending.as_ref());
    let lowest = pending.min_by_key(|versions| versions.keys.last())?.keys.clone();
    let bound = lowest.last()?;
    let take = |cursor: &mut Cursor| {
        let pending = cursor.pending.take()?;
        let length = pending.keys.len();
        // Taking whole batches first also keeps a damaged, unsorted file from stalling the merge.
        if pending.keys.last() <= Some(bound) {
            return Some(pending);
        }
        let taken = pending.keys.seek(0, |key| key <= bound);
        cursor.pending = Some(pending.slice(taken, length - taken));
        (taken > 0).then(|| pending.slice(0, taken))
    };
    Some(cursors.iter_mut().filter_map(take).collect())
}

//! The one loop in which a writer that has lost to another tries again. It gives up by time.
//!
//! Long work would lose to a stream of short writes for ever. So whoever has lost much time does its
//! next attempt under the table's lock, while the others wait.

use std::borrow::Borrow;
use std::sync::Arc;
use std::time::Duration;

use headwater_base::{Error, Result};
use parking_lot::Mutex;

use crate::catalog::GRACE_MILLIS;
use crate::table::Table;

const LONGEST_PAUSE_MILLIS: u64 = 256;

/// The retries of one statement. Clones share the deadline and the backoff, so a step that is
/// retried within a statement that is redone gets no time of its own.
#[derive(Clone)]
pub struct Retry(Arc<(Table, Mutex<Losses>)>);

#[derive(Default)]
struct Losses {
    /// Set at the first, so that the time that a long write takes does not count.
    deadline_millis: Option<i64>,
    count: u32,
    /// The time that the lost attempts took.
    wasted_millis: i64,
}

/// What came of one attempt. An error ends the loop, so a commit in doubt is never repeated.
pub enum Attempt<T, S> {
    Done(T),
    /// Nothing was changed, and the next attempt starts from this.
    Again(S),
}

impl Retry {
    pub fn new(table: &Table) -> Self {
        Self(Arc::new((table.clone(), Mutex::default())))
    }

    pub async fn run<S, T, F>(&self, mut state: S, attempt: impl Fn(S) -> F) -> Result<T>
    where
        F: Future<Output = Result<Attempt<T, S>>>,
    {
        loop {
            let started_millis = self.0.0.storage().now_millis();
            match Box::pin(attempt(state)).await? {
                Attempt::Done(done) => return Ok(done),
                Attempt::Again(next) => state = next,
            }
            self.pause(started_millis).await?;
        }
    }

    /// Whether more time has been lost than taking the table's lock costs everybody.
    pub fn is_starved(&self) -> bool {
        let (table, losses) = &*self.0;
        let bearable = if table.root().can().lock_files { 50 } else { 4 * GRACE_MILLIS };
        losses.lock().wasted_millis > bearable
    }

    /// Runs a further attempt on the latest version of `table`, and [fairly](self).
    pub async fn again<T: Send, F: Future<Output = Result<T>> + Send>(
        &self,
        table: &Table,
        attempt: impl FnOnce(Table) -> F + Send,
    ) -> Result<T> {
        // The lock of a realtime table's log comes first, and keeps its other writers out.
        match self.is_starved() && !table.is_realtime()? {
            true => table.alone(attempt).await,
            false => attempt(table.latest_with_files().await?).await,
        }
    }

    /// Waits a random and growing while, or fails if `commit.timeout` has passed.
    async fn pause(&self, started_millis: i64) -> Result<()> {
        let (table, losses) = &*self.0;
        let (now, timeout) = (table.storage().now_millis(), table.options().commit_timeout()?.0);
        let longest = {
            let mut losses = losses.lock();
            if now > *losses.deadline_millis.get_or_insert(now.saturating_add(timeout)) {
                return Err(table.context(Error::conflict(format!(
                    "other writers kept committing first for {timeout} ms, and nothing was changed: \
                     run the statement again, or raise 'commit.timeout'"
                ))));
            }
            losses.count += 1;
            losses.wasted_millis += now.saturating_sub(started_millis).max(0);
            2_u64.saturating_pow(losses.count).min(LONGEST_PAUSE_MILLIS)
        };
        table.metrics().record(|metrics| metrics.commit_retries += 1);
        table.storage().sleep_within(Duration::from_millis(longest)).await;
        Ok(())
    }
}

/// Does work on one version of a table. For as long as that gives `None`, or fails because the
/// version expired meanwhile, it does it again on the latest.
pub async fn redo<V, T, F>(first: V, work: impl Fn(V, Retry) -> F + Sync) -> Result<T>
where
    V: Borrow<Table> + From<Table> + Send,
    T: Send,
    F: Future<Output = Result<Option<T>>> + Send,
{
    let origin = first.borrow().clone();
    let (origin, retry, work) = (&origin, &Retry::new(&origin), &work);
    let on = move |version: V| async move {
        let table = version.borrow().clone();
        let done = table.unless_expired(work(version, retry.clone()).await).await?;
        Ok(done.flatten().map_or(Attempt::Again(None), Attempt::Done))
    };
    let attempt = |given: Option<V>| async move {
        match given {
            Some(version) => on(version).await,
            None => retry.again(origin, |latest| on(latest.into())).await,
        }
    };
    retry.run(Some(first), attempt).await
}

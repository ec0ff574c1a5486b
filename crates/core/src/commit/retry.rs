//! The one loop in which a writer that has lost to another tries again. It gives up by time.

use std::borrow::Borrow;
use std::sync::Arc;
use std::time::Duration;

use headwater_base::{Error, Result};
use parking_lot::Mutex;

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
            match Box::pin(attempt(state)).await? {
                Attempt::Done(done) => return Ok(done),
                Attempt::Again(next) => state = next,
            }
            self.pause().await?;
        }
    }

    /// Waits a random and growing while, or fails if `commit.timeout` has passed.
    async fn pause(&self) -> Result<()> {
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
            2_u64.saturating_pow(losses.count).min(LONGEST_PAUSE_MILLIS)
        };
        table.metrics().record(|metrics| metrics.commit_retries += 1);
        table.storage().sleep_within(Duration::from_millis(longest)).await;
        Ok(())
    }
}

/// Does work on one version of a table. For as long as that gives `None`, or fails because the
/// version expired meanwhile, it does it again on the latest.
pub async fn redo<V, T, F>(first: V, work: impl Fn(V, Retry) -> F) -> Result<T>
where
    V: Borrow<Table> + From<Table>,
    F: Future<Output = Result<Option<T>>>,
{
    let origin = first.borrow().clone();
    let (origin, retry, work) = (&origin, &Retry::new(&origin), &work);
    let attempt = |given: Option<V>| async move {
        let version = match given {
            Some(version) => version,
            None => origin.latest_with_files().await?.into(),
        };
        let table = version.borrow().clone();
        let done = table.unless_expired(work(version, retry.clone()).await).await?;
        Ok(done.flatten().map_or(Attempt::Again(None), Attempt::Done))
    };
    retry.run(Some(first), attempt).await
}

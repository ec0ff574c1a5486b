//! A table's commits one by one, and the checkpoint that follows them.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::prelude::{DataFrame, lit};
use futures::TryStreamExt;
use headwater::{ChangeFeed, CommitChanges, CommitStream, ErrorKind, Result, Version};
use pyo3::prelude::*;
use tokio::sync::Mutex;

use crate::answer::Answer;
use crate::error::OrRaise;
use crate::threads::{Owned, Threads};

#[pyclass(frozen)]
pub struct Changes(Owned<Arc<Mutex<Position>>>);

struct Position {
    feed: ChangeFeed,
    checkpoint: Option<String>,
    /// The last snapshot that was handed out.
    snapshot_id: i64,
    /// Its commit, unless it stood for the whole table.
    commit: Option<CommitChanges>,
    /// It is missing until it is needed, and after a failure.
    commits: Option<CommitStream>,
}

impl Changes {
    /// A checkpoint that is not there yet starts at `since`.
    pub async fn open(
        threads: &'static Threads,
        feed: ChangeFeed,
        checkpoint: Option<String>,
        since: Version,
    ) -> Result<Self> {
        let (snapshot_id, commits) = match &checkpoint {
            None => (feed.snapshot_of(since).await?, None),
            Some(name) => {
                if feed.checkpoint(name).await?.is_none() {
                    feed.save_checkpoint(name, since).await?;
                }
                // This notices a rollback since it was saved.
                let commits = feed.follow_checkpoint(name).await?;
                (feed.checkpoint(name).await?.unwrap_or_default(), Some(commits))
            }
        };
        let position = Position { feed, checkpoint, snapshot_id, commit: None, commits };
        Ok(Self(Owned::new(threads, Arc::new(position.into()))))
    }

    fn position(&self, py: Python<'_>) -> PyResult<Arc<Mutex<Position>>> {
        self.0.get().cloned().or_raise(py)
    }
}

#[pymethods]
impl Changes {
    fn latest(&self, py: Python<'_>) -> PyResult<i64> {
        let position = self.position(py)?;
        self.0.threads.wait(py, async move {
            let feed = position.lock().await.feed.clone();
            feed.latest_snapshot().await
        })
    }

    /// The next commit with its snapshot's id, unless that would be beyond `end`.
    fn next(&self, py: Python<'_>, end: i64) -> PyResult<Option<(i64, Answer)>> {
        let (position, threads) = (self.position(py)?, self.0.threads);
        threads.wait(py, async move { position.lock().await.next(threads, end).await })
    }

    /// Moves the checkpoint past the last commit that was handed out.
    fn save(&self, py: Python<'_>) -> PyResult<()> {
        let position = self.position(py)?;
        self.0.threads.wait(py, async move {
            let position = position.lock().await;
            let (feed, id) = (position.feed.clone(), position.snapshot_id);
            match (position.checkpoint.clone(), position.commit.clone()) {
                (Some(name), Some(commit)) => commit.save_checkpoint(&name).await,
                (Some(name), None) => feed.save_checkpoint(&name, id).await,
                (None, _) => Ok(()),
            }
        })
    }
}

impl Position {
    async fn next(&mut self, threads: &'static Threads, end: i64) -> Result<Option<(i64, Answer)>> {
        if self.snapshot_id == end {
            return Ok(None);
        }
        if self.snapshot_id == 0 && has_lost_its_start(&self.feed).await? {
            let rows = Answer::of(threads, whole_table(&self.feed, end).await?).await?;
            (self.snapshot_id, self.commits) = (end, Some(self.feed.follow(end).await?));
            return Ok(Some((end, rows)));
        }
        let mut commits = match self.commits.take() {
            Some(commits) => commits,
            None => self.feed.follow(self.snapshot_id).await?,
        };
        let Some(commit) = commits.try_next().await? else { return Ok(None) };
        let rows = Answer::of(threads, commit.rows()?).await?;
        (self.snapshot_id, self.commits) = (commit.snapshot_id(), Some(commits));
        self.commit = Some(commit);
        Ok(Some((self.snapshot_id, rows)))
    }
}

/// Every row as an insert, in the columns of a commit. It has no time.
async fn whole_table(feed: &ChangeFeed, at: i64) -> Result<DataFrame> {
    let (rows, commit) = (feed.between(0, at).await?, feed.changelog(at, at).await?);
    let mut more = commit.schema().fields().iter().skip(rows.schema().fields().len());
    Ok(more.try_fold(rows, |rows, column| {
        rows.with_column(column.name(), lit(ScalarValue::try_new_null(column.data_type())?))
    })?)
}

async fn has_lost_its_start(feed: &ChangeFeed) -> Result<bool> {
    match feed.snapshot_of(1).await {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(true),
        found => found.map(|_| false),
    }
}

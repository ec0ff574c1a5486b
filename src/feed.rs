//! [`ChangeFeed`]: a table's changes and checkpoints, for Rust code.

use std::sync::Arc;
use std::time::Duration;

use datafusion::prelude::{DataFrame, SessionContext};
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use headwater_base::Result;
use headwater_core::changes::{Checkpoint, Span, Start, follow};
use headwater_core::table::{Table, Version};

use crate::provider::{ChangeRange, ChangesTable, Detail};
use crate::sql::Session;

const DEFAULT_POLL_INTERVAL: Duration = Duration::from_millis(200);

/// The changes of one table, from [`Headwater::changes`](crate::Headwater::changes).
///
/// Frames have the columns of the SQL function of the same name. A version is a snapshot id or a
/// tag, and 0 is the empty table.
///
/// ```
/// # #[tokio::main] async fn main() -> headwater::Result<()> {
/// # let folder = tempfile::tempdir().unwrap();
/// # let db = headwater::Headwater::open(folder.path().to_str().unwrap()).await?;
/// db.sql("CREATE TABLE orders (id BIGINT PRIMARY KEY, status STRING)").await?;
/// let feed = db.changes("orders").await?;
/// feed.save_checkpoint("mailer", 0).await?;
/// db.sql("INSERT INTO orders VALUES (1, 'new')").await?;
///
/// // At least once: a crash before the save repeats these changes.
/// let end = feed.latest_snapshot().await?;
/// feed.since_checkpoint("mailer", end).await?.show().await?;
/// feed.save_checkpoint("mailer", end).await?;
/// # Ok(()) }
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("ChangeFeed({})", table.name())]
pub struct ChangeFeed {
    session: Session,
    table: Table,
    poll_interval: Duration,
}

/// One commit of a table that is being followed.
#[derive(Clone, derive_more::Debug)]
#[debug("CommitChanges({})", self.snapshot_id())]
pub struct CommitChanges {
    context: SessionContext,
    commit: Span,
}

/// The commits of a table, as they are made. It ends only after an error.
pub type CommitStream = BoxStream<'static, Result<CommitChanges>>;

impl ChangeFeed {
    pub(crate) fn new(session: Session, table: Table) -> Self {
        Self { session, table, poll_interval: DEFAULT_POLL_INTERVAL }
    }

    /// Sets how often a followed table is asked for new commits. The default is 200 ms.
    #[must_use]
    pub fn with_poll_interval(self, poll_interval: Duration) -> Self {
        Self { poll_interval, ..self }
    }

    /// The id of the latest snapshot, or 0 before the first commit.
    pub async fn latest_snapshot(&self) -> Result<i64> {
        Ok(self.table.latest().await?.snapshot_id())
    }

    /// The id of the snapshot that a version stands for. It is an error if that has expired.
    pub async fn snapshot_of(&self, version: impl Into<Version>) -> Result<i64> {
        let (latest, start) = (self.table.latest().await?, Start::Version(version.into()));
        Ok(Span::resolve(&latest, &start, None).await?.before.snapshot_id())
    }

    /// The net difference of two versions.
    pub async fn between(
        &self,
        from: impl Into<Version>,
        to: impl Into<Version>,
    ) -> Result<DataFrame> {
        self.frame(Detail::Net, Start::Version(from.into()), Some(to.into())).await
    }

    /// The net difference of a version and whichever is the latest when the frame runs.
    pub async fn since(&self, from: impl Into<Version>) -> Result<DataFrame> {
        self.frame(Detail::Net, Start::Version(from.into()), None).await
    }

    /// The net difference of a checkpoint's version and `to`. The checkpoint stays where it is.
    pub async fn since_checkpoint(&self, name: &str, to: impl Into<Version>) -> Result<DataFrame> {
        self.frame(Detail::Net, Start::Checkpoint(name.to_owned()), Some(to.into())).await
    }

    /// The changes of each commit after `from` and up to `to`, in order.
    pub async fn changelog(
        &self,
        from: impl Into<Version>,
        to: impl Into<Version>,
    ) -> Result<DataFrame> {
        self.frame(Detail::EachCommit, Start::Version(from.into()), Some(to.into())).await
    }

    /// The data files that each commit after `from` and up to `to` added and removed.
    pub async fn file_changes(
        &self,
        from: impl Into<Version>,
        to: impl Into<Version>,
    ) -> Result<DataFrame> {
        self.frame(Detail::Files, Start::Version(from.into()), Some(to.into())).await
    }

    /// The snapshot at which a checkpoint stands, or `None` if there is no such checkpoint.
    pub async fn checkpoint(&self, name: &str) -> Result<Option<i64>> {
        Ok(Checkpoint::load(&self.table, name).await?.map(|checkpoint| checkpoint.snapshot_id))
    }

    /// Creates or moves a checkpoint. Its snapshot, and all later ones, no longer expire.
    ///
    /// A realtime table is flushed first, if this connection has its store.
    pub async fn save_checkpoint(&self, name: &str, at: impl Into<Version>) -> Result<()> {
        let at = at.into();
        let table = self.session.warehouse().maintenance.flush_if_here(&self.table).await?;
        Checkpoint::save(&table, name, Some(&at)).await.map(drop)
    }

    /// Removes a checkpoint.
    pub async fn drop_checkpoint(&self, name: &str) -> Result<()> {
        Checkpoint::remove(&self.table, name).await.map(drop)
    }

    /// Every commit after `from`: those that are made already, and then each new one.
    pub async fn follow(&self, from: impl Into<Version>) -> Result<CommitStream> {
        self.follow_from(Start::Version(from.into())).await
    }

    /// Every commit after a checkpoint, which [`CommitChanges::save_checkpoint`] moves along.
    pub async fn follow_checkpoint(&self, name: &str) -> Result<CommitStream> {
        self.follow_from(Start::Checkpoint(name.to_owned())).await
    }

    fn follow_from(&self, start: Start) -> BoxFuture<'_, Result<CommitStream>> {
        Box::pin(async move {
            let start = Span::resolve(&self.table.latest().await?, &start, None).await?.before;
            let context = self.session.context.clone();

            let changes = move |commit| CommitChanges { context: context.clone(), commit };
            Ok(follow(start, self.poll_interval).map_ok(changes).boxed())
        })
    }

    fn frame(
        &self,
        detail: Detail,
        start: Start,
        end: Option<Version>,
    ) -> BoxFuture<'_, Result<DataFrame>> {
        Box::pin(async move {
            let range =
                ChangeRange::load(&self.session.catalog, self.table.latest(), start, end).await?;
            Ok(self.session.context.read_table(range.into_provider(detail).await?)?)
        })
    }
}

impl CommitChanges {
    /// The id of the commit's snapshot.
    pub fn snapshot_id(&self) -> i64 {
        self.commit.after.snapshot_id()
    }

    /// Its rows of the `changelog`, in the columns that the table then had. There may be none.
    pub fn rows(&self) -> Result<DataFrame> {
        let changes = ChangesTable::of(self.commit.clone(), Detail::EachCommit);
        Ok(self.context.read_table(Arc::new(changes))?)
    }

    /// Creates or moves a checkpoint, so that following it resumes after this commit. It flushes
    /// nothing, or each save would make another commit to follow.
    pub async fn save_checkpoint(&self, name: &str) -> Result<()> {
        Checkpoint::save(&self.commit.after, name, None).await.map(drop)
    }
}

//! A change of many files that counts as done once it is written down.
//!
//! The statement puts a note in the `schema` folder, makes the change and deletes the note, all
//! under the exclusive lock. Queries that meet the note read the table as it is going to be. If the
//! statement is cut short, whoever takes the lock next finishes it.

mod drop;
mod note;
mod rewind;

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use headwater_base::{Error, ErrorKind, Result};

pub use self::drop::{discard_folder, sweep_discarded};
pub use self::note::{Pending, Rename};
pub use self::rewind::Rewind;
use super::branch_root;
use super::lock::{Guard, Held, TableLock};
use crate::metadata::{SchemaStore, SnapshotStore};
use crate::storage::{CommitWatch, Location, LockMode, Storage};

impl Pending {
    /// Writes the change down, and makes it.
    pub async fn apply(&self, storage: &Arc<Storage>, root: &Location) -> Result<()> {
        CommitWatch::note();
        self.write(root).await.map_err(Error::in_doubt)?;
        self.finish(storage, root).await.map_err(|error| {
            let outcome =
                "The statement is committed, and the next to change this table completes it";
            error.advise(outcome).with_kind(ErrorKind::CommitUnknown)
        })
    }

    /// Does all that is left to do, and deletes the note. The caller has the exclusive lock.
    pub fn finish<'a>(
        &'a self,
        storage: &'a Arc<Storage>,
        root: &'a Location,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            match self {
                Self::Create { shares_folder }
                    if SchemaStore::new(storage, root).ids().await?.is_empty() =>
                {
                    if !shares_folder {
                        return drop::table(storage, root, &[]).await;
                    }
                    drop::delete_snapshots(storage, root).await?;
                }
                Self::Arrive { from } if !from.has_left(root).await? => {
                    return drop::table(storage, root, &[]).await;
                }
                Self::Create { .. } | Self::Arrive { .. } => {}
                Self::Drop { external_files } => {
                    return drop::table(storage, root, external_files).await;
                }
                Self::Leave { to } => {
                    let target = to.root(root)?;
                    if matches!(Self::load(&target).await?, Some(Self::Arrive { from }) if from.id == to.id)
                    {
                        let lock = TableLock::of_folder(storage, &target)?;
                        lock.run(LockMode::Shared, |_| async { Ok(()) }).await?;
                    }
                    return drop::table(storage, root, &[]).await;
                }
                Self::DropBranch { name } => drop::branch(storage, root, name).await?,
                Self::Rewind(rewind) => rewind.run(storage, root).await?,
                Self::Redefine { branch, schema } => {
                    let branch = branch_root(root, branch.as_deref());
                    let latest = SnapshotStore::new(storage, &branch).latest().await?;
                    if latest.is_some_and(|snapshot| snapshot.schema_id == schema.id) {
                        SchemaStore::new(storage, &branch).create(schema).await?;
                    }
                }
            }
            Self::delete(root).await
        })
    }
}

impl TableLock {
    /// Runs `work` under the lock.
    pub async fn run<'a, T: Send, F: Future<Output = Result<T>> + Send + 'a>(
        &'a self,
        mode: LockMode,
        work: impl FnOnce(Held) -> F,
    ) -> Result<T> {
        let (guard, held) = (self.take_with_nothing_pending(mode).await?, Arc::new(()));
        guard.hold(work(Arc::downgrade(&held)).boxed()).await
    }

    /// The lock, once nothing is pending.
    pub fn take_with_nothing_pending(&self, mode: LockMode) -> BoxFuture<'_, Result<Guard>> {
        Box::pin(async move {
            let mut wait = self.wait();
            loop {
                let guard = self.take(mode, &mut wait).await?;
                match Pending::load(&self.root).await {
                    Ok(None) => return Ok(guard),
                    found => guard.hold(async { found.map(drop) }.boxed()).await?,
                }
                let finish = async {
                    let Some(pending) = Pending::load(&self.root).await? else { return Ok(()) };
                    pending.finish(&self.storage, &self.root).await
                };
                self.take(LockMode::Exclusive, &mut wait).await?.hold(finish.boxed()).await?;
            }
        })
    }
}

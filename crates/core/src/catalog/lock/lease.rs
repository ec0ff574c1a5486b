//! The table's lock on an object store, which can neither lock a file nor tell that a holder died.
//!
//! A holder puts a marker in the `schema` folder, and then looks for the markers of others. Of two
//! that come at once, at least one sees the other. It puts the marker again every few seconds, and
//! one that has not been put for [`LEASE_MILLIS`] no longer counts. Markers are compared by the
//! store's clock alone.
//!
//! A commit makes no request for the lock. Its manifest lists are its marker, and the listing in
//! which it checks the schema shows an exclusive one. It sends both at once, so the exclusive lock
//! waits [`GRACE_MILLIS`] before it looks for lists, and a commit that took longer looks again.
//!
//! All this rests on one assumption: a request takes effect within [`TRUSTED_MILLIS`], or never.

use std::collections::HashSet;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, poll_fn};
use headwater_base::{Error, Result};
use itertools::Itertools;

use super::wait::Wait;
use crate::catalog::folders::{all_branches, branch_root};
use crate::metadata::{ManifestStore, Notices, SchemaStore, SnapshotStore, TagStore};
use crate::storage::{FileStatus, Location, LockMode, Storage, read_all};

const LEASE_MILLIS: i64 = 60_000;
/// How long after putting its marker a holder still sends requests.
pub const TRUSTED_MILLIS: i64 = LEASE_MILLIS / 2;
pub const GRACE_MILLIS: i64 = 500;
const RENEWAL: Duration = Duration::from_secs(10);

pub(super) fn is_marker(name: &str) -> bool {
    name.starts_with(Notices::SHARED) || name.starts_with(Notices::EXCLUSIVE)
}

/// Dropping it while work runs leaves the marker to lapse, since a request may be on its way.
pub struct Lease {
    storage: Arc<Storage>,
    marker: Location,
    renewed_millis: AtomicI64,
    /// Whether nothing that it guards can be under way, so that a drop may take the marker along.
    is_idle: bool,
}

/// The `schema` folder as one listing shows it.
struct Others {
    /// By the store's clock.
    now_millis: i64,
    /// Not without a table, nor since the holder who left something pending has waited for them.
    may_have_commits: bool,
    shared: bool,
    exclusive: bool,
}

impl Lease {
    pub async fn take(mode: LockMode, wait: &mut Wait<'_>) -> Result<Self> {
        let prefix = if mode == LockMode::Shared { Notices::SHARED } else { Notices::EXCLUSIVE };
        let Wait { storage, root, .. } = *wait;
        let schemas = SchemaStore::new(storage, root);
        loop {
            let lease = Self {
                storage: Arc::clone(storage),
                marker: schemas.folder().join(format_args!("{prefix}{}", storage.unique_id())),
                renewed_millis: AtomicI64::new(0),
                is_idle: true,
            };
            let taken = lease.wait_for_turn(mode, wait).await;
            if let Ok(true) = taken {
                return Ok(lease);
            }
            lease.release().await;
            taken?;
            wait.pause().await?;
        }
    }

    /// Returns false if another has the exclusive lock, or wants it too.
    async fn wait_for_turn(&self, mode: LockMode, wait: &mut Wait<'_>) -> Result<bool> {
        let mut others = self.renew_and_look().await?;
        if others.exclusive || mode == LockMode::Shared {
            return Ok(!others.exclusive);
        }
        if others.may_have_commits {
            self.storage.sleep(Duration::from_millis(GRACE_MILLIS as u64)).await;
        }
        let since = others.now_millis;
        while others.shared
            || others.may_have_commits && is_committing(wait, since, &others).await?
        {
            wait.pause().await?;
            let has_lapsed = self.has_lapsed();
            others = self.renew_and_look().await?;
            if has_lapsed {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn renew(&self) -> Result<()> {
        let now = self.storage.now_millis();
        self.marker.overwrite(Bytes::new()).await?;
        self.renewed_millis.store(now, Relaxed);
        Ok(())
    }

    fn has_lapsed(&self) -> bool {
        self.storage.now_millis().saturating_sub(self.renewed_millis.load(Relaxed)) > TRUSTED_MILLIS
    }

    async fn renew_and_look(&self) -> Result<Others> {
        self.renew().await?;
        let files = self.marker.parent().list().await?.files;
        let (own, files): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|f| f.location == self.marker);
        let now_millis = own.first().ok_or_else(|| self.lost())?.modified_millis;
        let is_lapsed = |file: &FileStatus| {
            is_marker(file.location.name()) && now_millis - file.modified_millis > LEASE_MILLIS
        };
        let (lapsed, files): (Vec<_>, Vec<_>) = files.into_iter().partition(is_lapsed);
        for marker in lapsed {
            marker.location.delete().await?;
        }
        let has = |prefix| files.iter().any(|file| file.location.name().starts_with(prefix));
        Ok(Others {
            now_millis,
            may_have_commits: has("schema-") && !has(Notices::PENDING),
            shared: has(Notices::SHARED),
            exclusive: has(Notices::EXCLUSIVE),
        })
    }

    /// Runs `work` for as long as the marker can be renewed, and then lets go.
    pub async fn hold<T>(mut self, mut work: BoxFuture<'_, Result<T>>) -> Result<T> {
        self.is_idle = false;
        let outcome = {
            let mut renewals = pin!(async {
                loop {
                    self.storage.sleep(RENEWAL).await;
                    // Another try follows while there is time.
                    let _ = self.renew().await;
                }
            });
            // The check comes first, since the whole process may have stood still.
            poll_fn(|context| match self.has_lapsed() {
                true => Poll::Ready(Err(self.lost())),
                false => {
                    let _: Poll<()> = renewals.poll_unpin(context);
                    work.poll_unpin(context)
                }
            })
            .await
        };
        if !self.has_lapsed() {
            self.release().await;
        }
        outcome
    }

    async fn release(mut self) {
        self.is_idle = false;
        if self.marker.delete().await.is_err()
            && let Err(error) = self.marker.delete().await
        {
            tracing::warn!("others may wait for a minute, since a lock was not released: {error}");
        }
    }

    fn lost(&self) -> Error {
        Error::storage(format_args!("keep the lock {}", self.marker), "it was not renewed in time")
            .in_doubt()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.is_idle
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let marker = self.marker.clone();
            runtime.spawn(async move { marker.delete().await });
        }
    }
}

/// Whether a commit may be under way that has not seen the marker which was put at `since`: its
/// lists are recent, and no snapshot has them yet.
async fn is_committing(wait: &Wait<'_>, since: i64, others: &Others) -> Result<bool> {
    let Wait { storage, root, .. } = *wait;
    let mut lists = ManifestStore::new(storage, root).own_lists().await?;
    // A commit that starts later sees the marker, and gives way.
    let recent = others.now_millis - LEASE_MILLIS..=since + TRUSTED_MILLIS;
    lists.retain(|(list, _)| recent.contains(&list.modified_millis));
    if lists.is_empty() {
        return Ok(false);
    }
    for branch in all_branches(root).await? {
        let folder = branch_root(root, branch.as_deref());
        let store = SnapshotStore::new(storage, &folder);
        let reads = lists.iter().map(|(_, id)| *id).unique().map(|id| store.get(id)).collect();
        let mut snapshots = read_all(reads).await?.into_iter().flatten().collect_vec();
        // A tag that cannot be read must not keep it from being deleted.
        let tags = TagStore::new(&folder).list().await.unwrap_or_default();
        snapshots.extend(tags.into_iter().map(|tag| tag.value.snapshot));
        let committed: HashSet<_> =
            snapshots.iter().flat_map(|s| s.lists().map(String::as_str)).collect();
        lists.retain(|(list, _)| !committed.contains(list.location.name()));
    }
    Ok(!lists.is_empty())
}

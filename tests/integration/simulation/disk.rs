//! The code of the local disk in the simulated world: each call waits its turn, and may fail.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::task::Poll;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::poll;
use headwater_core::storage::LocalFileIo;
use headwater_core::storage::file_io::{
    Capabilities, Creation, Draft, Entry, FileIo, LockMode, LockedFile, Output, Question,
};
use itertools::Itertools;
use tokio::sync::oneshot;

use super::process::{FAULT, Process};
use super::world::{Fate, Kind};

/// Its keys are paths within one folder, so that no run differs from another by that folder's name.
#[derive(Debug, Clone)]
pub struct Disk {
    process: Process,
    folder: String,
    real: Arc<LocalFileIo>,
}

impl Disk {
    pub fn new(process: &Process, folder: &Path) -> Self {
        let real = Arc::new(LocalFileIo::new(Arc::new(process.clone())));
        Self { process: process.clone(), folder: format!("{}/", folder.display()), real }
    }

    fn path(&self, key: &str) -> String {
        format!("{}{key}", self.folder)
    }

    /// Makes the call when the world says so. Unlike a request, it ends with whoever waits for it.
    async fn call<T>(
        &self,
        kind: Kind,
        verb: &str,
        key: &str,
        call: impl Future<Output = io::Result<T>>,
    ) -> io::Result<T> {
        if self.process.is_outside() {
            return call.await;
        }
        let ((tell, told), label) = (oneshot::channel(), key.replace("default.db/t/", ""));
        self.process.schedule(kind, format!("{verb} {label}"), move |fate| _ = tell.send(fate));
        match told.await.unwrap_or(Fate::Failed) {
            Fate::Done => self.at_once(call.await),
            Fate::Failed => Err(io::Error::other(FAULT)),
            // As when the sync after it fails.
            Fate::ReplyLost => self.at_once(call.await).and(Err(io::Error::other(FAULT))),
        }
    }

    /// The syncs of a dead process are dropped, which is no fault of the library.
    fn at_once<T>(&self, outcome: io::Result<T>) -> io::Result<T> {
        self.if_alive().and(outcome)
    }

    fn if_alive(&self) -> io::Result<()> {
        if self.process.is_dead() { Err(io::Error::other(FAULT)) } else { Ok(()) }
    }

    fn touch(&self, key: &str) {
        self.process.world.modified.lock().insert(key.to_owned(), self.process.world.now());
    }

    /// In a fixed order, and with the world's times. A file that it has not seen is a draft.
    fn stamped(&self, entries: Vec<Entry>) -> Vec<Entry> {
        let (world, modified) = (&self.process.world, self.process.world.modified.lock());
        let stamp = |entry: Entry| {
            let key = entry.key[self.folder.len()..].trim_start_matches('/').to_owned();
            Entry {
                modified_millis: modified.get(&key).copied().unwrap_or(world.now()),
                key,
                ..entry
            }
        };
        entries.into_iter().map(stamp).sorted_by(|a, b| a.key.cmp(&b.key)).collect()
    }
}

#[async_trait]
impl FileIo for Disk {
    fn can(&self) -> Capabilities {
        Capabilities { sync_together: false, ..self.real.can() }
    }

    async fn size(&self, key: &str) -> io::Result<u64> {
        self.call(Kind::Read, "look at", key, self.real.size(&self.path(key))).await
    }

    async fn read(&self, key: &str) -> io::Result<Bytes> {
        self.call(Kind::Read, "read", key, self.real.read(&self.path(key))).await
    }

    async fn read_ranges(&self, key: &str, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        self.call(Kind::Read, "read", key, self.real.read_ranges(&self.path(key), ranges)).await
    }

    async fn list(&self, key: &str) -> io::Result<Vec<Entry>> {
        Ok(self.stamped(self.call(Kind::Read, "list", key, self.real.list(&self.path(key))).await?))
    }

    async fn list_all(&self, key: &str) -> io::Result<Vec<Entry>> {
        let path = self.path(key);
        Ok(self
            .stamped(self.call(Kind::Read, "list all of", key, self.real.list_all(&path)).await?))
    }

    async fn draft(&self, key: &str, content: Bytes) -> io::Result<Box<dyn Draft>> {
        let path = self.path(key);
        let real =
            self.call(Kind::Change, "draft", key, self.real.draft(&path, content.clone())).await?;
        Ok(Box::new(WatchedDraft { disk: self.clone(), key: key.to_owned(), content, real }))
    }

    async fn replace(&self, key: &str, content: Bytes, is_durable: bool) -> io::Result<()> {
        let replace = async {
            self.touch(key);
            self.real.replace(&self.path(key), content, is_durable).await
        };
        self.call(Kind::Change, "replace", key, replace).await
    }

    fn start(&self, key: &str) -> io::Result<Box<dyn Output>> {
        self.if_alive()?;
        self.touch(key);
        self.real.start(&self.path(key))
    }

    async fn delete(&self, key: &str) -> io::Result<()> {
        let delete = async {
            self.process.world.history.lock().file_deleted(key);
            self.real.delete(&self.path(key)).await
        };
        self.call(Kind::Change, "delete", key, delete).await
    }

    fn discard(&self, key: &str, writes: BoxFuture<'static, ()>) {
        if !self.process.is_dead() {
            self.process.world.history.lock().file_deleted(key);
            self.real.discard(&self.path(key), writes);
        }
    }

    async fn create_folder(&self, key: &str) -> io::Result<()> {
        self.call(Kind::Change, "create", key, self.real.create_folder(&self.path(key))).await
    }

    async fn delete_folder(&self, key: &str) -> io::Result<()> {
        self.call(Kind::Change, "delete all of", key, self.real.delete_folder(&self.path(key)))
            .await
    }

    async fn sync_folder(&self, key: &str) -> io::Result<()> {
        self.call(Kind::Change, "sync", key, self.real.sync_folder(&self.path(key))).await
    }

    fn discard_folder(&self, key: &str, kept_by: &str) {
        if !self.process.is_dead() {
            self.real.discard_folder(&self.path(key), &self.path(kept_by));
        }
    }

    fn delete_folder_if_empty(&self, key: &str) -> io::Result<()> {
        self.if_alive().and_then(|()| self.real.delete_folder_if_empty(&self.path(key)))
    }

    fn rename_folder(&self, key: &str, target: &str) -> io::Result<()> {
        self.if_alive()
            .and_then(|()| self.real.rename_folder(&self.path(key), &self.path(target)))?;
        let (mut modified, old) = (self.process.world.modified.lock(), format!("{key}/"));
        let moved = modified.extract_if(|path, _| path.starts_with(&old)).collect_vec();
        modified
            .extend(moved.into_iter().map(|(path, time)| (path.replacen(key, target, 1), time)));
        Ok(())
    }

    fn try_lock(&self, key: &str, mode: LockMode) -> io::Result<Option<Box<dyn LockedFile>>> {
        self.if_alive().and_then(|()| self.real.try_lock(&self.path(key), mode))
    }

    fn stop_rivals(&self, key: &str) -> io::Result<()> {
        self.if_alive().and_then(|()| self.real.stop_rivals(&self.path(key)))
    }
}

struct WatchedDraft {
    disk: Disk,
    key: String,
    content: Bytes,
    real: Box<dyn Draft>,
}

#[async_trait]
impl Draft for WatchedDraft {
    async fn publish(self: Box<Self>, may_have_gone: &Question<'_>) -> io::Result<Creation> {
        let Self { disk, key, content, real } = *self;
        let exists = || Path::new(&disk.path(&key)).exists();
        let publish = async {
            // The link is made at once, and is the commit. Only its sync takes time.
            let (existed, mut publishing) = (exists(), real.publish(may_have_gone));
            let started = poll!(&mut publishing);
            if !existed && exists() {
                disk.process.world.note_put(&key, &content, disk.process.write());
            }
            if let Poll::Ready(outcome) = started { outcome } else { publishing.await }
        };
        disk.call(Kind::Commit, "link", &key, publish).await
    }
}

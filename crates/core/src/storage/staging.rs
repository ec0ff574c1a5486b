//! The new files of one commit: named, synced together, and removed unless the commit lands.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use futures::future::OptionFuture;
use futures::{FutureExt, future};
use headwater_base::{Error, Result};
use headwater_spec::FileId;
use parking_lot::Mutex;
use tokio::task::JoinHandle;

use super::file_io::Output;
use super::{Location, Storage, read_all};

/// An upload holds its bytes until it is done, and many syncs take longer than one of them all.
const MAX_SYNCS: usize = 16;

/// Files that no snapshot names yet. Dropping it deletes them, unless [`Self::keep`] came first.
#[derive(Debug)]
pub struct Staging {
    id: FileId,
    started_millis: i64,
    named: AtomicU64,
    files: Mutex<Vec<Location>>,
    /// Each file starts to sync as it is closed, so that the waits overlap.
    syncs: Mutex<Vec<JoinHandle<Result<()>>>>,
    /// Those beyond the first few wait, and are synced together.
    unsynced: Mutex<Vec<Location>>,
    failure: Mutex<Option<Error>>,
    owns_files: bool,
}

impl Staging {
    pub fn new(storage: &Storage) -> Arc<Self> {
        Self::with_id(storage, FileId::new(storage.unique_id()))
    }

    pub fn with_id(storage: &Storage, id: FileId) -> Arc<Self> {
        Self::with_files(id, storage.now_millis(), Vec::new(), true)
    }

    /// Files that another process wrote. They are never deleted, since it may have committed them.
    pub fn of_others(storage: &Storage, files: Vec<Location>, started_millis: i64) -> Arc<Self> {
        Self::with_files(FileId::new(storage.unique_id()), started_millis, files, false)
    }

    fn with_files(
        id: FileId,
        started_millis: i64,
        files: Vec<Location>,
        owns_files: bool,
    ) -> Arc<Self> {
        let (files, (named, syncs, unsynced, failure)) = (Mutex::new(files), Default::default());
        Arc::new(Self { id, started_millis, named, files, syncs, unsynced, failure, owns_files })
    }

    /// A fresh name in Paimon's pattern, `<prefix><uuid>-<n>`.
    pub fn next_name(&self, prefix: &str) -> String {
        format!("{prefix}{}-{}", self.id, self.named.fetch_add(1, Ordering::Relaxed))
    }

    /// Starts a file that is written piece by piece.
    pub fn create(self: &Arc<Self>, location: Location) -> Result<FileSink> {
        location.check_listable()?;
        let output =
            location.to_write()?.start(&location.key).map_err(location.failed("create"))?;
        self.files.lock().push(location.clone());
        Ok(FileSink { staging: Arc::clone(self), location, output, size: 0 })
    }

    /// Writes a whole file, and returns its size.
    pub async fn put(self: &Arc<Self>, location: Location, content: Vec<u8>) -> Result<u64> {
        let mut sink = self.create(location)?;
        sink.write(content.into()).await?;
        sink.finish().await
    }

    /// Waits until every finished file would survive a power cut.
    pub async fn sync(&self) -> Result<()> {
        let unsynced = mem::take(&mut *self.unsynced.lock());
        if !unsynced.is_empty() {
            self.syncs.lock().push(tokio::spawn(Location::sync_together(unsynced)));
        }
        self.wait().await
    }

    /// Waits until every finished file can be read.
    async fn wait(&self) -> Result<()> {
        let syncs = mem::take(&mut *self.syncs.lock());
        for sync in syncs {
            if let Err(error) = sync.await? {
                *self.failure.lock() = Some(error);
            }
        }
        // A sync cannot be retried: the kernel may have dropped the pages that it failed on.
        self.failure.lock().clone().map_or(Ok(()), Err)
    }

    /// None of its files is older than this.
    pub fn started_millis(&self) -> i64 {
        self.started_millis
    }

    /// One of the files that somebody has deleted, if there is any. They must have been synced.
    pub async fn find_missing(&self) -> Result<Option<Location>> {
        let files = self.files.lock().clone();
        let exist = read_all(files.iter().map(Location::exists).collect()).await?;
        Ok(files.into_iter().zip(exist).find_map(|(file, exists)| (!exists).then_some(file)))
    }

    /// Gives the files up to a snapshot that may name them, and returns them.
    pub fn keep(&self) -> Vec<Location> {
        mem::take(&mut *self.files.lock())
    }

    /// Takes over the files of another, which are then synced and kept with its own.
    pub fn absorb(&self, other: &Self) {
        self.files.lock().append(&mut other.files.lock());
        self.syncs.lock().append(&mut other.syncs.lock());
        self.unsynced.lock().append(&mut other.unsynced.lock());
        let failure = other.failure.lock().take();
        failure.into_iter().for_each(|failure| *self.failure.lock() = Some(failure));
    }

    /// Takes back files that turned out not to be committed.
    pub fn reclaim(&self, files: Vec<Location>) {
        self.files.lock().extend(files);
    }

    /// Deletes one file that the commit no longer needs.
    pub async fn discard(&self, location: &Location) -> Result<()> {
        self.wait().await?;
        self.unsynced.lock().retain(|file| file != location);
        self.files.lock().retain(|file| file != location);
        location.delete().await
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let writes = future::join_all(mem::take(self.syncs.get_mut())).map(drop).shared();
        for file in self.keep().into_iter().filter(|_| self.owns_files) {
            if let Ok(io) = file.to_write() {
                io.discard(&file.key, writes.clone().boxed());
            }
        }
    }
}

/// A staged file that is being written.
pub struct FileSink {
    staging: Arc<Staging>,
    location: Location,
    output: Box<dyn Output>,
    size: u64,
}

impl FileSink {
    pub async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.size += bytes.len() as u64;
        self.output.write(bytes).await.map_err(self.location.failed("write"))
    }

    /// Like [`Self::finish`], but an upload may go on until [`Staging::sync`], beside the commit's
    /// other requests. The file must not be read before then.
    pub async fn finish_by_sync(self) -> Result<u64> {
        if self.staging.syncs.lock().len() >= MAX_SYNCS {
            return self.finish().await;
        }
        let Self { staging, location, output, size } = self;
        staging.syncs.lock().push(tokio::spawn(async move {
            let sync = output.close().await.map_err(location.failed("write"))?;
            OptionFuture::from(sync).await.unwrap_or(Ok(())).map_err(location.failed("sync"))
        }));
        Ok(size)
    }

    /// Makes the file readable, and returns its size.
    pub async fn finish(self) -> Result<u64> {
        let Self { staging, location, output, size } = self;
        let sync = output.close().await.map_err(location.failed("write"))?;
        if location.can().sync_together && staging.syncs.lock().len() >= MAX_SYNCS {
            staging.unsynced.lock().push(location);
        } else if let Some(sync) = sync {
            let sync = async move { sync.await.map_err(location.failed("sync")) };
            staging.syncs.lock().push(tokio::spawn(sync));
        }
        Ok(size)
    }
}

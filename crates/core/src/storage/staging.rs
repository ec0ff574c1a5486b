//! The new files of one commit: named, synced together, and removed unless the commit lands.

use std::fs::File;
use std::io::Write;
use std::mem;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use futures::{FutureExt, StreamExt, TryStreamExt, future, stream};
use headwater_base::{Error, Result};
use headwater_spec::FileId;
use parking_lot::Mutex;
use tokio::task::JoinHandle;

use super::location::Address;
use super::upload::Upload;
use super::{Location, Storage, local, remote};

/// Files that no snapshot names yet. Dropping it deletes them, unless [`Self::keep`] came first.
#[derive(Debug)]
pub struct Staging {
    id: FileId,
    started_millis: i64,
    named: AtomicU64,
    files: Mutex<Vec<Location>>,
    /// Each file starts to sync as it is closed, so that the waits overlap.
    syncs: Mutex<Vec<JoinHandle<Result<()>>>>,
    failure: Mutex<Option<Error>>,
}

impl Staging {
    pub fn new(storage: &Storage) -> Arc<Self> {
        Self::with_id(storage, FileId::new(storage.unique_id()))
    }

    pub fn with_id(storage: &Storage, id: FileId) -> Arc<Self> {
        Arc::new(Self {
            id,
            started_millis: storage.now_millis(),
            named: AtomicU64::new(0),
            files: Mutex::default(),
            syncs: Mutex::default(),
            failure: Mutex::default(),
        })
    }

    /// A fresh name in Paimon's pattern, `<prefix><uuid>-<n>`.
    pub fn next_name(&self, prefix: &str) -> String {
        format!("{prefix}{}-{}", self.id, self.named.fetch_add(1, Ordering::Relaxed))
    }

    /// Starts a file that is written piece by piece.
    pub fn create(self: &Arc<Self>, location: Location) -> Result<FileSink> {
        location.check_listable()?;
        let output = match location.address_to_write()? {
            Address::Local(path) => {
                let file = local::create(path).map_err(location.failed("create"))?;
                Output::Local { file, path: path.to_owned() }
            }
            Address::Remote(store, path) => {
                Output::Remote(Box::new(Upload::new(Arc::clone(store), path)))
            }
        };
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
        const CONCURRENT_LOOKS: usize = 16;
        let files = self.files.lock().clone();
        let looks = files.iter().map(Location::exists).collect::<Vec<_>>();
        let exist: Vec<_> = stream::iter(looks).buffered(CONCURRENT_LOOKS).try_collect().await?;
        Ok(files.into_iter().zip(exist).find_map(|(file, exists)| (!exists).then_some(file)))
    }

    /// Gives the files up to a snapshot that may name them, and returns them.
    pub fn keep(&self) -> Vec<Location> {
        mem::take(&mut *self.files.lock())
    }

    /// Takes back files that turned out not to be committed.
    pub fn reclaim(&self, files: Vec<Location>) {
        self.files.lock().extend(files);
    }

    /// Deletes one file that the commit no longer needs.
    pub async fn discard(&self, location: &Location) -> Result<()> {
        self.sync().await?;
        self.files.lock().retain(|file| file != location);
        location.delete().await
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // What cannot be deleted now is an orphan, which `remove_orphan_files` finds.
        let uploads = future::join_all(mem::take(self.syncs.get_mut())).map(drop).shared();
        for file in self.keep() {
            match (file.address_to_write(), tokio::runtime::Handle::try_current()) {
                (Ok(Address::Local(path)), _) => drop(std::fs::remove_file(path)),
                (Ok(Address::Remote(store, path)), Ok(runtime)) => {
                    let store = Arc::clone(store);
                    let discard = async move |()| remote::discard(&*store, &path).await;
                    runtime.spawn(uploads.clone().then(discard));
                }
                _ => {}
            }
        }
    }
}

/// A staged file that is being written.
pub struct FileSink {
    staging: Arc<Staging>,
    location: Location,
    output: Output,
    size: u64,
}

enum Output {
    Local { file: File, path: PathBuf },
    Remote(Box<Upload>),
}

impl FileSink {
    pub async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.size += bytes.len() as u64;
        match &mut self.output {
            Output::Local { file, .. } => {
                file.write_all(&bytes).map_err(self.location.failed("write"))
            }
            Output::Remote(upload) => {
                upload.put(bytes).await.map_err(self.location.failed("write"))
            }
        }
    }

    /// Like [`Self::finish`], but an upload may go on until [`Staging::sync`], beside the commit's
    /// other requests. The file must not be read before then.
    pub async fn finish_by_sync(self) -> Result<u64> {
        /// Each holds its bytes until it is done.
        const MAX_UPLOADS: usize = 16;
        let (staging, size) = (Arc::clone(&self.staging), self.size);
        match self.output {
            Output::Remote(upload) if staging.syncs.lock().len() < MAX_UPLOADS => {
                let location = self.location;
                let finish = async move { upload.finish().await.map_err(location.failed("write")) };
                staging.syncs.lock().push(tokio::spawn(finish));
                Ok(size)
            }
            _ => self.finish().await,
        }
    }

    /// Makes the file readable, and returns its size.
    pub async fn finish(self) -> Result<u64> {
        let Self { staging, location, output, size } = self;
        match output {
            Output::Local { path, .. } => {
                let sync = async move {
                    local::sync_new(location.clock(), &path).await.map_err(location.failed("sync"))
                };
                staging.syncs.lock().push(tokio::spawn(sync));
            }
            Output::Remote(upload) => {
                upload.finish().await.map_err(location.failed("write"))?;
            }
        }
        Ok(size)
    }
}

//! A file or folder, and what can be done to it.

use std::fmt::Display;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{self, BoxFuture};
use headwater_base::disk::optional;
use headwater_base::{Error, ErrorKind, Result, Subject};

use super::file_io::{Capabilities, Creation, Entry, FileIo, LockMode, LockedFile, Question};
use super::in_flight::InFlight;
use super::secrets::redacted;

/// The local disk or one bucket.
#[derive(Debug)]
pub(super) struct Store {
    /// What precedes a key in a URL: `s3://bucket/`, or nothing on the local disk.
    pub prefix: String,
    pub io: Arc<dyn FileIo>,
    pub read_only: bool,
    pub reads: InFlight<(String, Vec<Range<u64>>), Vec<Bytes>>,
}

impl Store {
    /// Whether both are one disk or bucket, however their URLs spell it.
    fn is(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|store| s3_bucket(&store.prefix));
        self.prefix == other.prefix || ours.is_some() && ours == theirs
    }
}

/// What follows `s3://`, or Hadoop's `s3a://`.
pub(super) fn s3_bucket(url: &str) -> Option<&str> {
    url.strip_prefix("s3://").or_else(|| url.strip_prefix("s3a://"))
}

/// A file or folder on some store. It displays as a path or URL.
#[derive(Clone, derive_more::Display, derive_more::Debug)]
#[display("{}{key}", store.prefix)]
#[debug("{self}")]
pub struct Location {
    pub(super) store: Arc<Store>,
    pub(super) key: String,
}

/// A file found by a listing.
#[derive(Debug, Clone)]
pub struct FileStatus {
    pub location: Location,
    pub size: u64,
    pub modified_millis: i64,
    /// See [`Capabilities::list_tags`].
    pub tag: Option<String>,
}

/// What a folder holds directly. A missing folder holds nothing.
#[derive(Debug, Default)]
pub struct Listing {
    pub files: Vec<FileStatus>,
    pub folders: Vec<Location>,
}

/// What came of asking for a lock.
pub enum Locking {
    Held(Box<dyn LockedFile>),
    Busy,
    /// The file's folder is not there.
    Gone,
}

impl Location {
    /// The location at `relative`, whose segments are separated by `/`.
    pub fn join(&self, relative: impl Display) -> Self {
        let at_bucket_root = self.key.is_empty() && !self.store.prefix.is_empty();
        let separator = if at_bucket_root { "" } else { "/" };
        self.with_key(format!("{}{separator}{relative}", self.key))
    }

    /// The last segment.
    pub fn name(&self) -> &str {
        self.key.rsplit('/').next().unwrap_or_default()
    }

    /// The folder that holds this.
    pub fn parent(&self) -> Self {
        self.with_key(self.key.rsplit_once('/').map_or("", |(parent, _)| parent).to_owned())
    }

    /// The path from `folder` down to this, if it lies there and has no `..` to lead out again.
    pub fn relative_to(&self, folder: &Self) -> Option<&str> {
        let relative = self.key.strip_prefix(&folder.join("").key)?;
        let descends = relative.split(['/', '\\']).all(|segment| segment != "..");
        (descends && self.store.is(&folder.store)).then_some(relative)
    }

    pub fn is_within(&self, folder: &Self) -> bool {
        self.relative_to(folder).is_some()
    }

    /// What its file system is good at.
    pub fn client(&self) -> Option<Arc<dyn object_store::ObjectStore>> {
        self.store.io.client()
    }

    pub fn can(&self) -> Capabilities {
        self.store.io.can()
    }

    /// For what has to be opened by other means, such as a realtime log beside the warehouse.
    pub fn local_path(&self) -> Option<&Path> {
        self.store.io.local_path(&self.key)
    }

    /// The form that Java records for an external path, which always has a scheme.
    pub fn to_url(&self) -> String {
        if self.store.prefix.is_empty() { format!("file:{self}") } else { self.to_string() }
    }

    /// Refuses a name that the store would take but not give back.
    pub fn check_listable(&self) -> Result<()> {
        self.store.io.check_listable(&self.key).map_err(self.failed("create"))
    }

    pub async fn exists(&self) -> Result<bool> {
        Ok(self.size().await?.is_some())
    }

    /// The file's size, or `None` if there is no such file.
    pub async fn size(&self) -> Result<Option<u64>> {
        optional(self.store.io.size(&self.key).await).map_err(self.failed("read"))
    }

    /// The whole of a file that must exist.
    pub async fn read(&self) -> Result<Bytes> {
        self.read_if_present().await?.ok_or_else(|| self.missing())
    }

    pub async fn read_if_present(&self) -> Result<Option<Bytes>> {
        optional(self.store.io.read(&self.key).await).map_err(self.failed("read"))
    }

    pub async fn read_range(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.read_ranges(&[range]).await?.pop().unwrap_or_default())
    }

    /// Exactly these byte ranges of a file that never changes; one that ends sooner is damaged.
    pub async fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if self.can().seek_cheaply {
            return self.fetch(ranges).await;
        }
        let start = || {
            let (file, ranges) = (self.clone(), ranges.to_vec());
            async move { file.fetch(&ranges).await }.boxed()
        };
        self.store.reads.join((self.key.clone(), ranges.to_vec()), start).await
    }

    async fn fetch(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let too_short = || Error::corrupt(self, "it is shorter than its metadata says");
        let parts = match optional(self.store.io.read_ranges(&self.key, ranges).await) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(too_short()),
            other => other.map_err(self.failed("read")),
        };
        let parts = parts?.ok_or_else(|| self.missing())?;
        let whole =
            |(part, range): (&Bytes, &Range<u64>)| range.start + part.len() as u64 == range.end;
        if parts.iter().zip(ranges).all(whole) { Ok(parts) } else { Err(too_short()) }
    }

    /// Creates the file, whole and durably, unless it exists. Returns whether it did.
    ///
    /// After an error the file may or may not exist.
    pub async fn create(&self, content: Bytes) -> Result<bool> {
        let answer = |answer| Box::pin(future::ok(answer)) as BoxFuture<_>;
        Ok(self.create_after(content, answer(true), &|| answer(false)).await? == Creation::Created)
    }

    /// Like [`Self::create`], but the file appears only once `ready` has said yes.
    /// `may_have_gone` tells whether a file of this name can have been made and deleted since.
    pub async fn create_after(
        &self,
        content: Bytes,
        ready: BoxFuture<'_, Result<bool>>,
        may_have_gone: &Question<'_>,
    ) -> Result<Creation> {
        self.check_listable()?;
        let draft =
            self.to_write()?.draft(&self.key, content).await.map_err(self.failed("create"))?;
        // Last, so that nothing can fail or be cancelled between it and the file's appearing.
        match ready.await? {
            true => draft.publish(may_have_gone).await.map_err(self.failed("create")),
            false => Ok(Creation::Refused),
        }
    }

    /// Keeps other engines from replacing this file, whose creator may not have got that far.
    pub fn stop_rivals(&self) -> Result<()> {
        self.to_write()?.stop_rivals(&self.key).map_err(self.failed("secure"))
    }

    /// Replaces the file in one step, durably.
    pub async fn overwrite(&self, content: Bytes) -> Result<()> {
        self.check_listable()?;
        self.to_write()?.replace(&self.key, content, true).await.map_err(self.failed("write"))
    }

    /// Makes new files durable, all of which are on a store that [can](Capabilities::sync_together).
    pub(super) async fn sync_together(files: Vec<Self>) -> Result<()> {
        for alike in files.chunk_by(|a, b| Arc::ptr_eq(&a.store, &b.store)) {
            let keys: Vec<_> = alike.iter().map(|file| file.key.as_str()).collect();
            alike[0].to_write()?.sync_together(&keys).await.map_err(alike[0].failed("sync"))?;
        }
        Ok(())
    }

    /// Replaces a file whose loss in a power cut does no harm, so that no sync is paid for.
    pub async fn overwrite_hint(&self, content: Bytes) -> Result<()> {
        self.to_write()?.replace(&self.key, content, false).await.map_err(self.failed("write"))
    }

    /// Deletes the file, if it exists.
    pub async fn delete(&self) -> Result<()> {
        self.unless_gone("delete", self.to_write()?.delete(&self.key).await)
    }

    /// Waits until what was added to or deleted from this folder would stay so after a power cut.
    pub async fn sync_names(&self) -> Result<()> {
        self.unless_gone("sync", self.store.io.sync_folder(&self.key).await)
    }

    pub async fn create_folder(&self) -> Result<()> {
        self.check_listable()?;
        self.to_write()?.create_folder(&self.key).await.map_err(self.failed("create"))?;
        self.parent().sync_names().await
    }

    /// Deletes the folder with all that it holds, if it exists, durably.
    pub async fn delete_folder(&self) -> Result<()> {
        self.unless_gone("delete", self.to_write()?.delete_folder(&self.key).await)?;
        self.parent().sync_names().await
    }

    /// Deletes the folder unless it has the file `kept_by`, if that can be done without waiting.
    pub fn discard_folder_unless(&self, kept_by: &Self) {
        self.to_write().into_iter().for_each(|io| io.discard_folder(&self.key, &kept_by.key));
    }

    pub fn delete_folder_if_empty(&self) -> Result<()> {
        self.unless_gone("delete", self.to_write()?.delete_folder_if_empty(&self.key))
    }

    /// Moves a folder to a name that is free, in one step and durably.
    pub async fn rename_folder(&self, target: &Self) -> Result<()> {
        self.to_write()?.rename_folder(&self.key, &target.key).map_err(self.failed("rename"))?;
        target.parent().sync_names().await?;
        self.parent().sync_names().await
    }

    /// Copies this file within its store.
    pub async fn copy_to(&self, target: &Self) -> Result<()> {
        self.to_write()?.copy(&self.key, &target.key).await.map_err(self.failed("copy"))
    }

    /// Locks this file if that takes no waiting. It makes the file, but no folder.
    pub fn try_lock(&self, mode: LockMode) -> Result<Locking> {
        let locked = optional(self.to_write()?.try_lock(&self.key, mode));
        Ok(match locked.map_err(self.failed("lock"))? {
            Some(locked) => locked.map_or(Locking::Busy, Locking::Held),
            None => Locking::Gone,
        })
    }

    /// Whether this is still the name of the file that was locked under it.
    pub fn names(&self, file: &dyn LockedFile) -> Result<bool> {
        file.is_in_place().map_err(self.failed("lock"))
    }

    pub async fn list(&self) -> Result<Listing> {
        let mut listing = Listing::default();
        for entry in self.store.io.list(&self.key).await.map_err(self.failed("list"))? {
            match entry.is_folder {
                true => listing.folders.push(self.with_key(entry.key)),
                false => listing.files.push(self.status_of(entry)),
            }
        }
        Ok(listing)
    }

    /// The files in this folder and those inside it.
    pub async fn list_all(&self) -> Result<Vec<FileStatus>> {
        self.statuses(self.store.io.list_all(&self.key).await)
    }

    /// The files in this folder whose names sort after `name`, with their tags. `None` where that
    /// is no quicker than other ways.
    pub async fn tags_after(&self, name: &str) -> Result<Option<Vec<FileStatus>>> {
        if !self.can().list_tags {
            return Ok(None);
        }
        self.statuses(self.store.io.list_after(&self.key, name).await).map(Some)
    }

    fn statuses(&self, listed: io::Result<Vec<Entry>>) -> Result<Vec<FileStatus>> {
        Ok(listed.map_err(self.failed("list"))?.into_iter().map(|e| self.status_of(e)).collect())
    }

    fn status_of(&self, Entry { key, size, modified_millis, tag, .. }: Entry) -> FileStatus {
        FileStatus { location: self.with_key(key), size, modified_millis, tag }
    }

    fn with_key(&self, key: String) -> Self {
        Self { store: Arc::clone(&self.store), key }
    }

    pub(super) fn to_write(&self) -> Result<&dyn FileIo> {
        match self.store.read_only {
            true => Err(Error::invalid(format!("cannot change {self}: it was opened read-only"))),
            false => Ok(&*self.store.io),
        }
    }

    fn unless_gone(&self, verb: &'static str, done: io::Result<()>) -> Result<()> {
        optional(done).map(drop).map_err(self.failed(verb))
    }

    /// A file system that knows a better kind than `Storage` wraps an error of ours.
    pub(super) fn failed(&self, verb: &'static str) -> impl Fn(io::Error) -> Error {
        move |cause| {
            let ours = cause.get_ref().and_then(|inner| inner.downcast_ref());
            let kind = ours.map_or(ErrorKind::Storage, Error::kind);
            Error::io(verb, self, redacted(cause)).with_kind(kind)
        }
    }

    fn missing(&self) -> Error {
        let message = format!(
            "{self} is missing. If its snapshot expired or its table was changed while this \
                 statement ran, run it again; otherwise restore the file from a backup"
        );
        Error::new(ErrorKind::Corrupt, message).about(Subject::File, self)
    }
}

impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key && self.store.is(&other.store)
    }
}

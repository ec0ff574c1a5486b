//! A file or folder, and what can be done to it.

use std::fmt::{self, Display};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, io};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use headwater_base::{Error, ErrorKind, Result, Subject, disk};
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

use super::local::{self, Draft};
use super::remote::{self, RangeFailure};
use super::secrets::redacted;
use super::{Clock, Storage};

/// The local disk or one bucket.
pub(super) struct Store {
    /// What precedes a key in a URL: `s3://bucket/`, or nothing on the local disk.
    prefix: String,
    objects: Option<Arc<dyn ObjectStore>>,
    read_only: bool,
    clock: Arc<dyn Clock>,
    /// Whether the bucket has been seen to honour create-if-absent.
    is_probed: AtomicBool,
}

impl Store {
    pub fn local(storage: &Storage) -> Self {
        let (read_only, clock) = (storage.read_only, Arc::clone(&storage.clock));
        Self { prefix: String::new(), objects: None, read_only, clock, is_probed: false.into() }
    }

    pub fn remote(authority: &str, objects: Arc<dyn ObjectStore>, storage: &Storage) -> Self {
        Self { prefix: format!("{authority}/"), objects: Some(objects), ..Self::local(storage) }
    }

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

impl fmt::Debug for Store {
    // A client's own `Debug` may print its credentials.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Store({})", self.prefix)
    }
}

/// A location as its store addresses it.
pub(super) enum Address<'a> {
    Local(&'a Path),
    Remote(&'a Arc<dyn ObjectStore>, object_store::path::Path),
}

/// A file or folder on some store. It displays as a path or URL.
#[derive(Clone)]
pub struct Location {
    store: Arc<Store>,
    key: String,
}

/// A file found by a listing.
#[derive(Debug, Clone)]
pub struct FileStatus {
    pub location: Location,
    pub size: u64,
    pub modified_millis: i64,
}

/// A file of an object store, with a tag that changes whenever its content does.
#[derive(Debug, Clone)]
pub struct Tagged {
    pub name: String,
    pub tag: Option<String>,
    pub modified_millis: i64,
}

/// What came of creating a file unless it exists.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Creation {
    Created,
    /// The name was taken, or the caller was not ready after all.
    Refused,
    /// It had the name for a moment, until another engine renamed its own file over it.
    Replaced,
}

/// What a folder holds directly. A missing folder holds nothing.
#[derive(Debug, Default)]
pub struct Listing {
    pub files: Vec<FileStatus>,
    pub folders: Vec<Location>,
}

impl Location {
    pub(super) fn new(store: Arc<Store>, key: String) -> Self {
        Self { store, key }
    }

    /// The location at `relative`, whose segments are separated by `/`.
    pub fn join(&self, relative: impl Display) -> Self {
        let at_bucket_root = self.key.is_empty() && !self.is_local();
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

    /// Whether this is a symbolic link.
    pub fn is_link(&self) -> bool {
        self.is_local() && Path::new(&self.key).is_symlink()
    }

    pub fn is_local(&self) -> bool {
        self.store.objects.is_none()
    }

    /// The form that Java records for an external path, which always has a scheme.
    pub fn to_url(&self) -> String {
        if self.is_local() { format!("file:{self}") } else { self.to_string() }
    }

    /// Refuses a name that an object store would take but not give back. Listings come as XML,
    /// which reads two characters as line ends and has no room for two others.
    pub fn check_listable(&self) -> Result<()> {
        let is_lost = |c: &char| matches!(c, '\u{85}' | '\u{2028}' | '\u{FFFE}' | '\u{FFFF}');
        match self.key.chars().find(is_lost) {
            Some(lost) if !self.is_local() => Err(Error::invalid(format!(
                "cannot create {self}: an object store cannot list a name with U+{:04X}. Leave \
                 that character out of the name or partition value",
                u32::from(lost)
            ))),
            _ => Ok(()),
        }
    }

    pub async fn exists(&self) -> Result<bool> {
        Ok(self.size().await?.is_some())
    }

    /// The file's size, or `None` if there is no such file.
    pub async fn size(&self) -> Result<Option<u64>> {
        Ok(match self.address()? {
            Address::Local(path) => {
                disk::optional(fs::metadata(path)).map_err(self.failed("read"))?.map(|m| m.len())
            }
            Address::Remote(store, path) => remote::optional(store.head(&path).await)
                .map_err(self.failed("read"))?
                .map(|meta| meta.size),
        })
    }

    /// The whole of a file that must exist.
    pub async fn read(&self) -> Result<Bytes> {
        self.read_if_present().await?.ok_or_else(|| self.missing())
    }

    pub async fn read_if_present(&self) -> Result<Option<Bytes>> {
        match self.address()? {
            Address::Local(path) => {
                disk::optional(fs::read(path).map(Bytes::from)).map_err(self.failed("read"))
            }
            Address::Remote(store, path) => {
                remote::read(store.as_ref(), &path).await.map_err(self.failed("read"))
            }
        }
    }

    pub async fn read_range(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.read_ranges(&[range]).await?.pop().unwrap_or_default())
    }

    /// Exactly these byte ranges; a file that ends sooner is damaged.
    pub async fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let too_short = || Error::corrupt(self, "it is shorter than its metadata says");
        let parts = match self.address()? {
            Address::Local(path) => match disk::optional(local::read_ranges(path, ranges)) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(too_short()),
                other => other.map_err(self.failed("read")),
            },
            Address::Remote(store, path) => {
                match remote::read_ranges(store.as_ref(), &path, ranges).await {
                    Ok(parts) => Ok(Some(parts)),
                    Err(RangeFailure::TooShort) => Err(too_short()),
                    Err(RangeFailure::Store(cause)) => {
                        remote::optional(Err(cause)).map_err(self.failed("read"))
                    }
                }
            }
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
        let creation = self.create_after(content, async { Ok(true) }, || async { Ok(false) });
        Ok(creation.await? == Creation::Created)
    }

    /// Like [`Self::create`], but the file appears only once `ready` has said yes.
    /// `may_have_gone` tells whether a file of this name can have been made and deleted since.
    pub async fn create_after<F: Future<Output = Result<bool>>>(
        &self,
        content: Bytes,
        ready: impl Future<Output = Result<bool>>,
        may_have_gone: impl Fn() -> F,
    ) -> Result<Creation> {
        self.check_listable()?;
        match self.address_to_write()? {
            Address::Local(path) => {
                let draft =
                    Draft::write(self.clock(), path, &content).map_err(self.failed("write"))?;
                draft.sync_content().await.map_err(self.failed("sync"))?;
                // Last, so that nothing can fail or be cancelled between it and the link.
                if !ready.await? || !draft.link().map_err(self.failed("create"))? {
                    return Ok(Creation::Refused);
                }
                let replaced =
                    async { local::delete_rival_drafts(path).and_then(|()| draft.is_replaced()) };
                let (synced, replaced) = futures::join!(draft.sync_name(), replaced);
                synced.map_err(self.failed("sync"))?;
                let is_replaced = replaced.map_err(self.failed("create"))?;
                Ok(if is_replaced { Creation::Replaced } else { Creation::Created })
            }
            Address::Remote(store, path) => {
                self.check_conditional_puts().await?;
                let is_created = ready.await?
                    && remote::create(store.as_ref(), self.clock(), &path, content, may_have_gone)
                        .await
                        .map_err(self.failed("create"))?;
                Ok(if is_created { Creation::Created } else { Creation::Refused })
            }
        }
    }

    /// Keeps other engines from replacing this file, whose creator may not have got that far.
    pub fn stop_rivals(&self) -> Result<()> {
        let Address::Local(path) = self.address_to_write()? else { return Ok(()) };
        local::delete_rival_drafts(path).map_err(self.failed("secure"))
    }

    /// Refuses a bucket on which two writers could both create this file. It asks only once.
    async fn check_conditional_puts(&self) -> Result<()> {
        if self.store.is_probed.load(Ordering::Relaxed) {
            return Ok(());
        }
        let probe = self.parent().join(".probe.tmp");
        if let Address::Remote(store, path) = probe.address()?
            && !remote::honours_conditions(store, &path).await.map_err(probe.failed("write"))?
        {
            return Err(Error::unsupported(format!(
                "cannot create {self}: the store does not honour conditional puts (If-None-Match), \
                 so two writers could overwrite each other's commits. Upgrade it, or only read from it"
            )));
        }
        self.store.is_probed.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Replaces the file in one step, durably.
    pub async fn overwrite(&self, content: Bytes) -> Result<()> {
        let Address::Local(path) = self.address_to_write()? else {
            return self.overwrite_hint(content).await;
        };
        let write = async {
            let draft = Draft::write(self.clock(), path, &content)?;
            draft.sync_content().await?;
            draft.replace()?;
            draft.sync_name().await
        };
        write.await.map_err(self.failed("write"))
    }

    /// Replaces a file whose loss in a power cut does no harm, so that no sync is paid for.
    pub async fn overwrite_hint(&self, content: Bytes) -> Result<()> {
        self.check_listable()?;
        match self.address_to_write()? {
            Address::Local(path) => Draft::write(self.clock(), path, &content)
                .and_then(|draft| draft.replace())
                .map_err(self.failed("write")),
            Address::Remote(store, path) => {
                store.put(&path, content.into()).await.map(drop).map_err(self.failed("write"))
            }
        }
    }

    /// Deletes the file, if it exists.
    pub async fn delete(&self) -> Result<()> {
        match self.address_to_write()? {
            Address::Local(path) => {
                disk::optional(fs::remove_file(path)).map(drop).map_err(self.failed("delete"))
            }
            Address::Remote(store, path) => {
                remote::optional(store.delete(&path).await).map(drop).map_err(self.failed("delete"))
            }
        }
    }

    /// Waits until what was added to or deleted from this folder would stay so after a power cut.
    pub async fn sync_names(&self) -> Result<()> {
        let Address::Local(path) = self.address()? else { return Ok(()) };
        let synced = disk::optional(local::sync_folder(self.clock(), path).await);
        synced.map(drop).map_err(self.failed("sync"))
    }

    /// Deletes the folder with all that it holds, if it exists, durably.
    pub async fn delete_folder(&self) -> Result<()> {
        match self.address_to_write()? {
            Address::Local(path) => {
                disk::optional(fs::remove_dir_all(path)).map_err(self.failed("delete"))?;
                self.parent().sync_names().await
            }
            Address::Remote(store, path) => {
                let paths = store.list(Some(&path)).map_ok(|meta| meta.location).boxed();
                let deleted = store.delete_stream(paths).try_for_each(|_| async { Ok(()) });
                deleted.await.map_err(self.failed("delete"))
            }
        }
    }

    /// Deletes a folder of the local disk if it is empty.
    pub fn delete_folder_if_empty(&self) -> Result<()> {
        let Address::Local(path) = self.address_to_write()? else { return Ok(()) };
        match disk::optional(fs::remove_dir(path)) {
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(()),
            other => other.map(drop).map_err(self.failed("delete")),
        }
    }

    /// Moves a folder of the local disk to a name that is free, in one step and durably.
    pub async fn rename_folder(&self, target: &Self) -> Result<()> {
        let (Address::Local(from), Address::Local(to)) =
            (self.address_to_write()?, target.address_to_write()?)
        else {
            return Err(Error::internal("an object store cannot rename a folder"));
        };
        to.parent().map_or(Ok(()), local::create_folder).map_err(target.failed("create"))?;
        fs::rename(from, to).map_err(self.failed("rename"))?;
        target.parent().sync_names().await?;
        self.parent().sync_names().await
    }

    /// Has an object store copy this file within its bucket.
    pub async fn copy_to(&self, target: &Self) -> Result<()> {
        match (self.address()?, target.address_to_write()?) {
            (Address::Remote(store, from), Address::Remote(_, to)) => {
                store.copy(&from, &to).await.map_err(self.failed("copy"))
            }
            _ => Err(Error::internal("a local file is renamed, not copied")),
        }
    }

    /// Makes the folder exist. An object store has no folders, so there it gets a marker.
    pub async fn create_folder(&self) -> Result<()> {
        match self.address_to_write()? {
            Address::Local(path) => {
                local::create_folder(path).map_err(self.failed("create"))?;
                self.parent().sync_names().await
            }
            Address::Remote(..) => self.join("_FOLDER").overwrite_hint(Bytes::new()).await,
        }
    }

    pub async fn list(&self) -> Result<Listing> {
        let mut listing = Listing::default();
        match self.address()? {
            Address::Local(path) => {
                for entry in local::list(path).map_err(self.failed("list"))? {
                    let local::Entry { name, is_folder, size, modified_millis } = entry;
                    let location = self.join(name);
                    match is_folder {
                        true => listing.folders.push(location),
                        false => listing.files.push(FileStatus { location, size, modified_millis }),
                    }
                }
            }
            Address::Remote(store, path) => {
                let found =
                    store.list_with_delimiter(Some(&path)).await.map_err(self.failed("list"))?;
                let folders = found.common_prefixes.into_iter();
                listing.folders.extend(folders.map(|path| self.with_key(path.into())));
                // Hadoop marks a folder with an empty object of the folder's own name.
                let objects = found.objects.into_iter().filter(|meta| meta.location != path);
                listing.files.extend(objects.map(|meta| self.status_of(meta)));
            }
        }
        Ok(listing)
    }

    /// The files in this folder and those inside it.
    pub async fn list_all(&self) -> Result<Vec<FileStatus>> {
        if let Address::Remote(store, path) = self.address()? {
            let found = store.list(Some(&path)).map_ok(|meta| self.status_of(meta));
            return found.try_collect().await.map_err(self.failed("list"));
        }
        let (mut files, mut folders) = (Vec::new(), vec![self.clone()]);
        while let Some(folder) = folders.pop() {
            let listing = folder.list().await?;
            files.extend(listing.files);
            folders.extend(listing.folders.into_iter().filter(|folder| !folder.is_link()));
        }
        Ok(files)
    }

    fn status_of(&self, meta: ObjectMeta) -> FileStatus {
        FileStatus {
            size: meta.size,
            modified_millis: meta.last_modified.timestamp_millis(),
            location: self.with_key(meta.location.into()),
        }
    }

    pub(super) fn clock(&self) -> &dyn Clock {
        &*self.store.clock
    }

    /// In one request to an object store, the files in this folder whose names sort after `name`.
    /// `None` on the local disk.
    pub async fn tags_after(&self, name: &str) -> Result<Option<Vec<Tagged>>> {
        let Address::Remote(store, folder) = self.address()? else { return Ok(None) };
        let found = store.list_with_offset(Some(&folder), &folder.clone().join(name));
        let named = found.map_ok(|meta| Tagged {
            name: meta.location.filename().unwrap_or_default().to_owned(),
            tag: meta.e_tag,
            modified_millis: meta.last_modified.timestamp_millis(),
        });
        named.try_collect().await.map(Some).map_err(self.failed("list"))
    }

    fn with_key(&self, key: String) -> Self {
        Self { store: Arc::clone(&self.store), key }
    }

    fn address(&self) -> Result<Address<'_>> {
        let Some(objects) = &self.store.objects else {
            return Ok(Address::Local(Path::new(&self.key)));
        };
        // `parse` keeps the `%` of an escaped partition value; `from` would escape it again.
        let path = object_store::path::Path::parse(&self.key)
            .map_err(|cause| Error::invalid(format!("{self} is not an object's name: {cause}")))?;
        Ok(Address::Remote(objects, path))
    }

    pub(super) fn address_to_write(&self) -> Result<Address<'_>> {
        if self.store.read_only {
            return Err(Error::invalid(format!("cannot change {self}: it was opened read-only")));
        }
        self.address()
    }

    pub(super) fn failed<E: Display>(&self, action: &'static str) -> impl Fn(E) -> Error {
        move |cause| Error::io(action, self, redacted(cause))
    }

    fn missing(&self) -> Error {
        Error::new(
            ErrorKind::Corrupt,
            format!(
                "{self} is missing. If its snapshot expired or its table was changed while this \
                 statement ran, run it again; otherwise restore the file from a backup"
            ),
        )
        .about(Subject::File, self)
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.store.prefix, self.key)
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key && self.store.is(&other.store)
    }
}

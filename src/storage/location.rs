//! A file or folder, and what can be done to it.

use std::fmt::{self, Display};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::{ObjectStore, ObjectStoreExt};

use super::local::{self, Draft};
use super::remote;
use crate::error::{Error, ErrorKind, Result};

/// The local disk or one bucket.
pub(super) struct Store {
    /// What precedes a key in a URL: `s3://bucket/`, or nothing on the local disk.
    prefix: String,
    objects: Option<Arc<dyn ObjectStore>>,
    read_only: bool,
}

impl Store {
    pub fn local(read_only: bool) -> Self {
        Self { prefix: String::new(), objects: None, read_only }
    }

    pub fn remote(authority: &str, objects: Arc<dyn ObjectStore>, read_only: bool) -> Self {
        Self { prefix: format!("{authority}/"), objects: Some(objects), read_only }
    }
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
        (descends && self.store.prefix == folder.store.prefix).then_some(relative)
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

    pub async fn exists(&self) -> Result<bool> {
        Ok(self.size().await?.is_some())
    }

    /// The file's size, or `None` if there is no such file.
    pub async fn size(&self) -> Result<Option<u64>> {
        Ok(match self.address()? {
            Address::Local(path) => {
                local::optional(fs::metadata(path)).map_err(self.failed("read"))?.map(|m| m.len())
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
                local::optional(fs::read(path).map(Bytes::from)).map_err(self.failed("read"))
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
            Address::Local(path) => match local::optional(local::read_ranges(path, ranges)) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(too_short()),
                other => other.map_err(self.failed("read")),
            },
            Address::Remote(store, path) => {
                remote::optional(store.get_ranges(&path, ranges).await).map_err(self.failed("read"))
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
        self.create_after(content, async { Ok(()) }).await
    }

    /// Like [`Self::create`], but the file appears only once `ready` has succeeded.
    pub async fn create_after(
        &self,
        content: Bytes,
        ready: impl Future<Output = Result<()>>,
    ) -> Result<bool> {
        match self.address_to_write()? {
            Address::Local(path) => {
                let draft = Draft::write(path, &content).map_err(self.failed("write"))?;
                let synced = async { draft.sync_content().await.map_err(self.failed("sync")) };
                futures::try_join!(synced, ready)?;
                let created = draft.link().map_err(self.failed("create"))?;
                if created {
                    draft.sync_name().await.map_err(self.failed("sync"))?;
                }
                Ok(created)
            }
            Address::Remote(store, path) => {
                ready.await?;
                remote::create(store.as_ref(), &path, content).await.map_err(self.failed("create"))
            }
        }
    }

    /// Replaces the file in one step, durably.
    pub async fn overwrite(&self, content: Bytes) -> Result<()> {
        let Address::Local(path) = self.address_to_write()? else {
            return self.overwrite_hint(content).await;
        };
        let write = async {
            let draft = Draft::write(path, &content)?;
            draft.sync_content().await?;
            draft.replace()?;
            draft.sync_name().await
        };
        write.await.map_err(self.failed("write"))
    }

    /// Replaces a file whose loss in a power cut does no harm, so that no sync is paid for.
    pub async fn overwrite_hint(&self, content: Bytes) -> Result<()> {
        match self.address_to_write()? {
            Address::Local(path) => Draft::write(path, &content)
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
                local::optional(fs::remove_file(path)).map(drop).map_err(self.failed("delete"))
            }
            Address::Remote(store, path) => {
                remote::optional(store.delete(&path).await).map(drop).map_err(self.failed("delete"))
            }
        }
    }

    /// Deletes the folder with all that it holds, if it exists.
    pub async fn delete_folder(&self) -> Result<()> {
        match self.address_to_write()? {
            Address::Local(path) => {
                local::optional(fs::remove_dir_all(path)).map(drop).map_err(self.failed("delete"))
            }
            Address::Remote(store, path) => {
                let paths = store.list(Some(&path)).map_ok(|meta| meta.location).boxed();
                let deleted = store.delete_stream(paths).try_for_each(|_| async { Ok(()) });
                deleted.await.map_err(self.failed("delete"))
            }
        }
    }

    /// Moves a folder of the local disk to a name that is free, in one step and durably.
    pub async fn rename_folder(&self, target: &Self) -> Result<()> {
        let (Address::Local(from), Address::Local(to)) =
            (self.address_to_write()?, target.address_to_write()?)
        else {
            return Err(Error::internal("an object store cannot rename a folder"));
        };
        let parents = [from, to].map(Path::parent).into_iter().flatten();
        let parents: Vec<_> = parents.map(Path::to_owned).collect();
        parents.iter().try_for_each(fs::create_dir_all).map_err(target.failed("create"))?;
        fs::rename(from, to).map_err(self.failed("rename"))?;
        local::sync(parents).await.map_err(self.failed("sync"))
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
                fs::create_dir_all(path).map_err(self.failed("create"))?;
                let parent = path.parent().map(Path::to_owned);
                local::sync(parent.into_iter().collect()).await.map_err(self.failed("sync"))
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
                listing.files.extend(found.objects.into_iter().map(|meta| FileStatus {
                    size: meta.size,
                    modified_millis: meta.last_modified.timestamp_millis(),
                    location: self.with_key(meta.location.into()),
                }));
            }
        }
        Ok(listing)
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
        move |cause| Error::storage(format_args!("{action} {self}"), cause)
    }

    fn missing(&self) -> Error {
        Error::new(
            ErrorKind::Corrupt,
            format!(
                "{self} is missing. If its snapshot expired while this statement ran, run it \
                 again; otherwise restore the file from a backup"
            ),
        )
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
        self.key == other.key && self.store.prefix == other.store.prefix
    }
}

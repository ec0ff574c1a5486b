//! A bucket of an object store.

mod connect;
mod patience;
mod requests;
mod upload;

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt};
use headwater_base::Error;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

pub use self::connect::Connector;
use self::requests::io_error;
use self::upload::Upload;
use super::Clock;
use super::file_io::{Capabilities, Creation, Draft, Entry, FileIo, Output, Question};

#[derive(derive_more::Debug)]
// A client's own `Debug` may print its credentials.
#[debug("ObjectFileIo")]
pub struct ObjectFileIo {
    store: Arc<dyn ObjectStore>,
    clock: Arc<dyn Clock>,
    /// Whether the bucket has been seen to honour create-if-absent.
    is_probed: AtomicBool,
}

impl ObjectFileIo {
    pub fn new(store: Arc<dyn ObjectStore>, clock: Arc<dyn Clock>) -> Self {
        Self { store, clock, is_probed: false.into() }
    }

    /// Refuses a bucket on which two writers could both create this file. It asks only once.
    async fn check_conditional_puts(&self, key: &str) -> io::Result<()> {
        if self.is_probed.load(Ordering::Relaxed) {
            return Ok(());
        }
        let probe = path(key.rsplit_once('/').unwrap_or_default().0)?.join(".probe.tmp");
        if !requests::honours_conditions(&self.store, &probe).await.map_err(io_error)? {
            return Err(io::Error::other(Error::unsupported(
                "the store does not honour conditional puts (If-None-Match), so two writers could \
                 overwrite each other's commits. Upgrade it, or only read from it",
            )));
        }
        self.is_probed.store(true, Ordering::Relaxed);
        Ok(())
    }
}

#[async_trait]
impl FileIo for ObjectFileIo {
    fn can(&self) -> Capabilities {
        Capabilities { list_tags: true, ..Capabilities::default() }
    }

    fn client(&self) -> Option<Arc<dyn ObjectStore>> {
        Some(Arc::clone(&self.store))
    }

    async fn size(&self, key: &str) -> io::Result<u64> {
        Ok(self.store.head(&path(key)?).await.map_err(io_error)?.size)
    }

    async fn read(&self, key: &str) -> io::Result<Bytes> {
        let found = requests::read(&self.store, &path(key)?).await.map_err(io_error)?;
        Ok(found.ok_or(io::ErrorKind::NotFound)?)
    }

    async fn read_ranges(&self, key: &str, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        requests::read_ranges(&self.store, &path(key)?, ranges).await
    }

    async fn list(&self, key: &str) -> io::Result<Vec<Entry>> {
        let path = path(key)?;
        let found = self.store.list_with_delimiter(Some(&path)).await.map_err(io_error)?;
        let folder = |path: Path| Entry { key: path.into(), is_folder: true, ..Entry::default() };
        // Hadoop marks a folder with an empty object of the folder's own name.
        let files = found.objects.into_iter().filter(|meta| meta.location != path).map(entry);
        Ok(found.common_prefixes.into_iter().map(folder).chain(files).collect())
    }

    async fn list_all(&self, key: &str) -> io::Result<Vec<Entry>> {
        self.store.list(Some(&path(key)?)).map_ok(entry).try_collect().await.map_err(io_error)
    }

    async fn list_after(&self, key: &str, name: &str) -> io::Result<Vec<Entry>> {
        let folder = path(key)?;
        let found = self.store.list_with_offset(Some(&folder), &folder.clone().join(name));
        found.map_ok(entry).try_collect().await.map_err(io_error)
    }

    async fn draft(&self, key: &str, content: Bytes) -> io::Result<Box<dyn Draft>> {
        self.check_conditional_puts(key).await?;
        let (store, clock) = (Arc::clone(&self.store), Arc::clone(&self.clock));
        Ok(Box::new(Put { store, clock, path: path(key)?, content }))
    }

    async fn replace(&self, key: &str, content: Bytes, _: bool) -> io::Result<()> {
        self.store.put(&path(key)?, content.into()).await.map(drop).map_err(io_error)
    }

    fn start(&self, key: &str) -> io::Result<Box<dyn Output>> {
        Ok(Box::new(Upload::new(Arc::clone(&self.store), path(key)?)))
    }

    async fn delete(&self, key: &str) -> io::Result<()> {
        self.store.delete(&path(key)?).await.map_err(io_error)
    }

    fn discard(&self, key: &str, writes: BoxFuture<'static, ()>) {
        if let (Ok(path), Ok(runtime)) = (path(key), tokio::runtime::Handle::try_current()) {
            let store = Arc::clone(&self.store);
            runtime.spawn(async move {
                writes.await;
                requests::discard(&store, &path).await;
            });
        }
    }

    /// There are no folders here, so it gets a marker.
    async fn create_folder(&self, key: &str) -> io::Result<()> {
        self.replace(&format!("{key}/_FOLDER"), Bytes::new(), true).await
    }

    async fn delete_folder(&self, key: &str) -> io::Result<()> {
        let paths = self.store.list(Some(&path(key)?)).map_ok(|meta| meta.location).boxed();
        let deleted = self.store.delete_stream(paths).try_for_each(|_| async { Ok(()) });
        deleted.await.map_err(io::Error::other)
    }

    async fn copy(&self, key: &str, target: &str) -> io::Result<()> {
        self.store.copy(&path(key)?, &path(target)?).await.map_err(io_error)
    }

    /// Listings come as XML, which reads two characters as line ends and has no room for two others.
    fn check_listable(&self, key: &str) -> io::Result<()> {
        let is_lost = |c: &char| matches!(c, '\u{85}' | '\u{2028}' | '\u{FFFE}' | '\u{FFFF}');
        let Some(lost) = key.chars().find(is_lost) else { return Ok(()) };
        Err(io::Error::other(Error::invalid(format!(
            "an object store cannot list a name with U+{:04X}. Leave that character out of the name \
             or partition value",
            u32::from(lost)
        ))))
    }
}

struct Put {
    store: Arc<dyn ObjectStore>,
    clock: Arc<dyn Clock>,
    path: Path,
    content: Bytes,
}

#[async_trait]
impl Draft for Put {
    async fn publish(self: Box<Self>, may_have_gone: &Question<'_>) -> io::Result<Creation> {
        let Self { store, clock, path, content } = *self;
        let created = requests::create(&store, &*clock, &path, content, may_have_gone).await;
        Ok(if created.map_err(io_error)? { Creation::Created } else { Creation::Refused })
    }
}

/// `parse` keeps the `%` of an escaped partition value; `from` would escape it again.
fn path(key: &str) -> io::Result<Path> {
    let invalid = |cause| Error::invalid(format!("it is not an object's name: {cause}"));
    Path::parse(key).map_err(invalid).map_err(io::Error::other)
}

fn entry(meta: ObjectMeta) -> Entry {
    let modified_millis = meta.last_modified.timestamp_millis();
    let ObjectMeta { location, size, e_tag: tag, .. } = meta;
    Entry { key: location.into(), is_folder: false, size, modified_millis, tag }
}

//! Lets the readers, which block on threads of their own, read from an object store.

use std::io::{self, Read};
use std::sync::Arc;

use bytes::Buf;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::listing::ListingTableUrl;
use futures::stream::BoxStream;
use futures::{StreamExt, executor};
use headwater_base::Result;
use headwater_ingest::{Content, Offsets, Source, file_error};
use object_store::path::Path;
use object_store::{GetResultPayload, ObjectMeta, ObjectStore, ObjectStoreExt};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

const CHUNKS_AHEAD: usize = 4;

/// Where a table's files are, and how they are said to be compressed.
#[derive(Debug, Clone)]
pub struct Objects {
    /// What stands before an object's path in a message.
    root: String,
    compression: Option<FileCompressionType>,
}

impl Objects {
    pub fn new(url: &ListingTableUrl, compression: Option<FileCompressionType>) -> Self {
        let root = url.object_store().to_string();
        Self { root: root.trim_start_matches("file://").to_owned(), compression }
    }

    /// It must be called inside the runtime.
    pub fn input(&self, store: &Arc<dyn ObjectStore>, object: &ObjectMeta) -> Arc<dyn Source> {
        // The readers know gzip and zstd by their first bytes.
        let by_name = object.location.extension().and_then(|ending| ending.parse().ok());
        let compression = [by_name, self.compression].into_iter().flatten().find(|compression| {
            [FileCompressionType::BZIP2, FileCompressionType::XZ].contains(compression)
        });
        Arc::new(Object {
            name: format!("{}{}", self.root, object.location),
            size: object.size,
            store: Arc::clone(store),
            path: object.location.clone(),
            compression: compression.unwrap_or(FileCompressionType::UNCOMPRESSED),
            runtime: Handle::current(),
        })
    }
}

struct Object {
    name: String,
    size: u64,
    store: Arc<dyn ObjectStore>,
    path: Path,
    compression: FileCompressionType,
    runtime: Handle,
}

impl Source for Object {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn open(&self, _: &Offsets) -> Result<Content> {
        self.bytes().map(Content::Bytes).map_err(|cause| file_error("read", &self.name, &cause))
    }

    fn size(&self) -> Option<u64> {
        Some(self.size)
    }
}

impl Object {
    fn bytes(&self) -> io::Result<Box<dyn Read + Send>> {
        let (store, path) = (Arc::clone(&self.store), self.path.clone());
        let reply = executor::block_on(self.runtime.spawn(async move { store.get(&path).await }))??;
        let bytes: Box<dyn Read + Send> = match reply.payload {
            GetResultPayload::File(file, _) => Box::new(file),
            GetResultPayload::Stream(chunks) => Box::new(Download::start(chunks, &self.runtime)),
        };
        self.compression.convert_read(bytes).map_err(io::Error::other)
    }
}

type Chunk = object_store::Result<bytes::Bytes>;

struct Download {
    /// `None` is the end. Without it, the task that sends them was stopped.
    chunks: mpsc::Receiver<Option<Chunk>>,
    /// `None` after the end.
    current: Option<bytes::Bytes>,
}

impl Download {
    fn start(mut stream: BoxStream<'static, Chunk>, runtime: &Handle) -> Self {
        let (sender, chunks) = mpsc::channel(CHUNKS_AHEAD);
        runtime.spawn(async move {
            while let Some(chunk) = stream.next().await {
                sender.send(Some(chunk)).await?;
            }
            sender.send(None).await
        });
        Self { chunks, current: Some(bytes::Bytes::new()) }
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.as_ref().is_some_and(|chunk| chunk.is_empty()) {
            let next = self.chunks.blocking_recv().ok_or(io::ErrorKind::BrokenPipe)?;
            self.current = next.transpose()?;
        }
        self.current.as_mut().map_or(Ok(0), |chunk| chunk.reader().read(buffer))
    }
}

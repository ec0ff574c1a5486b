//! A file on its way to an object store: one request if it is small, and parts if it is large.

use std::sync::Arc;
use std::{io, mem};

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use object_store::path::Path;
use object_store::{
    MultipartUpload, ObjectStore, ObjectStoreExt, PutPayload, PutPayloadMut, PutResult, Result,
    UploadPart, WriteMultipart,
};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::requests::io_error;
use crate::storage::file_io::Output;

const PART_BYTES: usize = 10 << 20;
/// Each upload sends one part at a time, and as many more as it has of these. Parts are in memory.
static FURTHER_PARTS: Semaphore = Semaphore::const_new(7);

/// Dropping it takes back the parts that it has sent.
pub struct Upload {
    store: Arc<dyn ObjectStore>,
    path: Path,
    /// All of the file, while that is less than a part.
    start: PutPayloadMut,
    parts: Option<WriteMultipart>,
    further_parts: Vec<SemaphorePermit<'static>>,
}

impl Upload {
    pub fn new(store: Arc<dyn ObjectStore>, path: Path) -> Self {
        Self { store, path, start: PutPayloadMut::new(), parts: None, further_parts: Vec::new() }
    }

    async fn put(&mut self, bytes: Bytes) -> Result<()> {
        if let Some(parts) = &mut self.parts {
            for part in bytes.chunks(PART_BYTES) {
                self.further_parts.extend(FURTHER_PARTS.try_acquire());
                parts.wait_for_capacity(1 + self.further_parts.len()).await?;
                parts.put(bytes.slice_ref(part));
            }
            return Ok(());
        }
        self.start.push(bytes);
        if self.start.content_length() >= PART_BYTES {
            let upload = AbortedOnDrop(Some(self.store.put_multipart(&self.path).await?));
            let mut parts = WriteMultipart::new_with_chunk_size(Box::new(upload), PART_BYTES);
            for chunk in mem::take(&mut self.start).freeze() {
                parts.put(chunk);
            }
            self.parts = Some(parts);
        }
        Ok(())
    }

    async fn finish(self) -> Result<()> {
        let Self { store, path, start, parts, further_parts: _held } = self;
        match parts {
            Some(parts) => parts.finish().await.map(drop),
            None => store.put(&path, start.freeze()).await.map(drop),
        }
    }
}

#[async_trait]
impl Output for Upload {
    async fn write(&mut self, bytes: Bytes) -> io::Result<()> {
        self.put(bytes).await.map_err(io_error)
    }

    async fn close(self: Box<Self>) -> io::Result<Option<BoxFuture<'static, io::Result<()>>>> {
        self.finish().await.map(|()| None).map_err(io_error)
    }
}

/// A store keeps the parts of an upload that never ends, and no listing shows them.
#[derive(Debug)]
struct AbortedOnDrop(Option<Box<dyn MultipartUpload>>);

fn ended() -> object_store::Error {
    object_store::Error::Generic { store: "upload", source: "it has already ended".into() }
}

#[async_trait]
impl MultipartUpload for AbortedOnDrop {
    fn put_part(&mut self, part: PutPayload) -> UploadPart {
        match &mut self.0 {
            Some(upload) => upload.put_part(part),
            None => Box::pin(std::future::ready(Err(ended()))),
        }
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let completed = self.0.as_mut().ok_or_else(ended)?.complete().await?;
        self.0 = None;
        Ok(completed)
    }

    async fn abort(&mut self) -> Result<()> {
        let mut upload = self.0.take().ok_or_else(ended)?;
        upload.abort().await
    }
}

impl Drop for AbortedOnDrop {
    fn drop(&mut self) {
        if let Some(mut upload) = self.0.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(async move { upload.abort().await });
        }
    }
}

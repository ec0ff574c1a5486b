//! The local disk, used directly: `object_store`'s own file system never syncs.
//!
//! Reads and buffered writes run on the calling task, since they hit the page cache and a thread
//! hop would cost more than they do. Syncs wait for the device, so they go to blocking threads.

mod draft;
mod listing;
mod lock;
mod sync;
#[cfg(target_os = "linux")]
mod watcher;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use headwater_base::disk::optional;
use headwater_base::{Error, Result};

use self::draft::HiddenFile;
use self::sync::Syncer;
pub use self::sync::{create_folder, sync_ancestors};
use super::Clock;
use super::file_io::{Capabilities, Draft, Entry, FileIo, LockMode, LockedFile, Output};

/// Its keys are absolute paths.
#[derive(Debug)]
pub struct LocalFileIo(Arc<Syncer>);

impl LocalFileIo {
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self(Syncer::new(clock))
    }
}

pub fn absolute(path: &str) -> Result<String> {
    let absolute = std::path::absolute(path)
        .map_err(|cause| Error::invalid(format!("'{path}' is not a path: {cause}")))?;
    let text = absolute.to_str().ok_or_else(|| Error::invalid(format!("'{path}' is not UTF-8")))?;
    Ok(text.trim_end_matches('/').to_owned())
}

#[async_trait]
impl FileIo for LocalFileIo {
    fn can(&self) -> Capabilities {
        Capabilities {
            rename_folders: true,
            lock_files: true,
            list_tags: false,
            stop_rivals: true,
            seek_cheaply: true,
            sync_together: true,
        }
    }

    async fn size(&self, key: &str) -> io::Result<u64> {
        Ok(fs::metadata(key)?.len())
    }

    async fn read(&self, key: &str) -> io::Result<Bytes> {
        fs::read(key).map(Bytes::from)
    }

    async fn read_ranges(&self, key: &str, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        let mut file = File::open(key)?;
        let size = file.metadata()?.len();
        let read = |range: &Range<u64>| {
            if range.start > range.end || range.end > size {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            let length = range.end - range.start;
            let mut bytes = Vec::with_capacity(length as usize);
            file.seek(SeekFrom::Start(range.start))?;
            (&mut file).take(length).read_to_end(&mut bytes)?;
            Ok(bytes.into())
        };
        ranges.iter().map(read).collect()
    }

    async fn list(&self, key: &str) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for entry in optional(fs::read_dir(key))?.into_iter().flatten() {
            let entry = entry?;
            // A file may vanish while we list, and no name of Paimon's is outside Unicode.
            // A link that cannot be followed is listed as a file, so that it hides no other entry.
            let status =
                optional(fs::metadata(entry.path())).or_else(|_| optional(entry.metadata()));
            let (Some(status), Ok(name)) = (status?, entry.file_name().into_string()) else {
                continue;
            };
            let age = status.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
            entries.push(Entry {
                key: format!("{key}/{name}"),
                is_folder: status.is_dir(),
                size: status.len(),
                modified_millis: age.as_millis() as i64,
                tag: None,
            });
        }
        Ok(entries)
    }

    async fn list_all(&self, key: &str) -> io::Result<Vec<Entry>> {
        let (mut files, mut folders) = (Vec::new(), vec![key.to_owned()]);
        while let Some(folder) = folders.pop() {
            for entry in self.list(&folder).await? {
                if !entry.is_folder {
                    files.push(entry);
                } else if !Path::new(&entry.key).is_symlink() {
                    folders.push(entry.key);
                }
            }
        }
        Ok(files)
    }

    async fn draft(&self, key: &str, content: Bytes) -> io::Result<Box<dyn Draft>> {
        let draft = HiddenFile::write(&self.0, key.as_ref(), &content)?;
        draft.sync_content().await?;
        Ok(Box::new(draft))
    }

    async fn replace(&self, key: &str, content: Bytes, is_durable: bool) -> io::Result<()> {
        let draft = HiddenFile::write(&self.0, key.as_ref(), &content)?;
        if !is_durable {
            return draft.replace();
        }
        draft.sync_content().await?;
        draft.replace()?;
        draft.sync_name().await
    }

    fn start(&self, key: &str) -> io::Result<Box<dyn Output>> {
        let file = sync::create(key.as_ref())?;
        Ok(Box::new(OpenFile { file, path: key.into(), syncer: Arc::clone(&self.0) }))
    }

    async fn delete(&self, key: &str) -> io::Result<()> {
        fs::remove_file(key)
    }

    fn discard(&self, key: &str, _: BoxFuture<'static, ()>) {
        let _ = fs::remove_file(key);
    }

    async fn create_folder(&self, key: &str) -> io::Result<()> {
        create_folder(key.as_ref())
    }

    async fn delete_folder(&self, key: &str) -> io::Result<()> {
        fs::remove_dir_all(key)
    }

    async fn sync_folder(&self, key: &str) -> io::Result<()> {
        self.0.sync_folder(key.as_ref()).await
    }

    async fn sync_together(&self, keys: &[&str]) -> io::Result<()> {
        self.0.sync_all_new(keys.iter().map(PathBuf::from).collect()).await
    }

    fn discard_folder(&self, key: &str, kept_by: &str) {
        if !Path::new(kept_by).exists() {
            let _ = fs::remove_dir_all(key);
        }
    }

    fn delete_folder_if_empty(&self, key: &str) -> io::Result<()> {
        match fs::remove_dir(key) {
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => Ok(()),
            other => other,
        }
    }

    fn rename_folder(&self, key: &str, target: &str) -> io::Result<()> {
        create_folder(sync::folder_of(target.as_ref()))?;
        fs::rename(key, target)
    }

    fn try_lock(&self, key: &str, mode: LockMode) -> io::Result<Option<Box<dyn LockedFile>>> {
        lock::try_lock(key.as_ref(), mode)
    }

    fn stop_rivals(&self, key: &str) -> io::Result<()> {
        draft::delete_rival_drafts(key.as_ref())
    }

    fn local_path<'a>(&self, key: &'a str) -> Option<&'a Path> {
        Some(key.as_ref())
    }
}

struct OpenFile {
    file: File,
    path: PathBuf,
    syncer: Arc<Syncer>,
}

#[async_trait]
impl Output for OpenFile {
    async fn write(&mut self, bytes: Bytes) -> io::Result<()> {
        self.file.write_all(&bytes)
    }

    async fn close(self: Box<Self>) -> io::Result<Option<BoxFuture<'static, io::Result<()>>>> {
        let Self { path, syncer, .. } = *self;
        Ok(Some(Box::pin(async move { syncer.sync_new(&path).await })))
    }
}

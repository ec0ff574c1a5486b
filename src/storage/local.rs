//! The local disk, used directly: `object_store`'s own file system never syncs.
//!
//! Reads and buffered writes run on the calling task, since they hit the page cache and a thread
//! hop would cost more than they do. Syncs wait for the device, so they go to blocking threads.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use bytes::Bytes;
use tokio::sync::Semaphore;
use uuid::Uuid;

use crate::error::{Error, Result};

/// Bounds the threads and descriptors that a commit of thousands of files takes.
static SYNC_SLOTS: Semaphore = Semaphore::const_new(32);

pub fn absolute(path: &str) -> Result<String> {
    let absolute = std::path::absolute(path)
        .map_err(|cause| Error::invalid(format!("'{path}' is not a path: {cause}")))?;
    let text = absolute.to_str().ok_or_else(|| Error::invalid(format!("'{path}' is not UTF-8")))?;
    Ok(text.trim_end_matches('/').to_owned())
}

/// Turns "no such file" into `None`.
pub fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Turns a failed system call into "cannot `verb` `path`".
pub fn cannot(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::storage(format_args!("{verb} {}", path.display()), cause)
}

pub fn read_ranges(path: &Path, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
    let mut file = File::open(path)?;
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

/// Creates a file and its folders. Also returns what must be synced for the file to last.
pub fn create(path: &Path) -> io::Result<(File, Vec<PathBuf>)> {
    let mut unsynced: Vec<_> = path.ancestors().take(2).map(Path::to_owned).collect();
    if let Some(file) = optional(File::create_new(path))? {
        return Ok((file, unsynced));
    }
    let missing = path.ancestors().skip(1).take_while(|folder| !folder.exists());
    unsynced.extend(missing.filter_map(Path::parent).map(Path::to_owned));
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    Ok((File::create_new(path)?, unsynced))
}

pub async fn sync(paths: Vec<PathBuf>) -> io::Result<()> {
    let sync_one = |path| async move {
        let _slot = SYNC_SLOTS.acquire().await;
        tokio::task::spawn_blocking(move || File::open(path)?.sync_all()).await?
    };
    futures::future::try_join_all(paths.into_iter().map(sync_one)).await.map(drop)
}

/// Complete content under a hidden name, ready to take its real one in a single step.
pub struct Draft {
    hidden: PathBuf,
    target: PathBuf,
    unsynced: Vec<PathBuf>,
}

impl Draft {
    pub fn write(target: &Path, content: &[u8]) -> io::Result<Self> {
        let hidden = target.with_file_name(format!(".{}.tmp", Uuid::new_v4()));
        let (mut file, mut unsynced) = create(&hidden)?;
        // The folder is synced once the file has its real name.
        unsynced.retain(|path| Some(path.as_path()) != target.parent());
        let draft = Self { hidden, target: target.to_owned(), unsynced };
        file.write_all(content)?;
        Ok(draft)
    }

    pub async fn sync_content(&self) -> io::Result<()> {
        sync(self.unsynced.clone()).await
    }

    pub async fn sync_name(&self) -> io::Result<()> {
        sync(self.target.parent().map(Path::to_owned).into_iter().collect()).await
    }

    /// Takes the name unless it is taken. A hard link, unlike a rename, never replaces.
    pub fn link(&self) -> io::Result<bool> {
        match fs::hard_link(&self.hidden, &self.target) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            other => other.map(|()| true),
        }
    }

    pub fn replace(&self) -> io::Result<()> {
        fs::rename(&self.hidden, &self.target)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // Nothing reads a leftover draft, and orphan removal sweeps it.
        let _ = fs::remove_file(&self.hidden);
    }
}

/// One entry of a folder.
pub struct Entry {
    pub name: String,
    pub is_folder: bool,
    pub size: u64,
    pub modified_millis: i64,
}

pub fn list(folder: &Path) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for entry in optional(fs::read_dir(folder))?.into_iter().flatten() {
        let entry = entry?;
        // A file may vanish while we list, and no name of Paimon's is outside Unicode.
        let (Some(status), Ok(name)) =
            (optional(fs::metadata(entry.path()))?, entry.file_name().into_string())
        else {
            continue;
        };
        let age = status.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
        entries.push(Entry {
            name,
            is_folder: status.is_dir(),
            size: status.len(),
            modified_millis: age.as_millis() as i64,
        });
    }
    Ok(entries)
}

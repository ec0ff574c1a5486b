//! Making files and folders so that they survive a power cut.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use headwater_base::disk::{optional, sync_file_systems, sync_path};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::storage::clock::{Clock, blocking};

/// The folders whose own names, and those of all above them, this process has synced.
static ROOTED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// Creates a file and its folders.
pub fn create(path: &Path) -> io::Result<File> {
    if let Some(file) = optional(File::create_new(path))? {
        return Ok(file);
    }
    // A purge may take an empty folder away again.
    for _ in 0..3 {
        optional(create_folder(folder_of(path)))?;
        if let Some(file) = optional(File::create_new(path))? {
            return Ok(file);
        }
    }
    File::create_new(path)
}

pub fn create_folder(folder: &Path) -> io::Result<()> {
    for missing in folder.ancestors().take_while(|folder| !folder.exists()) {
        ROOTED.lock().remove(missing);
    }
    fs::create_dir_all(folder)
}

/// Waits until the way to a folder would survive a power cut. That it exists is not enough, since
/// whoever made it may not have got that far.
pub fn sync_ancestors(folder: &Path) -> io::Result<()> {
    const MAX_REMEMBERED: usize = 1 << 16;
    let unsure: Vec<_> = folder.ancestors().take_while(|f| !ROOTED.lock().contains(*f)).collect();
    for parent in unsure.iter().filter_map(|folder| folder.parent()) {
        use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
        match sync_path(parent) {
            // Such a folder is far above ours.
            Err(e) if matches!(e.kind(), InvalidInput | PermissionDenied | ReadOnlyFilesystem) => {}
            other => other?,
        }
    }
    let mut rooted = ROOTED.lock();
    if rooted.len() > MAX_REMEMBERED {
        rooted.clear();
    }
    rooted.extend(unsure.into_iter().map(Path::to_owned));
    Ok(())
}

/// Waits for the device on blocking threads.
#[derive(Debug)]
pub struct Syncer {
    pub clock: Arc<dyn Clock>,
    /// Bounds the threads and descriptors that a commit of thousands of files takes.
    slots: Semaphore,
}

impl Syncer {
    pub fn new(clock: Arc<dyn Clock>) -> Arc<Self> {
        Arc::new(Self { clock, slots: Semaphore::new(32) })
    }

    /// Syncs these files and folders, and the way to `folder`, side by side.
    pub async fn sync(&self, folder: &Path, paths: &[&Path]) -> io::Result<()> {
        type Call = fn(&Path) -> io::Result<()>;
        let way = (!ROOTED.lock().contains(folder)).then_some((sync_ancestors as Call, folder));
        let calls = paths.iter().map(|path| (sync_path as Call, *path)).chain(way);
        let calls: Vec<_> = calls.map(|(call, path)| (call, path.to_owned())).collect();
        let run = |(call, path): (Call, PathBuf)| async move {
            let _slot = self.slots.acquire().await;
            blocking(&*self.clock, move || call(&path)).await.map_err(io::Error::other)?
        };
        futures::future::try_join_all(calls.into_iter().map(run)).await.map(drop)
    }

    /// Waits until the names in a folder would survive a power cut.
    pub async fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        self.sync(folder, &[folder]).await
    }

    /// Waits until some new files would survive a power cut.
    pub async fn sync_all_new(&self, mut files: Vec<PathBuf>) -> io::Result<()> {
        /// Syncing a file system also waits for what other programs have written to it.
        const WORTH_ALL: usize = 32;
        if files.len() >= WORTH_ALL {
            let sync = move || sync_file_systems(files);
            files = blocking(&*self.clock, sync).await.map_err(io::Error::other)??;
        }
        futures::future::try_join_all(files.iter().map(|file| self.sync_new(file))).await.map(drop)
    }

    /// Waits until a new file would survive a power cut.
    pub async fn sync_new(&self, file: &Path) -> io::Result<()> {
        self.sync(folder_of(file), &[file, folder_of(file)]).await
    }
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

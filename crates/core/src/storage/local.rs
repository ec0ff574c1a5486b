//! The local disk, used directly: `object_store`'s own file system never syncs.
//!
//! Reads and buffered writes run on the calling task, since they hit the page cache and a thread
//! hop would cost more than they do. Syncs wait for the device, so they go to blocking threads.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use bytes::Bytes;
use headwater_base::disk::{optional, sync_path};
use headwater_base::{Error, Result};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::clock::{Clock, blocking};

/// Bounds the threads and descriptors that a commit of thousands of files takes.
static SYNC_SLOTS: Semaphore = Semaphore::const_new(32);
/// The folders whose own names, and those of all above them, this process has synced.
static ROOTED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

pub fn absolute(path: &str) -> Result<String> {
    let absolute = std::path::absolute(path)
        .map_err(|cause| Error::invalid(format!("'{path}' is not a path: {cause}")))?;
    let text = absolute.to_str().ok_or_else(|| Error::invalid(format!("'{path}' is not UTF-8")))?;
    Ok(text.trim_end_matches('/').to_owned())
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

/// Syncs these files and folders, and the way to `folder`, side by side.
async fn sync(clock: &dyn Clock, folder: &Path, paths: &[&Path]) -> io::Result<()> {
    type Call = fn(&Path) -> io::Result<()>;
    let way = (!ROOTED.lock().contains(folder)).then_some((sync_ancestors as Call, folder));
    let calls = paths.iter().map(|path| (sync_path as Call, *path)).chain(way);
    let calls: Vec<_> = calls.map(|(call, path)| (call, path.to_owned())).collect();
    let run = |(call, path): (Call, PathBuf)| async move {
        let _slot = SYNC_SLOTS.acquire().await;
        blocking(clock, move || call(&path)).await.map_err(io::Error::other)?
    };
    futures::future::try_join_all(calls.into_iter().map(run)).await.map(drop)
}

/// Waits until the names in a folder would survive a power cut.
pub async fn sync_folder(clock: &dyn Clock, folder: &Path) -> io::Result<()> {
    sync(clock, folder, &[folder]).await
}

/// Waits until a new file would survive a power cut.
pub async fn sync_new(clock: &dyn Clock, file: &Path) -> io::Result<()> {
    sync(clock, folder_of(file), &[file, folder_of(file)]).await
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Complete content under a hidden name, ready to take its real one in a single step.
pub struct Draft<'a> {
    clock: &'a dyn Clock,
    hidden: PathBuf,
    target: PathBuf,
}

impl<'a> Draft<'a> {
    pub fn write(clock: &'a dyn Clock, target: &Path, content: &[u8]) -> io::Result<Self> {
        let hidden = target.with_file_name(format!(".{:032x}.tmp", clock.unique_id()));
        let mut file = create(&hidden)?;
        let draft = Self { clock, hidden, target: target.to_owned() };
        file.write_all(content)?;
        Ok(draft)
    }

    pub async fn sync_content(&self) -> io::Result<()> {
        sync(self.clock, folder_of(&self.hidden), &[&self.hidden]).await
    }

    pub async fn sync_name(&self) -> io::Result<()> {
        sync_folder(self.clock, folder_of(&self.target)).await
    }

    /// Takes the name unless it is taken. A hard link, unlike a rename, never replaces.
    pub fn link(&self) -> io::Result<bool> {
        self.after_link(fs::hard_link(&self.hidden, &self.target))
    }

    /// NFS sends a request again if its reply is lost, and the link then collides with itself.
    fn after_link(&self, linked: io::Result<()>) -> io::Result<bool> {
        match linked {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => self.has_name(),
            other => other.map(|()| true),
        }
    }

    /// Whether the name stands for this very file.
    pub fn has_name(&self) -> io::Result<bool> {
        Ok(optional(same_file::is_same_file(&self.hidden, &self.target))?.unwrap_or(false))
    }

    /// Whether the file that had the name has been replaced, rather than deleted.
    pub fn is_replaced(&self) -> io::Result<bool> {
        Ok(!self.has_name()? && self.target.try_exists()?)
    }

    pub fn replace(&self) -> io::Result<()> {
        fs::rename(&self.hidden, &self.target)
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        // Nothing reads a leftover draft, and orphan removal sweeps it.
        let _ = fs::remove_file(&self.hidden);
    }
}

/// Makes sure that a file which exists stays as it is from now on.
///
/// Java and pypaimon write `.<name>.<uuid>.tmp`, look whether `<name>` is free, and rename their
/// draft to it, over whatever came in between. So whoever may still do that has a draft by now,
/// and without it fails as if the name had been seen to be taken.
pub fn delete_rival_drafts(file: &Path) -> io::Result<()> {
    let prefix = format!(".{}.", file.file_name().unwrap_or_default().display());
    for entry in optional(fs::read_dir(folder_of(file)))?.into_iter().flatten() {
        let name = entry?.file_name();
        if name.to_str().is_some_and(|name| name.starts_with(&prefix) && name.ends_with(".tmp")) {
            optional(fs::remove_file(file.with_file_name(name)))?;
        }
    }
    Ok(())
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
        // A link that cannot be followed is listed as a file, so that it hides no other entry.
        let status = optional(fs::metadata(entry.path())).or_else(|_| optional(entry.metadata()));
        let (Some(status), Ok(name)) = (status?, entry.file_name().into_string()) else {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::SystemClock;

    #[test]
    fn a_link_that_collides_with_itself_has_taken_the_name() {
        let folder = tempfile::tempdir().unwrap();
        let draft = || Draft::write(&SystemClock, &folder.path().join("a"), b"same").unwrap();
        let (first, second) = (draft(), draft());
        assert!(first.link().unwrap());
        assert!(first.after_link(Err(ErrorKind::AlreadyExists.into())).unwrap());
        assert!(!second.link().unwrap());
    }
}

//! System calls on local files. Every sync goes through here, so a test can tell what is durable.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::Error;

/// Turns "no such file" into `None`.
pub fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Turns a failed system call into "cannot `verb` `path`".
pub fn cannot(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::io(verb, path.display(), cause)
}

/// Waits until a file, or the names in a folder, would survive a power cut.
#[expect(clippy::disallowed_methods)]
pub fn sync_path(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all().inspect(|()| report_sync(path))
}

/// Waits until the bytes of `file`, which is open at `path`, would survive a power cut.
#[expect(clippy::disallowed_methods)]
pub fn sync_content(file: &File, path: &Path) -> io::Result<()> {
    file.sync_data().inspect(|()| report_sync(path))
}

/// Whether the path is on ext4, XFS, Btrfs or an overlay, where this machine's kernel makes every
/// change. Those in user space or on a network may take a `syncfs` or a watch, and do nothing.
#[cfg(target_os = "linux")]
pub fn is_kernel_file_system(path: &Path) -> io::Result<bool> {
    const MAGIC_NUMBERS: [u32; 4] = [0xEF53, 0x5846_5342, 0x9123_683E, 0x794C_7630];
    Ok(MAGIC_NUMBERS.contains(&(rustix::fs::statfs(path)?.f_type as u32)))
}

/// Waits until new files, and the folders on their way, would survive a power cut, by one call for
/// each file system. Returns the files for which that is not known to do.
#[cfg(target_os = "linux")]
pub fn sync_file_systems(files: Vec<PathBuf>) -> io::Result<Vec<PathBuf>> {
    use std::collections::HashMap;
    use std::os::unix::fs::MetadataExt;

    let (mut devices, mut left) = (HashMap::<_, Vec<_>>::new(), Vec::new());
    for file in files {
        devices.entry(file.metadata()?.dev()).or_default().push(file);
    }
    for files in devices.into_values() {
        if !is_kernel_file_system(&files[0])? {
            left.extend(files);
            continue;
        }
        rustix::fs::syncfs(File::open(&files[0])?)?;
        files.iter().flat_map(|file| file.ancestors()).for_each(report_sync);
    }
    Ok(left)
}

#[cfg(not(target_os = "linux"))]
pub fn sync_file_systems(files: Vec<PathBuf>) -> io::Result<Vec<PathBuf>> {
    Ok(files)
}

fn report_sync(path: &Path) {
    tracing::trace!(target: "headwater::sync", path = %path.display());
}

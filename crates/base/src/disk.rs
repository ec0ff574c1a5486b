//! System calls on local files. Every sync goes through here, so a test can tell what is durable.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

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

fn report_sync(path: &Path) {
    tracing::trace!(target: "headwater::sync", path = %path.display());
}

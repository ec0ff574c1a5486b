//! The files and pipes of this machine.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use headwater_base::Result;

use super::{Content, Offsets, Source, file_error};

/// A file, or a named pipe.
pub struct LocalFile {
    path: PathBuf,
    size: Option<u64>,
}

impl LocalFile {
    pub fn find(path: &Path) -> Result<Self> {
        let failed = |cause| file_error("read", path.display(), &cause);
        let found = fs::metadata(path).map_err(failed)?;
        if found.is_dir() {
            return Err(failed(io::ErrorKind::IsADirectory.into()));
        }
        Ok(Self { path: path.to_owned(), size: found.is_file().then_some(found.len()) })
    }
}

impl Source for LocalFile {
    fn name(&self) -> String {
        self.path.display().to_string()
    }

    fn open(&self, _: &Offsets) -> Result<Content> {
        let file = File::open(&self.path).map_err(|cause| file_error("read", self.name(), &cause));
        Ok(Content::Bytes(Box::new(file?)))
    }

    fn size(&self) -> Option<u64> {
        self.size
    }

    fn path(&self) -> Option<&Path> {
        Some(&self.path)
    }
}

pub struct StandardInput;

impl Source for StandardInput {
    fn name(&self) -> String {
        "standard input".to_owned()
    }

    fn open(&self, _: &Offsets) -> Result<Content> {
        Ok(Content::Bytes(Box::new(io::stdin())))
    }

    /// The shell may have connected it to a file.
    #[cfg(unix)]
    fn may_be_cut(&self) -> bool {
        let input = std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned().map(File::from);
        !input.and_then(|input| input.metadata()).is_ok_and(|found| found.is_file())
    }
}

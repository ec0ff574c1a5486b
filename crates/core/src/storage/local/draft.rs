//! Complete content under a hidden name, ready to take its real one in a single step.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use headwater_base::disk::optional;

#[cfg(not(target_os = "linux"))]
use super::listing::drafts_in;
use super::sync::{Syncer, create, folder_of};
#[cfg(target_os = "linux")]
use super::watcher::drafts_in;
use crate::storage::file_io::{Creation, Draft, Question};

pub struct HiddenFile {
    syncer: Arc<Syncer>,
    hidden: PathBuf,
    target: PathBuf,
}

impl HiddenFile {
    pub fn write(syncer: &Arc<Syncer>, target: &Path, content: &[u8]) -> io::Result<Self> {
        let hidden = target.with_file_name(format!(".{:032x}.tmp", syncer.clock.unique_id()));
        let mut file = create(&hidden)?;
        let draft = Self { syncer: Arc::clone(syncer), hidden, target: target.to_owned() };
        file.write_all(content)?;
        Ok(draft)
    }

    pub async fn sync_content(&self) -> io::Result<()> {
        self.syncer.sync(folder_of(&self.hidden), &[&self.hidden]).await
    }

    pub async fn sync_name(&self) -> io::Result<()> {
        self.syncer.sync_folder(folder_of(&self.target)).await
    }

    /// Takes the name unless it is taken. A hard link, unlike a rename, never replaces.
    fn link(&self) -> io::Result<bool> {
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
    fn has_name(&self) -> io::Result<bool> {
        Ok(optional(same_file::is_same_file(&self.hidden, &self.target))?.unwrap_or(false))
    }

    /// Whether the file that had the name has been replaced, rather than deleted.
    fn is_replaced(&self) -> io::Result<bool> {
        Ok(!self.has_name()? && self.target.try_exists()?)
    }

    pub fn replace(&self) -> io::Result<()> {
        fs::rename(&self.hidden, &self.target)
    }
}

#[async_trait]
impl Draft for HiddenFile {
    async fn publish(self: Box<Self>, _: &Question<'_>) -> io::Result<Creation> {
        if !self.link()? {
            return Ok(Creation::Refused);
        }
        let replaced =
            async { delete_rival_drafts(&self.target).and_then(|()| self.is_replaced()) };
        let (synced, replaced) = futures::join!(self.sync_name(), replaced);
        Ok(if synced.and(replaced)? { Creation::Replaced } else { Creation::Created })
    }
}

impl Drop for HiddenFile {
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
    for name in drafts_in(folder_of(file))?.iter().filter(|name| name.starts_with(&prefix)) {
        optional(fs::remove_file(file.with_file_name(name)))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::SystemClock;

    #[test]
    fn a_link_that_collides_with_itself_has_taken_the_name() {
        let folder = tempfile::tempdir().unwrap();
        let syncer = Syncer::new(Arc::new(SystemClock));
        let draft = || HiddenFile::write(&syncer, &folder.path().join("a"), b"same").unwrap();
        let (first, second) = (draft(), draft());
        assert!(first.link().unwrap());
        assert!(first.after_link(Err(ErrorKind::AlreadyExists.into())).unwrap());
        assert!(!second.link().unwrap());
    }
}

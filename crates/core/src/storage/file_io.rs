//! [`FileIo`]: all that is asked of a file system.

use std::fmt::Debug;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use headwater_base::Result;
use object_store::ObjectStore;

/// One disk or bucket. A key is a path within it, and a missing file is [`ErrorKind::NotFound`].
///
/// The methods with a body are for what only some file systems have or need.
#[async_trait]
pub trait FileIo: Debug + Send + Sync {
    fn can(&self) -> Capabilities;

    /// The client of a bucket, for DataFusion to read and write other files with.
    fn client(&self) -> Option<Arc<dyn ObjectStore>> {
        None
    }

    async fn size(&self, key: &str) -> io::Result<u64>;

    async fn read(&self, key: &str) -> io::Result<Bytes>;

    /// A range beyond the end is [`ErrorKind::UnexpectedEof`].
    async fn read_ranges(&self, key: &str, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>>;

    /// What the folder holds directly. A missing folder holds nothing.
    async fn list(&self, key: &str) -> io::Result<Vec<Entry>>;

    /// The files in the folder and in those inside it, but not behind a link.
    async fn list_all(&self, key: &str) -> io::Result<Vec<Entry>>;

    /// Does all that creating the file takes, short of making it appear.
    async fn draft(&self, key: &str, content: Bytes) -> io::Result<Box<dyn Draft>>;

    /// Replaces the file in one step. Unless it `is_durable`, a power cut may undo that.
    async fn replace(&self, key: &str, content: Bytes, is_durable: bool) -> io::Result<()>;

    /// Starts a file, under a name that was never used, that is written piece by piece.
    fn start(&self, key: &str) -> io::Result<Box<dyn Output>>;

    async fn delete(&self, key: &str) -> io::Result<()>;

    /// Deletes a file that nothing reads, once its `writes` are done. It waits for nothing, and
    /// what it fails to delete is an orphan.
    fn discard(&self, key: &str, writes: BoxFuture<'static, ()>);

    async fn create_folder(&self, key: &str) -> io::Result<()>;

    async fn delete_folder(&self, key: &str) -> io::Result<()>;

    /// Waits until what was added to or deleted from the folder would stay so after a power cut.
    async fn sync_folder(&self, _key: &str) -> io::Result<()> {
        Ok(())
    }

    /// With [`Capabilities::sync_together`]: does for these new files what is left after
    /// [`Output::close`].
    async fn sync_together(&self, _keys: &[&str]) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    /// Deletes a folder at once unless it has the file `kept_by`, if that takes no waiting.
    fn discard_folder(&self, _key: &str, _kept_by: &str) {}

    fn delete_folder_if_empty(&self, _key: &str) -> io::Result<()> {
        Ok(())
    }

    /// With [`Capabilities::rename_folders`].
    fn rename_folder(&self, _key: &str, _target: &str) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    /// Without [`Capabilities::rename_folders`].
    async fn copy(&self, _key: &str, _target: &str) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    /// With [`Capabilities::list_tags`]: the folder's files whose names sort after `name`.
    async fn list_after(&self, _key: &str, _name: &str) -> io::Result<Vec<Entry>> {
        Err(ErrorKind::Unsupported.into())
    }

    /// With [`Capabilities::lock_files`]: locks the file if that takes no waiting. It makes the
    /// file, but no folder.
    fn try_lock(&self, _key: &str, _mode: LockMode) -> io::Result<Option<Box<dyn LockedFile>>> {
        Err(ErrorKind::Unsupported.into())
    }

    /// With [`Capabilities::stop_rivals`]: keeps other engines from replacing the file.
    fn stop_rivals(&self, _key: &str) -> io::Result<()> {
        Ok(())
    }

    /// Refuses a name that could be written but not listed.
    fn check_listable(&self, _key: &str) -> io::Result<()> {
        Ok(())
    }

    /// The path by which other code of this process can open it.
    fn local_path<'a>(&self, _key: &'a str) -> Option<&'a Path> {
        None
    }
}

/// What a file system is good at. The layers above choose their ways by this alone.
#[derive(Debug, Clone, Copy, Default)]
pub struct Capabilities {
    /// Folders are real: one can be empty, and is renamed in one step.
    pub rename_folders: bool,
    /// A file can be locked until its holder lets go or dies.
    pub lock_files: bool,
    /// A listing can start at a name, costs one request, and has a tag of each file's content.
    pub list_tags: bool,
    /// Java, which commits by a rename, can be kept from replacing a file that we created.
    pub stop_rivals: bool,
    /// A read takes microseconds, so that many small ones beat a few large ones.
    pub seek_cheaply: bool,
    /// Many new files are made durable sooner at once than one by one.
    pub sync_together: bool,
}

/// A file or folder that a listing found.
#[derive(Debug, Clone, Default)]
pub struct Entry {
    pub key: String,
    pub is_folder: bool,
    pub size: u64,
    pub modified_millis: i64,
    /// It changes whenever the content does.
    pub tag: Option<String>,
}

/// What came of creating a file unless it exists.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Creation {
    Created,
    /// The name was taken, or the caller was not ready after all.
    Refused,
    /// It had the name for a moment, until another engine renamed its own file over it.
    Replaced,
}

/// Something that may have to be asked more than once.
pub type Question<'a> = dyn Fn() -> BoxFuture<'a, Result<bool>> + Sync + 'a;

/// A file that is yet to appear. Dropping it leaves no trace.
#[async_trait]
pub trait Draft: Send {
    /// Makes the file appear, whole and durably, unless it exists. After an error it may have.
    /// `may_have_gone` tells whether a file of this name can have been made and deleted since.
    async fn publish(self: Box<Self>, may_have_gone: &Question<'_>) -> io::Result<Creation>;
}

/// A file that is being written.
#[async_trait]
pub trait Output: Send {
    async fn write(&mut self, bytes: Bytes) -> io::Result<()>;

    /// Makes the file readable, and returns what is left to do until it is durable.
    async fn close(self: Box<Self>) -> io::Result<Option<BoxFuture<'static, io::Result<()>>>>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LockMode {
    Shared,
    Exclusive,
}

/// Dropping it unlocks.
pub trait LockedFile: Debug + Send + Sync {
    /// Whether the file still has the name under which it was locked.
    fn is_in_place(&self) -> io::Result<bool>;
}

//! Files on a local disk or an object store, and the clock.
//!
//! A [`Location`] names a file or folder, and does its I/O through the [`FileIo`] of its store. The
//! files of a commit are written through a [`Staging`], which makes them durable together or
//! removes them.

mod cache;
mod clock;
mod commit_watch;
mod concurrent;
pub mod file_io;
mod in_flight;
mod local;
mod location;
mod remote;
mod secrets;
mod staging;
mod stores;

pub use self::cache::Cache;
pub use self::clock::{Clock, SystemClock};
pub use self::commit_watch::CommitWatch;
pub use self::concurrent::{CONCURRENCY, delete_all, read_all};
pub use self::file_io::{Creation, FileIo, LockMode, LockedFile, Question};
pub use self::local::{LocalFileIo, create_folder, sync_ancestors};
pub use self::location::{FileStatus, Location, Locking};
pub use self::remote::Connector;
pub use self::staging::{FileSink, Staging};
pub use self::stores::{Storage, check_name};

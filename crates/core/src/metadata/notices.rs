//! The files that our processes leave for each other in the main branch's `schema` folder.
//!
//! Every statement lists that folder on an object store, and so sees them for nothing. Their names
//! sort after those of the schemas, where the listing starts. Other engines pass over them.

use crate::storage::FileStatus;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Notices {
    pub has_pending: bool,
    /// Whether somebody has the exclusive lock on an object store, wants it, or died with it.
    pub is_locked: bool,
    /// When files were last deleted that a running write may have made.
    pub swept_millis: Option<i64>,
}

impl Notices {
    /// What a statement has begun to do to the table as a whole.
    pub const PENDING: &str = "unfinished";
    pub const SWEPT: &str = "swept";
    /// What the names of locks start with.
    pub const SHARED: &str = "table-lock-shared-";
    pub const EXCLUSIVE: &str = "table-lock-exclusive-";

    pub(super) fn of(listed: &[FileStatus]) -> Self {
        let named = |name| listed.iter().find(|file| file.location.name() == name);
        Self {
            has_pending: named(Self::PENDING).is_some(),
            is_locked: listed.iter().any(|file| file.location.name().starts_with(Self::EXCLUSIVE)),
            swept_millis: named(Self::SWEPT).map(|file| file.modified_millis),
        }
    }

    /// Looking for a file on a disk costs so little that a write always does.
    pub(super) fn on_disk(has_pending: bool) -> Self {
        Self { has_pending, is_locked: false, swept_millis: Some(i64::MAX) }
    }
}

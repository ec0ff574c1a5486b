//! Which databases and tables exist, and how a table changes as a whole.
//!
//! A [`Catalog`] knows the names, and decides whose snapshot or schema is the next. Whatever the
//! catalog, a table's folder has its [`TableLock`], and the [`Pending`] change of whoever held that.

mod access;
mod filesystem;
mod folders;
mod interface;
mod lock;
mod name;
mod pending;
mod territory;

pub use self::access::{Access, RestrictedCatalog};
pub use self::filesystem::FileSystemCatalog;
pub use self::folders::{REALTIME_OWNER, all_branches, branch_root, branches_in, note_sweep};
pub use self::interface::{Catalog, DEFAULT_DATABASE, Fill};
pub use self::lock::{GRACE_MILLIS, Held, TRUSTED_MILLIS, TableLock, Work};
pub use self::name::TableName;
pub use self::pending::{Pending, Rewind};
pub use self::territory::{ExternalRoots, within_territory};

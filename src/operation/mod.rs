//! One write from end to end: writing, committing, redoing, and the upkeep that follows.

mod alter;
mod compact;
mod create;
mod edits;
mod purge;
mod reindex;
mod rescale;
mod row_deletes;
mod transaction;
mod upkeep;

pub use self::alter::alter_table;
pub use self::compact::{CompactRequest, commit_messages, compact};
pub use self::create::{check_schema, create_table};
pub use self::edits::{Action, Editor, Edits};
pub use self::purge::{orphan_cutoff, purge};
pub use self::reindex::reindex;
pub use self::rescale::rescale;
pub use self::transaction::Transaction;
pub use self::upkeep::maintain;

//! One write from end to end: writing, committing, redoing, and the maintenance that follows.

mod alter;
mod changed_keys;
mod column;
mod compact;
mod create;
mod edits;
mod flush;
mod flusher;
mod outcomes;
mod purge;
mod realtime_write;
mod reindex;
mod rescale;
mod restore;
mod row_deletes;
mod transaction;
mod upkeep;
mod writer;

pub use self::alter::alter_table;
pub use self::column::TableColumn;
pub use self::compact::{CompactRequest, commit_messages, compact};
pub use self::create::{check_schema, create_filled_table, create_table, drop_table};
pub use self::edits::{Action, Edit, Editor, Edits};
pub use self::flush::{Flushed, Hold, flush, flush_if_here, take_over};
pub use self::flusher::flush_written;
pub use self::purge::{orphan_cutoff, purge};
pub use self::realtime_write::RealtimeWrite;
pub use self::reindex::reindex;
pub use self::rescale::rescale;
pub use self::restore::restore;
pub use self::transaction::Transaction;
pub use self::upkeep::{compact_own_level_0, maintain};
pub use self::writer::{WriteBatch, Writer};

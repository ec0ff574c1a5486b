//! Physical operators. Those that read files are leaves, so no optimizer can part runs that must merge.

mod bounded;
mod changes;
mod realtime;
mod rows;
mod scan;
mod statistics;
mod write;

pub use self::bounded::bounded;
pub use self::changes::{ChangesExec, Selection, Work, change_fields};
pub use self::realtime::RealtimeExec;
pub use self::rows::{RowsColumn, RowsExec};
pub use self::scan::ScanExec;
#[cfg(feature = "distributed")]
pub use self::scan::ScanParts;
pub use self::write::{
    Input, KeepRowOrder, NamedPartitions, OpenTransaction, Outcome, UsedTable, WriteExec,
    WritePlan, WritePlanner, WriteTarget, count_batch, insert_small, show_queries,
};

//! Physical operators. Each is a leaf that opens its own files, so no optimizer can part runs that
//! must merge, or reorder rows that are to be written.

mod changes;
mod realtime;
mod scan;
mod statistics;
mod write;

pub use self::changes::{ChangesExec, Selection, Work, change_fields};
pub use self::realtime::RealtimeExec;
pub use self::scan::ScanExec;
pub use self::write::{Input, WriteExec, WritePlan, WritePlanner};

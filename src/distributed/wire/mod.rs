//! Tables and the tasks of a difference, as they travel to a worker.
//!
//! Each becomes the real thing again only through its `open`, which refuses whatever lies outside
//! the worker's warehouse.

mod files;
mod table;
mod tasks;

pub use self::files::{check_in_table, is_in_table};
pub use self::table::WireTable;
pub use self::tasks::{WireTasks, files_of};

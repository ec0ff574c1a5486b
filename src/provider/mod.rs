//! The warehouse as DataFusion sees it: catalog, schema and table providers, and system tables.

mod blocking;
mod catalog;
mod changes;
mod columns;
mod computed;
mod external;
mod fallback;
mod files;
mod filters;
mod report;
mod system;
mod table;
mod time_travel;
mod versions;

pub use self::blocking::block_on;
pub use self::catalog::{CATALOG_NAME, SessionCatalog};
pub use self::changes::{ChangeRange, ChangesTable, Detail, register_change_functions};
pub use self::computed::computed;
pub use self::external::PaimonFactory;
pub use self::files::{assign_file_types, register_files};
pub use self::filters::{is_partition_filter, scan_filter};
pub(crate) use self::report::row;
pub use self::report::{Cell, Report};
pub use self::table::{PaimonTable, Reads, default_value};
pub use self::time_travel::{version_named, versioned_name};

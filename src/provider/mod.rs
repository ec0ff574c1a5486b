//! The warehouse as DataFusion sees it: catalog, schema and table providers, and system tables.

mod blocking;
mod catalog;
mod external;
mod fallback;
mod report;
mod system;
mod table;
mod time_travel;
mod versions;

pub use self::catalog::Warehouse;
pub use self::external::PaimonFactory;
pub(crate) use self::report::row;
pub use self::report::{Cell, Report};
pub use self::table::{PaimonTable, Reads, default_value};
pub use self::time_travel::versioned_name;

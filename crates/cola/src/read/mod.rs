//! The finished structure and its queries: runs, the pairs that index them, roots, and the cursor
//! and the scan that read a root.

mod cursor;
mod group;
mod pair;
mod root;
mod run;
mod scan;
mod shortcut;
#[cfg(test)]
mod tests;

pub use cursor::{Cursor, Step};
pub(super) use group::Grouper;
pub(super) use pair::MAX_DEPTH;
pub use pair::{Pair, Sources};
pub use root::Root;
pub(super) use run::encode_records;
pub use run::{Contribution, Run};
pub use scan::Scan;

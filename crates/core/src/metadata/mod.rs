//! Reading and writing the files that describe a table, and finding those that they name.

mod consumer_store;
mod manifest_store;
mod named_files;
mod notices;
pub mod offsets;
mod paths;
mod schema_store;
mod snapshot_store;
mod tag_store;

use headwater_base::Result;

pub use self::consumer_store::{BASE_SUFFIX, Consumer, ConsumerStore};
pub use self::manifest_store::{Draft, ManifestStore};
pub use self::named_files::Named;
pub use self::notices::Notices;
pub use self::paths::{ExternalPaths, TablePaths, file_in};
pub use self::schema_store::{SchemaStore, Schemas};
pub use self::snapshot_store::{Latest, SnapshotStore};
pub use self::tag_store::{Tag, TagStore};
use crate::storage::{FileStatus, Location};

/// The numbers of the files named `<prefix><number>` in a folder, ascending.
async fn numbered_files(folder: &Location, prefix: &str) -> Result<Vec<i64>> {
    let files = folder.list().await?.files;
    let numbers = files.iter().filter_map(|f| f.location.name().strip_prefix(prefix)?.parse().ok());
    Ok(itertools::Itertools::sorted(numbers).collect())
}

/// The highest-numbered `<prefix><number>` among some files, and its tag.
fn highest(named: Vec<FileStatus>, prefix: &str) -> Option<(i64, Option<String>)> {
    let numbered = |file: FileStatus| {
        Some((file.location.name().strip_prefix(prefix)?.parse().ok()?, file.tag))
    };
    named.into_iter().filter_map(numbered).max_by_key(|(number, _)| *number)
}

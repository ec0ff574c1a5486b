//! The files on external paths that are deleted with their table.

use headwater_base::{ErrorKind, Result};
use itertools::Itertools;

use super::removal::NOTES;
use super::{History, Removal};
use crate::catalog::{ExternalRoots, TableName};
use crate::storage::Location;
use crate::table::Table;

/// What goes with a table beyond its folder. One that cannot be read must still be droppable.
pub async fn external_files(
    table: Result<Option<Table>>,
    name: &TableName,
) -> Result<Vec<Location>> {
    match async { named_files(table?).await }.await {
        Err(error) if error.kind() != ErrorKind::Storage => {
            tracing::warn!("table {name}: any files on external paths are left: {error}");
            Ok(Vec::new())
        }
        found => found,
    }
}

/// Only files that the metadata names are taken, since other tables may use the same paths.
async fn named_files(table: Option<Table>) -> Result<Vec<Location>> {
    let Some(table) = table else { return Ok(Vec::new()) };
    let roots = ExternalRoots::of(table.storage(), table.root()).await?;
    if roots.iter().next().is_none() && !roots.has_unreachable {
        return Ok(Vec::new());
    }
    let needed = Removal::of(&table, &History::needed_files(&table).await?).await?;
    let notes = table.root().join(NOTES).list().await?.files;
    let noted = Removal::of_notes(&table, notes.into_iter().map(|note| note.location).collect());
    let files = needed.into_files().chain(noted.await?.into_files());
    Ok(files.filter(|file| !file.is_within(table.root())).collect_vec())
}

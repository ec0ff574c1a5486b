//! Dropping a table together with its files on external paths.

use headwater_base::{ErrorKind, Result};
use itertools::Itertools;

use super::removal::NOTES;
use super::{History, Removal};
use crate::storage::Location;
use crate::table::{Catalog, ExternalRoots, TableName};

/// Deletes a table, or what is left of one. Returns whether there was anything to delete.
pub async fn drop_table(catalog: &Catalog, name: &TableName) -> Result<bool> {
    let external = async {
        match external_files(catalog, name).await {
            Err(error) if error.kind() != ErrorKind::Storage => {
                // A table that cannot be read must still be droppable.
                tracing::warn!("table {name}: any files on external paths are left: {error}");
                Ok(Vec::new())
            }
            found => found,
        }
    };
    catalog.drop_table(name, external).await
}

/// Only files that the metadata names are taken, since other tables may use the same paths.
async fn external_files(catalog: &Catalog, name: &TableName) -> Result<Vec<Location>> {
    let Some(table) = catalog.find(name).await? else { return Ok(Vec::new()) };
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

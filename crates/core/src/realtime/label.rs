//! The file in a store's log folder that says where its table is.
//!
//! A table finds its log folder by an id, which a copy of its folder has too. The label tells the copy
//! from the original, and from an original that was moved.

use std::path::Path;

use headwater_base::disk::{cannot, optional};
use headwater_base::{Error, Result};
use headwater_spec::{from_json, sealed};
use serde::{Deserialize, Serialize};

use super::owner::Owner;
use crate::catalog::Pending;
use crate::metadata::SchemaStore;
use crate::storage::Location;
use crate::table::Table;

const NAME: &str = "table";
const VERSION: i32 = 1;

#[derive(Debug, Serialize, Deserialize)]
struct Label {
    version: i32,
    /// Below the folder that holds the realtime folder, so that both can be copied together, or
    /// else a whole path or URL.
    table: String,
}

/// The table that has this log folder, if that is another one.
pub async fn other_table(table: &Table, log: &Path, id: &str) -> Result<Option<Location>> {
    let file = file(table, log)?;
    let Some(bytes) = read(log)? else { return Ok(None) };
    sealed::require(&bytes).map_err(|error| Error::corrupt(&file, error))?;
    let Label { table: label, .. } = from_json(&file, &bytes)?;
    if label == label_of(table, &file) {
        return Ok(None);
    }
    let root = match label.strip_prefix("./") {
        Some(relative) => base(&file).join(relative),
        None => table.storage().locate(&label)?,
    };
    let paths = root.local_path().zip(table.root().local_path());
    let is_same = root == *table.root()
        || paths.is_some_and(|(a, b)| same_file::is_same_file(a, b).unwrap_or(false));
    if is_same || Owner::load_at(table.storage(), &root).await?.is_none_or(|owner| owner.id != id) {
        return Ok(None);
    }
    // A rename on an object store deletes the old files last.
    let has_left = match Pending::load(&root).await? {
        Some(pending) => pending.hides(&root, None).await?,
        // A writer that missed the rename may have put an owner file in the old folder.
        None if SchemaStore::new(table.storage(), &root).ids().await?.is_empty() => true,
        None => Owner::load_at(table.storage(), &root).await?.is_none(),
    };
    Ok((!has_left).then_some(root))
}

/// Labels the log folder as this table's.
pub async fn write(table: &Table, log: &Path) -> Result<()> {
    let file = file(table, log)?;
    let label = sealed::encode(&Label { version: VERSION, table: label_of(table, &file) })?;
    if read(log)?.as_deref() != Some(&label) {
        file.overwrite(label).await?;
    }
    Ok(())
}

fn file(table: &Table, log: &Path) -> Result<Location> {
    Ok(table.storage().locate(&log.to_string_lossy())?.join(NAME))
}

fn read(log: &Path) -> Result<Option<Vec<u8>>> {
    let path = log.join(NAME);
    optional(std::fs::read(&path)).map_err(cannot("read", &path))
}

fn base(file: &Location) -> Location {
    file.parent().parent().parent()
}

fn label_of(table: &Table, file: &Location) -> String {
    match table.root().relative_to(&base(file)) {
        Some(relative) => format!("./{relative}"),
        None => table.root().to_string(),
    }
}

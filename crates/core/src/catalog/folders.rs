//! Where databases, tables and branches lie.

use headwater_base::Result;
use itertools::Itertools;

use super::TableName;
use crate::metadata::Notices;
use crate::storage::{Location, check_name};

pub const DATABASE_SUFFIX: &str = ".db";
const BRANCHES: &str = "branch";
const BRANCH_PREFIX: &str = "branch-";
/// The file in a table's `metadata` folder that says which realtime store is the table's.
pub const REALTIME_OWNER: &str = "realtime-owner";

pub fn database_root(warehouse: &Location, name: &str) -> Result<Location> {
    check_name("database", name)?;
    Ok(warehouse.join(format_args!("{name}{DATABASE_SUFFIX}")))
}

pub fn table_root(warehouse: &Location, name: &TableName) -> Result<Location> {
    Ok(database_root(warehouse, &name.database)?.join(&name.table))
}

/// The folder with the schemas, snapshots, tags and consumers of a branch. `None` is main.
pub fn branch_root(root: &Location, branch: Option<&str>) -> Location {
    let Some(name) = branch else { return root.clone() };
    root.join(format_args!("{BRANCHES}/{BRANCH_PREFIX}{name}"))
}

pub async fn branches_in(root: &Location) -> Result<Vec<String>> {
    let folders = root.join(BRANCHES).list().await?.folders;
    let names = folders.iter().filter_map(|folder| folder.name().strip_prefix(BRANCH_PREFIX));
    Ok(names.sorted().map(Into::into).collect())
}

/// `None` for main, and then [`branches_in`].
pub async fn all_branches(root: &Location) -> Result<Vec<Option<String>>> {
    Ok([None].into_iter().chain(branches_in(root).await?.into_iter().map(Some)).collect())
}

/// Has writes that are running look for their files before they commit. The caller has the
/// exclusive lock, and is about to delete files that no snapshot names.
pub async fn note_sweep(root: &Location) -> Result<()> {
    // Where a look costs so little, a write always takes one.
    match root.can().seek_cheaply {
        true => Ok(()),
        false => root.join("schema").join(Notices::SWEPT).overwrite(Default::default()).await,
    }
}

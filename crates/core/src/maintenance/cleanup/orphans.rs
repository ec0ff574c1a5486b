//! Orphans: files in a table's folders that no snapshot, tag or branch leads to.

use std::collections::HashSet;
use std::path::Path;

use headwater_base::{Error, Result};
use headwater_spec::FileId;
use itertools::Itertools;

use super::History;
use super::removal::NOTES;
use super::usage::OFFSETS;
use crate::catalog::{ExternalRoots, TableName, note_sweep};
use crate::storage::{FileStatus, Location, delete_all, read_all};
use crate::table::Table;

/// The orphans of all branches that were last written at or before a time, sorted by path.
pub async fn find_orphans(table: &Table, older_than_millis: i64) -> Result<Vec<FileStatus>> {
    let external = ExternalRoots::of(table.storage(), table.root()).await?;
    // The listing comes first, so a file that is committed meanwhile is seen to be needed.
    let mut files = candidates(table, &external).await?;
    // Tables of other warehouses may keep files on an external path too.
    let own: HashSet<_> = external.schemas.iter().map(|schema| table.checksum_in(schema)).collect();
    let is_own = |file: &Location| {
        file.is_within(table.root())
            || FileId::parse(file.name()).is_some_and(|(id, _)| own.contains(&id.table_mark()))
    };
    files.retain(|file| file.modified_millis <= older_than_millis && is_own(&file.location));

    let mut needed = HashSet::new();
    for owner in [table.clone()].into_iter().chain(neighbours(table, &external).await?) {
        check_no_detached_changelog(&owner).await?;
        let files = History::needed_files(&owner).await.map_err(|error| owner.context(error))?;
        needed.extend(files.into_keys());
    }
    files.retain(|file| {
        // Other engines put companions beside a file, under its name and a suffix.
        let name = file.location.name();
        let stems = name.match_indices('.').map(|(dot, _)| &name[..dot]);
        !stems.chain([name]).any(|name| needed.contains(name))
    });
    files.sort_by_cached_key(|file| file.location.to_string());
    files.dedup_by(|a, b| a.location == b.location);
    Ok(files)
}

/// Deletes the orphans that were last written at or before a time, and returns them.
///
/// One may belong to a write that is still running. That write commits before, or else finds its
/// file gone and fails.
pub async fn remove_orphans(table: &Table, older_than_millis: i64) -> Result<Vec<FileStatus>> {
    if find_orphans(table, older_than_millis).await?.is_empty() {
        return Ok(Vec::new());
    }
    let remove = |table: Table| async move {
        let orphans = find_orphans(&table, older_than_millis).await?;
        note_sweep(table.root()).await?;
        let mut failures = delete_all(orphans.iter().map(|f| f.location.clone()).collect()).await;
        let left =
            format!("{} of {} files are left for the next run", failures.len(), orphans.len());
        failures.pop().map_or(Ok(orphans), |(_, error)| Err(error.context(left)))
    };
    table.exclusively(remove).await
}

/// The files in the folders that Paimon fills. Anything else that a user keeps there is left.
async fn candidates(table: &Table, external: &ExternalRoots) -> Result<Vec<FileStatus>> {
    let mut folders =
        folder_levels(table, data_roots(table, external)?).await?.pop().unwrap_or_default();
    folders.retain(|folder| folder.name().starts_with("bucket-"));
    folders.extend(["manifest", "index", "statistics", NOTES].map(|name| table.root().join(name)));
    let mut files = list_all(folders).await?.0;

    let payloads = list_all(external.index.clone()).await?.0;
    let is_index = |name: &str| name.starts_with("index-") || name.contains("-global-index-");
    files.extend(payloads.into_iter().filter(|file| is_index(file.location.name())));

    let offsets = table.root().join(OFFSETS).list().await?.files;
    files.extend(offsets.into_iter().filter(|file| file.location.name().ends_with(".offsets")));

    let branches = table.all_branches().await?;
    let roots = branches.iter().map(|branch| table.root_of_branch(branch.as_deref()));
    let folders = roots.cartesian_product(["schema", "snapshot", "tag", "consumer"]);
    let metadata = list_all(folders.map(|(root, name)| root.join(name)).collect()).await?.0;
    let is_draft = |name: &str| name.starts_with('.') && name.ends_with(".tmp");
    files.extend(metadata.into_iter().filter(|file| is_draft(file.location.name())));
    Ok(files)
}

/// The folders that hold the partitions, or else the buckets.
fn data_roots(table: &Table, external: &ExternalRoots) -> Result<Vec<Location>> {
    let data_directory = table.options().data_file_directory()?;
    let roots = [table.root()].into_iter().chain(&external.data).map(|root| {
        data_directory.iter().fold(root.clone(), |root, path| root.join(path.trim_end_matches('/')))
    });
    Ok(roots.collect())
}

/// Deletes the local folders of partitions that have no file left, whose names are values.
pub async fn remove_empty_partitions(table: &Table) -> Result<()> {
    let external = ExternalRoots::of(table.storage(), table.root()).await?;
    let mut folders = data_roots(table, &external)?;
    folders.retain(|root| root.can().rename_folders && !table.schema().partition_keys.is_empty());
    let levels = folder_levels(table, folders).await?;
    levels.iter().flatten().rev().try_for_each(Location::delete_folder_if_empty)
}

/// The folders below some data roots: those of each partition column, and then those of buckets.
async fn folder_levels(table: &Table, mut folders: Vec<Location>) -> Result<Vec<Vec<Location>>> {
    let mut levels = Vec::new();
    for part in table.schema().partition_keys.iter().map(|_| "=").chain(["bucket-"]).collect_vec() {
        folders = list_all(folders).await?.1;
        folders.retain(|folder| folder.name().contains(part));
        levels.push(folders.clone());
    }
    Ok(levels)
}

/// The files and the folders in these folders. A link may lead out of the table, so none is taken.
async fn list_all(folders: Vec<Location>) -> Result<(Vec<FileStatus>, Vec<Location>)> {
    let (mut files, mut inner) = (Vec::new(), Vec::new());
    for listing in read_all(folders.iter().map(Location::list).collect()).await? {
        files.extend(listing.files);
        inner.extend(listing.folders);
    }
    inner.retain(|folder| !folder.local_path().is_some_and(Path::is_symlink));
    Ok((files, inner))
}

/// The other tables of the warehouse that may keep files where this one does. One that began as a
/// copy of this one shares some.
async fn neighbours(table: &Table, external: &ExternalRoots) -> Result<Vec<Table>> {
    let mut found = Vec::new();
    if external.iter().next().is_none() {
        return Ok(found);
    }
    let catalog = table.catalog();
    for database in catalog.databases().await? {
        for name in catalog.tables(&database).await? {
            let Some(other) = table.find_other(TableName::new(&database, &name)?).await? else {
                continue;
            };
            let theirs = ExternalRoots::of(other.storage(), other.root()).await?;
            let overlaps = theirs.iter().chain([other.root()]).any(|theirs| {
                let nested = |ours: &Location| ours.is_within(theirs) || theirs.is_within(ours);
                external.iter().any(|ours| ours == theirs || nested(ours))
            });
            found.extend((overlaps && other.root() != table.root()).then_some(other));
        }
    }
    Ok(found)
}

/// Java can keep a changelog beyond its snapshot. Its files would pass for orphans.
async fn check_no_detached_changelog(table: &Table) -> Result<()> {
    for branch in table.all_branches().await? {
        let folder = table.root_of_branch(branch.as_deref()).join("changelog");
        let files = folder.list().await?.files;
        if files.iter().any(|file| file.location.name().starts_with("changelog-")) {
            return Err(table.context(Error::unsupported(format!(
                "{folder} holds changelogs that outlive their snapshots: remove orphans with Java"
            ))));
        }
    }
    Ok(())
}

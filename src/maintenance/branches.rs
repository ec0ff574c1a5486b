//! Creating and deleting branches. A branch copies a table's metadata and shares its files.

use super::cleanup::{BranchHistory, release, unless_damaged};
use crate::error::{Error, Result};
use crate::metadata::{SchemaStore, SnapshotStore, TagStore};
use crate::table::Table;

/// Starts a branch from a tag, or else with no rows. Returns the id of its first snapshot.
pub async fn create_branch(table: &Table, name: &str, tag: Option<&str>) -> Result<Option<i64>> {
    table.check_writable()?;
    let refuse = |why: String| Err(table.blame(Error::invalid(why)));
    if table.name().on_branch(name)?.branch.is_none() || name.bytes().all(|c| c.is_ascii_digit()) {
        return refuse(format!("a branch cannot be named '{name}': not 'main', and not a number"));
    }
    if table.branches().await?.iter().any(|branch| branch == name) {
        return refuse(format!("the branch '{name}' already exists"));
    }
    let root = table.root_of_branch(Some(name));
    let (mut first, mut schema_id) = (None, table.schemas().latest().id);
    if let Some(tag_name) = tag {
        let tag = table.tag(tag_name).await?;
        TagStore::new(&root).create(tag_name, &tag).await?;
        // From here on the copy protects the files. Until here, only the original did.
        if table.tags().get(tag_name).await?.is_none_or(|now| !now.snapshot.is(&tag.snapshot)) {
            root.delete_folder().await?;
            return Err(table.blame(Error::conflict(format!("the tag '{tag_name}' was deleted"))));
        }
        let snapshots = SnapshotStore::new(table.storage(), &root);
        snapshots.create(&tag.snapshot.without_changelog(), async { Ok(()) }).await?;
        snapshots.set_latest_hint(tag.snapshot.id).await?;
        (first, schema_id) = (Some(tag.snapshot.id), tag.snapshot.schema_id);
    }
    // A schema makes the branch appear, so these come last, and the one in force first.
    let schemas = SchemaStore::new(table.storage(), &root);
    for id in table.schema_store().ids().await?.into_iter().rev().filter(|id| *id <= schema_id) {
        schemas.file(id).create(table.schema_store().file(id).read().await?).await?;
    }
    Ok(first)
}

/// Deletes a branch and the files that only it used, and counts those.
pub async fn delete_branch(table: &Table, name: &str) -> Result<usize> {
    let main = table.branch("main").await?;
    main.check_writable()?;
    if !table.branches().await?.iter().any(|branch| branch == name) {
        return Err(table.no_such_branch(name).await?);
    }
    if main.options().fallback_branch()?.is_some_and(|fallback| fallback == name) {
        return Err(main.blame(Error::invalid(format!(
            "the branch '{name}' is its 'scan.fallback-branch': unset that option first"
        ))));
    }
    let history = BranchHistory::load(table, Some(name.to_owned()), i64::MAX).await;
    let released = unless_damaged(table, history)?.map(|history| history.all()).unwrap_or_default();
    let root = table.root_of_branch(Some(name));
    let unpublish = async {
        // Schemas go upwards and first, so the branch never shows an earlier state of itself.
        let schemas = SchemaStore::new(table.storage(), &root);
        for id in schemas.ids().await? {
            schemas.file(id).delete().await?;
        }
        SnapshotStore::new(table.storage(), &root).clear_hints().await?;
        root.delete_folder().await
    };
    release(&main, &released, unpublish).await
}

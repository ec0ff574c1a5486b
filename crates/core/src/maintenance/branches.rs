//! Creating and deleting branches. A branch copies a table's metadata and shares its files.

use headwater_base::{Error, Result, Subject};

use super::FlushedTable;
use super::cleanup::{BranchHistory, release, unless_damaged};
use super::tag_copies::schema_of_copy;
use crate::catalog::Pending;
use crate::metadata::{SchemaStore, SnapshotStore, Tag, TagStore};
use crate::table::Table;

/// Starts a branch from a tag, or else with no rows. Returns the id of its first snapshot.
pub async fn create_branch(
    table: &FlushedTable,
    name: &str,
    tag: Option<&str>,
) -> Result<Option<i64>> {
    table.check_writable()?;
    let refuse = |why: String| Err(table.context(Error::invalid(why)));
    if table.name().on_branch(name)?.branch.is_none() || name.bytes().all(|c| c.is_ascii_digit()) {
        return refuse(format!("a branch cannot be named '{name}': not 'main', and not a number"));
    }
    let create = |table: Table| async move {
        let (storage, root) = (table.storage(), table.root_of_branch(Some(name)));
        root.check_listable()?;
        if !SchemaStore::new(storage, &root).ids().await?.is_empty() {
            let message = format!("the branch '{name}' already exists");
            return Err(table.context(Error::already_exists(Subject::Branch, name, message)));
        }
        let tag = match tag {
            Some(tag) => Some((tag, table.tag(tag).await?)),
            None => None,
        };
        // Until the note goes the branch is hidden, and is deleted if this is cut short.
        Pending::DropBranch { name: name.to_owned() }.write(table.root()).await?;
        root.delete_folder().await?;
        fill(&table, name, tag.as_ref()).await?;
        Pending::delete(table.root()).await?;
        Ok(tag.map(|(_, tag)| tag.snapshot.id))
    };
    table.exclusively(create).await
}

async fn fill(table: &Table, name: &str, tag: Option<&(&str, Tag)>) -> Result<()> {
    let root = table.root_of_branch(Some(name));
    let mut schema_id = table.schemas().latest().id;
    if let Some((tag_name, tag)) = tag {
        TagStore::new(&root).create(tag_name, tag).await?;
        let snapshots = SnapshotStore::new(table.storage(), &root);
        snapshots.replace(&tag.snapshot.without_changelog()).await?;
        snapshots.set_latest_hint(tag.snapshot.id).await?;
        schema_id = tag.snapshot.schema_id;
    }
    // A schema makes the branch appear to other engines, so these come last, and the one in force
    // first.
    let schemas = SchemaStore::new(table.storage(), &root);
    if let Some((_, tag)) = tag
        && let Some(next) = schema_of_copy(table, &tag.snapshot).await?
    {
        schemas.create(&next).await?;
    }
    for id in table.schema_store().ids().await?.into_iter().rev().filter(|id| *id <= schema_id) {
        schemas.file(id).create(table.schema_store().file(id).read().await?).await?;
    }
    Ok(())
}

/// Deletes a branch and the files that only it used, and counts those.
pub async fn delete_branch(table: &Table, name: &str) -> Result<usize> {
    let main = table.branch("main").await?;
    main.check_writable()?;
    let delete = |main: Table| async move {
        if !main.branches().await?.iter().any(|branch| branch == name) {
            return Err(main.no_such_branch(name).await?);
        }
        if main.options().fallback_branch()?.is_some_and(|fallback| fallback == name) {
            return Err(main.context(Error::invalid(format!(
                "the branch '{name}' is its 'scan.fallback-branch': unset that option first"
            ))));
        }
        let history = BranchHistory::load(&main, Some(name.to_owned()), i64::MAX).await;
        let released = unless_damaged(&main, history)?.map(|kept| kept.all()).unwrap_or_default();
        let gone = Pending::DropBranch { name: name.to_owned() };
        release(&main, &released, gone.apply(main.storage(), main.root())).await
    };
    main.exclusively(delete).await
}

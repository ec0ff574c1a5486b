//! Creating and deleting tags.

use std::sync::Arc;

use super::cleanup::release;
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::{Snapshot, Tag, TagStore};
use crate::table::{Table, Version};

/// Tags the snapshot with this id, or else the latest. Returns the snapshot's id.
pub async fn create_tag(table: &Table, name: &str, snapshot: Option<i64>) -> Result<i64> {
    table.check_writable()?;
    let tagged = match snapshot {
        Some(id) => table.version(&Version::Snapshot(id)).await?,
        None => table.clone(),
    };
    let refuse = |why: String| table.blame(Error::invalid(why));
    let snapshot =
        tagged.snapshot().ok_or_else(|| refuse("it has no snapshot to tag yet".into()))?;
    // An object store cannot tell an equal tag from the one that we put.
    let is_taken = table.tags().get(name).await?.is_some();
    if is_taken || !table.tags().create(name, &Tag::new(Arc::clone(snapshot))).await? {
        return Err(refuse(format!("the tag '{name}' already exists")));
    }
    // Expiry looks for tags after it has deleted a snapshot, and before it deletes the files.
    if tagged.is_expired().await? {
        table.tags().delete(name).await?;
        return Err(table.blame(Error::conflict(format!(
            "snapshot {} expired while it was being tagged",
            snapshot.id
        ))));
    }
    Ok(snapshot.id)
}

/// Deletes a tag and the files that only it kept, and counts those.
pub async fn delete_tag(table: &Table, name: &str) -> Result<usize> {
    table.check_writable()?;
    let released = match table.tag(name).await {
        Ok(tag) => {
            check_is_no_source(table, name, &tag.snapshot, None).await?;
            vec![tag.snapshot.without_changelog()]
        }
        // It stops all cleanup, so there must be a way to be rid of it.
        Err(error) if error.kind() == ErrorKind::Corrupt => Vec::new(),
        Err(error) => return Err(error),
    };
    release(table, &released, async { table.tags().delete(name).await.map(drop) }).await
}

/// Refuses to let go of a tag that a branch other than `except` has a copy of. Java's expiry
/// looks at one branch only, so that tag is all that protects the other's files.
pub(super) async fn check_is_no_source(
    table: &Table,
    name: &str,
    snapshot: &Snapshot,
    except: Option<&str>,
) -> Result<()> {
    let own = table.name().branch.as_deref();
    for other in table.all_branches().await? {
        let other = other.as_deref();
        if other == own || other.is_some() && other == except {
            continue;
        }
        let copy = TagStore::new(&table.root_of_branch(other)).get(name).await?;
        if copy.is_some_and(|copy| copy.snapshot.is(snapshot)) {
            let branch = other.or(own).unwrap_or_default();
            return Err(table.blame(Error::invalid(format!(
                "the tag '{name}' protects the files of branch '{branch}': delete the branch first"
            ))));
        }
    }
    Ok(())
}

//! Creating and deleting tags.

use std::sync::Arc;

use headwater_base::{Error, ErrorKind, Result, Subject};
use headwater_spec::Snapshot;
use headwater_spec::options::{Millis, TagCreation, TagPeriods};

use super::FlushedTable;
use super::cleanup::{branch_from_tag, release};
use super::tag_copies::SnapshotCopy;
use crate::metadata::Tag;
use crate::table::{Table, Version};

/// Tags the snapshot with this id, or else the latest. Returns the snapshot's id. Without a
/// `lifetime` the tag lasts for `tag.default-time-retained`, which is for good unless set.
pub async fn create_tag(
    table: &FlushedTable,
    name: &str,
    snapshot: Option<i64>,
    lifetime: Option<Millis>,
) -> Result<i64> {
    table.check_writable()?;
    check_is_not_automatic(table, name)?;
    // Alone, so that the snapshot neither expires nor is rolled back meanwhile.
    let create = |latest: Table| async move {
        let tagged = match snapshot {
            Some(id) => latest.version(&Version::Snapshot(id)).await?,
            None => latest.clone(),
        };
        let too_early = || table.context(Error::invalid("it has no snapshot to tag yet"));
        let snapshot = tagged.snapshot().ok_or_else(too_early)?;
        // An object store cannot tell an equal tag from the one that we put.
        if table.tags().get(name).await?.is_some()
            || !put_tag(&latest, name, snapshot, lifetime).await?
        {
            let message = format!("the tag '{name}' already exists");
            return Err(table.context(Error::already_exists(Subject::Tag, name, message)));
        }
        // Other engines expire snapshots without our lock.
        if tagged.is_expired().await? {
            table.tags().delete(name).await?;
            let id = snapshot.id;
            return Err(table.context(Error::conflict(format!(
                "snapshot {id} expired while it was being tagged"
            ))));
        }
        Ok(snapshot.id)
    };
    table.exclusively(create).await
}

/// Returns false if the name is taken.
pub(super) async fn put_tag(
    table: &Table,
    name: &str,
    snapshot: &Arc<Snapshot>,
    lifetime: Option<Millis>,
) -> Result<bool> {
    let copy = Box::pin(SnapshotCopy::of(table, snapshot)).await?;
    let mut tag = Tag::new(Arc::clone(copy.as_ref().map_or(snapshot, |copy| &copy.snapshot)));
    if let Some(lifetime) = lifetime.or(table.options().tag_time_retained()?) {
        tag = tag.expiring(table.storage().now_millis(), lifetime.0);
    }
    copy.iter().for_each(SnapshotCopy::keep);
    table.tags().create(name, &tag).await.map_err(Error::in_doubt)
}

/// Deletes a tag and the files that only it kept, and counts those.
pub async fn delete_tag(table: &Table, name: &str) -> Result<usize> {
    table.check_writable()?;
    let delete = |table: Table| async move {
        let released = match table.tag(name).await {
            Ok(tag) => {
                check_is_no_source(&table, name, &tag.snapshot, None).await?;
                vec![tag.snapshot.without_changelog()]
            }
            // It stops all cleanup, so there must be a way to be rid of it.
            Err(error) if error.kind() == ErrorKind::Corrupt => Vec::new(),
            Err(error) => return Err(error),
        };
        release(&table, &released, async { table.tags().delete(name).await.map(drop) }).await
    };
    table.sharing(delete).await
}

/// Refuses to let go of a tag that a branch other than `except` has a copy of. Java's expiry
/// looks at one branch only, so that tag is all that protects the other's files.
pub(super) async fn check_is_no_source(
    table: &Table,
    name: &str,
    snapshot: &Snapshot,
    except: Option<&str>,
) -> Result<()> {
    match branch_from_tag(table, name, snapshot, except).await? {
        Some(branch) => Err(table.context(Error::invalid(format!(
            "the tag '{name}' protects the files of branch '{branch}': delete the branch first"
        )))),
        None => Ok(()),
    }
}

/// Refuses a name that any engine would take for an automatic tag's, and so delete in time.
fn check_is_not_automatic(table: &Table, name: &str) -> Result<()> {
    let is_limited = table.options().tags_retained_max()?.is_some();
    match periods(table)?.is_some_and(|periods| is_limited && periods.start_of(name).is_some()) {
        true => Err(table.context(Error::invalid(format!(
            "its automatic tags have names like '{name}', and are deleted in time: choose another"
        )))),
        false => Ok(()),
    }
}

/// Those of the automatic tags, if the table has any.
pub(super) fn periods(table: &Table) -> Result<Option<TagPeriods>> {
    let is_on = table.options().tag_creation()? == TagCreation::ProcessTime;
    is_on.then(|| TagPeriods::new(table.options())).transpose()
}

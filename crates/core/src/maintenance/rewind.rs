//! Rollback and fast-forward, which replace the recent history of a branch.
//!
//! Both work out a [`Rewind`] under the table's lock, and delete no data file.

use std::collections::HashSet;
use std::sync::Arc;

use headwater_base::{Error, Result};
use headwater_spec::{Bucket, Snapshot, changed_merge_option, merged_types};
use itertools::Itertools;

use super::FlushedTable;
use super::cleanup::{BranchHistory, History, abandon, unless_damaged};
use super::tags::check_is_no_source;
use crate::catalog::{Pending, Rewind};
use crate::read::Retyped;
use crate::table::{Table, Version};
use crate::write::Constraints;

/// The snapshots and tags that were deleted, newest first.
#[derive(Debug)]
pub struct Discarded {
    pub snapshots: Vec<i64>,
    /// Each with the id of its snapshot.
    pub tags: Vec<(String, i64)>,
}

/// Makes `version` the latest snapshot. The schema stays as it is.
pub async fn rollback(table: &FlushedTable, version: &Version) -> Result<Discarded> {
    table.check_writable()?;
    table.exclusively(|table| async move { roll_back(&table, version).await }).await
}

/// The table at `version`, and in that snapshot's schema.
pub async fn find_version(table: &Table, version: &Version) -> Result<Table> {
    match (table.version(version).await, version) {
        // A snapshot that has expired may live on in a tag.
        (Err(error), Version::Snapshot(id)) => {
            let tags = table.tags().list().await?;
            let tag = tags.into_iter().find(|tag| tag.value.snapshot.id == *id).ok_or(error)?;
            table.as_of(tag.value.snapshot).await
        }
        (found, _) => found,
    }
}

async fn roll_back(table: &Table, version: &Version) -> Result<Discarded> {
    let target = find_version(table, version).await?;
    let snapshot = target.snapshot().ok_or_else(|| Error::internal("a version has no snapshot"))?;
    table.check_continues(&target)?;
    // Nothing is deleted for the sake of a version that cannot be read.
    let files = target.files().await?;
    if table.schema().has_primary_key() && files.iter().any(|(_, bucket)| needs_merging(bucket)) {
        check_merges_as_then(table, &target)?;
    }
    check_values_fit(table, &target).await?;
    check_meets_constraints(table, &target).await?;

    let store = table.snapshots();
    let later = store.ids().await?.into_iter().filter(|id| *id > snapshot.id).collect();
    let is_later = |_: &str, tagged: &Snapshot| tagged.id > snapshot.id;
    discard(table, later, is_later, &target, &[]).await
}

/// The newest schema stays, so it must read each of the target's values as its own did.
async fn check_values_fit(table: &Table, target: &Table) -> Result<()> {
    let refusal = |why: String| {
        table.context(Error::invalid(format!(
            "{why}. Change the type back first, or CALL restore, which casts only the live rows"
        )))
    };
    let id = target.snapshot_id();
    let retyped = Retyped::all(target.schema(), table.schema());
    for column in retyped.map_err(|error| refusal(format!("since snapshot {id}, {error}")))? {
        if !column.unfit_buckets(target).await?.is_empty() {
            let (name, kind) = (&column.new.name, column.new.kind());
            return Err(refusal(format!(
                "column '{name}' is now {kind}, which not every value in the files of snapshot {id} fits"
            )));
        }
    }
    Ok(())
}

/// The newest schema stays, with the `CHECK` and `NOT NULL` that were added since.
async fn check_meets_constraints(table: &Table, target: &Table) -> Result<()> {
    let (then, now) = (target.schema(), table.schema());
    let mut added = now.fields.iter().filter(|field| then.field_by_id(field.id).is_none());
    if let Some(field) = added.find(|field| !field.data_type.nullable) {
        return Err(table.context(Error::invalid(format!(
            "snapshot {} lacks the NOT NULL column '{}': CALL restore, which gives it its DEFAULT",
            target.snapshot_id(),
            field.name
        ))));
    }
    match then.checks().eq(now.checks()) {
        true => Ok(()),
        false => Constraints::check_table(&table.at(target.snapshot().cloned())).await,
    }
}

fn needs_merging(bucket: &Bucket) -> bool {
    bucket.files.iter().tuple_windows().any(|(a, b)| a.level == 0 || a.level != b.level)
}

/// The newest schema stays, so it must make the same rows of the target's files as its own did.
fn check_merges_as_then(table: &Table, target: &Table) -> Result<()> {
    let (then, now) = (target.schema(), table.schema());
    let retyped = merged_types(then, now)?
        .find(|(old, new)| old.kind() != new.kind() && !old.kind().keeps_values_as(new.kind()));
    let change = match (changed_merge_option(then, now)?, retyped) {
        (Some(option), _) => format!("the option '{option}'"),
        (None, Some((_, column))) => format!("the type of column '{}'", column.name),
        (None, None) => return Ok(()),
    };
    Err(table.context(Error::invalid(format!(
        "{change} has changed since snapshot {}, whose files would now merge to other rows: change \
         it back first, or CALL restore",
        target.snapshot_id()
    ))))
}

/// Makes the main branch continue as `name` does: its schemas, snapshots and tags.
pub async fn fast_forward(table: &FlushedTable, name: &str) -> Result<Discarded> {
    table.check_writable()?;
    table.exclusively(|table| async move { forward(&table, name).await }).await
}

async fn forward(table: &Table, name: &str) -> Result<Discarded> {
    let source = table.branch(name).await?;
    let refuse = |why: String| Err(table.context(Error::invalid(why)));
    if table.name().branch.is_some() || source.name().branch.is_none() {
        return refuse("only the main branch can be fast-forwarded, and to another branch".into());
    }
    let theirs = BranchHistory::load(&source, Some(name.to_owned()), i64::MAX).await?;
    let Some(first) = theirs.snapshots.first() else {
        return refuse(format!("the branch '{name}' has no snapshot"));
    };
    source.files().await?;

    let store = table.snapshots();
    let mut shared = Vec::new();
    for snapshot in &theirs.snapshots {
        let is_ours = store.get(snapshot.id).await?.is_some_and(|ours| ours.is(snapshot));
        shared.extend(is_ours.then_some(snapshot.id));
    }
    // Earlier snapshots stay only if they are known to be what the branch grew from.
    let is_ancestor = |id: &i64| *id < first.id && shared.first() == Some(&first.id);
    let mut replaced = store.ids().await?;
    replaced.retain(|id| !is_ancestor(id) && !shared.contains(id));
    let first_other_schema = first_other_schema(table, &source).await?;
    let their_tag = |name: &str| theirs.tags.iter().find(|(other, _)| other == name);
    let is_replaced = |name: &str, tagged: &Snapshot| match their_tag(name) {
        Some((_, theirs)) => !theirs.is(tagged),
        None if tagged.schema_id >= first_other_schema => true,
        None => tagged.id >= first.id && !theirs.snapshots.iter().any(|s| s.is(tagged)),
    };
    discard(table, replaced, is_replaced, &source, &theirs.snapshots).await
}

/// The lowest id under which two branches do not have the same schema.
async fn first_other_schema(ours: &Table, theirs: &Table) -> Result<i64> {
    let common = ours.schema().id.min(theirs.schema().id);
    for id in 0..=common {
        if ours.schemas().get(id).await? != theirs.schemas().get(id).await? {
            return Ok(id);
        }
    }
    Ok(common + 1)
}

/// Deletes these snapshots, oldest first in the list, and some tags. `table` is to become
/// `successor`, and to get the `incoming` snapshots.
async fn discard(
    table: &Table,
    snapshots: Vec<i64>,
    drops_tag: impl Fn(&str, &Snapshot) -> bool,
    successor: &Table,
    incoming: &[Arc<Snapshot>],
) -> Result<Discarded> {
    let source = successor.name().branch.clone().filter(|_| successor.name() != table.name());
    let mut tags = Vec::new();
    for tag in table.tags().list().await? {
        if drops_tag(&tag.name, &tag.value.snapshot) {
            check_is_no_source(table, &tag.name, &tag.value.snapshot, source.as_deref()).await?;
            tags.push((tag.name, tag.value.snapshot.without_changelog()));
        }
    }
    tags.sort_by_key(|(_, tagged)| tagged.id);

    let store = table.snapshots();
    let mut released = tags.iter().map(|(_, tagged)| Arc::clone(tagged)).collect_vec();
    for id in &snapshots {
        released.extend(unless_damaged(table, store.get(*id).await)?.flatten());
    }
    abandon(successor, &released).await?;

    let target =
        successor.snapshot().ok_or_else(|| Error::internal("a version has no snapshot"))?;
    // Once a fast-forward has deleted them, the latest is the one before them.
    let below = store.get(snapshots.first().map_or(0, |first| first - 1)).await?;
    let known =
        released.iter().chain(incoming).chain(&below).chain(table.snapshot()).chain([target]);
    let rewind = Rewind {
        branch: table.name().branch.clone(),
        target: match successor.is_expired().await? {
            true => target.without_changelog(),
            false => Arc::clone(target),
        },
        source,
        snapshots: snapshots.into_iter().rev().collect(),
        tags: tags.iter().rev().map(|(name, _)| name.clone()).collect(),
        lists: spent_lists(table, &released).await?,
        known: known.map(|snapshot| snapshot.delta_manifest_list.clone()).collect(),
    };
    let tags = tags.into_iter().rev().map(|(name, tagged)| (name, tagged.id)).collect();
    let discarded = Discarded { snapshots: rewind.snapshots.clone(), tags };
    Pending::Rewind(Box::new(rewind)).apply(table.storage(), table.root()).await?;
    Ok(discarded)
}

/// On an object store, the lists of ours among `released` that no other branch has.
async fn spent_lists(table: &Table, released: &[Arc<Snapshot>]) -> Result<Vec<String>> {
    if table.root().can().lock_files {
        return Ok(Vec::new());
    }
    let end = released.iter().map(|snapshot| snapshot.id).max().unwrap_or(0);
    let Some(mut history) = unless_damaged(table, History::beside(table, end).await)? else {
        return Ok(Vec::new());
    };
    history.0.retain(|branch| branch.name != table.name().branch);
    let elsewhere = history.snapshots();
    let kept: HashSet<_> = elsewhere.iter().flat_map(|snapshot| snapshot.lists()).collect();
    let lists = released.iter().filter(|snapshot| snapshot.is_ours()).flat_map(|s| s.lists());
    Ok(lists.filter(|list| !kept.contains(list)).unique().cloned().collect())
}

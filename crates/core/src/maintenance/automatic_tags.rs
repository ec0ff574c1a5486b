//! The tags that a table's options ask for: one for each period, and their deletion in time.
//!
//! As in Java, a period's tag is on the first snapshot after its end, and any tag whose name spells
//! the start of a period counts as automatic.

use std::sync::Arc;

use headwater_base::Result;
use headwater_spec::Snapshot;
use headwater_spec::options::TagPeriods;
use itertools::Itertools;

use super::tags::{check_is_no_source, delete_tag, periods, put_tag};
use crate::metadata::{Named, Tag};
use crate::table::Table;

/// As far as this process has seen, no snapshot from before this time calls for a tag.
struct NextTag(i64);
/// When this process last looked for tags that have outlived their time.
struct LastCheck(i64);

/// What follows a commit. While nothing can be due, it makes no request.
pub async fn update_tags_if_due(table: &Table) -> Result<()> {
    const CHECK_INTERVAL_MILLIS: i64 = 60_000;
    let (cache, key, now) =
        (table.storage().cache(), cache_key(table), table.storage().now_millis());
    // Under a new table's defaults, tags stand in for snapshots that are gone and wait until then.
    if !table.options().has_default_tags() {
        tag_before_expiry(table, table.snapshot_id() + 1).await?;
    }
    let is_checked =
        cache.get::<LastCheck>(&key).is_some_and(|last| now - last.0 < CHECK_INTERVAL_MILLIS);
    if table.options().tag_time_retained()?.is_some() && !is_checked {
        delete_outlived(table).await?;
        cache.insert(&key, Arc::new(LastCheck(now)), 0);
    }
    Ok(())
}

/// The same on request, when any tag with a lifetime of its own is looked at too.
pub async fn update_tags(table: &Table) -> Result<()> {
    update_tags_if_due(table).await?;
    delete_outlived(table).await
}

/// Makes the tags of the snapshots below `end`, and deletes those that are then too many.
pub async fn tag_before_expiry(table: &Table, end: i64) -> Result<()> {
    let Some(periods) = periods(table)? else { return Ok(()) };
    let last = match table.snapshot().filter(|latest| latest.id == end - 1) {
        Some(latest) => Some(Arc::clone(latest)),
        None => table.snapshots().get(end - 1).await?,
    };
    let (cache, key) = (table.storage().cache(), cache_key(table));
    let Some(last) = last else { return Ok(()) };
    if cache.get::<NextTag>(&key).is_some_and(|next| last.time_millis < next.0) {
        return Ok(());
    }
    if last.time_millis >= next_due(&periods, &automatic(table, &periods).await?) {
        let periods = &periods;
        table.exclusively(|table| async move { create(&table, periods, end).await }).await?;
    }
    let tags = automatic(table, &periods).await?;
    cache.insert(&key, Arc::new(NextTag(next_due(&periods, &tags))), 0);
    let kept = table.options().tags_retained_max()?.map_or(usize::MAX, |count| count.0 as usize);
    let oldest = tags.into_iter().rev().skip(kept).map(|(_, tag)| tag).collect();
    delete_all(table, oldest).await.map(drop)
}

/// Deletes the tags that a new table's defaults have made, and counts the files that went.
pub async fn delete_automatic_tags(table: &Table) -> Result<usize> {
    let periods = periods(table)?.filter(|_| table.options().has_default_tags());
    let Some(periods) = periods else { return Ok(0) };
    delete_all(table, automatic(table, &periods).await?.into_iter().map(|(_, tag)| tag).collect())
        .await
}

fn cache_key(table: &Table) -> String {
    format!("{} {}", table.branch_root(), table.schema().time_millis)
}

/// The automatic tags with the starts of their periods, oldest first.
async fn automatic(table: &Table, periods: &TagPeriods) -> Result<Vec<(i64, Named<Tag>)>> {
    let tags = table.tags().list().await?.into_iter();
    let dated = tags.filter_map(|tag| Some((periods.start_of(&tag.name)?, tag)));
    Ok(dated.sorted_by_key(|(start, _)| *start).collect())
}

fn next_due(periods: &TagPeriods, tags: &[(i64, Named<Tag>)]) -> i64 {
    tags.last().map_or(i64::MIN, |(start, _)| periods.next_due_millis(*start))
}

async fn create(table: &Table, periods: &TagPeriods, end: i64) -> Result<()> {
    let tags = automatic(table, periods).await?;
    let mut last = tags.last().map(|(start, tag)| (*start, tag.value.snapshot.id));
    while let Some(snapshot) = next_to_tag(table, periods, last).await?.filter(|next| next.id < end)
    {
        let start = periods.to_tag(snapshot.time_millis, last.map(|(start, _)| start));
        put_tag(table, &periods.name_of(start)?, &snapshot, None).await?;
        last = Some((start, snapshot.id));
    }
    Ok(())
}

/// `last` is the start of the last tag's period, and the id of its snapshot.
async fn next_to_tag(
    table: &Table,
    periods: &TagPeriods,
    last: Option<(i64, i64)>,
) -> Result<Option<Arc<Snapshot>>> {
    let mut after = table.snapshots().earliest_id().await?.unwrap_or(1) - 1;
    if let Some((start, id)) = last {
        let before = table.snapshot_as_of(periods.next_due_millis(start) - 1).await?;
        after = before.map_or(after, |before| before.id).max(id);
    }
    table.snapshots().get(after + 1).await
}

async fn delete_outlived(table: &Table) -> Result<()> {
    if !table.options().tags_expire()? {
        return Ok(());
    }
    let (mut tags, now) = (table.tags().list().await?, table.storage().now_millis());
    tags.retain(|tag| tag.value.expires_millis().is_some_and(|expiry| expiry < now));
    delete_all(table, tags).await.map(drop)
}

/// A tag that a branch was made from stays.
async fn delete_all(table: &Table, tags: Vec<Named<Tag>>) -> Result<usize> {
    let mut files = 0;
    for Named { name, value, .. } in tags {
        if check_is_no_source(table, &name, &value.snapshot, None).await.is_ok() {
            files += match delete_tag(table, &name).await {
                // Another writer has done it.
                Err(_) if table.tags().get(&name).await?.is_none() => 0,
                deleted => deleted?,
            };
        }
    }
    Ok(files)
}

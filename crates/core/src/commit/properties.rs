//! Snapshot properties that outlive their commit, such as how far a source has been applied.

use std::collections::BTreeMap;

use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use headwater_base::Result;
use headwater_spec::Snapshot;

use crate::metadata::Consumer;
use crate::metadata::offsets::PROPERTIES_CONSUMER;
use crate::storage::CONCURRENCY;
use crate::table::Table;

pub type Properties = BTreeMap<String, String>;

/// Each of our commits carries forward the properties whose keys start with one of these.
const INHERITED: [&str; 2] = ["headwater.", "realtime."];

/// The properties in force at this version.
///
/// Other engines drop them, so they come from our own last commit, unless that has expired.
pub fn inherited_properties(table: &Table) -> BoxFuture<'_, Result<Properties>> {
    Box::pin(async move {
        let earlier =
            stream::iter((1..table.snapshot_id()).rev()).map(|id| table.snapshots().get(id));
        let mut earlier = earlier.buffered(CONCURRENCY).boxed();
        let mut snapshot = table.snapshot().cloned();
        while snapshot.as_ref().is_some_and(|snapshot| !snapshot.is_ours()) {
            snapshot = earlier.try_next().await?.flatten();
        }
        let mut properties = snapshot.and_then(|s| s.properties.clone()).unwrap_or_default();
        properties.retain(|key, _| is_inherited(key));
        Ok(properties)
    })
}

fn is_inherited(key: &str) -> bool {
    INHERITED.iter().any(|prefix| key.starts_with(prefix))
}

fn hands_on_properties(snapshot: &Snapshot) -> bool {
    snapshot.properties.iter().flatten().any(|(key, _)| is_inherited(key))
}

/// Makes sure that a snapshot will not expire with its properties, before it is committed.
pub(super) async fn protect(table: &Table, snapshot: &Snapshot) -> Result<()> {
    let consumers = table.consumers();
    if !hands_on_properties(snapshot)
        || consumers.get(PROPERTIES_CONSUMER).await?.is_some_and(|c| c.next_snapshot <= snapshot.id)
    {
        return Ok(());
    }
    // The parent has the properties that stay in force if this commit fails.
    consumers.save(PROPERTIES_CONSUMER, &Consumer::new(table.snapshot_id().max(1))).await
}

/// Lets the snapshots expire whose properties a committed one has taken on.
pub(super) async fn release_earlier(table: &Table, committed: &Snapshot) -> Result<()> {
    match hands_on_properties(committed) {
        true => table.consumers().save(PROPERTIES_CONSUMER, &Consumer::new(committed.id)).await,
        false => Ok(()),
    }
}

/// Whether each of `properties` has its value in this version already.
pub(super) async fn are_set(properties: &Properties, table: &Table) -> Result<bool> {
    if properties.is_empty() {
        return Ok(true);
    }
    let present = inherited_properties(table).await?;
    Ok(properties.iter().all(|(key, value)| present.get(key) == Some(value)))
}

/// Whether a commit between the two versions set one of the same keys.
pub(super) async fn are_contested(
    properties: &Properties,
    base: &Table,
    latest: &Table,
) -> Result<bool> {
    if properties.is_empty() || latest.is_at(base) {
        return Ok(false);
    }
    let (then, now) = futures::try_join!(inherited_properties(base), inherited_properties(latest))?;
    Ok(properties.keys().any(|key| then.get(key) != now.get(key)))
}

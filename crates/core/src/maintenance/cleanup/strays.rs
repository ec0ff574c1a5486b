//! Snapshots that were never part of the table's history.
//!
//! A writer that stalls may create an id that others have used and expired meanwhile. It withdraws
//! that snapshot, unless it dies first. The manifests that the snapshot inherited are gone by then,
//! which would stop every cleanup for good.

use headwater_base::{ErrorKind, Result};
use itertools::Itertools;

use super::files_beyond;
use crate::table::Table;

/// Deletes those of our snapshots that are both cut off from the history and unreadable. Returns
/// the lowest id that is left.
pub async fn remove_strays(table: &Table) -> Result<Option<i64>> {
    match find_cut_off(table).await? {
        (ids, cut_off) if cut_off.is_empty() => Ok(ids.first().copied()),
        _ => table.sharing(|table| async move { remove(&table).await }).await,
    }
}

/// All ids, and those that are cut off.
async fn find_cut_off(table: &Table) -> Result<(Vec<i64>, Vec<i64>)> {
    let store = table.snapshots();
    let (ids, earliest) = futures::try_join!(store.ids(), store.earliest_id())?;
    let is_cut_off = |(id, next): &(i64, i64)| id + 1 < *next || Some(*id) < earliest;
    let cut_off =
        ids.iter().copied().tuple_windows().filter(is_cut_off).map(|(id, _)| id).collect();
    Ok((ids, cut_off))
}

async fn remove(table: &Table) -> Result<Option<i64>> {
    let (store, (mut ids, cut_off)) = (table.snapshots(), find_cut_off(table).await?);
    for id in cut_off {
        let Some(snapshot) = store.get(id).await? else { continue };
        if !snapshot.is_ours() {
            continue;
        }
        match files_beyond(table, None, &[snapshot]).await {
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                store.file(id).delete().await?;
                ids.retain(|kept| *kept != id);
            }
            other => drop(other?),
        }
    }
    Ok(ids.first().copied())
}

//! One attempt to put a snapshot on top of another.

use std::sync::Arc;

use headwater_base::{Error, Result};

use super::create::{continues, create, in_doubt, stagings};
use super::last_look::Parent;
use super::prepare::Prepared;
use super::{Commit, properties, replaced};
use crate::storage::Creation;
use crate::table::Table;

pub enum Published {
    /// With the table at the new snapshot.
    Landed(Table),
    /// Another writer took the id.
    Lost,
    /// The id had been used and had expired. Any expiry that met our snapshot took its new files.
    Withdrawn,
}

/// Makes a prepared snapshot the table's latest, unless another writer comes first.
pub async fn publish(commit: &Commit, parent: &Parent, prepared: Prepared) -> Result<Published> {
    let table = &parent.table;
    properties::protect(table, &prepared.snapshot).await?;
    let (creation, kept) = create(commit, parent, &prepared).await?;
    let setback = match creation {
        Creation::Created => {
            confirm(table, &prepared).await.map(|is| (!is).then_some(Published::Withdrawn))
        }
        Creation::Refused => Ok(Some(Published::Lost)),
        Creation::Replaced => {
            Box::pin(replaced::close_off(table, &prepared)).await.map(|()| Some(Published::Lost))
        }
    };
    if let Some(setback) = setback.map_err(|error| in_doubt(table, &prepared, error))? {
        stagings(commit, &prepared).zip(kept).for_each(|(staging, files)| staging.reclaim(files));
        return Ok(setback);
    }
    table.manifests().remember(&prepared.snapshot, &prepared.manifests, prepared.files);
    let snapshot = table.snapshots().remember(Arc::new(prepared.snapshot));
    let committed = table.at(Some(Arc::clone(&snapshot)));
    if let Err(error) = parent.hint_at(&committed).await {
        tracing::warn!(%error, "committed, but could not update the LATEST hint");
    }
    if let Err(error) = properties::release_earlier(table, &snapshot).await {
        let what = "the commit landed, but older snapshots cannot expire yet";
        table.warn_of_maintenance(what, &error);
    }
    Ok(Published::Landed(committed))
}

/// Whether a snapshot that we created is part of the table's history.
///
/// A writer that stalled may create an id that others have used and expired meanwhile. That
/// snapshot is withdrawn. Expiry goes upwards, so it cannot have happened while the parent is there.
async fn confirm(parent: &Table, ours: &Prepared) -> Result<bool> {
    let (snapshots, id) = (parent.snapshots(), ours.snapshot.id);
    // Nothing expires or is undone beside a table that is not there yet.
    if parent.schema_store().is_unpublished() || id > 1 && !parent.is_expired().await? {
        return Ok(true);
    }
    if snapshots.ids().await?.last() == Some(&id) {
        return Ok(true);
    }
    let continued = match snapshots.get(id + 1).await? {
        Some(next) => continues(parent, &next, ours).await?,
        None => false,
    };
    if !continued && !snapshots.get(id).await?.is_some_and(|found| found.is(&ours.snapshot)) {
        return Err(Error::conflict("the snapshot expired or was undone before it was confirmed"));
    }
    if !continued {
        snapshots.file(id).delete().await?;
    }
    Ok(continued)
}

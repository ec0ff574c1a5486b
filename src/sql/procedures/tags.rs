//! The procedures that name snapshots: tags and checkpoints.

use headwater_base::Result;
use headwater_core::changes::Checkpoint;
use headwater_core::maintenance;
use headwater_core::table::Version;

use super::arguments::{Arguments, Rows};
use crate::provider::row;

/// Names a snapshot, and keeps it from expiring.
pub async fn create_tag(arguments: Arguments) -> Result<Rows> {
    let (table, tag) = (arguments.flushed_table().await?, arguments.required::<String>("tag")?);
    let (snapshot, lifetime) =
        (arguments.optional("snapshot")?, arguments.optional("time_retained")?);
    table.check_writable()?;
    if snapshot.is_none() {
        arguments.maintenance().compact_own_level_0(&table).await?;
    }
    let id = maintenance::create_tag(&table, &tag, snapshot, lifetime).await?;
    Ok(vec![row![tag, id]])
}

/// Deletes a tag, and the files that only it kept.
pub async fn delete_tag(arguments: Arguments) -> Result<Rows> {
    let (table, tag) = (arguments.table().await?, arguments.required::<String>("tag")?);
    let files = maintenance::delete_tag(&table, &tag).await?;
    Ok(vec![row![tag, files]])
}

pub async fn save_checkpoint(arguments: Arguments) -> Result<Rows> {
    let name: String = arguments.required("name")?;
    let version = arguments.optional("snapshot")?.map(Version::Snapshot);
    let table = arguments.maintenance().flush_if_here(&arguments.table().await?).await?;
    let saved = Checkpoint::save(&table, &name, version.as_ref()).await?;
    Ok(vec![row![name, saved.snapshot_id]])
}

pub async fn drop_checkpoint(arguments: Arguments) -> Result<Rows> {
    let name: String = arguments.required("name")?;
    let stood_at = Checkpoint::remove(&arguments.table().await?, &name).await?;
    Ok(vec![row![name, stood_at]])
}

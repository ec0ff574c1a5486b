//! The procedures that name snapshots: tags and checkpoints.

use headwater_base::Result;
use headwater_core::changes::Checkpoint;
use headwater_core::maintenance;
use headwater_core::table::Version;
use headwater_spec::TypeKind::{self, BigInt};

use super::arguments::Arguments;
use crate::provider::{Report, row};

/// Names a snapshot, and keeps it from expiring.
pub async fn create_tag(arguments: Arguments) -> Result<Report> {
    let (table, tag) = (arguments.flushed_table().await?, arguments.required::<String>("tag")?);
    let (snapshot, lifetime) =
        (arguments.optional("snapshot")?, arguments.optional("time_retained")?);
    table.check_writable()?;
    if snapshot.is_none() {
        arguments.maintenance().compact_own_level_0(&table).await?;
    }
    let id = maintenance::create_tag(&table, &tag, snapshot, lifetime).await?;
    Ok(Report::new(&[("tag_name", TypeKind::STRING), ("snapshot_id", BigInt)], vec![row![tag, id]]))
}

/// Deletes a tag, and the files that only it kept.
pub async fn delete_tag(arguments: Arguments) -> Result<Report> {
    let (table, tag) = (arguments.table().await?, arguments.required::<String>("tag")?);
    let files = maintenance::delete_tag(&table, &tag).await?;
    let columns = [("tag_name", TypeKind::STRING), ("files_deleted", BigInt)];
    Ok(Report::new(&columns, vec![row![tag, files]]))
}

const CHECKPOINT_COLUMNS: &[(&str, TypeKind)] =
    &[("checkpoint", TypeKind::STRING), ("snapshot_id", BigInt)];

pub async fn save_checkpoint(arguments: Arguments) -> Result<Report> {
    let name: String = arguments.required("name")?;
    let version = arguments.optional("snapshot")?.map(Version::Snapshot);
    let table = arguments.maintenance().flush_if_here(&arguments.table().await?).await?;
    let saved = Checkpoint::save(&table, &name, version.as_ref()).await?;
    Ok(Report::new(CHECKPOINT_COLUMNS, vec![row![name, saved.snapshot_id]]))
}

pub async fn drop_checkpoint(arguments: Arguments) -> Result<Report> {
    let name: String = arguments.required("name")?;
    let stood_at = Checkpoint::remove(&arguments.table().await?, &name).await?;
    Ok(Report::new(CHECKPOINT_COLUMNS, vec![row![name, stood_at]]))
}

//! `CALL save_checkpoint` and `CALL drop_checkpoint`.

use futures::FutureExt;
use headwater_base::Result;
use headwater_core::changes::Checkpoint;
use headwater_core::table::Version;
use headwater_spec::TypeKind;

use super::procedure::{Arguments, Procedure};
use crate::provider::{Report, row};

pub static SAVE: Procedure = Procedure {
    name: "save_checkpoint",
    parameters: &["name", "snapshot"],
    run: |arguments| save(arguments).boxed(),
};

pub static DROP: Procedure = Procedure {
    name: "drop_checkpoint",
    parameters: &["name"],
    run: |arguments| remove(arguments).boxed(),
};

const COLUMNS: &[(&str, TypeKind)] =
    &[("checkpoint", TypeKind::STRING), ("snapshot_id", TypeKind::BigInt)];

async fn save(arguments: Arguments) -> Result<Report> {
    let name: String = arguments.required("name")?;
    let version = arguments.optional("snapshot")?.map(Version::Snapshot);
    let table = arguments.maintenance().flush_if_here(&arguments.table().await?).await?;
    let saved = Checkpoint::save(&table, &name, version.as_ref()).await?;
    Ok(Report::new(COLUMNS, vec![row![name, saved.snapshot_id]]))
}

async fn remove(arguments: Arguments) -> Result<Report> {
    let name: String = arguments.required("name")?;
    let stood_at = Checkpoint::remove(&arguments.table().await?, &name).await?;
    Ok(Report::new(COLUMNS, vec![row![name, stood_at]]))
}

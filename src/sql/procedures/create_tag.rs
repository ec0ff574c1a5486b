//! `CALL create_tag`: names a snapshot, and keeps it from expiring.

use futures::FutureExt;
use headwater_base::Result;
use headwater_core::maintenance::create_tag;
use headwater_spec::TypeKind::{self, BigInt};

use super::procedure::{Arguments, Procedure};
use crate::provider::{Report, row};

pub static PROCEDURE: Procedure = Procedure {
    name: "create_tag",
    parameters: &["tag", "snapshot", "time_retained"],
    run: |arguments| run(arguments).boxed(),
};

async fn run(arguments: Arguments) -> Result<Report> {
    let (table, tag) = (arguments.flushed_table().await?, arguments.required::<String>("tag")?);
    let (snapshot, lifetime) =
        (arguments.optional("snapshot")?, arguments.optional("time_retained")?);
    table.check_writable()?;
    if snapshot.is_none() {
        arguments.maintenance().compact_own_level_0(&table).await?;
    }
    let id = create_tag(&table, &tag, snapshot, lifetime).await?;
    Ok(Report::new(&[("tag_name", TypeKind::STRING), ("snapshot_id", BigInt)], vec![row![tag, id]]))
}

//! `CALL create_tag`: names a snapshot, and keeps it from expiring.

use futures::FutureExt;

use super::{Arguments, Procedure};
use crate::error::Result;
use crate::format::TypeKind::{self, BigInt};
use crate::maintenance::create_tag;
use crate::provider::{Report, row};

pub static PROCEDURE: Procedure = Procedure {
    name: "create_tag",
    parameters: &["tag", "snapshot"],
    run: |arguments| run(arguments).boxed(),
};

async fn run(arguments: Arguments) -> Result<Report> {
    let (table, tag) = (arguments.table().await?, arguments.required::<String>("tag")?);
    let id = create_tag(&table, &tag, arguments.optional("snapshot")?).await?;
    Ok(Report::new(&[("tag_name", TypeKind::STRING), ("snapshot_id", BigInt)], vec![row![tag, id]]))
}

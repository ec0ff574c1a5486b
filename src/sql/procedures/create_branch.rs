//! `CALL create_branch`: starts a branch from a tag, or with no rows.

use futures::FutureExt;
use headwater_base::Result;
use headwater_core::maintenance::create_branch;
use headwater_spec::TypeKind::{self, BigInt};

use super::procedure::{Arguments, Procedure};
use crate::provider::{Report, row};

pub static PROCEDURE: Procedure = Procedure {
    name: "create_branch",
    parameters: &["branch", "tag"],
    run: |arguments| run(arguments).boxed(),
};

async fn run(arguments: Arguments) -> Result<Report> {
    let (table, branch) =
        (arguments.flushed_table().await?, arguments.required::<String>("branch")?);
    let id =
        create_branch(&table, &branch, arguments.optional::<String>("tag")?.as_deref()).await?;
    let columns = [("branch_name", TypeKind::STRING), ("snapshot_id", BigInt)];
    Ok(Report::new(&columns, vec![row![branch, id]]))
}

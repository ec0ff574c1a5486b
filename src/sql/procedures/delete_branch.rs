//! `CALL delete_branch`: deletes a branch, and the files that only it used.

use futures::FutureExt;
use headwater_base::Result;
use headwater_core::maintenance::delete_branch;
use headwater_spec::TypeKind::{self, BigInt};

use super::procedure::{Arguments, Procedure};
use crate::provider::{Report, row};

pub static PROCEDURE: Procedure = Procedure {
    name: "delete_branch",
    parameters: &["branch"],
    run: |arguments| run(arguments).boxed(),
};

async fn run(arguments: Arguments) -> Result<Report> {
    let (table, branch) = (arguments.table().await?, arguments.required::<String>("branch")?);
    let files = delete_branch(&table, &branch).await?;
    let columns = [("branch_name", TypeKind::STRING), ("files_deleted", BigInt)];
    Ok(Report::new(&columns, vec![row![branch, files]]))
}

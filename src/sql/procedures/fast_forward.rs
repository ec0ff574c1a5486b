//! `CALL fast_forward`: makes the main branch continue as another does.

use futures::FutureExt;
use headwater_base::Result;
use headwater_core::maintenance::fast_forward;

use super::procedure::{Arguments, Procedure};
use super::rollback::report;
use crate::provider::Report;

pub static PROCEDURE: Procedure = Procedure {
    name: "fast_forward",
    parameters: &["branch"],
    run: |arguments| run(arguments).boxed(),
};

async fn run(arguments: Arguments) -> Result<Report> {
    let (table, branch) =
        (arguments.flushed_table().await?, arguments.required::<String>("branch")?);
    Ok(report(fast_forward(&table, &branch).await?))
}

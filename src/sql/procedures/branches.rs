//! The procedures that start, end and adopt branches.

use headwater_base::Result;
use headwater_core::maintenance;

use super::arguments::{Arguments, Rows};
use super::history::report;
use crate::provider::row;

/// Starts a branch from a tag, or with no rows.
pub async fn create_branch(arguments: Arguments) -> Result<Rows> {
    let table = arguments.flushed_table().await?;
    let branch: String = arguments.required("branch")?;
    let id = maintenance::create_branch(&table, &branch, arguments.text("tag")?.as_deref()).await?;
    Ok(vec![row![branch, id]])
}

/// Deletes a branch, and the files that only it used.
pub async fn delete_branch(arguments: Arguments) -> Result<Rows> {
    let (table, branch) = (arguments.table().await?, arguments.required::<String>("branch")?);
    let files = maintenance::delete_branch(&table, &branch).await?;
    Ok(vec![row![branch, files]])
}

/// Makes the main branch continue as another does.
pub async fn fast_forward(arguments: Arguments) -> Result<Rows> {
    let table = arguments.flushed_table().await?;
    let branch: String = arguments.required("branch")?;
    Ok(report(maintenance::fast_forward(&table, &branch).await?))
}

//! Binds a write's `changes_since_checkpoint(…, advance => true)` to what its target still lacks.

use std::sync::Arc;

use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{LogicalPlan, TableScan};
use headwater_base::{Error, Result};
use headwater_core::changes::Progress;
use headwater_core::table::Table;

use crate::plans::{has_node, provider_of, replace_nodes};
use crate::provider::ChangesTable;

/// The statement with every read of an advancing checkpoint fixed to the same two versions, and
/// the progress that committing it on top of `target` makes.
pub async fn bind(
    mut statement: LogicalPlan,
    target: &Table,
) -> Result<(LogicalPlan, Vec<Progress>)> {
    let mut made = Vec::new();
    while let Some(advancing) = first_advancing(&statement) {
        let progress = advancing.progress(target).await?;
        statement = replace_nodes(statement, |node| {
            let Some((scan, read)) =
                changes(node).filter(|(_, read)| read.shares_checkpoint(&advancing))
            else {
                return Ok(None);
            };
            if !read.shares_end(&advancing) {
                let clash = "a checkpoint that advances must be read up to one version only";
                return Err(progress.span.after.context(Error::invalid(clash)).into());
            }
            let source = provider_as_source(Arc::new(read.fixed_to(&progress.span)));
            Ok(Some(LogicalPlan::TableScan(TableScan { source, ..scan.clone() })))
        })?;
        made.push(progress);
    }
    Ok((statement, made))
}

fn first_advancing(statement: &LogicalPlan) -> Option<ChangesTable> {
    let mut found = None;
    has_node(statement, |node| {
        let read = changes(node).map(|(_, read)| read).filter(|read| read.advances());
        found = found.take().or_else(|| read.cloned());
        found.is_some()
    });
    found
}

fn changes(node: &LogicalPlan) -> Option<(&TableScan, &ChangesTable)> {
    let LogicalPlan::TableScan(scan) = node else { return None };
    Some((scan, provider_of(&scan.source)?))
}

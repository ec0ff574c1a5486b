//! Binds a write's `changes_since_checkpoint(…, advance => true)` to what its target still lacks.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNodeRecursion};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::{LogicalPlan, TableScan};
use headwater_base::{Error, Result};
use headwater_core::changes::Progress;
use headwater_core::table::Table;

use crate::provider::ChangesTable;

/// The statement with every read of an advancing checkpoint fixed to the same two versions, and
/// the progress that committing it on top of `target` makes.
pub async fn bind(
    mut statement: LogicalPlan,
    target: &Table,
) -> Result<(LogicalPlan, Vec<Progress>)> {
    let mut made = Vec::new();
    while let Some(advancing) = first_advancing(&statement)? {
        let progress = advancing.progress(target).await?;
        let fix = |node| match node {
            LogicalPlan::TableScan(scan)
                if let Some(read) =
                    changes(&scan).filter(|read| read.shares_checkpoint(&advancing)) =>
            {
                if !read.shares_end(&advancing) {
                    let clash = "a checkpoint that advances must be read up to one version only";
                    return Err(progress.span.after.context(Error::invalid(clash)).into());
                }
                let source = provider_as_source(Arc::new(read.fixed_to(&progress.span)));
                Ok(Transformed::yes(LogicalPlan::TableScan(TableScan { source, ..scan })))
            }
            other => Ok(Transformed::no(other)),
        };
        statement = statement.transform_down_with_subqueries(fix).data()?;
        made.push(progress);
    }
    Ok((statement, made))
}

fn first_advancing(statement: &LogicalPlan) -> Result<Option<ChangesTable>> {
    let mut found = None;
    statement.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            found = changes(scan).filter(ChangesTable::advances);
        }
        Ok(if found.is_some() { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    })?;
    Ok(found)
}

fn changes(scan: &TableScan) -> Option<ChangesTable> {
    source_as_provider(&scan.source).ok()?.downcast_ref::<ChangesTable>().cloned()
}

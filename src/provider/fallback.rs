//! `scan.fallback-branch`: a partition that a table has no file in is read from another branch.

use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::union::UnionExec;
use headwater_base::{Error, Result};
use headwater_core::scan::{Level0, plan_scan};
use headwater_core::table::Table;
use headwater_spec::DataField;
use itertools::Itertools;

use super::filters::scan_filter;
use crate::exec::ScanExec;
use crate::plans::Plan;

/// Adds the fallback branch's rows, if the table has such a branch, to `scan` of its `fields`.
///
/// A query of an earlier version sees the branch as it was when that version was committed.
pub async fn with_fallback(
    scan: Plan,
    table: &Table,
    is_latest: bool,
    fields: &[DataField],
    filters: &[Expr],
    session: &dyn Session,
) -> Result<Plan> {
    let Some(mut branch) = fallback_branch(table).await? else { return Ok(scan) };
    if let Some(snapshot) = table.snapshot().filter(|_| !is_latest) {
        branch = branch.at(branch.snapshot_as_of(snapshot.time_millis).await?);
    }
    let filter = scan_filter(&branch, session, filters)?;
    let (mut plan, own) =
        (plan_scan(&branch, &filter, Level0::AsQueries).await?, table.files().await?);
    plan.splits.retain(|split| {
        own.partition(&split.bucket.partition).all(|(_, bucket)| bucket.files.is_empty())
    });
    if plan.splits.is_empty() {
        return Ok(scan);
    }
    let counterpart = |field: &DataField| {
        let mut theirs = branch.schema().fields[branch.schema().position(&field.name)?].clone();
        theirs.data_type.nullable = field.data_type.nullable;
        Ok::<_, Error>(theirs)
    };
    let fields = fields.iter().map(counterpart).try_collect()?;
    let partitions = session.config().target_partitions();
    let rest = ScanExec::new(Arc::new(branch.into()), fields, &filter.predicate, plan, partitions)?;
    Ok(UnionExec::try_new(vec![scan, Arc::new(rest)])?)
}

async fn fallback_branch(table: &Table) -> Result<Option<Table>> {
    let name = table.options().fallback_branch()?.filter(|name| !name.trim().is_empty());
    let Some(name) = name else { return Ok(None) };
    let Some(branch) = table.find_branch(&name).await? else {
        tracing::warn!("table {}: its 'scan.fallback-branch' '{name}' is missing", table.name());
        return Ok(None);
    };
    // A branch inherits the option that names it.
    if branch.name() == table.name() {
        return Ok(None);
    }
    let shape = |table: &Table| {
        let column = |field: &DataField| (field.name.clone(), field.kind().to_arrow());
        let schema = table.schema();
        (schema.fields.iter().map(column).collect_vec(), schema.partition_keys.clone())
    };
    if shape(table) != shape(&branch) {
        return Err(table.context(Error::invalid(format!(
            "its 'scan.fallback-branch' '{name}' has other columns or partition keys: alter both \
             alike, or unset the option"
        ))));
    }
    Ok(Some(branch))
}

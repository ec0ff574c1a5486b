//! The queries that give the edits of an `UPDATE` or a `DELETE`, and their shape for all DML.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, ScalarValue, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Projection, ident, lit};
use headwater_base::{Error, Result};
use headwater_core::operation::{Action, Edits};
use headwater_core::read::row_id_fields;
use headwater_core::realtime::TableView;
use headwater_core::scan::Predicate;
use headwater_core::table::Table;
use headwater_spec::DataField;
use itertools::Itertools;

use super::row_fields;
use crate::provider::{PaimonTable, Reads};
use crate::sql::corrections::assigned;

/// A copy of a column of the row as it was, under a name that no projection above can clash with.
fn old_name(field: &DataField) -> String {
    format!("__paimon_old_{}", field.id)
}

pub fn old(field: &DataField) -> Expr {
    ident(old_name(field))
}

pub fn null(field: &DataField) -> Result<Expr> {
    Ok(lit(ScalarValue::try_new_null(&field.kind().to_arrow())?))
}

/// What a deleted row is written as: itself in a key table, and nothing in an append table
/// unless it `is_kept` for `RETURNING`.
pub fn deleted(table: &Table, field: &DataField, is_kept: bool) -> Result<Expr> {
    if is_kept || table.schema().has_primary_key() {
        Ok(assigned(old(field), field))
    } else {
        null(field)
    }
}

/// All that an edit may want of the old row. What it does not use is never read.
fn copied_fields(table: &Table) -> Vec<DataField> {
    let row_id = (!table.schema().has_primary_key()).then(row_id_fields);
    table.schema().fields.iter().cloned().chain(row_id.into_iter().flatten()).collect()
}

/// A scan of the table to change, with its columns under `name` and their copies.
pub fn target(
    table: &TableView,
    reads: &Reads,
    name: TableReference,
    within: Predicate,
) -> Result<LogicalPlanBuilder> {
    let provider = provider_as_source(Arc::new(PaimonTable::target_of_write(table, reads, within)));
    let column = |field: &DataField| Expr::Column(Column::new(Some(name.clone()), &field.name));
    let copies =
        copied_fields(table).into_iter().map(|field| column(&field).alias(old_name(&field)));
    let columns = table.schema().fields.iter().map(column).chain(copies).collect_vec();
    Ok(LogicalPlanBuilder::scan(name, provider, None)?.project(columns)?)
}

/// The batch layout that `operation::Editor` takes.
pub fn project(
    table: &Table,
    edits: &Edits,
    rows: LogicalPlan,
    new: Vec<Expr>,
    action: Expr,
) -> Result<LogicalPlan> {
    let old =
        edits.old_fields(table)?.iter().map(|field| assigned(old(field), field)).collect_vec();
    let columns = new.into_iter().chain([action]).chain(old).enumerate();
    let columns =
        columns.map(|(index, expr)| expr.unalias().alias(format!("__paimon_edit_{index}")));
    Ok(LogicalPlanBuilder::from(rows).project(columns)?.build()?)
}

/// The same, where every row has one action.
fn project_all(
    table: &Table,
    rows: LogicalPlan,
    new: Vec<Expr>,
    action: Action,
) -> Result<LogicalPlan> {
    project(table, &Edits::only(action), rows, new, lit(action as i8))
}

pub fn of_delete(
    table: &TableView,
    reads: &Reads,
    rows: LogicalPlan,
    are_kept: bool,
) -> Result<LogicalPlan> {
    let new =
        table.schema().fields.iter().map(|field| deleted(table, field, are_kept)).try_collect()?;
    project_all(table, with_old_rows(table, reads, rows)?, new, Action::Delete)
}

/// `rows` has the table's columns as they are to be.
pub fn of_update(table: &TableView, reads: &Reads, rows: LogicalPlan) -> Result<LogicalPlan> {
    row_fields::check_rows(&rows).map_err(|error| table.context(error))?;
    let LogicalPlan::Projection(Projection { expr, input, .. }) = rows else {
        return Err(Error::unsupported("an UPDATE must end in the columns of its table"));
    };
    let new =
        expr.into_iter().zip(&table.schema().fields).map(|(value, field)| assigned(value, field));
    let rows = with_old_rows(table, reads, Arc::unwrap_or_clone(input))?;
    project_all(table, rows, new.collect(), Action::Update)
}

/// The same plan, with the copies carried up from the scan of the target.
fn with_old_rows(table: &TableView, reads: &Reads, plan: LogicalPlan) -> Result<LogicalPlan> {
    match plan {
        LogicalPlan::TableScan(scan) if scan.filters.is_empty() && scan.fetch.is_none() => {
            Ok(target(table, reads, scan.table_name, Predicate::TRUE)?.build()?)
        }
        LogicalPlan::Filter(_) | LogicalPlan::Limit(_) | LogicalPlan::SubqueryAlias(_) => {
            let below = |input| Ok(Transformed::yes(with_old_rows(table, reads, input)?));
            Ok(plan.map_children(below)?.data.recompute_schema()?)
        }
        other => Err(Error::unsupported(format!(
            "UPDATE and DELETE cannot work through {}",
            other.display()
        ))),
    }
}

//! A query's filters, as a scan can use them.

use datafusion::catalog::Session;
use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use headwater_base::Result;
use headwater_core::read::row_id_fields;
use headwater_core::scan::{Predicate, ScanFilter};
use headwater_core::table::Table;
use headwater_spec::{DataField, arrow_schema};
use itertools::Itertools;

use crate::plans::{has_part, is_subquery};

/// Whether a filter is decided by the partition alone.
pub fn is_partition_filter(table: &Table, filter: &Expr) -> bool {
    let keys = &table.schema().partition_keys;
    !filter.is_volatile()
        && !has_subquery(filter)
        && filter.column_refs().iter().all(|c| keys.contains(&c.name))
}

/// Translates filters over the table's columns.
pub fn scan_filter(table: &Table, session: &dyn Session, filters: &[Expr]) -> Result<ScanFilter> {
    let mut filter = ScanFilter::default();
    if filters.is_empty() {
        return Ok(filter);
    }
    let fields = table.schema().fields.iter().cloned().chain(row_id_fields()).collect_vec();
    let physical = |expr: &Expr, fields: &[DataField]| {
        let schema = DFSchema::try_from(arrow_schema(fields))?;
        session.create_physical_expr(unnormalize_col(expr.clone()), &schema)
    };
    let mut terms = Vec::new();
    for expr in filters {
        if is_partition_filter(table, expr) {
            filter.partition_conditions.push(physical(expr, &table.schema().partition_fields()?)?);
        }
        // DataFusion applies the others itself, and will report one that cannot be planned.
        terms.extend(physical(expr, &fields).map(|expr| Predicate::from_expr(&expr, &fields)));
    }
    Ok(ScanFilter { predicate: Predicate::and(terms), ..filter })
}

pub(super) fn has_subquery(expr: &Expr) -> bool {
    has_part(expr, |part| is_subquery(part) || matches!(part, Expr::OuterReferenceColumn(..)))
}

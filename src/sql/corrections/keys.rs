//! Grouping by the rows of another grouping.
//!
//! DataFusion drops a key that others determine. It finds keys by their names, and a cast has the
//! name of its column. An outer join's NULLs break such a dependency too.

use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan};

use super::plans::{columns, project_as};
use super::subqueries::Names;

/// Gives the keys names that no column has.
pub fn with_every_key(node: LogicalPlan, names: &Names) -> Result<LogicalPlan> {
    let has_groups = |below: &LogicalPlan| {
        Ok(matches!(below, LogicalPlan::Distinct(_))
            || !below.schema().functional_dependencies().is_empty())
    };
    match node {
        LogicalPlan::Aggregate(Aggregate { input, group_expr, aggr_expr, schema, .. })
            if !matches!(group_expr[..], [] | [Expr::GroupingSet(_)])
                && input.exists(has_groups)? =>
        {
            let keys =
                group_expr.into_iter().map(|key| key.unalias().alias(names.next())).collect();
            let groups = LogicalPlan::Aggregate(Aggregate::try_new(input, keys, aggr_expr)?);
            let values = columns(&groups);
            project_as(groups, values, &schema)
        }
        other => Ok(other),
    }
}

//! Grouping by the rows of another grouping.
//!
//! DataFusion drops the keys, sorts, joins and `DISTINCT`s that a key makes needless. It takes a
//! key of one input of a join for a key of all the groups, and the cast of a key for the key. It
//! finds keys by their names, so here they get names that no column has.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan};
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};
use itertools::Itertools;

use crate::plans::{aggregate, has_node, map_columns, map_inputs, map_nodes, named_like};
use crate::sql::corrections::functions::HIDDEN;

const PREFIX: &str = "__key_";

/// Runs the rule that turns `DISTINCT` into a grouping, on a whole plan.
pub fn replace_distinct(
    rule: &dyn OptimizerRule,
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    if !has_node(&plan, |node| matches!(node, LogicalPlan::Distinct(_)) || is_at_risk(node)) {
        return Ok(Transformed::no(plan));
    }
    let with_keys = |node| with_own_keys(node)?.recompute_schema().map(Transformed::yes);
    let replaced = map_nodes(plan, |node| {
        // What a node knows of its keys may have come from a grouping below.
        let replaced = rule.rewrite(node.recompute_schema()?, config)?;
        match replaced.transformed {
            true => Ok(replaced.data.transform_up(with_keys)?.data),
            false => with_own_keys(replaced.data),
        }
    });
    replaced.map(Transformed::yes)
}

/// Whether the input of a sort or a grouping has keys.
pub fn is_over_keys(node: &LogicalPlan) -> bool {
    node.inputs().iter().any(|input| !input.schema().functional_dependencies().is_empty())
}

fn is_at_risk(node: &LogicalPlan) -> bool {
    let has_own_name =
        |key: &Expr| matches!(key, Expr::Alias(alias) if alias.name.starts_with(PREFIX));
    match node {
        LogicalPlan::Aggregate(Aggregate { group_expr, .. }) => {
            group_expr.len() > 1 && !group_expr.iter().all(has_own_name) && is_over_keys(node)
        }
        LogicalPlan::Unnest(_) => is_over_keys(node),
        _ => false,
    }
}

fn with_own_keys(node: LogicalPlan) -> Result<LogicalPlan> {
    match node {
        LogicalPlan::Aggregate(Aggregate { input, group_expr, aggr_expr, schema, .. })
            if is_at_risk(&node) =>
        {
            let rename = |(position, key): (usize, Expr)| {
                let name = format!("{PREFIX}{position}_{}", key.schema_name());
                key.unalias().alias(name)
            };
            let keys = group_expr.into_iter().unique().enumerate().map(rename).collect();
            named_like(aggregate(input, keys, aggr_expr)?, &schema)
        }
        // It would take a key for one still, though it is repeated for each item.
        LogicalPlan::Unnest(_) if is_at_risk(&node) => {
            map_inputs(node, without_keys)?.recompute_schema()
        }
        other => Ok(other),
    }
}

fn without_keys(rows: LogicalPlan) -> Result<LogicalPlan> {
    let keys = rows.schema().functional_dependencies().clone();
    let hidden = map_columns(rows.into(), |position, column| {
        let is_in_key = keys.iter().any(|key| key.source_indices.contains(&position));
        Ok(if is_in_key { HIDDEN.call([column]) } else { column })
    });
    hidden.map(Arc::unwrap_or_clone)
}

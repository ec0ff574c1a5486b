//! Plans `FROM (VALUES …)` in the types of its own values.
//!
//! DataFusion gives every `VALUES` under an `INSERT` the target's types, even in a subquery, where
//! 1.5 would become 1. This is the part of that which a plain context lets us correct.

use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::sql::sqlparser::ast::{Query, SetExpr, TableFactor, Values};
use itertools::Itertools;

#[derive(Debug)]
pub struct ValuesPlanner;

impl RelationPlanner for ValuesPlanner {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        if let TableFactor::Derived { subquery, alias, .. } = &relation
            && let Some(values) = bare_values(subquery)
        {
            let no_columns = DFSchema::empty();
            let rows = values.rows.iter().map(|row| {
                let cells = row.content.iter();
                cells.map(|cell| context.sql_to_expr(cell.clone(), &no_columns)).try_collect()
            });
            let plan = LogicalPlanBuilder::values(rows.try_collect()?)?.build()?;
            return Ok(RelationPlanning::Planned(PlannedRelation::new(plan, alias.clone()).into()));
        }
        Ok(RelationPlanning::Original(relation.into()))
    }
}

fn bare_values(query: &Query) -> Option<&Values> {
    let Query { with: None, order_by: None, limit_clause: None, fetch: None, .. } = query else {
        return None;
    };
    let SetExpr::Values(values) = query.body.as_ref() else { return None };
    (query.pipe_operators.is_empty() && !values.value_keyword).then_some(values)
}

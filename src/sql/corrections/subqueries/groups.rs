//! `ROLLUP`, `CUBE` and `GROUPING SETS`, as a union of plain groupings that take further keys.

use std::sync::Arc;

use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::utils::{enumerate_grouping_sets, grouping_set_to_exprlist};
use datafusion::logical_expr::{
    Aggregate, Expr, GroupingSet, LogicalPlan, LogicalPlanBuilder, lit,
};
use itertools::Itertools;

use super::Names;
use crate::plans::{aggregate, columns, named_like};

pub fn as_union(all: &Aggregate, names: &Names) -> Result<LogicalPlan> {
    let keys = grouping_set_to_exprlist(&all.group_expr)?;
    let sets = match enumerate_grouping_sets(all.group_expr.clone())?.pop() {
        Some(Expr::GroupingSet(GroupingSet::GroupingSets(sets))) => sets,
        Some(Expr::GroupingSet(GroupingSet::Rollup(keys))) => {
            (0..=keys.len()).map(|length| keys[..length].to_vec()).collect()
        }
        Some(Expr::GroupingSet(GroupingSet::Cube(keys))) => keys.into_iter().powerset().collect(),
        _ => vec![all.group_expr.clone()],
    };
    let grouped = |set: Vec<Expr>| {
        let set = set.into_iter().unique().collect_vec();
        let groups = match set.is_empty() && all.aggr_expr.is_empty() {
            true => LogicalPlanBuilder::empty(true).build()?,
            false => aggregate(Arc::clone(&all.input), set.clone(), all.aggr_expr.clone())?,
        };
        let (own, mut values, mut id) = (columns(&groups), Vec::new(), 0_u64);
        for (key, field) in keys.iter().zip(all.schema.fields()) {
            let position = set.iter().position(|other| other == *key);
            // What `grouping(…)` reads: a bit for each key that is left out.
            id = id << 1 | u64::from(position.is_none());
            values.push(match position {
                Some(position) => own[position].clone(),
                None => lit(ScalarValue::try_new_null(field.data_type())?),
            });
        }
        values.push(lit(ScalarValue::from(id).cast_to(all.schema.field(keys.len()).data_type())?));
        values.extend_from_slice(&own[set.len()..]);
        Result::<_>::Ok((values, groups))
    };
    named_like(names.union(sets.into_iter().map(grouped).try_collect()?)?, &all.schema)
}

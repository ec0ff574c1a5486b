//! Subqueries in the `ON` of a join, and `LATERAL` queries.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, JoinType, Result, not_impl_err};
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Distinct, Expr, Join, LogicalPlan, build_join_schema};
use itertools::Itertools;

use super::Names;
use super::attach::{Outer, filtered};
use super::domain::{alike, for_each_value};
use super::lists::opened_in_place;
use super::plans::{join, narrowed};
use super::references::{bound, is_correlated, references};
use crate::plans::{
    columns, conditions_of, has_part, is_subquery, map_parts, project, subquery_of,
};

pub fn without_subqueries(mut both: Join, names: &Names) -> Result<LogicalPlan> {
    let Some(condition) = both.filter.clone().filter(|on| has_part(on, is_subquery)) else {
        return lateral(both, names);
    };
    if both.join_type == JoinType::Inner {
        let (tests, plain): (Vec<_>, Vec<_>) = split_conjunction_owned(condition)
            .into_iter()
            .partition(|term| has_part(term, is_subquery));
        both.filter = conjunction(plain);
        let tests = conjunction(tests).unwrap_or_default();
        return filtered(lateral(both, names)?.into(), tests, names);
    }
    let sides_of = |part: &Expr| {
        let needed = needed_by(part);
        [&both.left, &both.right]
            .map(|side| needed.iter().any(|column| side.schema().has_column(column)))
    };
    if has_part(&condition, |part| is_subquery(part) && sides_of(part) == [true, true]) {
        return by_pairs(&both, names);
    }
    // Each subquery is worked out on the side whose columns it needs.
    let mut sides =
        [&both.left, &both.right].map(|side| Outer::new(LogicalPlan::clone(side), names));
    let attach = |part: Expr| {
        if !is_subquery(&part) {
            return Ok(Transformed::no(part));
        }
        let [_, on_right] = sides_of(&part);
        sides[usize::from(on_right)]
            .with_values(part)
            .map(|value| Transformed::new(value, true, TreeNodeRecursion::Jump))
    };
    let filter = Some(condition.transform_down(attach)?.data);
    let [left, right] = sides.map(|side| Arc::new(side.rows));
    let schema = build_join_schema(left.schema(), right.schema(), &both.join_type)?.into();
    let wanted = both.schema.columns();
    narrowed(lateral(Join { left, right, filter, schema, ..both }, names)?, wanted)
}

/// The columns that an expression names, in its subqueries too.
fn needed_by(expr: &Expr) -> Vec<Column> {
    let mut needed = expr.column_refs().into_iter().cloned().sorted().collect_vec();
    // Nothing in here fails.
    let _ = map_parts(expr.clone(), |mut part| {
        let inner = subquery_of(&mut part).map(|inner| references(&inner.subquery));
        needed.extend(inner.unwrap_or_default());
        Ok(part)
    });
    needed
}

/// Finds the partners of each distinct value of the side that is kept whole, and joins those to it.
fn by_pairs(both: &Join, names: &Names) -> Result<LogicalPlan> {
    let (kept, other) = match both.join_type {
        JoinType::Left if !is_lateral(&both.right) => (&both.left, &both.right),
        JoinType::Right => (&both.right, &both.left),
        _ => {
            return not_impl_err!(
                "a subquery in the ON of this join cannot use both of its sides: move it to WHERE, \
                 or into a LATERAL query"
            );
        }
    };
    let condition = conjunction(conditions_of(both)).unwrap_or_default();
    let mut needed = needed_by(&condition);
    needed.retain(|column| kept.schema().has_column(column));
    let needed = needed.into_iter().unique().map(Expr::Column).collect_vec();
    names.note_second_reading();
    let values =
        LogicalPlan::Distinct(Distinct::All(project(Arc::clone(kept), needed.clone())?.into()));
    let pairs =
        filtered(join(values, Arc::clone(other), JoinType::Inner, [])?.into(), condition, names)?;
    let keys = needed.iter().map(|column| column.clone().alias(names.next()));
    let pairs = project(pairs, keys.chain(columns(other)))?;
    let ties = alike(needed, columns(&pairs));
    narrowed(join(Arc::clone(kept), pairs, JoinType::Left, ties)?, both.schema.columns())
}

pub fn is_lateral(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::SubqueryAlias(alias) => matches!(*alias.input, LogicalPlan::Subquery(_)),
        // In `FROM t, unnest(t.tags) JOIN u`, it is joined to `u` first.
        LogicalPlan::Join(both) => is_lateral(&both.left),
        _ => matches!(plan, LogicalPlan::Subquery(_)),
    }
}

fn lateral(mut both: Join, names: &Names) -> Result<LogicalPlan> {
    if !is_lateral(&both.right) {
        return Ok(LogicalPlan::Join(both));
    }
    let unwrap = |node| match node {
        LogicalPlan::Subquery(inner) => {
            Ok(Transformed::complete(Arc::unwrap_or_clone(inner.subquery)))
        }
        other => Ok(Transformed::no(other)),
    };
    let right = LogicalPlan::clone(&both.right).transform_down(unwrap)?.data;
    if !is_correlated(&right, both.left.schema()) {
        both.right = right.into();
        return Ok(LogicalPlan::Join(both));
    }
    if !matches!(both.join_type, JoinType::Inner | JoinType::Left) {
        return not_impl_err!("LATERAL needs an inner join or a LEFT JOIN");
    }
    if let Some(rows) = opened_in_place(&both, &right, names)? {
        return Ok(rows);
    }
    let wanted = [columns(&both.left), columns(&right)].concat();
    let (right, ties) = for_each_value(right, &both.left, names)?;
    let ties: Vec<_> = ties.into_iter().map(|tie| bound(tie, both.left.schema())).try_collect()?;
    let conditions = [conditions_of(&both), ties].concat();
    project(join(both.left, right, both.join_type, conditions)?, wanted)
}

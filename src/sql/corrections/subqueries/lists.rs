//! Opens the arrays of a table's rows where they are, for an `unnest` that is joined to it.
//!
//! As any other `LATERAL` query, it would read the table twice and join the two by whole arrays.

use datafusion::common::{Column, JoinType, NullHandling, Result, UnnestOptions};
use datafusion::logical_expr::{Expr, Join, LogicalPlan, Unnest, lit};
use itertools::Itertools;

use super::Names;
use super::plans::{filter, numbered};
use super::references::bound;
use crate::plans::{columns, conditions_of, has_part, map_parts, project, project_as};

/// `None` unless `right`, the join's second side without its wrapper, is a plain `unnest`.
pub fn opened_in_place(
    both: &Join,
    right: &LogicalPlan,
    names: &Names,
) -> Result<Option<LogicalPlan>> {
    let Some((results, unnest, lists)) = parts_of(right) else { return Ok(None) };
    let mut conditions = conditions_of(both);
    conditions.retain(|condition| *condition != lit(true));
    let nulls = match both.join_type {
        JoinType::Inner => NullHandling::Drop,
        JoinType::Left if conditions.is_empty() && results.iter().all(is_part_of_item) => {
            NullHandling::PreserveAndExpandEmpty
        }
        _ => return Ok(None),
    };
    let (outer, kept) = (both.left.schema(), columns(&both.left));
    let lists = lists.iter().map(|list| bound(list.clone().unalias(), outer)).try_collect()?;
    let lists = numbered(&names.next(), 0, lists);
    let input = project(LogicalPlan::clone(&both.left), [kept.clone(), lists].concat())?;
    let items: Vec<Column> = input.schema().columns().split_off(kept.len());
    let options = UnnestOptions::new().with_null_handling(nulls);
    let rows = LogicalPlan::Unnest(Unnest::try_new(input.into(), items.clone(), options)?);

    let with_item = |part| match part {
        Expr::Column(column) => Ok(items[unnest.schema.index_of_column(&column)?].clone().into()),
        other => Ok(other),
    };
    let value = |result: &Expr| bound(map_parts(result.clone(), with_item)?, outer);
    let values: Vec<_> = results.iter().map(value).try_collect()?;
    filter(project_as(rows, [kept, values].concat(), &both.schema)?, conditions).map(Some)
}

/// The results, and the lists that they are items of.
fn parts_of(plan: &LogicalPlan) -> Option<(&[Expr], &Unnest, &[Expr])> {
    let LogicalPlan::SubqueryAlias(alias) = plan else { return None };
    let LogicalPlan::Projection(results) = alias.input.as_ref() else { return None };
    let LogicalPlan::Unnest(unnest) = results.input.as_ref() else { return None };
    let LogicalPlan::Projection(lists) = unnest.input.as_ref() else { return None };
    let is_plain = unnest.options == UnnestOptions::new().with_null_handling(NullHandling::Drop)
        && unnest.list_type_columns.len() == lists.expr.len()
        && matches!(*lists.input, LogicalPlan::EmptyRelation(ref one) if one.produce_one_row);
    is_plain.then_some((&results.expr, unnest, &lists.expr))
}

/// Whether it is NULL where the item is.
fn is_part_of_item(result: &Expr) -> bool {
    result.any_column_refs()
        && !has_part(result, |part| match part {
            Expr::ScalarFunction(call) => call.name() != "get_field",
            other => !matches!(other, Expr::Alias(_) | Expr::Column(_) | Expr::Literal(..)),
        })
}

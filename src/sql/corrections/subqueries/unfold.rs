//! Takes a subquery apart, into rows that need no outer row and the expressions that do.

use std::sync::Arc;

use datafusion::common::{DFSchema, JoinType, NullEquality, Result, not_impl_err};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Distinct, Expr, FetchType, LogicalPlan, Operator, SkipType, binary_expr,
};
use itertools::Itertools;

use super::plans::{filter, join, numbered, or_else, values_for_no_rows};
use super::references::{is_correlated, references};
use super::{Names, domain};
use crate::plans::{aggregate, columns, conditions_of, map_parts};

/// For an outer row, the subquery gives the `values` of those `rows` that meet the `conditions`.
#[derive(Clone)]
pub struct Unfolded {
    pub rows: LogicalPlan,
    pub conditions: Vec<Expr>,
    pub values: Vec<Expr>,
}

/// A subquery that gives at most one row, as an aggregate without groups does.
pub struct SingleRow {
    /// At most one of the rows meets the conditions. The values are right even where none does.
    pub found: Unfolded,
    /// What its `HAVING` asks.
    pub is_given: Vec<Expr>,
}

pub struct Unfolder<'a> {
    /// Rows that have every value that the subquery is run for.
    pub outer: &'a LogicalPlan,
    pub names: &'a Names,
}

impl Unfolder<'_> {
    /// The same, where it does not matter how often a row is given.
    pub fn as_set(&self, plan: &LogicalPlan) -> Result<Unfolded> {
        match plan {
            LogicalPlan::Distinct(Distinct::All(input)) => self.as_set(input),
            _ => self.unfold(plan),
        }
    }

    pub fn unfold(&self, plan: &LogicalPlan) -> Result<Unfolded> {
        if references(plan).is_empty() {
            return self.whole(plan.clone(), Vec::new());
        }
        match plan {
            LogicalPlan::SubqueryAlias(alias) => self.unfold(&alias.input),
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => self.unfold(&sort.input),
            LogicalPlan::Projection(projection)
                if !projection.expr.iter().any(Expr::is_volatile) =>
            {
                let inner = self.unfold(&projection.input)?;
                let values = inner.all(&projection.expr, projection.input.schema())?;
                Ok(Unfolded { values, ..inner })
            }
            LogicalPlan::Filter(filter) => {
                let inner = self.unfold(&filter.input)?;
                let condition = inner.resolve(&filter.predicate, filter.input.schema())?;
                inner.and(condition)
            }
            LogicalPlan::Join(both)
                if both.join_type == JoinType::Inner
                    && both.null_equality == NullEquality::NullEqualsNothing =>
            {
                let (left, right) = (self.unfold(&both.left)?, self.unfold(&both.right)?);
                let inner = Unfolded {
                    rows: join(left.rows, right.rows, JoinType::Inner, [])?,
                    conditions: [left.conditions, right.conditions].concat(),
                    values: [left.values, right.values].concat(),
                };
                conditions_of(both).into_iter().try_fold(inner, |inner, condition| {
                    let condition = inner.resolve(&condition, &both.schema)?;
                    inner.and(condition)
                })
            }
            _ if !is_correlated(plan, self.outer.schema()) => self.whole(plan.clone(), Vec::new()),
            _ => self.for_each_value(plan),
        }
    }

    fn for_each_value(&self, plan: &LogicalPlan) -> Result<Unfolded> {
        let (rows, ties) = domain::for_each_value(plan.clone(), self.outer, self.names)?;
        let mut all = self.whole(rows, ties)?;
        all.values.truncate(plan.schema().fields().len());
        Ok(all)
    }

    fn whole(&self, plan: LogicalPlan, conditions: Vec<Expr>) -> Result<Unfolded> {
        let (schema, values) = (Arc::clone(plan.schema()), columns(&plan));
        let rows = self.names.renamed(plan, values)?;
        let all = Unfolded { values: columns(&rows), rows, conditions: Vec::new() };
        Ok(Unfolded { conditions: all.all(&conditions, &schema)?, ..all })
    }

    pub fn single_row(&self, plan: &LogicalPlan) -> Result<Option<SingleRow>> {
        let input = match plan {
            LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty() => {
                let found = self.aggregated(aggregate)?;
                return Ok(Some(SingleRow { found, is_given: Vec::new() }));
            }
            LogicalPlan::Limit(limit)
                if matches!(
                    (limit.get_skip_type()?, limit.get_fetch_type()?),
                    (SkipType::Literal(0), FetchType::Literal(None | Some(1..)))
                ) =>
            {
                &limit.input
            }
            LogicalPlan::Projection(projection) => &projection.input,
            LogicalPlan::Filter(filter) => &filter.input,
            LogicalPlan::SubqueryAlias(alias) => &alias.input,
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => &sort.input,
            LogicalPlan::Distinct(Distinct::All(input)) => input,
            _ => return Ok(None),
        };
        let Some(mut row) = self.single_row(input)? else { return Ok(None) };
        match plan {
            LogicalPlan::Projection(projection) => {
                row.found.values = row.found.all(&projection.expr, input.schema())?
            }
            LogicalPlan::Filter(filter) => {
                row.is_given.push(row.found.resolve(&filter.predicate, input.schema())?)
            }
            _ => {}
        }
        Ok(Some(row))
    }

    /// An aggregate without groups, as one that is grouped by what ties it to the outer row.
    fn aggregated(&self, node: &Aggregate) -> Result<Unfolded> {
        let (input, schema) = (node.input.as_ref(), node.input.schema());
        if node.aggr_expr.iter().any(|call| call.contains_outer() && !call.any_column_refs()) {
            // It would be an aggregate of the outer query's rows.
            return not_impl_err!(
                "an aggregate in a subquery needs a column of that subquery: move it outside"
            );
        }
        let mut inner = self.unfold(input)?;
        let calls = inner.all(&node.aggr_expr, schema)?;
        let is_bound = |expr: &Expr| !expr.contains_outer();
        if !calls.iter().all(is_bound)
            || inner.conditions.iter().any(|c| c.any_column_refs() && key_of(c).is_none())
        {
            // The arguments too may need the outer row.
            let plan = LogicalPlan::Aggregate(node.clone());
            return match is_correlated(&plan, self.outer.schema()) {
                true => self.for_each_value(&plan),
                false => self.whole(plan, Vec::new()),
            };
        }
        let (keyed, mut conditions): (Vec<_>, Vec<_>) =
            inner.conditions.drain(..).partition(Expr::any_column_refs);
        let keyed = keyed.iter().filter_map(key_of).collect_vec();
        let keys = keyed.iter().map(|(key, ..)| Expr::clone(key)).unique().collect_vec();
        let defaults = values_for_no_rows(&calls, inner.rows.schema())?;
        let name = self.names.next();
        let named_keys = numbered(&name, calls.len(), keys.clone());
        let groups = aggregate(inner.rows, named_keys, numbered(&name, 0, calls))?;
        let mut all = self.whole(groups, Vec::new())?;
        for (key, operator, outer) in keyed {
            let column = keys.iter().zip(&all.values).find(|(other, _)| *other == key);
            conditions.extend(column.map(|(_, c)| binary_expr(outer.clone(), operator, c.clone())));
        }
        let values = or_else(all.values.split_off(keys.len()), defaults);
        Ok(Unfolded { rows: all.rows, conditions, values })
    }
}

/// The two sides of a condition that equates the subquery's row with the outer one.
fn key_of(condition: &Expr) -> Option<(&Expr, Operator, &Expr)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return None };
    let mut orders = [(left, right), (right, left)].into_iter();
    let (inner, outer) =
        orders.find(|(inner, outer)| !inner.contains_outer() && !outer.any_column_refs())?;
    matches!(op, Operator::Eq | Operator::IsNotDistinctFrom).then_some((inner, *op, outer))
}

impl Unfolded {
    /// An expression over the subquery's columns, which `schema` names, as one over the rows.
    fn resolve(&self, expr: &Expr, schema: &DFSchema) -> Result<Expr> {
        map_parts(expr.clone(), |part| match part {
            Expr::Column(column) => Ok(self.values[schema.index_of_column(&column)?].clone()),
            other => Ok(other.unalias()),
        })
    }

    fn all(&self, exprs: &[Expr], schema: &DFSchema) -> Result<Vec<Expr>> {
        exprs.iter().map(|expr| self.resolve(expr, schema)).collect()
    }

    pub fn and(mut self, condition: Expr) -> Result<Self> {
        let (ties, own): (Vec<_>, Vec<_>) =
            split_conjunction_owned(condition).into_iter().partition(Expr::contains_outer);
        self.conditions.extend(ties);
        Ok(Self { rows: filter(self.rows, own)?, ..self })
    }
}

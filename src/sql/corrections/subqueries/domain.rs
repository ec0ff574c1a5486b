//! Runs a subquery for each distinct value of the outer columns that it names: its *domain*.
//!
//! The domain is joined to the subquery's scans, and its columns are carried up through every node,
//! as further keys of each grouping, window and limit. They are always a node's last columns.
//! Neumann and Kemper describe this in "Unnesting Arbitrary Queries" (2015).

use std::sync::Arc;

use datafusion::common::{Column, JoinType, Result, not_impl_err};
use datafusion::functions::expr_fn::coalesce;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{
    Distinct, DistinctOn, Expr, ExprFunctionExt, FetchType, Join, Limit, LogicalPlan, Operator,
    SkipType, SortExpr, SubqueryAlias, Window, binary_expr, ident, lit,
};
use itertools::Itertools;

use super::plans::{filter, join, or_else, values_for_no_rows};
use super::references::references;
use super::{Names, groups};
use crate::plans::{
    aggregate, columns, conditions_of, map_expressions, map_inputs, map_parts, project,
};

/// The subquery's rows for every outer row, and the conditions that pick those of one.
pub fn for_each_value(
    plan: LogicalPlan,
    outer: &LogicalPlan,
    names: &Names,
) -> Result<(LogicalPlan, Vec<Expr>)> {
    let mut named = references(&plan);
    named.retain(|column| outer.schema().has_column(column));
    names.note_second_reading();
    let values = project(outer.clone(), named.iter().cloned().map(Expr::Column))?;
    let domain =
        Domain { values: LogicalPlan::Distinct(Distinct::All(values.into())), named, names };
    let rows = domain.tie(plan)?;
    let reference = |column: &Column| {
        let (_, field) = outer.schema().qualified_field_from_column(column)?;
        Result::<_>::Ok(Expr::OuterReferenceColumn(Arc::clone(field), column.clone()))
    };
    let references: Vec<_> = domain.named.iter().map(reference).try_collect()?;
    let ties = alike(references, domain.keys(&rows));
    Ok((rows, ties))
}

pub fn alike(left: Vec<Expr>, right: Vec<Expr>) -> Vec<Expr> {
    let same = |(a, b)| binary_expr(a, Operator::IsNotDistinctFrom, b);
    left.into_iter().zip(right).map(same).collect()
}

struct Domain<'a> {
    /// The outer columns.
    named: Vec<Column>,
    values: LogicalPlan,
    names: &'a Names,
}

impl Domain<'_> {
    fn rows(&self) -> Result<LogicalPlan> {
        self.names.renamed(self.values.clone(), columns(&self.values))
    }

    fn is_needed(&self, plan: &LogicalPlan) -> bool {
        references(plan).iter().any(|column| self.named.contains(column))
    }

    /// A tied plan's own columns, and those of the domain.
    fn split(&self, tied: &LogicalPlan) -> (Vec<Expr>, Vec<Expr>) {
        let mut own = columns(tied);
        let keys = own.split_off(own.len().saturating_sub(self.named.len()));
        (own, keys)
    }

    fn keys(&self, tied: &LogicalPlan) -> Vec<Expr> {
        self.split(tied).1
    }

    fn bind(&self, expr: Expr, keys: &[Expr]) -> Result<Expr> {
        map_parts(expr, |part| match &part {
            Expr::OuterReferenceColumn(_, column)
                if let Some(position) = self.named.iter().position(|named| named == column) =>
            {
                Ok(keys[position].clone())
            }
            _ => Ok(part),
        })
    }

    fn tie(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        if !self.is_needed(&plan) {
            return join(plan, self.rows()?, JoinType::Inner, []);
        }
        let (own, schema) = (columns(&plan), Arc::clone(plan.schema()));
        let plan = match plan {
            LogicalPlan::Join(join) => return self.join(join),
            LogicalPlan::Limit(limit) => return self.limit(limit),
            // An `unnest` that comes first in its `FROM` is still wrapped as a `LATERAL` query.
            LogicalPlan::Subquery(inner) => return self.tie(Arc::unwrap_or_clone(inner.subquery)),
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => {
                return self.tie(Arc::unwrap_or_clone(sort.input));
            }
            LogicalPlan::Aggregate(all) if matches!(all.group_expr[..], [Expr::GroupingSet(_)]) => {
                return self.tie(groups::as_union(&all, self.names)?);
            }
            LogicalPlan::Union(union) => {
                let tie = |input| self.tie(Arc::unwrap_or_clone(input));
                let inputs =
                    union.inputs.into_iter().map(tie).map_ok(|tied| (columns(&tied), tied));
                let all = self.names.union(inputs.try_collect()?)?;
                let (values, keys) = self.split(&all);
                return named_as(all, values, &own, keys);
            }
            other => other,
        };
        let [input] = plan.inputs()[..] else { return unsupported(&plan) };
        let input = Arc::new(self.tie(input.clone())?);
        let keys = self.keys(&input);
        let with_keys = |exprs: Vec<Expr>| [exprs, keys.clone()].concat();
        match map_expressions(plan, |expr| self.bind(expr, &keys))? {
            LogicalPlan::Filter(node) => filter(Arc::unwrap_or_clone(input), [node.predicate]),
            LogicalPlan::Projection(node) => project(input, with_keys(node.expr)),
            LogicalPlan::SubqueryAlias(node) => {
                SubqueryAlias::try_new(input, node.alias).map(LogicalPlan::SubqueryAlias)
            }
            LogicalPlan::Distinct(Distinct::All(_)) => {
                Ok(LogicalPlan::Distinct(Distinct::All(input)))
            }
            LogicalPlan::Distinct(Distinct::On(node)) => {
                let order = node.sort_expr.map(|order| {
                    keys.iter().map(|key| key.clone().sort(true, true)).chain(order).collect()
                });
                let on = [keys.clone(), node.on_expr].concat();
                let node = DistinctOn::try_new(on, with_keys(node.select_expr), order, input)?;
                Ok(LogicalPlan::Distinct(Distinct::On(node)))
            }
            LogicalPlan::Window(node) => {
                let names = schema.columns().split_off(own.len() - node.window_expr.len());
                let partitioned = node.window_expr.into_iter().zip(names).map(|(call, name)| {
                    let mut call = call.unalias();
                    if let Expr::WindowFunction(function) = &mut call {
                        function.params.partition_by.extend(keys.clone());
                    }
                    call.alias(name.name)
                });
                let window = Window::try_new(partitioned.collect(), input)?;
                project(LogicalPlan::Window(window), with_keys(own))
            }
            LogicalPlan::Aggregate(node) => {
                let is_whole = node.group_expr.is_empty();
                let defaults = values_for_no_rows(&node.aggr_expr, input.schema())?;
                let groups = aggregate(input, with_keys(node.group_expr), node.aggr_expr)?;
                if !is_whole {
                    return project(groups, with_keys(own));
                }
                let all = self.rows()?;
                let all_keys = columns(&all);
                let joined = join(all, groups, JoinType::Left, alike(all_keys.clone(), keys))?;
                named_as(joined, or_else(own.clone(), defaults), &own, all_keys)
            }
            node @ LogicalPlan::Unnest(_) => {
                map_inputs(node, |_| Ok(LogicalPlan::clone(&input)))?.recompute_schema()
            }
            other => unsupported(&other),
        }
    }

    fn join(&self, both: Join) -> Result<LogicalPlan> {
        use JoinType::*;
        let own = both.schema.columns().into_iter().map(Expr::Column).collect_vec();
        let mut conditions = conditions_of(&both);
        // A side whose rows can come out by themselves has to be there for every value.
        let needs = [self.is_needed(&both.left), self.is_needed(&both.right)];
        let is_tied = match both.join_type {
            Inner => [needs[0] || !needs[1], needs[1]],
            Left | LeftSemi | LeftAnti | LeftMark => [true, needs[1]],
            Right | RightSemi | RightAnti | RightMark => [needs[0], true],
            Full => [true, true],
        };
        let side = |plan: Arc<LogicalPlan>, is_tied: bool| match is_tied {
            true => self
                .tie(Arc::unwrap_or_clone(plan))
                .map(|tied| (Some(self.keys(&tied)), Arc::new(tied))),
            false => Ok((None, plan)),
        };
        let ((left_keys, left), (right_keys, right)) =
            (side(both.left, is_tied[0])?, side(both.right, is_tied[1])?);
        let at_hand = left_keys.clone().or(right_keys.clone()).unwrap_or_default();
        conditions =
            conditions.into_iter().map(|condition| self.bind(condition, &at_hand)).try_collect()?;
        let either = |(a, b)| coalesce(vec![a, b]).alias(self.names.next());
        let keys = match (left_keys, right_keys) {
            (Some(left), Some(right)) => {
                conditions.extend(alike(left.clone(), right.clone()));
                match both.join_type {
                    Full => left.into_iter().zip(right).map(either).collect(),
                    Right | RightSemi | RightAnti | RightMark => right,
                    _ => left,
                }
            }
            _ => at_hand,
        };
        let joined = join(left, right, both.join_type, conditions)?;
        let mut values = own.clone();
        if let (LeftMark | RightMark, Some(mark)) = (both.join_type, values.last_mut()) {
            *mark = columns(&joined).pop().unwrap_or_default();
        }
        named_as(joined, values, &own, keys)
    }

    fn limit(&self, limit: Limit) -> Result<LogicalPlan> {
        let (SkipType::Literal(skip), FetchType::Literal(fetch)) =
            (limit.get_skip_type()?, limit.get_fetch_type()?)
        else {
            return not_impl_err!("the LIMIT and OFFSET of a correlated subquery must be numbers");
        };
        let below = |input: Arc<LogicalPlan>| LogicalPlan::Limit(Limit { input, ..limit.clone() });
        let (input, order): (_, &[SortExpr]) = match limit.input.as_ref() {
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => (&sort.input, &sort.expr),
            // The order may be by a column that is not selected.
            LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_)
                if is_sorted(&limit.input) =>
            {
                let above = LogicalPlan::clone(&limit.input);
                return self.tie(map_inputs(above, |input| Ok(below(input.into())))?);
            }
            _ => (&limit.input, &[]),
        };
        let input = self.tie(LogicalPlan::clone(input))?;
        let (all, keys) = (columns(&input), self.keys(&input));
        let bind = |key: &SortExpr| self.bind(key.expr.clone(), &keys).map(|e| key.with_expr(e));
        let order = order.iter().map(bind).try_collect()?;
        let name = self.names.next();
        let number = row_number().partition_by(keys).order_by(order).build()?.alias(&name);
        let numbered = LogicalPlan::Window(Window::try_new(vec![number], input.into())?);
        let number = || ident(&name);
        let last = fetch.map(|fetch| number().lt_eq(lit(skip.saturating_add(fetch) as u64)));
        project(filter(numbered, last.into_iter().chain([number().gt(lit(skip as u64))]))?, all)
    }
}

fn is_sorted(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(projection) => is_sorted(&projection.input),
        LogicalPlan::SubqueryAlias(alias) => is_sorted(&alias.input),
        _ => matches!(plan, LogicalPlan::Sort(_)),
    }
}

/// These values under the names of the columns `own`, and then the domain's.
fn named_as(
    input: LogicalPlan,
    values: Vec<Expr>,
    own: &[Expr],
    keys: Vec<Expr>,
) -> Result<LogicalPlan> {
    let named = values.into_iter().zip(own).map(|(value, own)| match own.try_as_col() {
        Some(name) if value != *own => value.alias_qualified(name.relation.clone(), &name.name),
        _ => value,
    });
    project(input, named.chain(keys))
}

fn unsupported<T>(node: &LogicalPlan) -> Result<T> {
    not_impl_err!(
        "a subquery cannot use a column of the outer query in or under {}: use a join",
        node.display()
    )
}

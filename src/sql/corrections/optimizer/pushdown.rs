//! Hands filters down a physical plan, those that joins, sorts and aggregates tighten as they run
//! among them.
//!
//! Each operator still says which filters may pass it. DataFusion's own rule then finds a filter's
//! columns below by their names, and so takes the wrong one of two that have the same. This goes by
//! their positions.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, NullEquality, Result};
use datafusion::config::ConfigOptions;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::filter_pushdown::{
    ChildFilterPushdownResult, ChildPushdownResult, FilterPushdownPhase, PushedDown,
};
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, replace_children_if_necessary};
use itertools::Itertools;

use crate::plans::{PhysicalRule, Plan, Rule};

type Filter = Arc<dyn PhysicalExpr>;

pub struct Pushdown(pub FilterPushdownPhase);

impl Pushdown {
    pub fn rule(self, name: &'static str) -> PhysicalRule {
        Rule::new(name, move |plan, config| Ok(self.push(plan, Vec::new(), false, config)?.0))
    }

    /// The new node, and for each filter whether it is now applied within. `is_partly_read` if some
    /// of the node's partitions may be read and others not.
    fn push(
        &self,
        node: Plan,
        filters: Vec<Filter>,
        is_partly_read: bool,
        config: &ConfigOptions,
    ) -> Result<(Plan, Vec<PushedDown>)> {
        if !filters.is_empty() && !takes_filters(&node) {
            let (node, _) = self.push(node, Vec::new(), is_partly_read, config)?;
            return Ok((node, vec![PushedDown::No; filters.len()]));
        }
        let description = node.gather_filters_for_pushdown(self.0, filters.clone(), config)?;
        let answer = |filter| ChildFilterPushdownResult { filter, child_results: Vec::new() };
        let mut answers = ChildPushdownResult {
            parent_filters: filters.into_iter().map(answer).collect(),
            self_filters: Vec::new(),
        };
        let mut children = Vec::new();
        let mode = node.downcast_ref::<HashJoinExec>().map(|join| *join.partition_mode());
        // Each partition of such a join waits for all the others before it takes its filter.
        let would_wait = is_partly_read && mode == Some(PartitionMode::CollectLeft);
        let offers = description.parent_filters().into_iter().zip(description.self_filters());
        for (side, (child, (passing, mut own))) in
            node.children().into_iter().zip(offers).enumerate()
        {
            own.retain(|filter| {
                self.0 == FilterPushdownPhase::Pre || is_sound(&node, filter) && !would_wait
            });
            // A partition with nothing to match does not read its other side.
            let skips = side == 1 && mode == Some(PartitionMode::Partitioned);
            let partitions = child.output_partitioning().partition_count();
            let reads_all = node.is::<RepartitionExec>()
                || partitions > node.output_partitioning().partition_count();
            let is_partly_read = (skips || is_partly_read) && !reads_all && partitions > 1;
            let passed = answers.parent_filters.iter().zip(passing).map(|(parent, offer)| {
                let passes = matches!(offer.discriminant, PushedDown::Yes) || has_plain_keys(&node);
                passes.then(|| moved(&node, side, &parent.filter, offer.predicate))?
            });
            let is_safe = |filter: &Filter| !is_volatile(filter) && !misses_nan(child, filter);
            let offered = own.iter().cloned().map(Some).chain(passed);
            let offered = offered.map(|filter| filter.filter(is_safe)).collect_vec();
            let below = offered.iter().flatten().cloned().collect();
            let (child, taken) = self.push(Arc::clone(child), below, is_partly_read, config)?;
            let mut taken = taken.into_iter();
            let answer =
                |offer: Option<_>| offer.and_then(|_| taken.next()).unwrap_or(PushedDown::No);
            let mut taken = offered.into_iter().map(answer);
            let own = own.into_iter().zip(&mut taken);
            answers.self_filters.push(own.map(|(own, taken)| taken.wrap_expression(own)).collect());
            for (parent, taken) in answers.parent_filters.iter_mut().zip(taken) {
                parent.child_results.push(taken);
            }
            children.push(child);
        }
        let node = replace_children_if_necessary(node, children)?;
        let outcome = node.handle_child_pushdown_result(self.0, answers, config)?;
        Ok((outcome.updated_node.unwrap_or(node), outcome.filters))
    }
}

fn has_unique_names(plan: &Plan) -> bool {
    plan.schema().fields().iter().map(|field| field.name()).all_unique()
}

/// A filter below a limit lets other rows through it. A `FilterExec` takes one on by its names.
fn takes_filters(node: &Plan) -> bool {
    let goes_by_names = node
        .downcast_ref::<FilterExec>()
        .is_some_and(|filter| filter.projection().is_some() && !has_unique_names(filter.input()));
    node.fetch().is_none() && !goes_by_names
}

/// A filter of its keys may pass such a grouping, which says no if it has renamed them.
fn has_plain_keys(node: &Plan) -> bool {
    node.downcast_ref().map(AggregateExec::group_expr).is_some_and(|keys| {
        let are_columns = keys.expr().iter().all(|(key, _)| key.is::<Column>());
        are_columns && !keys.is_empty() && !keys.has_grouping_set()
    })
}

/// A file is skipped by the bounds of its floats, which leave out NaN.
fn misses_nan(node: &Plan, filter: &Filter) -> bool {
    let is_float =
        |column: &Column| column.data_type(&node.schema()).is_ok_and(|own| own.is_floating());
    node.is::<DataSourceExec>() && collect_columns(filter).iter().any(is_float)
}

/// Whether the filter that an operator makes for its input keeps every row that it needs.
fn is_sound(node: &Plan, filter: &Filter) -> bool {
    // One key that is a part of another is replaced in it, which is then not known any more.
    let keys = filter.children();
    let has_key = |part: &Filter| part.exists(|part| Ok(keys.contains(&part))).unwrap_or(true);
    if keys.iter().flat_map(|key| key.children()).any(has_key) {
        return false;
    }
    if let Some(join) = node.downcast_ref::<HashJoinExec>() {
        // Its list and its bounds match no NULL, and tell -0.0 from 0.0.
        let is_float = |key: &&Filter| {
            key.data_type(&join.right().schema()).is_ok_and(|key| key.is_floating())
        };
        return join.null_equality() == NullEquality::NullEqualsNothing
            && !keys.iter().any(is_float);
    }
    // It leaves out each aggregate that has no bound yet, or is not of a bare column.
    node.downcast_ref::<AggregateExec>().is_none_or(|aggregate| aggregate.aggr_expr().len() == 1)
}

/// A filter of a node's rows as one of a child's. `by_name` is what the node made of it.
fn moved(node: &Plan, side: usize, filter: &Filter, by_name: Filter) -> Option<Filter> {
    let child = Arc::clone(node.children().get(side)?);
    let column = |position: usize| {
        Some(Arc::new(Column::new(child.schema().fields().get(position)?.name(), position))
            as Filter)
    };
    let source: &dyn Fn(usize) -> Option<Filter> =
        if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
            &|position| Some(Arc::clone(&projection.expr().get(position)?.expr))
        } else if let Some(filter) = node.downcast_ref::<FilterExec>() {
            &|position| column(unprojected(filter.projection().as_deref(), position)?)
        } else if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
            &|position| Some(Arc::clone(&aggregate.group_expr().expr().get(position)?.0))
        } else if let Some(join) = node.downcast_ref::<HashJoinExec>() {
            &|position| match origin(join, position)? {
                (from, position) if from == side => column(position),
                // Only a semi join lets a filter of its key pass to the other side.
                _ if !matches!(join.join_type(), JoinType::LeftSemi | JoinType::RightSemi) => None,
                (from, position) => join.on().iter().find_map(|(left, right)| {
                    let keys = [left, right];
                    (keys[from].downcast_ref::<Column>()?.index() == position)
                        .then(|| Arc::clone(keys[side]))
                }),
            }
        } else if node.is::<UnionExec>() || node.schema().fields() == child.schema().fields() {
            &column
        } else {
            return (has_unique_names(node) && has_unique_names(&child)).then_some(by_name);
        };
    let mut is_whole = true;
    let moved = Arc::clone(filter).transform_up(|part| {
        let Some(column) = part.downcast_ref::<Column>() else { return Ok(Transformed::no(part)) };
        let source = source(column.index());
        is_whole &= source.is_some();
        Ok(source.map_or(Transformed::no(part), Transformed::yes))
    });
    moved.ok().filter(|_| is_whole).map(|moved| moved.data)
}

/// The side that a join's column comes from, and its position there.
fn origin(join: &HashJoinExec, position: usize) -> Option<(usize, usize)> {
    use JoinType::*;
    let position = unprojected(join.projection.as_deref(), position)?;
    let [left, right] = [join.left(), join.right()].map(|side| side.schema().fields().len());
    match join.join_type() {
        RightSemi | RightAnti | RightMark => (position < right).then_some((1, position)),
        _ if position < left => Some((0, position)),
        Inner | Left | Right | Full => Some((1, position - left)),
        LeftSemi | LeftAnti | LeftMark => None,
    }
}

fn unprojected(projection: Option<&[usize]>, position: usize) -> Option<usize> {
    projection.map_or(Some(position), |kept| kept.get(position).copied())
}

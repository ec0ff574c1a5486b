//! Keeps from sorts and groupings what an operator wrongly says of its rows.
//!
//! DataFusion leaves out a sort, or a key of one, where the input claims to be in order or to have
//! one value. These claims are false:
//!
//! - An outer join or a `ROLLUP` keeps its input's constants, though it adds NULLs.
//! - A join says that its rows are in the order of one input and then of the other.
//! - A union's inputs each have a constant of their own, which a top-k sort takes for one.
//! - A running `min` or `max` is said to be in order, though its NULLs may be at the other end.
//!   So is a sliding `count` of a sorted column.
//!
//! It also moves a sort below an `OFFSET`, and drops the sort that belongs to one.

use std::fmt;
use std::sync::Arc;

use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Result, Statistics, internal_datafusion_err, not_impl_err};
use datafusion::config::ConfigOptions;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::filter_pushdown::{
    ChildPushdownResult, FilterDescription, FilterPushdownPhase, FilterPushdownPropagation,
};
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties,
    PlanProperties, StatisticsArgs, replace_children_if_necessary,
};
use itertools::Itertools;

use super::windows::{claims_false_order, shows_its_order, windows_of};
use crate::plans::{Execution, Plan, Visited, Visitor, has_operator};

/// Puts a [`FenceExec`] above each such operator, if anything above that would listen.
pub fn with_fences(plan: Plan) -> Result<Plan> {
    fenced(plan, false)
}

fn fenced(node: Plan, is_relied_on: bool) -> Result<Plan> {
    if let Some(join) = node.downcast_ref::<SortMergeJoinExec>()
        && join.filter().as_ref().is_some_and(|filter| filter.column_indices().is_empty())
    {
        // It would ignore the condition.
        return not_impl_err!("a part of this join's ON names no column: move it to WHERE");
    }
    let skips = node.downcast_ref::<GlobalLimitExec>().is_some_and(|limit| limit.skip() > 0);
    if let (true, [projection]) = (skips, &node.children()[..])
        && let Some(input) = projection.downcast_ref::<ProjectionExec>().map(ProjectionExec::input)
    {
        // A sort is kept for a limit that sees its keys.
        let limit = replace_children_if_necessary(Arc::clone(&node), vec![Arc::clone(input)])?;
        let above = replace_children_if_necessary(Arc::clone(projection), vec![limit])?;
        return fenced(above, is_relied_on);
    }
    let relies = is_relied_on
        || sorts(&node)
        || node.downcast_ref::<AggregateExec>().is_some_and(|all| !all.group_expr().is_empty());
    let is_window = windows_of(&node).is_some();
    let needs_own_sort = windows_of(&node).is_some_and(|all| all.iter().any(shows_its_order));
    let below = |child| {
        let child = fenced(child, relies)?;
        // A window wants its keys in order, even those that it is told are constant.
        let needs_fence = needs_own_sort || is_window && knows_values(&child);
        Ok(Transformed::yes(if needs_fence { Arc::new(FenceExec::new(child)) } else { child }))
    };
    let node = node.map_children(below)?.data;
    let needs_fence = is_relied_on && (skips || claims_too_much(&node));
    Ok(if needs_fence { Arc::new(FenceExec::new(node)) } else { node })
}

fn sorts(node: &Plan) -> bool {
    node.is::<SortExec>() || node.required_input_ordering().iter().any(Option::is_some)
}

/// Whether it has constants, or columns that are equal.
fn knows_values(node: &Plan) -> bool {
    !node.equivalence_properties().eq_group().is_empty()
}

fn claims_too_much(node: &Plan) -> bool {
    let hash = node.downcast_ref::<HashJoinExec>().map(|join| *join.join_type());
    let nested = node.downcast_ref::<NestedLoopJoinExec>().map(|join| *join.join_type());
    match hash.or(nested) {
        Some(JoinType::Left | JoinType::Right | JoinType::Full) => true,
        Some(JoinType::Inner) => {
            has_operator(node, |below| sorts(below) || below.output_ordering().is_some())
        }
        Some(_) => false,
        None if node.is::<UnionExec>() => node.children().into_iter().any(knows_values),
        None if let Some(windows) = windows_of(node) => windows.iter().any(claims_false_order),
        None if let Some(all) = node.downcast_ref::<AggregateExec>() => {
            all.group_expr().has_grouping_set()
        }
        None => node.is::<SortMergeJoinExec>(),
    }
}

/// Passes its input on, and says nothing of its order or its values.
#[derive(Debug)]
pub struct FenceExec {
    input: Plan,
    properties: Arc<PlanProperties>,
}

impl FenceExec {
    pub fn new(input: Plan) -> Self {
        let properties = PlanProperties::clone(input.properties())
            .with_eq_properties(EquivalenceProperties::new(input.schema()));
        Self { input, properties: Arc::new(properties) }
    }
}

impl DisplayAs for FenceExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if format == DisplayFormatType::TreeRender { Ok(()) } else { f.write_str(self.name()) }
    }
}

impl ExecutionPlan for FenceExec {
    fn name(&self) -> &str {
        "FenceExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        let input =
            children.pop().ok_or_else(|| internal_datafusion_err!("a fence has no input"))?;
        Ok(Arc::new(Self::new(input)))
    }

    fn apply_expressions(&self, _: Visitor) -> Visited {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Execution {
        self.input.execute(partition, context)
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        CardinalityEffect::Equal
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let unknown = || Statistics::new_unknown(&self.schema());
        let mut statistics = inputs.first().map_or_else(unknown, |input| Statistics::clone(input));
        // A filter takes a column with one value for a constant, whatever its NULLs.
        for column in statistics.column_statistics.iter_mut().filter(|column| column.is_singleton())
        {
            (column.min_value, column.max_value) = (Precision::Absent, Precision::Absent);
        }
        Ok(Arc::new(statistics))
    }

    fn try_swapping_with_projection(&self, projection: &ProjectionExec) -> Result<Option<Plan>> {
        // A sort above may count on a constant, or a copy of a column, that the projection makes.
        let columns = projection.expr().iter().map(|item| item.expr.downcast_ref::<Column>());
        if columns.clone().any(|column| column.is_none()) || !columns.into_iter().all_unique() {
            return Ok(None);
        }
        let below = ProjectionExec::try_new(projection.expr().to_vec(), Arc::clone(&self.input))?;
        Ok(Some(Arc::new(Self::new(Arc::new(below)))))
    }

    fn gather_filters_for_pushdown(
        &self,
        _: FilterPushdownPhase,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        _: &ConfigOptions,
    ) -> Result<FilterDescription> {
        FilterDescription::from_children(filters, &self.children())
    }

    fn handle_child_pushdown_result(
        &self,
        _: FilterPushdownPhase,
        result: ChildPushdownResult,
        _: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Plan>> {
        Ok(FilterPushdownPropagation::if_all(result))
    }
}

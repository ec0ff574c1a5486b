//! DataFusion's optimizer, with each rule kept from the plans that it gets wrong.

mod comparisons;
mod fence;
mod keys;
mod order;
mod physical;
mod pushdown;
mod simplifier;
mod windows;

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, ExprSchemable, Join, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::filter_pushdown::FilterPushdownPhase;

#[cfg(feature = "distributed")]
pub use self::fence::FenceExec;
use self::physical::{Rewrite, Unless, misplaces_projection, misreads_statistics};
use self::pushdown::Pushdown;
pub use self::simplifier::simplified;
#[cfg(feature = "distributed")]
pub use self::windows::windows_of;
use super::plans::{has_node, key_condition};

type Rule = Arc<dyn OptimizerRule + Send + Sync>;
type PhysicalRule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;
type Run =
    fn(&dyn OptimizerRule, LogicalPlan, &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>>;

const EXTRACT_KEYS: &str = "extract_equijoin_predicate";
const REPLACE_DISTINCT: &str = "replace_distinct_aggregate";

pub fn guarded(rules: Vec<Rule>) -> Vec<Rule> {
    // The keys that `reorder_joins` has undone are needed in the end.
    let last = rules.iter().find(|rule| rule.name() == EXTRACT_KEYS).cloned();
    let guard = |rule: Rule| {
        let run: Run = match rule.name() {
            // `subqueries` has left them nothing to do.
            "rewrite_set_comparison"
            | "decorrelate_predicate_subquery"
            | "decorrelate_lateral_join" => return None,
            "simplify_expressions" => simplifier::simplify_node,
            EXTRACT_KEYS => extract_keys,
            "eliminate_cross_join" => reorder_joins,
            "push_down_filter" => push_down_filter,
            REPLACE_DISTINCT => keys::replace_distinct,
            "eliminate_duplicated_expr" => drop_repeated_keys,
            "eliminate_group_by_constant" => drop_derived_keys,
            "single_distinct_aggregation_to_group_by" => group_distinct_values,
            _ => |rule, node, config| rule.rewrite(node, config),
        };
        Some(Arc::new(Guarded { rule, run }) as Rule)
    };
    rules.into_iter().chain(last).filter_map(guard).collect()
}

pub fn guarded_physical(rules: Vec<PhysicalRule>) -> Vec<PhysicalRule> {
    let guard = |rule: PhysicalRule| -> Vec<PhysicalRule> {
        match rule.name() {
            "FilterPushdown" => vec![Arc::new(Pushdown(FilterPushdownPhase::Pre))],
            "FilterPushdown(Post)" => vec![Arc::new(Pushdown(FilterPushdownPhase::Post))],
            "EnsureRequirements" => vec![
                Arc::new(Rewrite("Fences", fence::with_fences)),
                rule,
                Arc::new(Rewrite("KeepOrder", order::in_order)),
            ],
            "SanityCheckPlan" => vec![
                Arc::new(Rewrite("WholeRanges", windows::with_whole_ranges)),
                Arc::new(Rewrite("RestoreOrder", order::with_restored_order)),
                rule,
            ],
            "ProjectionPushdown" => vec![Arc::new(Unless(misplaces_projection, rule))],
            "aggregate_statistics" => vec![Arc::new(Unless(misreads_statistics, rule))],
            _ => vec![rule],
        }
    };
    let bounded = Arc::new(Rewrite("BoundMemory", crate::exec::bounded)) as PhysicalRule;
    rules.into_iter().flat_map(guard).chain([bounded]).collect()
}

#[derive(Debug)]
struct Guarded {
    rule: Rule,
    run: Run,
}

impl OptimizerRule for Guarded {
    fn name(&self) -> &str {
        self.rule.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.rule.apply_order().filter(|_| self.name() != REPLACE_DISTINCT)
    }

    fn rewrite(
        &self,
        node: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        // PREPARE optimizes a plan that no correction has seen. EXECUTE does it again, after them.
        let is_preparing =
            config.function_registry().is_none() && config.query_execution_start_time().is_none();
        if is_preparing {
            Ok(Transformed::no(node))
        } else {
            (self.run)(self.rule.as_ref(), node, config)
        }
    }
}

/// A join has one rule for the NULLs of all its keys, so `=` cannot join keys that match NULLs.
fn extract_keys(
    rule: &dyn OptimizerRule,
    node: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    match node {
        LogicalPlan::Join(join) if join.null_equality == NullEquality::NullEqualsNull => match join
            .on
            .is_empty()
        {
            true => rule.rewrite(
                LogicalPlan::Join(Join { null_equality: NullEquality::NullEqualsNothing, ..join }),
                config,
            ),
            false => Ok(Transformed::no(LogicalPlan::Join(join))),
        },
        _ => rule.rewrite(node, config),
    }
}

/// It would give all inner joins the topmost one's rule for NULLs, and lose a key whose side ends
/// up with columns of both inputs. It keeps every condition that is no key.
fn reorder_joins(
    rule: &dyn OptimizerRule,
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    let is_safe = |(a, b): &(Expr, Expr), nulls| {
        nulls == NullEquality::NullEqualsNothing
            && [a, b].iter().all(|side| side.column_refs().len() == 1)
    };
    let is_at_risk = |node: &LogicalPlan| match node {
        LogicalPlan::Join(join) if join.join_type == JoinType::Inner => {
            join.null_equality == NullEquality::NullEqualsNull
                || !join.on.iter().all(|key| is_safe(key, join.null_equality))
        }
        _ => false,
    };
    if !has_node(&plan, is_at_risk) {
        return rule.rewrite(plan, config);
    }
    let with_safe_keys = |node| match node {
        LogicalPlan::Join(mut join) if is_at_risk(&node) => {
            let nulls = std::mem::replace(&mut join.null_equality, NullEquality::NullEqualsNothing);
            let keys = join.on.extract_if(.., |key| !is_safe(key, nulls));
            let keys = keys.map(|key| key_condition(key, nulls));
            join.filter = conjunction(keys.chain(join.filter.take()));
            Ok(Transformed::yes(LogicalPlan::Join(join)))
        }
        other => Ok(Transformed::no(other)),
    };
    rule.rewrite(plan.transform_up_with_subqueries(with_safe_keys)?.data, config)
}

/// It would go by the names of keys, as [`keys`] tells.
fn drop_repeated_keys(
    rule: &dyn OptimizerRule,
    node: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    let is_at_risk = matches!(node, LogicalPlan::Sort(_)) && keys::is_over_keys(&node);
    if is_at_risk { Ok(Transformed::no(node)) } else { rule.rewrite(node, config) }
}

/// It would give a key and its cast one name.
fn drop_derived_keys(
    rule: &dyn OptimizerRule,
    node: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    let is_at_risk = matches!(node, LogicalPlan::Aggregate(_)) && has_one_name_twice(&node);
    if is_at_risk { Ok(Transformed::no(node)) } else { rule.rewrite(node, config) }
}

/// It would make a grouping with false keys, or a sum of sums with more digits than it promises.
fn group_distinct_values(
    rule: &dyn OptimizerRule,
    node: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Aggregate(all) = &node else { return Ok(Transformed::no(node)) };
    let is_decimal_sum = |call: &Expr| {
        let Expr::AggregateFunction(function) = call else { return false };
        function.func.name() == "sum"
            && !function.params.distinct
            && call.get_type(all.input.schema()).is_ok_and(|total| total.is_decimal())
    };
    let is_at_risk = keys::is_over_keys(&node)
        || has_one_name_twice(&node)
        || all.aggr_expr.iter().any(is_decimal_sum);
    if is_at_risk { Ok(Transformed::no(node)) } else { rule.rewrite(node, config) }
}

/// It would move a constant condition below an aggregate that gives a row for no input, and would
/// work out a random key twice.
fn push_down_filter(
    rule: &dyn OptimizerRule,
    node: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    let mut below = &node;
    while let LogicalPlan::Filter(filter) = below {
        below = &filter.input;
    }
    match below {
        _ if matches!(node, LogicalPlan::Filter(_)) && has_one_name_twice(below) => {
            Ok(Transformed::no(node))
        }
        LogicalPlan::Aggregate(aggregate)
            if matches!(aggregate.group_expr[..], [] | [Expr::GroupingSet(_)])
                || aggregate.group_expr.iter().any(Expr::is_volatile) =>
        {
            Ok(Transformed::no(node))
        }
        _ => rule.rewrite(node, config),
    }
}

/// The column of `CAST(t.x AS INT)` is called `t.x`, and rules that go by names mistake the two.
fn has_one_name_twice(node: &LogicalPlan) -> bool {
    let schema = node.schema();
    let is_taken = |name: &String| {
        schema.iter().any(|(table, field)| {
            table.is_some_and(|table| *name == format!("{table}.{}", field.name()))
        })
    };
    schema.iter().any(|(table, field)| {
        table.is_none() && field.name().contains('.') && is_taken(field.name())
    })
}

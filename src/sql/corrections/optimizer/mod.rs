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
use datafusion::common::{JoinType, NullEquality, Result};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::physical_plan::filter_pushdown::FilterPushdownPhase;

#[cfg(feature = "distributed")]
pub use self::fence::FenceExec;
use self::physical::{Unless, misplaces_projection, misreads_statistics};
use self::pushdown::Pushdown;
pub use self::simplifier::simplified;
#[cfg(feature = "distributed")]
pub use self::windows::windows_of;
use crate::plans::{PhysicalRule, Rule, has_node, key_condition, map_nodes};

type TheirRule = Arc<dyn OptimizerRule + Send + Sync>;
type Rewritten = Result<Transformed<LogicalPlan>>;
type Run = fn(&dyn OptimizerRule, LogicalPlan, &dyn OptimizerConfig) -> Rewritten;

const EXTRACT_KEYS: &str = "extract_equijoin_predicate";
const REPLACE_DISTINCT: &str = "replace_distinct_aggregate";

pub fn guarded(rules: Vec<TheirRule>) -> Vec<TheirRule> {
    // The keys that `reorder_joins` has undone are needed in the end.
    let last = rules.iter().find(|rule| rule.name() == EXTRACT_KEYS).cloned();
    let guard = |rule: TheirRule| {
        let run: Run = match rule.name() {
            // `subqueries` has left them nothing to do.
            "rewrite_set_comparison"
            | "decorrelate_predicate_subquery"
            | "decorrelate_lateral_join" => return None,
            "simplify_expressions" => simplifier::simplify_node,
            EXTRACT_KEYS => extract_keys,
            "eliminate_cross_join" => reorder_joins,
            REPLACE_DISTINCT => keys::replace_distinct,
            _ => |rule, node, config| rule.rewrite(node, config),
        };
        let is_at_risk = match rule.name() {
            "push_down_filter" => misplaces_filter,
            "eliminate_duplicated_expr" => drops_wrong_keys,
            "eliminate_group_by_constant" => confuses_keys,
            "single_distinct_aggregation_to_group_by" => regroups_wrongly,
            _ => |_: &LogicalPlan| false,
        };
        Some(Arc::new(Guarded { rule, run, is_at_risk }) as TheirRule)
    };
    rules.into_iter().chain(last).filter_map(guard).collect()
}

pub fn guarded_physical(rules: Vec<PhysicalRule>) -> Vec<PhysicalRule> {
    let guard = |rule: PhysicalRule| -> Vec<PhysicalRule> {
        match rule.name() {
            "FilterPushdown" => vec![Pushdown(FilterPushdownPhase::Pre).rule("FilterPushdown")],
            "FilterPushdown(Post)" => {
                vec![Pushdown(FilterPushdownPhase::Post).rule("FilterPushdown(Post)")]
            }
            "EnsureRequirements" => vec![
                Rule::new("Fences", |plan, _| fence::with_fences(plan)),
                rule,
                Rule::new("KeepOrder", |plan, _| order::in_order(plan)),
            ],
            "SanityCheckPlan" => vec![
                Rule::new("WholeRanges", |plan, _| windows::with_whole_ranges(plan)),
                Rule::new("RestoreOrder", |plan, _| order::with_restored_order(plan)),
                rule,
            ],
            "ProjectionPushdown" => vec![Arc::new(Unless(misplaces_projection, rule))],
            "aggregate_statistics" => vec![Arc::new(Unless(misreads_statistics, rule))],
            _ => vec![rule],
        }
    };
    let bounded = Rule::new("BoundMemory", |plan, _| crate::exec::bounded(plan)) as PhysicalRule;
    rules.into_iter().flat_map(guard).chain([bounded]).collect()
}

#[derive(Debug)]
struct Guarded {
    rule: TheirRule,
    run: Run,
    /// Whether the rule would go wrong at a node, which it then does not see.
    is_at_risk: fn(&LogicalPlan) -> bool,
}

impl OptimizerRule for Guarded {
    fn name(&self) -> &str {
        self.rule.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.rule.apply_order().filter(|_| self.name() != REPLACE_DISTINCT)
    }

    fn rewrite(&self, node: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
        // PREPARE optimizes a plan that no correction has seen. EXECUTE does it again, after them.
        let is_preparing =
            config.function_registry().is_none() && config.query_execution_start_time().is_none();
        if is_preparing || (self.is_at_risk)(&node) {
            Ok(Transformed::no(node))
        } else {
            (self.run)(self.rule.as_ref(), node, config)
        }
    }
}

/// A join has one rule for the NULLs of all its keys, so `=` cannot join keys that match NULLs.
fn extract_keys(
    rule: &dyn OptimizerRule,
    mut node: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Rewritten {
    if let LogicalPlan::Join(join) = &mut node
        && join.null_equality == NullEquality::NullEqualsNull
    {
        if !join.on.is_empty() {
            return Ok(Transformed::no(node));
        }
        join.null_equality = NullEquality::NullEqualsNothing;
    }
    rule.rewrite(node, config)
}

/// It would give all inner joins the topmost one's rule for NULLs, and lose a key whose side ends
/// up with columns of both inputs. It keeps every condition that is no key.
fn reorder_joins(
    rule: &dyn OptimizerRule,
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Rewritten {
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
            Ok(LogicalPlan::Join(join))
        }
        other => Ok(other),
    };
    rule.rewrite(map_nodes(plan, with_safe_keys)?, config)
}

/// It would go by the names of keys, as [`keys`] tells.
fn drops_wrong_keys(node: &LogicalPlan) -> bool {
    matches!(node, LogicalPlan::Sort(_)) && keys::is_over_keys(node)
}

/// It would give a key and its cast one name.
fn confuses_keys(node: &LogicalPlan) -> bool {
    matches!(node, LogicalPlan::Aggregate(_)) && has_one_name_twice(node)
}

/// It would make a grouping with false keys, or a sum of sums with more digits than it promises.
fn regroups_wrongly(node: &LogicalPlan) -> bool {
    let LogicalPlan::Aggregate(all) = node else { return true };
    let is_decimal_sum = |call: &Expr| {
        let Expr::AggregateFunction(function) = call else { return false };
        function.func.name() == "sum"
            && !function.params.distinct
            && call.get_type(all.input.schema()).is_ok_and(|total| total.is_decimal())
    };
    keys::is_over_keys(node) || has_one_name_twice(node) || all.aggr_expr.iter().any(is_decimal_sum)
}

/// It would move a constant condition below an aggregate that gives a row for no input, and would
/// work out a random key twice.
fn misplaces_filter(node: &LogicalPlan) -> bool {
    let mut below = node;
    while let LogicalPlan::Filter(filter) = below {
        below = &filter.input;
    }
    match below {
        _ if matches!(node, LogicalPlan::Filter(_)) && has_one_name_twice(below) => true,
        LogicalPlan::Aggregate(aggregate) => {
            matches!(aggregate.group_expr[..], [] | [Expr::GroupingSet(_)])
                || aggregate.group_expr.iter().any(Expr::is_volatile)
        }
        _ => false,
    }
}

/// The column of `CAST(t.x AS INT)` is called `t.x`, and rules that go by names mistake the two.
fn has_one_name_twice(node: &LogicalPlan) -> bool {
    let columns = || node.schema().iter().map(|(table, field)| (table, field.name()));
    let is_taken = |bare: &String| {
        columns().any(|(table, name)| table.is_some_and(|table| *bare == format!("{table}.{name}")))
    };
    columns().any(|(table, name)| table.is_none() && name.contains('.') && is_taken(name))
}

//! What stands in for the parts of DataFusion that give other answers than PostgreSQL.
//!
//! `README.md` in this folder lists each fault with its report, so that its correction can go when
//! DataFusion has its own. A statement meets them in this order: the planners and the rule of
//! [`types`], DataFusion's type coercion, [`sets`] and [`subqueries`], and the [`optimizer`].
//!
//! The functions that DataFusion lacks are here too, since they build on the corrected ones.

mod arrows;
mod functions;
mod optimizer;
mod parameters;
mod refusals;
mod sets;
mod shared;
mod subqueries;
mod syntax;
mod types;
mod unnest;

use std::sync::Arc;

use datafusion::common::{DFSchema, Result};
use datafusion::config::ConfigOptions;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::resolve_grouping_function::ResolveGroupingFunction;
use datafusion::prelude::SessionContext;

pub use self::functions::{ROUND_DOWN, Zone, goes_by_position, number_of};
#[cfg(feature = "distributed")]
pub use self::functions::{aggregate_functions, scalar_functions};
#[cfg(feature = "distributed")]
pub use self::optimizer::{FenceExec, windows_of};
pub use self::parameters::with_exact_parameters;
pub use self::syntax::{Names, for_own_expressions, respell, with_result_names};
use self::types::{CastTypes, Operators, TableArguments};
pub use self::types::{
    EQUALS_ANY, assigned, assigned_constant, has_char, keeps_values_of, precise_cast,
    with_exact_parts, with_text_of,
};
use crate::exec::show_queries;
use crate::plans::{LogicalRule, Rule, map_nodes};

/// Corrects every statement of a context. The rules of `first` see a plan before that.
pub fn install(context: &SessionContext, first: Vec<LogicalRule>) -> Result<()> {
    let mut builder = SessionStateBuilder::new_from_existing(context.state())
        .with_session_id(context.session_id());
    set_options(builder.config().get_or_insert_default().options_mut());

    let theirs = builder.type_planner().take();
    *builder.type_planner() = Some(Arc::new(CastTypes(theirs)));
    builder.expr_planners().get_or_insert_default().insert(0, Arc::new(Operators));
    builder.expr_planners().get_or_insert_default().push(Arc::new(arrows::Arrows));
    builder.relation_planners().get_or_insert_default().push(Arc::new(unnest::UnnestPlanner));
    builder.relation_planners().get_or_insert_default().push(Arc::new(TableArguments));

    let rules = &mut builder.analyzer().get_or_insert_default().rules;
    let coercion = rules.iter().position(|rule| rule.name() == "type_coercion").unwrap_or_default();
    rules.insert(coercion, Rule::new("exact_types", types::with_exact_types));
    rules.push(Rule::new("subqueries", |plan, _| with_joins(plan)));
    rules.splice(..0, first);
    let rules = &mut builder.optimizer().get_or_insert_default().rules;
    *rules = optimizer::guarded(std::mem::take(rules));
    let rules = &mut builder.physical_optimizers().get_or_insert_default().rules;
    *rules = optimizer::guarded_physical(std::mem::take(rules));
    rules.push(Rule::new("paimon_write_queries", |plan, _| show_queries(plan)));

    let mut state = builder.build();
    add_functions(&mut state)?;
    state.register_udf(types::equals_any())?;
    for (theirs, ours) in types::lenient_functions() {
        if state.udf(theirs.name()).is_ok_and(|known| known == theirs) {
            state.register_udf(ours)?;
        }
    }
    *context.state_ref().write() = state;
    Ok(())
}

/// Those that DataFusion lacks. One of an application's keeps its name.
fn add_functions(state: &mut SessionState) -> Result<()> {
    let scalars = types::SHORTHANDS.iter().chain(&*functions::JSON_FUNCTIONS).cloned();
    for function in scalars.chain([functions::TIMEZONE.udf()]) {
        if !has_function(state, function.name()) {
            state.register_udf(function)?;
        }
    }
    if let Ok(uuid) = state.udf("uuid")
        && !has_function(state, "gen_random_uuid")
    {
        state.register_udf(Arc::unwrap_or_clone(uuid).with_aliases(["gen_random_uuid"]).into())?;
    }
    for function in &*types::SHORT_AGGREGATES {
        if !has_function(state, function.name()) {
            state.register_udaf(Arc::clone(function))?;
        }
    }
    Ok(())
}

fn has_function(state: &SessionState, name: &str) -> bool {
    state.scalar_functions().contains_key(name)
        || state.aggregate_functions().contains_key(name)
        || state.window_functions().contains_key(name)
}

fn set_options(options: &mut ConfigOptions) {
    options.sql_parser.parse_float_as_decimal = true;
    options.execution.time_zone.get_or_insert_with(|| "UTC".to_owned());
    // It takes `x IS FALSE` for nullable in one of the two plans, and then refuses to aggregate it.
    options.execution.skip_physical_aggregate_schema_check = true;
    options.sql_parser.enable_subquery_sort_elimination = false;
    options.optimizer.enable_topk_aggregation = false;
    options.optimizer.enable_window_limits = false;
    options.optimizer.enable_leaf_expression_pushdown = false;
}

fn with_joins(plan: LogicalPlan) -> Result<LogicalPlan> {
    refusals::check(&plan)?;
    let names = subqueries::Names::default();
    rewrite_nodes(shared::with_shared_queries(plan, |query| rewrite_nodes(query, &names))?, &names)
}

fn rewrite_nodes(plan: LogicalPlan, names: &subqueries::Names) -> Result<LogicalPlan> {
    let mut has_changed = false;
    map_nodes(plan, |mut node| {
        // A subquery that was taken for one that gives no NULL may give one.
        if has_changed {
            node = node.recompute_schema()?;
        }
        has_changed |= subqueries::has_subquery(&node);
        let node = sets::with_counted_copies(types::with_plain_casts(node)?, names)?;
        subqueries::without_subqueries(node, names)
    })
}

/// A query whose schema has the types that its rows will have.
pub fn with_final_types(query: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
    // `grouping(…)` finds its keys only while they are as they were written.
    types::with_exact_types(ResolveGroupingFunction::new().analyze(query, options)?, options)
}

/// `expr` with its types coerced and its constants, `now()` among them, worked out.
pub fn simplified(state: &SessionState, expr: Expr, schema: DFSchema) -> Result<Expr> {
    let expr = with_exact_parts(expr, &schema, state.config_options())?;
    let context = SimplifyContext::builder()
        .with_schema(schema.into())
        .with_config_options(state.config_options().clone())
        .with_query_execution_start_time(state.execution_props().query_execution_start_time);
    optimizer::simplified(expr, context.build())
}

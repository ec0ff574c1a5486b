//! Refuses a statement whose plan would be too large to walk: it has a copy of a view or a `WITH`
//! query for each use, so a few lines can stand for billions of steps.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result as DataFusionResult, plan_err};
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{ObjectName, Query, Visit, Visitor};
use headwater_base::{Error, Result};

const MAX_READS: usize = 10_000;
const MAX_PLAN_DEPTH: usize = 2000;
const MAX_PLAN_STEPS: usize = 100_000;

/// The planner itself walks each copy of a `WITH` query, so those are counted before it starts.
pub fn check_copies(statement: &Statement) -> Result<()> {
    let mut reads = Reads { open: vec![0], ..Reads::default() };
    let counted = match statement {
        Statement::Statement(inner) => inner.visit(&mut reads),
        Statement::Explain(explain) => return check_copies(&explain.statement),
        _ => ControlFlow::Continue(()),
    };
    counted.continue_value().ok_or_else(|| {
        Error::invalid(format!(
            "with its WITH queries written out, a statement reads at most {MAX_READS} tables: \
             store a part of it in a table"
        ))
    })
}

#[derive(Default)]
struct Reads {
    /// How many tables each query that is being visited has read so far.
    open: Vec<usize>,
    names: HashMap<*const Query, String>,
    /// The same for each query of a `WITH` that is done.
    named: HashMap<String, usize>,
}

impl Reads {
    fn add(&mut self, count: usize) -> ControlFlow<()> {
        let Some(total) = self.open.last_mut() else { return ControlFlow::Continue(()) };
        *total += count;
        if *total > MAX_READS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

impl Visitor for Reads {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        for part in query.with.iter().flat_map(|with| &with.cte_tables) {
            self.names.insert(&raw const *part.query, part.alias.name.value.to_lowercase());
        }
        self.open.push(0);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        let count = self.open.pop().unwrap_or(0);
        let Some(name) = self.names.remove(&(&raw const *query)) else { return self.add(count) };
        let most = self.named.entry(name).or_insert(1);
        *most = count.max(*most);
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, relation: &ObjectName) -> ControlFlow<()> {
        let name = relation.0.last().and_then(|part| part.as_ident());
        let count = name.and_then(|name| self.named.get(&name.value.to_lowercase()));
        self.add(count.copied().unwrap_or(1))
    }
}

pub fn check_plan(plan: &LogicalPlan) -> DataFusionResult<()> {
    count_steps(plan, 0, &mut 0).map(drop)
}

fn count_steps(
    plan: &LogicalPlan,
    depth: usize,
    steps: &mut usize,
) -> DataFusionResult<TreeNodeRecursion> {
    *steps += 1;
    if depth > MAX_PLAN_DEPTH || *steps > MAX_PLAN_STEPS {
        return plan_err!(
            "with its views and WITH queries written out, a plan has at most {MAX_PLAN_STEPS} \
             steps, and {MAX_PLAN_DEPTH} in a row: store a part of it in a table"
        );
    }
    for input in plan.inputs() {
        count_steps(input, depth + 1, steps)?;
    }
    plan.apply_subqueries(|subquery| count_steps(subquery, depth + 1, steps))
}

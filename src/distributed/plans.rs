//! Small helpers for physical plans.

use std::sync::Arc;

use datafusion::error::Result as DataFusionResult;
use datafusion::physical_plan::{ChildrenPropertiesMode, ExecutionPlan, ReplaceChildrenOptions};

pub type Plan = Arc<dyn ExecutionPlan>;

pub fn with_children(node: &Plan, children: Vec<Plan>) -> DataFusionResult<Plan> {
    let options = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute);
    Arc::clone(node).replace_children(children, options)
}

/// Whether any operator of a plan passes the test.
pub fn has(plan: &Plan, test: &impl Fn(&Plan) -> bool) -> bool {
    test(plan) || plan.children().into_iter().any(|child| has(child, test))
}

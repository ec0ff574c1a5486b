//! A function as a rule of the analyzer or of the physical optimizer.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::AnalyzerRule;
use datafusion::physical_optimizer::PhysicalOptimizerRule;

use super::physical::Plan;

pub type LogicalRule = Arc<dyn AnalyzerRule + Send + Sync>;
pub type PhysicalRule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;
type Rewrite<P> = dyn Fn(P, &ConfigOptions) -> Result<P> + Send + Sync;

#[derive(derive_more::Debug)]
#[debug("{name}")]
pub struct Rule<P> {
    name: &'static str,
    rewrite: Box<Rewrite<P>>,
}

impl<P> Rule<P> {
    pub fn new(
        name: &'static str,
        rewrite: impl Fn(P, &ConfigOptions) -> Result<P> + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self { name, rewrite: Box::new(rewrite) })
    }
}

impl AnalyzerRule for Rule<LogicalPlan> {
    fn name(&self) -> &str {
        self.name
    }

    fn analyze(&self, plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
        (self.rewrite)(plan, options)
    }
}

impl PhysicalOptimizerRule for Rule<Plan> {
    fn name(&self) -> &str {
        self.name
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, options: &ConfigOptions) -> Result<Plan> {
        (self.rewrite)(plan, options)
    }
}

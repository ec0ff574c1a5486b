//! The query planner of a session that has workers.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::common::display::{PlanType, StringifiedPlan};
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{Explain, LogicalPlan};
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::explain::ExplainExec;
use datafusion::prelude::SessionContext;
use datafusion_distributed::{
    DistributedConfig, DistributedExec, DistributedExt, RouteTasksEvent, RouteTasksEventResponse,
    SessionStateBuilderExt, WorkerResolver, display_plan_ascii,
};
use headwater_base::Error;
use headwater_core::storage::Location;
use headwater_core::warehouse::Warehouse;
use url::Url;

use super::client::Connections;
use super::codec::Codec;
use super::deal::{count_tasks, divide_leaf, divide_small_leaves};
use super::handshake::Handshake;
use super::in_order::InOrderExec;
use super::placement::{Placement, limit_tasks};
use crate::exec::{KeepRowOrder, WriteExec, bounded};
use crate::plans::{PhysicalRule, Plan, Rule, has_operator, replace_operators, with_children};

/// How much of one stream's rows may wait for their reader.
const BUFFER_BYTES: usize = 16 << 20;

/// What makes a session run its queries on workers.
pub struct Coordinator {
    warehouse: Warehouse,
    workers: Workers,
    connections: Connections,
}

#[derive(Clone)]
struct Workers(Vec<Url>);

#[derive(Debug)]
struct Planner {
    local: Arc<dyn QueryPlanner + Send + Sync>,
    warehouse: Location,
}

impl Coordinator {
    pub(super) fn new(warehouse: &Warehouse, urls: Vec<Url>, handshake: Handshake) -> Self {
        let connections = Connections::new(handshake);
        Self { warehouse: warehouse.clone(), workers: Workers(urls), connections }
    }

    pub fn register(self, context: &SessionContext) {
        let (state, workers) = (context.state(), self.workers.clone());
        let local = Arc::clone(state.query_planner());
        let planner = Planner { local, warehouse: self.warehouse.root.clone() };
        let divide = Rule::new("paimon_divide_small_leaves", |plan, _| divide_small_leaves(plan));
        let mut rules: Vec<PhysicalRule> = vec![divide];
        rules.extend_from_slice(state.physical_optimizers());
        let mut settings = DistributedConfig::default();
        // A stage of one task would stay here, even if that leaves a lone worker idle.
        settings.max_tasks_per_stage = workers.0.len().max(2);
        settings.worker_connection_buffer_budget_bytes = BUFFER_BYTES;

        let state = SessionStateBuilder::new_from_existing(state)
            .with_session_id(context.session_id())
            .with_physical_optimizer_rules(rules)
            .with_distributed_option_extension(settings)
            .with_distributed_worker_resolver(self.workers)
            .with_distributed_channel_resolver(self.connections)
            .with_distributed_user_codec(Codec { warehouse: self.warehouse })
            .with_distributed_desired_task_count_handler(limit_tasks)
            .with_distributed_desired_task_count_handler(count_tasks)
            .with_distributed_scale_up_leaf_node_handler(divide_leaf)
            .with_distributed_route_tasks_handler(move |event: RouteTasksEvent| {
                workers.route(event.task_count).map(Ok)
            })
            // For the handlers that it adds. Ours calls its planner.
            .with_distributed_planner()
            .with_query_planner(Arc::new(planner))
            .build();
        *context.state_ref().write() = state;
    }
}

impl Workers {
    /// A stage that needs every worker gives each the same task every time, so that its cache has
    /// the files. Smaller stages are placed at random.
    fn route(&self, tasks: usize) -> Option<RouteTasksEventResponse> {
        let urls = self.0.iter().cycle().take(tasks).cloned();
        (tasks >= self.0.len()).then(|| RouteTasksEventResponse::new(urls.collect()))
    }
}

impl WorkerResolver for Workers {
    fn get_urls(&self) -> Result<Vec<Url>> {
        Ok(self.0.clone())
    }
}

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(
        &self,
        query: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Plan> {
        let state = session.as_any().downcast_ref::<SessionState>();
        let mut state = state
            .ok_or_else(|| Error::unsupported("workers need DataFusion's own SessionState"))?
            .clone();
        let options = state.config_mut().options_mut();
        // DataFusion takes a single hash partition for all of the rows, which in a task it is not.
        options.execution.target_partitions = options.execution.target_partitions.max(2);
        // Either could raise the task count of a stage that has to stay here.
        let settings = DistributedConfig::from_config_options_mut(options)?;
        (settings.children_isolator_unions, settings.dynamic_task_count) = (false, false);

        let plan = self.local.create_physical_plan(query, &state).await?;
        match query {
            LogicalPlan::Explain(explain) => self.explain(plan, explain, state).await,
            _ => self.distribute(plan, query, state).await,
        }
    }
}

impl Planner {
    async fn distribute(
        &self,
        plan: Plan,
        query: &LogicalPlan,
        mut state: SessionState,
    ) -> Result<Plan> {
        // The query of a write is distributed when it is planned.
        if has_operator(&plan, |node| node.is::<WriteExec>()) {
            return Ok(plan);
        }
        let keeps_order = state.config().get_extension::<KeepRowOrder>().is_some();
        let placement = Placement { warehouse: self.warehouse.clone(), keeps_order };
        let analyzed = plan.downcast_ref::<AnalyzeExec>().map(AnalyzeExec::input);
        let Some(mut placed) = placement.place(analyzed.unwrap_or(&plan), state.config_mut())?
        else {
            return Ok(plan);
        };
        if analyzed.is_some() {
            placed = with_children(&plan, vec![placed])?;
        }
        let staged = bounded(in_stages(placed, query, &state).await?)?;
        match (is_distributed(&staged), keeps_order) {
            (false, _) => Ok(plan),
            (true, false) => Ok(staged),
            (true, true) => gathered_in_order(staged),
        }
    }

    /// DataFusion explains a plan without asking its session's planner, so the stages are put in.
    async fn explain(&self, plan: Plan, explain: &Explain, state: SessionState) -> Result<Plan> {
        let is_physical = |part: &StringifiedPlan| part.plan_type == PlanType::FinalPhysicalPlan;
        let shown = plan.downcast_ref::<ExplainExec>();
        let Some(shown) = shown.filter(|shown| shown.stringified_plans().iter().any(is_physical))
        else {
            return Ok(plan);
        };
        let local = self.local.create_physical_plan(&explain.plan, &state).await?;
        let staged = self.distribute(local, &explain.plan, state).await?;
        if !is_distributed(&staged) {
            return Ok(plan);
        }
        let mut parts = shown.stringified_plans().to_vec();
        for part in parts.iter_mut().filter(|part| is_physical(part)) {
            part.plan = Arc::new(display_plan_ascii(staged.as_ref(), false));
        }
        Ok(Arc::new(ExplainExec::new(plan.schema(), parts, shown.verbose())))
    }
}

fn is_distributed(plan: &Plan) -> bool {
    has_operator(plan, |node| node.is::<DistributedExec>())
}

/// Cuts a plan into stages. The scheduler offers this only as a planner around another.
async fn in_stages(plan: Plan, query: &LogicalPlan, state: &SessionState) -> Result<Plan> {
    #[derive(Debug)]
    struct Planned(Plan);

    #[async_trait]
    impl QueryPlanner for Planned {
        async fn create_physical_plan(&self, _: &LogicalPlan, _: &dyn Session) -> Result<Plan> {
            Ok(Arc::clone(&self.0))
        }
    }

    let builder = SessionStateBuilder::new().with_query_planner(Arc::new(Planned(plan)));
    let planner = builder.with_distributed_planner().query_planner().take();
    let planner = planner.ok_or_else(|| Error::internal("the scheduler has no planner"))?;
    planner.create_physical_plan(query, state).await
}

fn gathered_in_order(plan: Plan) -> Result<Plan> {
    replace_operators(plan, |node| {
        let gathers =
            node.downcast_ref::<CoalescePartitionsExec>().filter(|_| node.fetch().is_none());
        Ok(gathers.map(|gathers| Arc::new(InOrderExec::new(Arc::clone(gathers.input()))) as _))
    })
}

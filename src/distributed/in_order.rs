//! `PaimonInOrderExec`: gathers partitions one after another, for a write whose last row wins.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::common::spawn_buffered;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties, execute_stream_partitioned,
};
use futures::{StreamExt, stream};
use headwater_base::Error;
use itertools::Itertools;

use crate::plans::{Execution, Plan, Visited, Visitor, stream_of};

#[derive(Debug)]
pub struct InOrderExec {
    input: Plan,
    properties: Arc<PlanProperties>,
}

impl InOrderExec {
    pub fn new(input: Plan) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(input.schema()),
            Partitioning::UnknownPartitioning(1),
            input.pipeline_behavior(),
            input.boundedness(),
        );
        Self { input, properties: Arc::new(properties) }
    }
}

impl DisplayAs for InOrderExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for InOrderExec {
    fn name(&self) -> &str {
        "PaimonInOrderExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let input = children.into_iter().exactly_one();
        Ok(Arc::new(Self::new(input.map_err(|_| Error::internal("one input is put in order"))?)))
    }

    fn apply_expressions(&self, _: Visitor) -> Visited {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Execution {
        // All start at once, so that the later ones fill their buffers meanwhile.
        let partitions = execute_stream_partitioned(Arc::clone(&self.input), context)?;
        let started = partitions.into_iter().map(|rows| spawn_buffered(rows, 1)).collect_vec();
        stream_of(self.schema(), stream::iter(started).flatten())
    }
}

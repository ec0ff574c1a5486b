//! Streams as the input of one of DataFusion's operators.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::internal_datafusion_err;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use parking_lot::Mutex;

use super::Batches;

type Plan = Arc<dyn ExecutionPlan>;

/// Looks like a plan, and gives the streams that it was handed instead of running that.
#[derive(derive_more::Debug)]
#[debug("{}", self.name())]
pub struct Feed {
    original: Plan,
    streams: Mutex<HashMap<usize, Batches>>,
}

impl Feed {
    pub fn instead_of(original: &Plan) -> Arc<Self> {
        Arc::new(Self { original: Arc::clone(original), streams: Mutex::default() })
    }

    /// One partition, of which nothing is known.
    pub fn of(schema: SchemaRef, batches: Batches) -> Plan {
        let feed = Self::instead_of(&(Arc::new(EmptyExec::new(schema)) as Plan));
        feed.hand(0, batches);
        feed
    }

    pub fn hand(&self, partition: usize, batches: Batches) {
        self.streams.lock().insert(partition, batches);
    }
}

impl DisplayAs for Feed {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Feed {
    fn name(&self) -> &str {
        "Feed"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.original.properties()
    }

    /// A join looks here for the scans that wait for its filter.
    fn children(&self) -> Vec<&Plan> {
        vec![&self.original]
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batches = self.streams.lock().remove(&partition);
        let batches = batches.ok_or_else(|| internal_datafusion_err!("a feed was read twice"))?;
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

//! A table whose rows are asked for only when a plan runs, so that `EXPLAIN` starts nothing.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result as DataFusionResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use headwater_core::memory::Batches;

use crate::plans::{Plan, has_node, provider_of};

#[derive(Clone, derive_more::Debug)]
#[debug("Deferred({schema:?})")]
pub struct Deferred {
    pub schema: SchemaRef,
    pub rows: Arc<dyn Fn() -> Batches + Send + Sync>,
    /// Whether asking for them changes something, as a procedure does.
    pub has_effect: bool,
}

impl Deferred {
    pub fn has_effect_in(plan: &LogicalPlan) -> bool {
        has_node(
            plan,
            |node| matches!(node, LogicalPlan::TableScan(scan) if provider_of(&scan.source).is_some_and(|own: &Self| own.has_effect)),
        )
    }
}

impl PartitionStream for Deferred {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), (self.rows)()))
    }
}

#[async_trait]
impl TableProvider for Deferred {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> DataFusionResult<Plan> {
        let (schema, rows) = (Arc::clone(&self.schema), vec![Arc::new(self.clone()) as _]);
        Ok(Arc::new(StreamingTableExec::try_new(schema, rows, projection, [], false, None)?))
    }
}

//! A table whose few rows are made anew for each scan.

use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result as DataFusionResult;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::logical_expr::{Expr, TableType};
use futures::FutureExt;
use futures::future::BoxFuture;
use headwater_base::Result;

use crate::plans::Plan;

type Started = Option<DateTime<Utc>>;
type Rows = dyn Fn(Started) -> BoxFuture<'static, Result<Vec<RecordBatch>>> + Send + Sync;

#[derive(derive_more::Debug)]
#[debug("Computed({schema:?})")]
struct Computed {
    schema: SchemaRef,
    kind: TableType,
    rows: Box<Rows>,
}

/// `rows` is given the time at which the query started.
pub fn computed<F: Future<Output = Result<Vec<RecordBatch>>> + Send + 'static>(
    schema: SchemaRef,
    kind: TableType,
    rows: impl Fn(Started) -> F + Send + Sync + 'static,
) -> Arc<dyn TableProvider> {
    Arc::new(Computed { schema, kind, rows: Box::new(move |started| rows(started).boxed()) })
}

#[async_trait]
impl TableProvider for Computed {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        self.kind
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> DataFusionResult<Plan> {
        let rows = (self.rows)(session.execution_props().query_execution_start_time).await?;
        Ok(MemorySourceConfig::try_new_exec(&[rows], self.schema(), projection.cloned())?)
    }
}

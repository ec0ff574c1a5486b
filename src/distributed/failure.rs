//! How a failure on a worker reaches the user: with its kind, with the worker's name, and never
//! as the mere end of a stream.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use datafusion_distributed::BroadcastExec;
use futures::{StreamExt, TryStreamExt};
use headwater_base::{Error, ErrorKind};
use tonic::{Code, Status};
use url::Url;

use crate::exec::bounded;
use crate::plans::{Execution, Plan, Visited, Visitor, delegate, stream_of, with_children};

/// The protocol keeps only the text of a foreign error, so ours travels as JSON. It may be that
/// already, from a task on the same worker.
pub fn encoded(error: impl Into<DataFusionError>) -> DataFusionError {
    let error = received(error.into());
    DataFusionError::Execution(serde_json::to_string(&error).unwrap_or_else(|_| error.to_string()))
}

/// Turns what came from a worker, or from the way there, into an error that names it.
pub fn from_worker(url: &Url) -> impl Fn(DataFusionError) -> DataFusionError + use<> {
    let worker = format!("worker {}", url.origin().ascii_serialization());
    move |error| received(error).context(&worker).into()
}

fn received(error: DataFusionError) -> Error {
    let known = match error.find_root() {
        DataFusionError::Execution(text) => serde_json::from_str(text).ok(),
        DataFusionError::External(cause) => cause.downcast_ref().map(of_status),
        _ => None,
    };
    known.unwrap_or_else(|| error.into())
}

fn of_status(status: &Status) -> Error {
    if matches!(status.code(), Code::Unauthenticated | Code::FailedPrecondition) {
        return Error::invalid(status.message());
    }
    let causes = std::iter::successors(std::error::Error::source(status), |cause| cause.source());
    let cause = causes.last().map_or_else(|| status.message().to_owned(), ToString::to_string);
    Error::new(
        ErrorKind::Storage,
        format!("it does not answer ({cause}): start it again, or leave it out of the workers"),
    )
}

/// Guards a task's plan and bounds its memory, below the head that the protocol replaces when the task starts.
pub fn guarded(plan: Plan) -> Result<Plan> {
    if !plan.is::<RepartitionExec>() && !plan.is::<BroadcastExec>() {
        return Ok(Arc::new(Guard(bounded(plan)?)));
    }
    let guard = |child: &Plan| Ok(Arc::new(Guard(bounded(Arc::clone(child))?)) as Plan);
    with_children(&plan, plan.children().into_iter().map(guard).collect::<Result<_>>()?)
}

/// Encodes an operator's errors, and makes one of a panic, which the protocol would pass off as the
/// end of the rows. It stands in for the operator, since metrics are matched by place in the plan.
#[derive(Debug)]
struct Guard(Plan);

impl DisplayAs for Guard {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt_as(format, f)
    }
}

impl ExecutionPlan for Guard {
    delegate! {
        to self.0;
        fn name(&self) -> &str;
        fn properties(&self) -> &Arc<PlanProperties>;
        fn children(&self) -> Vec<&Plan>;
        fn apply_expressions(&self, visit: Visitor) -> Visited;
        fn metrics(&self) -> Option<MetricsSet>;
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self(with_children(&self.0, children)?)))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Execution {
        let rows = AssertUnwindSafe(self.0.execute(partition, context).map_err(encoded)?);
        let rows = rows.catch_unwind().map(|next| {
            next.unwrap_or_else(|_| Err(Error::internal("a task panicked: see the log").into()))
        });
        stream_of(self.schema(), rows.map_err(encoded))
    }
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::datatypes::DataType;
    use datafusion::logical_expr::{Volatility, create_udf};
    use datafusion::physical_plan::collect;
    use datafusion::prelude::SessionContext;

    use super::*;

    #[tokio::test]
    async fn a_panic_arrives_as_an_error_of_its_worker() {
        let context = SessionContext::new();
        let panics = Arc::new(|_: &[_]| panic!("on purpose"));
        let boom = create_udf("boom", vec![], DataType::Int32, Volatility::Volatile, panics);
        context.register_udf(boom);
        let plan =
            context.sql("SELECT boom()").await.unwrap().create_physical_plan().await.unwrap();

        let sent = collect(guarded(plan).unwrap(), context.task_ctx()).await.unwrap_err();
        let error = Error::from(from_worker(&"http://w:1".parse().unwrap())(sent));
        assert_eq!(error.kind(), ErrorKind::Internal);
        assert_eq!(
            error.to_string(),
            "worker http://w:1: internal error: a task panicked: see the log"
        );
    }
}

//! [`Worker`]: serves the tasks that coordinators send.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use datafusion::common::Result as DataFusionResult;
use datafusion::execution::SessionState;
use datafusion::execution::object_store::{
    DefaultObjectStoreRegistry, ObjectStoreRegistry, ObjectStoreUrl,
};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion_distributed::{
    DistributedExt, WorkerPlanRewriteEvent, WorkerPlanRewriteEventResponse, WorkerQueryContext,
};
use futures::FutureExt;
use futures::future::{self, BoxFuture};
use headwater_base::{Error, Result};
use headwater_core::warehouse::Warehouse;
use tonic::Request;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

use super::Cluster;
use super::client::{Connections, PING_INTERVAL, PING_TIMEOUT};
use super::codec::Codec;
use super::failure::guarded;
use super::handshake::{Handshake, receive_settings};
use crate::sql::corrections::{aggregate_functions, scalar_functions};

/// Runs parts of other processes' queries. It reads its own warehouse, and writes nothing there.
///
/// ```
/// use headwater::Headwater;
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let warehouse = folder.path().to_str().unwrap();
/// # let token = "a-secret";
/// let serving = Headwater::builder(warehouse).worker_token(token).open().await?;
/// let worker = serving.worker("127.0.0.1:0".parse()?).await?;
/// let url = format!("http://{}", worker.address());
/// tokio::spawn(worker.serve());
///
/// // In another process, as a rule.
/// let db = Headwater::builder(warehouse).workers([url]).worker_token(token).open().await?;
/// db.sql("CREATE TABLE t (id BIGINT PRIMARY KEY) WITH ('bucket' = '4')").await?;
/// db.sql("INSERT INTO t SELECT * FROM range(100)").await?;
/// assert_eq!(db.sql("SELECT * FROM t WHERE id % 2 = 0").await?.count().await?, 50);
/// # Ok(()) }
/// ```
#[derive(derive_more::Debug)]
#[must_use = "a worker answers nothing until it serves"]
#[debug("Worker({address})")]
pub struct Worker {
    address: SocketAddr,
    serving: BoxFuture<'static, Result<()>>,
}

impl Worker {
    pub(crate) fn bind(
        warehouse: &Warehouse,
        cluster: &Cluster,
        address: SocketAddr,
    ) -> Result<Self> {
        let handshake = Handshake::new(cluster.token.as_deref())?;
        if !handshake.has_token() {
            return Err(Error::invalid(format!(
                "a worker needs a token, or whoever reaches {address} could read the warehouse: \
                 set HEADWATER_WORKER_TOKEN for the shell, or worker_token on the builder"
            )));
        }
        let failed = move |cause: &dyn fmt::Display| {
            Error::storage(format_args!("listen on {address}"), cause)
        };
        let incoming =
            TcpIncoming::bind(address).map_err(|cause| failed(&cause))?.with_nodelay(Some(true));
        let address = incoming.local_addr().map_err(|cause| failed(&cause))?;

        let runtime = without_files(&warehouse.resources.compute.runtime())?;
        let (warehouse, connections) = (warehouse.clone(), Connections::new(handshake.clone()));
        let sessions = move |task| future::ready(session(task, &warehouse, &connections));
        let tasks = datafusion_distributed::Worker::from_session_builder(sessions)
            .with_runtime_env(runtime);
        let admit =
            move |request: Request<()>| handshake.check(request.metadata()).map(|()| request);
        let service = InterceptedService::new(tasks.into_worker_server(), admit);
        let serving = Server::builder()
            .http2_keepalive_interval(Some(PING_INTERVAL))
            .http2_keepalive_timeout(Some(PING_TIMEOUT))
            .serve_with_incoming(service, incoming)
            .map(move |outcome| outcome.map_err(|cause| failed(&cause)));
        Ok(Self { address, serving: serving.boxed() })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Accepts connections until the future is dropped.
    pub async fn serve(self) -> Result<()> {
        self.serving.await
    }
}

/// The same memory pool and spill folder, but no store that DataFusion's own scans and sinks could
/// reach. Our scans have their own.
fn without_files(runtime: &RuntimeEnv) -> Result<Arc<RuntimeEnv>> {
    let stores = DefaultObjectStoreRegistry::new();
    stores.deregister_store(ObjectStoreUrl::local_filesystem().as_ref())?;
    Ok(RuntimeEnvBuilder::from_runtime_env(runtime)
        .with_object_store_registry(Arc::new(stores))
        .build_arc()?)
}

fn session(
    WorkerQueryContext { mut builder, headers }: WorkerQueryContext,
    warehouse: &Warehouse,
    connections: &Connections,
) -> DataFusionResult<SessionState> {
    let options = builder.config().get_or_insert_default().options_mut();
    receive_settings(&headers, options)?;
    // With several batches in a file, the exchange at the head of a task can hang once it spills.
    options.set("datafusion.execution.max_spill_file_size_bytes", "1")?;
    builder.scalar_functions().get_or_insert_default().extend(scalar_functions());
    builder.aggregate_functions().get_or_insert_default().extend(aggregate_functions());
    let guard = |event: WorkerPlanRewriteEvent| {
        guarded(event.plan).map(WorkerPlanRewriteEventResponse::new)
    };
    Ok(builder
        .with_distributed_user_codec(Codec { warehouse: warehouse.clone() })
        .with_distributed_channel_resolver(connections.clone())
        .with_distributed_worker_plan_rewrite_handler(guard)
        .build())
}

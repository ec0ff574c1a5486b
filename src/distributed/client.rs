//! The connections to workers, from a coordinator or from the worker of a later stage.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{
    ChannelResolver, CoordinatorToWorkerMsg, ExecuteTaskRequest, GetWorkerInfoRequest,
    GetWorkerInfoResponse, ProducerHead, SetPlanRequest, WorkerChannel, WorkerToCoordinatorMsg,
};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use headwater_base::Error;
use parking_lot::Mutex;
use tonic::Status;
use tonic::codegen::http::HeaderMap;
use tonic::transport::{Channel, Endpoint};
use url::Url;

use super::failure::from_worker;
use super::handshake::{Handshake, send_settings};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A peer that freezes, or whose network fails, closes nothing. Only a ping finds that out.
pub const PING_INTERVAL: Duration = Duration::from_secs(10);
pub const PING_TIMEOUT: Duration = Duration::from_secs(20);
/// So large that streams whose readers have paused never hold up the others of their connection.
const CONNECTION_WINDOW_BYTES: u32 = 1 << 30;

/// One connection to each worker, made when it is needed and again after it breaks.
#[derive(Clone)]
pub struct Connections {
    handshake: Handshake,
    channels: Arc<Mutex<HashMap<Url, Channel>>>,
}

/// Signs requests, and names the worker in its errors.
struct Client {
    url: Url,
    connections: Connections,
    inner: Box<dyn WorkerChannel>,
}

impl Connections {
    pub fn new(handshake: Handshake) -> Self {
        Self { handshake, channels: Arc::default() }
    }

    /// A channel that has failed is never kept: tonic gives the error of a cancelled request to the
    /// next one, which may come long after the worker is back.
    async fn channel(&self, url: &Url) -> Result<Channel> {
        if let Some(channel) = self.channels.lock().get(url) {
            return Ok(channel.clone());
        }
        let endpoint = Endpoint::from_shared(url.to_string())
            .map_err(|cause| Error::invalid(format!("worker {url}: {cause}")))?
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES);
        let channel = endpoint.connect().await.map_err(|cause| {
            from_worker(url)(DataFusionError::External(Box::new(Status::from_error(cause.into()))))
        })?;
        Ok(self.channels.lock().entry(url.clone()).or_insert(channel).clone())
    }
}

#[async_trait]
impl ChannelResolver for Connections {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        let inner = create_worker_client(BoxCloneSyncChannel::new(self.channel(url).await?));
        Ok(Box::new(Client { url: url.clone(), connections: self.clone(), inner }))
    }
}

impl Client {
    /// Names the worker in an error, and has the next client connect anew.
    fn failure(&self) -> impl Fn(DataFusionError) -> DataFusionError + use<> {
        let (url, channels) = (self.url.clone(), Arc::clone(&self.connections.channels));
        move |error| {
            channels.lock().remove(&url);
            from_worker(&url)(error)
        }
    }
}

#[async_trait]
impl WorkerChannel for Client {
    async fn coordinator_channel(
        &mut self,
        headers: HeaderMap,
        request: SetPlanRequest,
        messages: BoxStream<'static, CoordinatorToWorkerMsg>,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<WorkerToCoordinatorMsg>>> {
        let mut headers = self.connections.handshake.sign(headers);
        send_settings(context.session_config().options(), &mut headers)?;
        let replies = self.inner.coordinator_channel(headers, request, messages, metrics, context);
        Ok(replies.await.map_err(self.failure())?.map_err(self.failure()).boxed())
    }

    async fn execute_task(
        &mut self,
        headers: HeaderMap,
        request: ExecuteTaskRequest,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Result<Vec<BoxStream<'static, Result<RecordBatch>>>> {
        let (headers, mut streams) = (self.connections.handshake.sign(headers), Vec::new());
        for request in by_partition(request) {
            let started =
                self.inner.execute_task(headers.clone(), request, metrics.clone(), context);
            streams.extend(started.await.map_err(self.failure())?);
        }
        Ok(streams.into_iter().map(|rows| rows.map_err(self.failure()).boxed()).collect())
    }

    async fn get_worker_info(
        &mut self,
        request: GetWorkerInfoRequest,
    ) -> Result<GetWorkerInfoResponse> {
        self.inner.get_worker_info(request).await.map_err(self.failure())
    }
}

/// The partitions of one request share a buffer. A reader that wants them in some order, as a
/// merge does, would wait for ever once the others had filled it. So those get a request each.
fn by_partition(request: ExecuteTaskRequest) -> Vec<ExecuteTaskRequest> {
    if !matches!(request.producer_head, ProducerHead::None) {
        return vec![request];
    }
    let single = |partition| ExecuteTaskRequest {
        task_key: request.task_key,
        target_partition_start: partition,
        target_partition_end: partition + 1,
        producer_head: ProducerHead::None,
    };
    (request.target_partition_start..request.target_partition_end).map(single).collect()
}

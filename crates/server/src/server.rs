//! [`Server`]: listens, maintains the warehouse, and drains.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use headwater::{Error, Headwater, Result, Sweeper};
use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::connection;
use crate::limits::{self, Limits};
use crate::metrics::Metrics;
use crate::shared::Shared;
use crate::tls::Tls;
use crate::users::Users;

/// After the drain, for sessions to say why they end.
const LAST_WORDS: Duration = Duration::from_secs(5);

pub struct Options {
    pub address: SocketAddr,
    pub metrics_address: Option<SocketAddr>,
    pub users: Users,
    pub tls: Option<Tls>,
    pub limits: Limits,
    /// From the end of one sweep of the tables to the next.
    pub maintenance_interval: Duration,
}

pub struct Server {
    shared: Arc<Shared>,
    sweeper: Arc<Sweeper>,
    maintenance_interval: Duration,
    listener: std::net::TcpListener,
    metrics_listener: Option<std::net::TcpListener>,
}

impl Server {
    /// Starts to listen. Statements and maintenance will run on the caller's runtime, whose threads
    /// need [`STACK_BYTES`](crate::STACK_BYTES).
    pub fn bind(db: Headwater, options: Options) -> Result<Self> {
        let Options { address, metrics_address, users, tls, limits, maintenance_interval } =
            options;
        if tls.is_none() && !address.ip().to_canonical().is_loopback() {
            return Err(Error::invalid(format!(
                "other machines reach {address}, so it needs TLS: give --tls-cert and --tls-key"
            )));
        }
        // Each connection is an open file, and many systems start a process with room for 1,024.
        if let Err(cause) = rlimit::increase_nofile_limit(u64::MAX) {
            tracing::warn!("cannot raise the limit on open files: {cause}");
        }
        let sweeper = Arc::new(db.sweeper());
        let metrics = Arc::new(Metrics::new(db.clone(), Arc::clone(&sweeper)));
        let (engine, (draining, halted, sessions, turns)) = (Handle::current(), Default::default());
        let shared =
            Shared { db, engine, users, tls, limits, metrics, draining, halted, sessions, turns };
        Ok(Self {
            shared: shared.into(),
            sweeper,
            maintenance_interval,
            listener: listen(address)?,
            metrics_listener: metrics_address.map(listen).transpose()?,
        })
    }

    pub fn address(&self) -> Result<SocketAddr> {
        self.listener.local_addr().map_err(Error::internal)
    }

    pub fn metrics_address(&self) -> Result<Option<SocketAddr>> {
        let address = self.metrics_listener.as_ref().map(std::net::TcpListener::local_addr);
        address.transpose().map_err(Error::internal)
    }

    /// Serves until `stop` ends, and then for as long as the sessions may take to finish.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<()> {
        let Self { shared, sweeper, maintenance_interval, listener, metrics_listener } = self;
        let runtime = Builder::new_multi_thread()
            .thread_name("connections")
            .thread_stack_size(limits::STACK_BYTES)
            // A statement keeps a thread while it runs.
            .max_blocking_threads(shared.limits.connections + limits::LOGINS)
            // Idle threads are used by turns, so a trickle of work would keep all of them alive.
            .thread_keep_alive(Duration::from_millis(250))
            .enable_all()
            .build()
            .map_err(|cause| Error::storage("start threads", cause))?;
        if let Some(listener) = metrics_listener {
            let pages = Arc::clone(&shared.metrics).pages();
            runtime.spawn(async { axum::serve(TcpListener::from_std(listener)?, pages).await });
        }
        let accepting = runtime.spawn(accept(Arc::clone(&shared), listener));
        let maintaining =
            tokio::spawn(maintain(Arc::clone(&shared), sweeper, maintenance_interval));
        stop.await;
        tracing::info!("draining");
        maintaining.abort();
        shared.metrics.is_healthy.store(false, Ordering::Relaxed);
        shared.draining.cancel();
        let drained = accepting.await;
        runtime.shutdown_background();
        drained?
    }
}

fn listen(address: SocketAddr) -> Result<std::net::TcpListener> {
    /// A pool opens all its connections at once.
    const BACKLOG: i32 = 4096;
    let listen = || {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.set_reuse_address(cfg!(unix))?;
        socket.set_nonblocking(true)?;
        socket.bind(&address.into())?;
        socket.listen(BACKLOG).map(|()| socket.into())
    };
    listen().map_err(|cause| Error::storage(format_args!("listen on {address}"), cause))
}

async fn accept(shared: Arc<Shared>, listener: std::net::TcpListener) -> Result<()> {
    let listener = TcpListener::from_std(listener).map_err(Error::internal)?;
    let (mut connections, mut logins) = (JoinSet::new(), VecDeque::<oneshot::Sender<()>>::new());
    while let Some(accepted) = shared.draining.run_until_cancelled(listener.accept()).await {
        while connections.try_join_next().is_some() {}
        let Ok((socket, peer)) = accepted.inspect_err(|e| tracing::warn!("cannot accept: {e}"))
        else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        logins.retain(|login| !login.is_closed());
        if logins.len() >= limits::LOGINS {
            logins.pop_front();
        }
        let (login, crowded_out) = oneshot::channel();
        logins.push_back(login);
        connections.spawn(connection::serve(Arc::clone(&shared), socket, peer, crowded_out));
    }
    drop((listener, logins));
    let mut all_have_ended = async || while connections.join_next().await.is_some() {};
    tokio::select! {
        () = all_have_ended() => {}
        () = limits::expiry(shared.limits.drain_time) => {}
    }
    shared.halted.cancel();
    let _ = timeout(LAST_WORDS, all_have_ended()).await;
    Ok(())
}

async fn maintain(shared: Arc<Shared>, sweeper: Arc<Sweeper>, interval: Duration) {
    loop {
        // In a task, so that not even a panic ends the maintenance.
        let (mut sweep, sweeper) = (JoinSet::new(), Arc::clone(&sweeper));
        sweep.spawn(async move { sweeper.sweep().await });
        let swept = sweep.join_next().await.map_or(Ok(()), |swept| swept?);
        let was_healthy = shared.metrics.is_healthy.swap(swept.is_ok(), Ordering::Relaxed);
        if let Some(error) = swept.err().filter(|_| was_healthy) {
            tracing::warn!("the tables cannot be maintained: {error}");
        }
        sleep(interval).await;
    }
}

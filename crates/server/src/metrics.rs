//! Figures for Prometheus, and a health check. They name no table and no user.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use headwater::{Error, ErrorKind, Headwater, Sweeper};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, text};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub struct Metrics {
    registry: Registry,
    pub connections: Gauge,
    pub refused_logins: Counter,
    statements: Counter,
    latency: Histogram,
    errors: Family<[(&'static str, String); 1], Counter>,
    conflicts: Counter,
    /// Not while it drains, or while the warehouse cannot be listed.
    pub is_healthy: AtomicBool,
}

impl Metrics {
    pub fn new(db: Headwater, sweeper: Arc<Sweeper>) -> Self {
        let (connections, refused_logins, statements, errors, conflicts): (
            Gauge,
            Counter,
            Counter,
            Family<_, _>,
            Counter,
        ) = Default::default();
        let latency = Histogram::new(exponential_buckets(0.0001, 2.0, 22));
        let mut registry = Registry::with_prefix("headwater");
        registry.register("connections", "Sessions that are open", connections.clone());
        registry.register("refused_logins", "Logins that failed", refused_logins.clone());
        registry.register("statements", "Statements that have run", statements.clone());
        registry.register("statement_seconds", "The time that they took", latency.clone());
        registry.register("errors", "Errors that clients got", errors.clone());
        registry.register("conflicts", "Those of them that were conflicts", conflicts.clone());
        registry.register_collector(Box::new(Warehouse { db, sweeper }));
        let is_healthy = true.into();
        Self {
            registry,
            connections,
            refused_logins,
            statements,
            latency,
            errors,
            conflicts,
            is_healthy,
        }
    }

    pub fn count_statement(&self, took: Duration) {
        self.statements.inc();
        self.latency.observe(took.as_secs_f64());
    }

    pub fn count_error(&self, error: &Error) {
        self.errors.get_or_create(&[("sqlstate", error.sqlstate().to_owned())]).inc();
        self.conflicts.inc_by((error.kind() == ErrorKind::Conflict).into());
    }

    /// `/metrics` and `/health`.
    pub fn pages(self: Arc<Self>) -> Router {
        let own = Arc::clone(&self);
        let figures = async move || {
            let mut page = String::new();
            let encoded = tokio::task::block_in_place(|| text::encode(&mut page, &own.registry));
            let page = encoded.map(|()| ([(header::CONTENT_TYPE, CONTENT_TYPE)], page));
            page.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
        };
        let health = async move || match self.is_healthy.load(Ordering::Relaxed) {
            true => (StatusCode::OK, "ok\n"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "unavailable\n"),
        };
        Router::new().route("/metrics", get(figures)).route("/health", get(health))
    }
}

/// The figures that the engine keeps.
#[derive(Debug)]
struct Warehouse {
    db: Headwater,
    sweeper: Arc<Sweeper>,
}

impl Collector for Warehouse {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let (engine, lag) = (self.db.metrics(), self.sweeper.lag());
        let reserved = self.db.context().runtime_env().memory_pool.reserved();
        let counters = [
            ("commits", "Snapshots committed", engine.commits),
            ("commit_retries", "Tries after another writer came first", engine.commit_retries),
            ("write_stalls", "Writes that waited for maintenance", engine.write_stalls),
            ("maintenance_failures", "Failures of maintenance", engine.upkeep_failures),
        ];
        let oldest = engine.oldest_unflushed.unwrap_or_default();
        let gauges = [
            ("unflushed_rows", "Rows that are in no snapshot yet", engine.unflushed_rows as f64),
            ("oldest_unflushed_seconds", "The age of the oldest", oldest.as_secs_f64()),
            (
                "level_0_files",
                "Files of key tables that await compaction",
                engine.level_0_files as f64,
            ),
            (
                "maintenance_lag_seconds",
                "Each table was seen to this lately",
                lag.age.as_secs_f64(),
            ),
            (
                "tables_behind",
                "Tables that await maintenance after a write",
                engine.tables_behind as f64,
            ),
            ("tables", "The tables that maintenance has found", lag.tables as f64),
            ("failing_tables", "Those whose last maintenance failed", lag.failing_tables as f64),
            ("reserved_memory_bytes", "What counts against the memory limit", reserved as f64),
        ];
        let mut add = |name, help, metric: &dyn EncodeMetric| {
            metric.encode(encoder.encode_descriptor(name, help, None, metric.metric_type())?)
        };
        counters
            .into_iter()
            .try_for_each(|(name, help, n)| add(name, help, &ConstCounter::new(n)))?;
        gauges.into_iter().try_for_each(|(name, help, n)| add(name, help, &ConstGauge::new(n)))
    }
}

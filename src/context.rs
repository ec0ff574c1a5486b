//! [`Headwater`], the entry point.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use headwater_base::disk::cannot;
use headwater_base::{Error, Result};
use headwater_core::maintenance::{AppendCompactCoordinator, CommitMessage};
use headwater_core::memory::{default_memory_limit, partitions_within};
use headwater_core::operation::{self, Writer};
use headwater_core::realtime::{
    DEFAULT_FOLDER, DurableStoreFactory, RealtimeFolder, RealtimeStoreFactory,
};
use headwater_core::storage::{Cache, Clock, Connector, Storage, SystemClock};
use headwater_core::table::{Catalog, DEFAULT_DATABASE, Environment, Memory, Metrics, Recorder};
use object_store::ObjectStore;
use object_store::aws::AmazonS3Builder;

#[cfg(feature = "distributed")]
use crate::distributed::{Cluster, Worker};
use crate::feed::ChangeFeed;
use crate::provider::{
    AssignRule, CATALOG_NAME, PaimonFactory, Warehouse, register_change_functions, register_files,
};
use crate::sql::{
    DmlRule, OutputFilesRule, Session, ValuesPlanner, corrections, register_procedure_help,
};

/// A Paimon warehouse, opened in a DataFusion session. Clones share the session.
#[derive(Clone)]
pub struct Headwater {
    session: Session,
    logs: Arc<RealtimeFolder>,
    #[cfg(feature = "distributed")]
    cluster: Cluster,
}

impl Headwater {
    /// Opens the warehouse at a local path or an `s3://`, `gs://` or `az://` URL, in a session of
    /// its own. Nothing is created until the first write.
    pub async fn open(warehouse: impl Into<String>) -> Result<Self> {
        Self::builder(warehouse).open().await
    }

    /// Starts to open a warehouse with other settings than [`Self::open`]'s.
    pub fn builder(warehouse: impl Into<String>) -> HeadwaterBuilder {
        HeadwaterBuilder {
            warehouse: warehouse.into(),
            context: None,
            object_store: None,
            connector: Connector::from_env(),
            clock: Arc::new(SystemClock),
            memory_limit: None,
            cache_bytes: None,
            read_only: false,
            realtime_dir: None,
            realtime_store: Arc::new(DurableStoreFactory::default()),
            #[cfg(feature = "distributed")]
            cluster: Cluster::default(),
        }
    }

    /// Runs one statement.
    ///
    /// A query runs when its frame is collected or streamed. Anything that changes a table is
    /// done, and durable, when this returns; its frame has the outcome. The exception is a write
    /// with `$1` parameters, which runs when its frame is given their values and collected.
    pub async fn sql(&self, sql: &str) -> Result<DataFrame> {
        self.session.run(sql).await
    }

    /// Flushes the realtime tables that this connection has written, so that other hosts and
    /// engines see their rows. Call it before the program ends. The connection stays usable.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> headwater::Result<()> {
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let db = headwater::Headwater::open(folder.path().to_str().unwrap()).await?;
    /// db.sql("CREATE TABLE t (n INT) WITH ('realtime.enabled' = 'true')").await?;
    /// db.sql("INSERT INTO t VALUES (1)").await?;
    /// db.close().await?;
    /// assert_eq!(db.metrics().commits, 1);
    /// # Ok(()) }
    /// ```
    pub async fn close(&self) -> Result<()> {
        operation::flush_written(self.session.warehouse.catalog().environment(), &self.logs).await
    }

    /// The DataFusion context. It runs queries and DML on the warehouse's tables by itself; DDL
    /// and `CALL` go through [`Self::sql`].
    pub fn context(&self) -> &SessionContext {
        &self.session.context
    }

    /// The changes and checkpoints of `table`, which is `t`, `db.t` or `t$branch_b`.
    pub async fn changes(&self, table: &str) -> Result<ChangeFeed> {
        Ok(ChangeFeed::new(self.session.clone(), self.session.table(table).await?))
    }

    /// Starts to open a [`Writer`] for `table` (`t` or `db.t`). [`WriterBuilder`] has an example.
    pub fn writer(&self, table: impl Into<String>) -> WriterBuilder {
        WriterBuilder { db: self.clone(), table: table.into(), source: None }
    }

    /// Starts to listen at `address` as a [`Worker`] for this warehouse. Port 0 takes a free one.
    ///
    /// It needs a [token](HeadwaterBuilder::worker_token).
    #[cfg(feature = "distributed")]
    pub async fn worker(&self, address: std::net::SocketAddr) -> Result<Worker> {
        Worker::bind(self.session.warehouse.catalog(), &self.cluster, address)
    }

    /// What this connection's writers have done so far.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> headwater::Result<()> {
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let db = headwater::Headwater::open(folder.path().to_str().unwrap()).await?;
    /// db.sql("CREATE TABLE t (n INT)").await?;
    /// db.sql("INSERT INTO t VALUES (1)").await?;
    /// let metrics = db.metrics();
    /// assert_eq!((metrics.commits, metrics.upkeep_failures), (1, 0));
    /// # Ok(()) }
    /// ```
    pub fn metrics(&self) -> Metrics {
        let environment = self.session.warehouse.catalog().environment();
        let age = |oldest| environment.storage.now_millis().saturating_sub(oldest).max(0) as u64;
        let oldest_unflushed = self.logs.oldest_millis().map(age).map(Duration::from_millis);
        let mut metrics = environment.metrics.read();
        metrics.oldest_unflushed = oldest_unflushed;
        metrics
    }

    /// A coordinator for the latest snapshot of `table` (`t` or `db.t`), which must be an append
    /// table without buckets.
    pub async fn append_compact_coordinator(
        &self,
        table: &str,
    ) -> Result<AppendCompactCoordinator> {
        AppendCompactCoordinator::new(self.session.table(table).await?)
    }

    /// Commits the messages of one coordinator as one snapshot, and returns its id. With no
    /// messages there is no snapshot.
    ///
    /// If another writer has replaced one of the files or deleted rows from it, nothing is
    /// committed and the error is a [conflict](crate::ErrorKind::Conflict).
    pub async fn commit(&self, messages: Vec<CommitMessage>) -> Result<Option<i64>> {
        operation::commit_messages(messages).await
    }
}

impl fmt::Debug for Headwater {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Headwater").field(self.session.warehouse.catalog().root()).finish()
    }
}

/// The settings with which a [`Writer`] is opened.
///
/// ```
/// use std::sync::Arc;
///
/// use headwater::datafusion::arrow::array::{Int64Array, RecordBatch};
/// use headwater::{Headwater, WriteBatch};
///
/// # #[tokio::main] async fn main() -> headwater::Result<()> {
/// # let folder = tempfile::tempdir().unwrap();
/// # let db = Headwater::open(folder.path().to_str().unwrap()).await?;
/// db.sql("CREATE TABLE t (id BIGINT PRIMARY KEY)").await?;
/// let rows = RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![1, 2])) as _)])?;
///
/// let writer = db.writer("t").source("queue").open().await?;
/// writer.write(WriteBatch::new(rows).offset(41)).await?;
/// writer.close().await?;
///
/// // The offset was committed with the rows, so the next run knows where to resume.
/// assert_eq!(db.writer("t").source("queue").open().await?.offset(), Some(41));
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use]
pub struct WriterBuilder {
    db: Headwater,
    table: String,
    source: Option<String>,
}

impl WriterBuilder {
    /// Names the source whose offsets the batches carry. They are stored with the rows.
    pub fn source(self, name: impl Into<String>) -> Self {
        Self { source: Some(name.into()), ..self }
    }

    /// Opens the writer, which then tells where to resume the source.
    pub async fn open(self) -> Result<Writer> {
        Writer::open(self.db.session.table(&self.table).await?, self.source).await
    }

    /// Like [`Self::open`], but a table that does not exist gives `None`.
    pub async fn open_if_exists(self) -> Result<Option<Writer>> {
        let Some(table) = self.db.session.find_table(&self.table).await? else { return Ok(None) };
        Writer::open(table, self.source).await.map(Some)
    }
}

/// The settings with which a warehouse is opened.
///
/// ```
/// use std::sync::Arc;
///
/// use headwater::Headwater;
/// use headwater::datafusion::prelude::SessionContext;
/// use headwater::object_store::memory::InMemory;
///
/// # #[tokio::main] async fn main() -> headwater::Result<()> {
/// let context = SessionContext::new();
/// let db = Headwater::builder("s3://bucket/warehouse")
///     .object_store(Arc::new(InMemory::new()))
///     .context(context.clone())
///     .open()
///     .await?;
/// db.sql("CREATE TABLE t AS SELECT 1 AS n").await?;
/// assert_eq!(context.table("t").await?.count().await?, 1);
/// # Ok(()) }
/// ```
#[must_use]
pub struct HeadwaterBuilder {
    warehouse: String,
    context: Option<SessionContext>,
    object_store: Option<Arc<dyn ObjectStore>>,
    connector: Connector,
    clock: Arc<dyn Clock>,
    memory_limit: Option<usize>,
    cache_bytes: Option<usize>,
    read_only: bool,
    realtime_dir: Option<PathBuf>,
    realtime_store: Arc<dyn RealtimeStoreFactory>,
    #[cfg(feature = "distributed")]
    cluster: Cluster,
}

impl HeadwaterBuilder {
    /// Registers the warehouse with an application's own context, whose functions, memory pool
    /// and settings it then shares.
    ///
    /// The warehouse becomes the default catalog, `paimon`. Tables that the context already has
    /// keep their names.
    pub fn context(self, context: SessionContext) -> Self {
        Self { context: Some(context), ..self }
    }

    /// Uses this client for the bucket in the warehouse's URL, instead of one that is configured
    /// by environment variables.
    pub fn object_store(self, store: Arc<dyn ObjectStore>) -> Self {
        Self { object_store: Some(store), ..self }
    }

    /// Changes the settings that the environment variables give for every S3 bucket: the
    /// warehouse's, and those of external tables and paths.
    pub fn configure_s3(self, change: impl FnOnce(AmazonS3Builder) -> AmazonS3Builder) -> Self {
        Self { connector: Connector { s3: change(self.connector.s3) }, ..self }
    }

    /// Uses this clock instead of the machine's.
    ///
    /// ```
    /// use std::sync::Arc;
    ///
    /// use headwater::{Clock, Headwater};
    ///
    /// #[derive(Debug)]
    /// struct StoppedAt(i64);
    ///
    /// impl Clock for StoppedAt {
    ///     fn now_millis(&self) -> i64 {
    ///         self.0
    ///     }
    /// }
    ///
    /// # #[tokio::main] async fn main() -> headwater::Result<()> {
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let warehouse = folder.path().to_str().unwrap();
    /// let clock = Arc::new(StoppedAt(1_000_000_000_000));
    /// let db = Headwater::builder(warehouse).clock(clock).open().await?;
    /// db.sql("CREATE TABLE t AS SELECT 1 AS n").await?;
    /// let in_2001 = db.sql("SELECT * FROM t$snapshots WHERE commit_time < '2002-01-01'").await?;
    /// assert_eq!(in_2001.count().await?, 1);
    /// # Ok(()) }
    /// ```
    pub fn clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock, ..self }
    }

    /// Gives the session a memory pool of this size. Joins, sorts, merges and writes spill beyond it.
    ///
    /// The default is [`default_memory_limit`], but an application's own [context](Self::context)
    /// keeps its pool. Under a small limit, fewer cores work at once.
    pub fn memory_limit(self, bytes: usize) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// Bounds the cache of manifests, footers, vectors, keys and pages. The default is 256 MiB,
    /// or a quarter of the memory pool's limit if that is less.
    pub fn cache_size(self, bytes: usize) -> Self {
        Self { cache_bytes: Some(bytes), ..self }
    }

    /// Refuses every statement that would change a table.
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    /// Keeps the stores of realtime tables in this local folder. The default is `.realtime` in a
    /// local warehouse; one on an object store has no default.
    pub fn realtime_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { realtime_dir: Some(folder.into()), ..self }
    }

    /// Opens the stores of realtime tables with this factory, instead of the durable one. Every
    /// connection that shares a realtime folder must use the same kind.
    pub fn realtime_store(self, factory: Arc<dyn RealtimeStoreFactory>) -> Self {
        Self { realtime_store: factory, ..self }
    }

    /// Runs queries on the [`Worker`]s at these URLs, such as `http://10.0.0.5:7700`. They must
    /// serve this warehouse. Writing and committing stay in this process.
    #[cfg(feature = "distributed")]
    pub fn workers(mut self, urls: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.cluster.urls = urls.into_iter().map(Into::into).collect();
        self
    }

    /// The secret that this connection presents to workers and, as a [`Worker`], asks for.
    #[cfg(feature = "distributed")]
    pub fn worker_token(mut self, token: impl Into<String>) -> Self {
        self.cluster.token = Some(token.into());
        self
    }

    /// Opens the warehouse.
    pub async fn open(self) -> Result<Headwater> {
        let adopts = self.context.is_some();
        let context = self.context.unwrap_or_else(own_context);
        if context.catalog_names().iter().any(|name| name == CATALOG_NAME) {
            return Err(Error::invalid(format!(
                "the context already has a catalog '{CATALOG_NAME}': reach a second warehouse \
                 with CREATE EXTERNAL TABLE … STORED AS PAIMON"
            )));
        }
        if let Some(bytes) = self.memory_limit.or(default_memory_limit().filter(|_| !adopts)) {
            limit_memory(&context, bytes)?;
        }
        let memory = Arc::new(Memory::of(&context, self.cache_bytes));
        let storage = Storage::new(self.clock, Cache::new(memory.cache_bytes()), self.read_only);
        let storage = Arc::new(storage.with_connector(self.connector));
        if let Some(store) = self.object_store {
            storage.mount(&self.warehouse, store)?;
        }
        let root = storage.locate(&self.warehouse)?;
        let config = context.copied_config();
        let realtime_dir = match self.realtime_dir {
            Some(folder) => Some(std::path::absolute(&folder).map_err(cannot("find", &folder))?),
            None => root.is_local().then(|| root.join(DEFAULT_FOLDER).to_string().into()),
        };
        let logs = Arc::new(RealtimeFolder::new(realtime_dir, self.realtime_store));
        let environment = Environment {
            storage,
            memory,
            parallelism: config.target_partitions(),
            metrics: Recorder::default(),
            realtime: Arc::clone(&logs) as _,
        };
        let warehouse = Warehouse::new(Catalog::new(Arc::new(environment), root));

        #[cfg(feature = "distributed")]
        let coordinator = self.cluster.coordinator(warehouse.catalog())?;

        let defaults = &config.options().catalog;
        if let Some(catalog) = context.catalog(&defaults.default_catalog).filter(|_| adopts) {
            warehouse.adopt(catalog.as_ref(), &defaults.default_schema);
        }
        register(&context, &warehouse);
        corrections::install(
            &context,
            vec![
                Arc::new(OutputFilesRule(warehouse.catalog().clone())),
                Arc::new(AssignRule),
                Arc::new(DmlRule),
            ],
        )?;
        context.register_relation_planner(Arc::new(ValuesPlanner))?;
        register_change_functions(&context, &warehouse)?;
        register_procedure_help(&context);
        #[cfg(feature = "distributed")]
        if let Some(coordinator) = coordinator {
            coordinator.register(&context);
        }
        Ok(Headwater {
            session: Session { context, warehouse },
            logs,
            #[cfg(feature = "distributed")]
            cluster: self.cluster,
        })
    }
}

impl fmt::Debug for HeadwaterBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HeadwaterBuilder")
            .field("read_only", &self.read_only)
            .finish_non_exhaustive()
    }
}

fn own_context() -> SessionContext {
    let config = SessionConfig::new()
        .with_information_schema(true)
        .with_create_default_catalog_and_schema(false);
    SessionContext::new_with_config(config).enable_url_table()
}

fn limit_memory(context: &SessionContext, bytes: usize) -> Result<()> {
    let runtime = RuntimeEnvBuilder::from_runtime_env(&context.runtime_env());
    let mut state = SessionStateBuilder::new_from_existing(context.state())
        .with_session_id(context.session_id())
        .with_runtime_env(runtime.with_memory_limit(bytes, 1.0).build_arc()?)
        .build();
    let partitions = &mut state.config_mut().options_mut().execution.target_partitions;
    // Any other number was somebody's choice.
    if *partitions == SessionConfig::new().target_partitions() {
        *partitions = partitions_within(bytes).min(*partitions);
    }
    *context.state_ref().write() = state;
    Ok(())
}

fn register(context: &SessionContext, warehouse: &Warehouse) {
    context.register_catalog(CATALOG_NAME, Arc::new(warehouse.clone()));
    register_files(context, warehouse);
    let state = context.state_ref();
    let mut state = state.write();
    state
        .table_factories_mut()
        .insert("PAIMON".to_owned(), Arc::new(PaimonFactory(warehouse.clone())));
    let defaults = &mut state.config_mut().options_mut().catalog;
    defaults.default_catalog = CATALOG_NAME.to_owned();
    defaults.default_schema = DEFAULT_DATABASE.to_owned();
    // Or a rebuild of the context's state would put an empty catalog in the place of ours.
    defaults.create_default_catalog_and_schema = false;
}

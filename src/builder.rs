//! Opening a warehouse, and sessions on it.

use std::path::PathBuf;
use std::sync::Arc;

use datafusion::catalog::DynamicFileCatalog;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use headwater_base::disk::cannot;
use headwater_base::{Error, Result};
use headwater_core::memory::{default_memory_limit, partitions_within};
use headwater_core::realtime::{DurableStoreFactory, RealtimeStoreFactory};
use headwater_core::storage::{Cache, Clock, Connector, FileIo, Storage, SystemClock};
use headwater_core::table::{Compute, Resources};
use headwater_core::warehouse::Warehouse;
use object_store::ObjectStore;
use object_store::aws::AmazonS3Builder;

use crate::context::{Headwater, Opened};
#[cfg(feature = "distributed")]
use crate::distributed::Cluster;
use crate::provider::{CATALOG_NAME, SessionCatalog};
use crate::sql::{Session, TableExpressions, WeakContext};

/// Installs the warehouse at a path or URL in an application's context, as its default catalog.
///
/// The context then runs whatever DataFusion's parser lets through, and [`Headwater::sql`] the rest.
///
/// ```
/// use headwater::datafusion::prelude::SessionContext;
///
/// # #[tokio::main] async fn main() -> headwater::Result<()> {
/// # let folder = tempfile::tempdir().unwrap();
/// # let warehouse = folder.path().to_str().unwrap();
/// let context = SessionContext::new();
/// headwater::install(&context, warehouse).await?;
/// context.sql("CREATE TABLE t (id INT PRIMARY KEY, n INT DEFAULT 0)").await?;
/// context.sql("INSERT INTO t (id) VALUES (1), (1)").await?.collect().await?;
/// context.sql("SELECT * FROM compact('t')").await?.show().await?;
/// assert_eq!(context.sql("SELECT * FROM table_at('t', 1)").await?.count().await?, 1);
/// # Ok(()) }
/// ```
pub async fn install(context: &SessionContext, warehouse: impl Into<String>) -> Result<Headwater> {
    Headwater::builder(warehouse).context(context.clone()).open().await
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
            file_io: None,
            connector: Connector::from_env(),
            clock: Arc::new(SystemClock),
            memory_limit: None,
            cache_bytes: None,
            read_only: false,
            user: whoami::username().ok(),
            realtime_dir: None,
            realtime_store: Arc::new(DurableStoreFactory::default()),
            #[cfg(feature = "distributed")]
            cluster: Cluster::default(),
        }
    }

    /// Another session on the same warehouse, as a server has one for each client.
    ///
    /// It shares the caches, the memory pool, the realtime stores and the metrics. Its current
    /// database, settings, transaction, temporary tables and prepared statements are its own, and start as they were when the
    /// warehouse was opened. It has none of the tables and functions of an application's context.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> headwater::Result<()> {
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let db = headwater::Headwater::open(folder.path().to_str().unwrap()).await?;
    /// let other = db.session()?;
    /// other.sql("CREATE DATABASE sales").await?;
    /// other.sql("USE sales").await?;
    /// other.sql("CREATE TABLE t (n INT)").await?;
    /// assert!(db.sql("SELECT * FROM t").await.is_err());
    /// assert!(db.sql("SELECT * FROM sales.t").await.is_ok());
    /// # Ok(()) }
    /// ```
    pub fn session(&self) -> Result<Self> {
        self.session_on(self.session.warehouse().clone(), self.opened.reads_files)
    }

    pub(crate) fn session_on(&self, warehouse: Warehouse, reads_files: bool) -> Result<Self> {
        let opened = Arc::clone(&self.opened);
        let config = opened.config.clone().with_create_default_catalog_and_schema(false);
        let context =
            SessionContext::new_with_config_rt(config, warehouse.resources.compute.runtime());
        let context = if reads_files { context.enable_url_table() } else { context };
        let catalog = SessionCatalog::new(warehouse, Arc::new(WeakContext::of(&context)));
        start(Session { context, catalog, owns_runtime: false }, opened)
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
#[derive(derive_more::Debug)]
#[must_use]
#[debug("HeadwaterBuilder {{ read_only: {read_only}, .. }}")]
pub struct HeadwaterBuilder {
    warehouse: String,
    context: Option<SessionContext>,
    object_store: Option<Arc<dyn ObjectStore>>,
    file_io: Option<Arc<dyn FileIo>>,
    connector: Connector,
    clock: Arc<dyn Clock>,
    memory_limit: Option<usize>,
    cache_bytes: Option<usize>,
    read_only: bool,
    user: Option<String>,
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

    /// Like [`Self::object_store`], for any file system. The simulation brings the disk's code in so.
    #[doc(hidden)]
    pub fn file_io(self, file_io: Arc<dyn FileIo>) -> Self {
        Self { file_io: Some(file_io), ..self }
    }

    /// Changes the settings that the environment variables give for every S3 bucket: the
    /// warehouse's, and those of external tables and paths.
    pub fn configure_s3(mut self, change: impl FnOnce(AmazonS3Builder) -> AmazonS3Builder) -> Self {
        self.connector.s3 = change(self.connector.s3);
        self
    }

    /// Sets one of [`object_store`]'s settings for S3, Google Cloud Storage or Azure, such as
    /// `aws_region`. It wins over the environment variable of that name.
    pub fn storage_option(self, key: &str, value: impl Into<String>) -> Self {
        Self { connector: self.connector.with_option(key, value.into()), ..self }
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

    /// Whom `DESCRIBE HISTORY` names for this connection's commits. The default is the user that
    /// the environment names.
    pub fn user(self, name: impl Into<String>) -> Self {
        Self { user: Some(name.into()), ..self }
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

    /// Runs queries on the workers at these URLs, such as `http://10.0.0.5:7700`. They must
    /// serve this warehouse. Writing and committing stay in this process.
    #[cfg(feature = "distributed")]
    pub fn workers(mut self, urls: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.cluster.urls = urls.into_iter().map(Into::into).collect();
        self
    }

    /// The secret that this connection presents to workers and, as a `Worker`, asks for.
    #[cfg(feature = "distributed")]
    pub fn worker_token(mut self, token: impl Into<String>) -> Self {
        self.cluster.token = Some(token.into());
        self
    }

    /// Opens the warehouse.
    pub async fn open(self) -> Result<Headwater> {
        self.connector.check()?;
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
        let (runtime, config) = (context.runtime_env(), context.copied_config());
        let cache = Cache::new(self.cache_bytes.unwrap_or_else(|| Compute::cache_bytes(&runtime)));
        let storage = Storage::new(self.connector, self.clock, cache, self.read_only);
        if let Some(io) =
            self.file_io.or_else(|| self.object_store.map(|store| storage.bucket(store)))
        {
            storage.mount(&self.warehouse, io)?;
        }
        let state = context.state_weak_ref();
        // Whoever is changing the session may be waiting for our caller.
        let newer = move || Some(Arc::clone(state.upgrade()?.try_read_recursive()?.runtime_env()));
        let cache = self.cache_bytes.is_none().then(|| Arc::clone(storage.cache()));
        let compute = Compute::new(runtime, newer, config.target_partitions(), cache);
        let root = storage.locate(&self.warehouse)?;
        let resources = Resources {
            storage: storage.into(),
            compute: compute.into(),
            metrics: Arc::default(),
            expressions: Some(Arc::new(TableExpressions)),
            user: self.user.map(Into::into),
            access: None,
        };
        let absolute =
            |folder: PathBuf| std::path::absolute(&folder).map_err(cannot("find", &folder));
        let realtime_dir = self.realtime_dir.map(absolute).transpose()?;
        let warehouse = Warehouse::open(root, resources, realtime_dir, self.realtime_store);
        let catalog = SessionCatalog::new(warehouse, Arc::new(WeakContext::of(&context)));

        let defaults = &config.options().catalog;
        if let Some(theirs) = context.catalog(&defaults.default_catalog).filter(|_| adopts) {
            catalog.adopt(theirs.as_ref(), &defaults.default_schema);
        }
        let opened = Opened {
            reads_files: context.state_ref().read().catalog_list().is::<DynamicFileCatalog>(),
            config,
            #[cfg(feature = "distributed")]
            cluster: self.cluster,
        };
        start(Session { context, catalog, owns_runtime: true }, opened.into())
    }
}

fn start(session: Session, opened: Arc<Opened>) -> Result<Headwater> {
    #[cfg(feature = "distributed")]
    let coordinator = opened.cluster.coordinator(session.warehouse())?;
    session.install()?;
    #[cfg(feature = "distributed")]
    if let Some(coordinator) = coordinator {
        coordinator.register(&session.context);
    }
    Ok(Headwater { session, opened })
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

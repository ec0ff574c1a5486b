//! [`Headwater`], the entry point.

use std::fmt;
use std::sync::Arc;

use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use object_store::ObjectStore;

use crate::error::{Error, Result};
use crate::feed::ChangeFeed;
use crate::maintenance::{AppendCompactCoordinator, CommitMessage};
use crate::operation;
use crate::provider::{CATALOG_NAME, PaimonFactory, Warehouse, register_change_functions};
use crate::sql::{DmlRule, Session};
use crate::storage::{Cache, Clock, Storage, SystemClock};
use crate::table::{Catalog, DEFAULT_DATABASE, Environment};

const DEFAULT_CACHE_BYTES: usize = 256 << 20;

/// A Paimon warehouse, opened in a DataFusion session. Clones share the session.
#[derive(Clone)]
pub struct Headwater {
    session: Session,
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
            clock: Arc::new(SystemClock),
            cache_bytes: None,
            read_only: false,
        }
    }

    /// Runs one statement.
    ///
    /// A query runs when its frame is collected or streamed. Anything that changes a table is
    /// done, and durable, when this returns; its frame has the outcome. The exception is a write
    /// with `$1` parameters, which runs when its frame is given their values and collected.
    pub async fn sql(&self, sql: &str) -> Result<DataFrame> {
        Box::pin(self.session.run(sql)).await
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

#[cfg(test)]
impl Headwater {
    pub(crate) async fn table(&self, name: &str) -> Result<crate::table::Table> {
        self.session.table(name).await
    }
}

impl fmt::Debug for Headwater {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Headwater").field(self.session.warehouse.catalog().root()).finish()
    }
}

/// The settings with which a warehouse is opened.
#[must_use]
pub struct HeadwaterBuilder {
    warehouse: String,
    context: Option<SessionContext>,
    object_store: Option<Arc<dyn ObjectStore>>,
    clock: Arc<dyn Clock>,
    cache_bytes: Option<usize>,
    read_only: bool,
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

    /// Uses this clock instead of the machine's.
    pub fn clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock, ..self }
    }

    /// Bounds the cache of manifests, footers, deletion vectors and keys. The default is 256 MiB,
    /// or a quarter of the memory pool's limit if that is less.
    pub fn cache_size(self, bytes: usize) -> Self {
        Self { cache_bytes: Some(bytes), ..self }
    }

    /// Refuses every statement that would change a table.
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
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
        let runtime = context.runtime_env();
        let cache_bytes = self.cache_bytes.unwrap_or(match runtime.memory_pool.memory_limit() {
            MemoryLimit::Finite(limit) => DEFAULT_CACHE_BYTES.min(limit / 4),
            _ => DEFAULT_CACHE_BYTES,
        });
        let storage = Arc::new(Storage::new(self.clock, Cache::new(cache_bytes), self.read_only));
        if let Some(store) = self.object_store {
            storage.mount(&self.warehouse, store)?;
        }
        let root = storage.locate(&self.warehouse)?;
        let config = context.copied_config();
        let environment = Environment { storage, runtime, parallelism: config.target_partitions() };
        let warehouse = Warehouse::new(Catalog::new(Arc::new(environment), root));

        let defaults = &config.options().catalog;
        if let Some(catalog) = context.catalog(&defaults.default_catalog).filter(|_| adopts) {
            warehouse.adopt(catalog.as_ref(), &defaults.default_schema);
        }
        register(&context, &warehouse);
        register_change_functions(&context, &warehouse)?;
        Ok(Headwater { session: Session { context, warehouse } })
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

fn register(context: &SessionContext, warehouse: &Warehouse) {
    context.register_catalog(CATALOG_NAME, Arc::new(warehouse.clone()));
    context.add_analyzer_rule(Arc::new(DmlRule));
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

//! [`Table`]: a schema, its options and its files.

use std::sync::{Arc, OnceLock};

use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use futures::future::BoxFuture;
use headwater_base::{Error, ErrorKind, Result, Subject, sqlstate};
use headwater_spec::options::{self, keys};
use headwater_spec::{BucketMode, DataFileMeta, Files, Options, Snapshot, TableSchema};

use super::{Compute, Job, Recorder, Resources};
use crate::catalog::{Access, Catalog, Held, TableName, branch_root};
use crate::metadata::{ManifestStore, Notices, SchemaStore, Schemas, SnapshotStore, TablePaths};
use crate::storage::{Location, Storage};

/// One branch of a table, at one snapshot and in one schema. It never changes; cloning is cheap.
#[derive(Debug, Clone)]
pub struct Table {
    pub(super) place: Arc<Place>,
    pub(super) schemas: Arc<Schemas>,
    pub(super) schema: Arc<TableSchema>,
    pub(super) snapshot: Option<Arc<Snapshot>>,
    /// Once loaded they are kept, so that a slow statement outlives its snapshot's manifests.
    pub(super) files: Arc<OnceLock<Arc<Files>>>,
    /// Whether those are not the snapshot's, but what a transaction has made of them.
    pub(super) has_own_files: bool,
    pub(super) paths: Arc<TablePaths>,
    /// Options that one statement sets on top of the table's.
    pub(super) overrides: Arc<Options>,
    /// As they were when the latest version was loaded.
    pub(super) notices: Notices,
    pub(super) held: Held,
}

/// What stays the same across a branch's versions.
#[derive(Debug)]
pub struct Place {
    pub(super) resources: Resources,
    catalog: Arc<dyn Catalog>,
    pub(super) name: TableName,
    pub(super) root: Location,
    branch_root: Location,
    pub(super) schemas: SchemaStore,
    pub(super) snapshots: SnapshotStore,
    pub(super) manifests: ManifestStore,
}

impl Place {
    pub fn new(
        resources: &Resources,
        catalog: &Arc<dyn Catalog>,
        name: TableName,
        root: Location,
    ) -> Self {
        let (storage, branch_root) =
            (&resources.storage, branch_root(&root, name.branch.as_deref()));
        Self {
            resources: resources.clone(),
            catalog: Arc::clone(catalog),
            name,
            schemas: SchemaStore::new(storage, &branch_root),
            snapshots: SnapshotStore::new(storage, &branch_root),
            manifests: ManifestStore::new(storage, &root),
            root,
            branch_root,
        }
    }

    /// That of the same table's branch `name`, which may be `main`.
    pub fn on_branch(&self, name: &str) -> Result<Self> {
        Ok(Self::new(&self.resources, &self.catalog, self.name.on_branch(name)?, self.root.clone()))
    }
}

impl Table {
    /// The latest version of another table of the same catalog.
    pub async fn find_other(&self, name: TableName) -> Result<Option<Self>> {
        let root = self.catalog().locate(&name).await?;
        Self::load(Place::new(&self.place.resources, self.catalog(), name, root).into()).await
    }

    /// The table before its first commit, in schemas that another process has loaded.
    pub fn adopt(
        place: Place,
        latest: Arc<TableSchema>,
        others: Vec<Arc<TableSchema>>,
    ) -> Result<Self> {
        let schemas = place.schemas.adopt(latest, others);
        Self::new(place.into(), schemas, None)
    }

    /// A table whose schema is yet to be [published](Self::publish), under its exclusive lock.
    pub async fn unpublished(mut place: Place, schema: TableSchema, held: Held) -> Result<Self> {
        place.schemas = place.schemas.with_unpublished(schema);
        let table = Self::load(place.into()).await?;
        Ok(Self { held, ..table.ok_or_else(|| Error::internal("no new table"))? })
    }

    /// This table, which holds its exclusive lock, in a next schema that is yet to be published.
    pub async fn in_unpublished(&self, schema: TableSchema) -> Result<Self> {
        let place = self.place.on_branch(self.name().branch.as_deref().unwrap_or("main"))?;
        Self::unpublished(place, schema, self.held.clone()).await
    }

    pub(super) fn new(
        place: Arc<Place>,
        schemas: Arc<Schemas>,
        snapshot: Option<Arc<Snapshot>>,
    ) -> Result<Self> {
        let schema = Arc::clone(schemas.latest());
        let paths = Arc::new(TablePaths::new(&place.resources.storage, &place.root, &schema)?);
        let (files, has_own_files, overrides, notices, held) = Default::default();
        Ok(Self {
            place,
            schemas,
            schema,
            snapshot,
            files,
            has_own_files,
            paths,
            overrides,
            notices,
            held,
        })
    }

    /// This table as it is now. It is an error if it was dropped meanwhile.
    pub async fn latest(&self) -> Result<Self> {
        match Self::load(Arc::clone(&self.place)).await? {
            Some(latest) if latest.schemas.descends_from(&self.schemas).await? => {
                Ok(Self { held: self.held.clone(), ..latest.with_options(&self.overrides) })
            }
            _ => Err(self.dropped()),
        }
    }

    /// Whatever table is in its folder now.
    pub async fn reopen(&self) -> Result<Option<Self>> {
        Self::load(Arc::clone(&self.place)).await
    }

    /// Announces work that goes `passes` times through the rows of these files.
    pub fn job<'a>(
        &self,
        files: impl IntoIterator<Item = &'a Arc<DataFileMeta>>,
        passes: usize,
    ) -> Arc<Job> {
        let rows = files.into_iter().map(|file| file.row_count.max(0) as u64);
        let rows = rows.fold(0, u64::saturating_add).saturating_mul(passes as u64);
        self.metrics().job(rows)
    }

    /// This table as it is now, read from its files alone and never from the cache.
    pub async fn uncached(&self) -> Result<Self> {
        let storage = Arc::new(self.storage().with_own_cache());
        let resources = Resources { storage, ..self.place.resources.clone() };
        let place =
            Place::new(&resources, self.catalog(), self.name().clone(), self.root().clone());
        Self::load(place.into()).await?.ok_or_else(|| self.dropped())
    }

    fn dropped(&self) -> Error {
        let name = self.name();
        Error::not_found(Subject::Table, name, format!("table {name} was dropped or replaced"))
    }

    /// This table at another snapshot, in the same schema. `None` is the empty table.
    pub fn at(&self, snapshot: Option<Arc<Snapshot>>) -> Self {
        Self { snapshot, files: Arc::default(), has_own_files: false, ..self.clone() }
    }

    /// This table with files that no snapshot names yet.
    pub fn with_files(&self, files: Arc<Files>) -> Self {
        Self { files: Arc::new(files.into()), has_own_files: true, ..self.clone() }
    }

    /// The files that it was [given](Self::with_files), if any.
    pub fn own_files(&self) -> Option<&Arc<Files>> {
        self.files.get().filter(|_| self.has_own_files)
    }

    /// Whether writes go to a realtime store. Those to a branch never do.
    pub fn is_realtime(&self) -> Result<bool> {
        Ok(self.name().branch.is_none() && self.options().realtime_enabled()?)
    }

    /// This table, read in another of its schemas.
    pub fn in_schema(&self, schema: Arc<TableSchema>) -> Self {
        Self { schema, ..self.clone() }
    }

    /// This table with some options changed, for as long as the value lives.
    pub fn with_options(mut self, overrides: &Options) -> Self {
        for (key, value) in overrides.iter() {
            Arc::make_mut(&mut self.schema).options.set(key, value);
            Arc::make_mut(&mut self.overrides).set(key, value);
        }
        self
    }

    /// This table, for a compaction that leaves no file as it is.
    pub fn rewriting_all_files(self) -> Self {
        self.with_options(&Options::default().with(keys::force_rewrite_all_files, true))
    }

    pub fn name(&self) -> &TableName {
        &self.place.name
    }

    /// The table's folder, where all branches keep their data and manifests.
    pub fn root(&self) -> &Location {
        &self.place.root
    }

    /// The folder with this branch's schemas, snapshots, tags and consumers.
    pub fn branch_root(&self) -> &Location {
        &self.place.branch_root
    }

    pub fn schema(&self) -> &Arc<TableSchema> {
        &self.schema
    }

    pub fn options(&self) -> &Options {
        &self.schema.options
    }

    pub fn notices(&self) -> Notices {
        self.notices
    }

    pub fn schemas(&self) -> &Schemas {
        &self.schemas
    }

    pub fn snapshot(&self) -> Option<&Arc<Snapshot>> {
        self.snapshot.as_ref()
    }

    /// The snapshot's id, or 0 before the first commit.
    pub fn snapshot_id(&self) -> i64 {
        self.snapshot.as_ref().map_or(0, |snapshot| snapshot.id)
    }

    /// Whether both are at the same commit.
    pub fn is_at(&self, other: &Self) -> bool {
        self.is_at_snapshot(other.snapshot.as_deref())
    }

    pub fn is_at_snapshot(&self, snapshot: Option<&Snapshot>) -> bool {
        match (&self.snapshot, snapshot) {
            (Some(ours), Some(theirs)) => ours.is(theirs),
            (ours, theirs) => ours.is_none() && theirs.is_none(),
        }
    }

    /// Whether this version's snapshot has since been expired or rolled back.
    pub async fn is_expired(&self) -> Result<bool> {
        Ok(!self.at(self.snapshots().get(self.snapshot_id()).await?).is_at(self))
    }

    /// `None` if work on this version failed only because its files expired with it meanwhile.
    pub async fn unless_expired<T>(&self, result: Result<T>) -> Result<Option<T>> {
        let is_expired = async || match self.snapshot() {
            Some(_) => self.is_expired().await,
            // Work that began before the first commit may have gone on to read that.
            None => Ok(self.snapshots().earliest_id().await? > Some(1)),
        };
        match result {
            Err(error) if error.kind() == ErrorKind::Corrupt && is_expired().await? => Ok(None),
            other => other.map(Some),
        }
    }

    /// This table as it is now, with its live files loaded before they can expire.
    pub async fn latest_with_files(&self) -> Result<Self> {
        loop {
            let latest = self.latest().await?;
            if latest.unless_expired(latest.files().await).await?.is_some() {
                return Ok(latest);
            }
        }
    }

    /// The live files at this version.
    pub fn files(&self) -> BoxFuture<'_, Result<Arc<Files>>> {
        Box::pin(async move {
            let files = match (self.files.get(), &self.snapshot) {
                (None, Some(snapshot)) => self.manifests().files(snapshot).await?,
                (known, _) => known.cloned().unwrap_or_default(),
            };
            Ok(Arc::clone(self.files.get_or_init(|| files)))
        })
    }

    /// Whether some partition has another number of buckets than the options say.
    pub async fn awaits_rescale(&self) -> Result<bool> {
        let BucketMode::Fixed(count) = self.schema.bucket_mode()? else { return Ok(false) };
        Ok(!self.files().await?.are_all_in(count))
    }

    pub fn paths(&self) -> &TablePaths {
        &self.paths
    }

    pub fn schema_store(&self) -> &SchemaStore {
        &self.place.schemas
    }

    pub fn snapshots(&self) -> &SnapshotStore {
        &self.place.snapshots
    }

    pub fn manifests(&self) -> &ManifestStore {
        &self.place.manifests
    }

    pub fn catalog(&self) -> &Arc<dyn Catalog> {
        &self.place.catalog
    }

    pub fn storage(&self) -> &Arc<Storage> {
        &self.place.resources.storage
    }

    pub fn compute(&self) -> &Arc<Compute> {
        &self.place.resources.compute
    }

    pub fn user(&self) -> Option<&str> {
        self.place.resources.user.as_deref()
    }

    pub fn metrics(&self) -> &Recorder {
        &self.place.resources.metrics
    }

    /// What the names of new files say of their table, as of `schema`. Tables of any warehouse may
    /// share an external path, where nothing else tells whose a file is.
    pub fn checksum_in(&self, schema: &TableSchema) -> u32 {
        crc32fast::hash(format!("{} {}", self.root(), schema.time_millis).as_bytes())
    }

    /// An empty reservation from the memory pool, for work that spills when it cannot grow.
    pub fn reservation(&self, work: &str) -> MemoryReservation {
        let consumer = MemoryConsumer::new(format!("{work}({})", self.name())).with_can_spill(true);
        consumer.register(&self.compute().runtime().memory_pool)
    }

    pub fn check_readable(&self) -> Result<()> {
        self.options().check_supported(options::Access::Read).map_err(|error| self.context(error))
    }

    /// Refuses a user who may only read it.
    pub fn check_access(&self) -> Result<()> {
        let Some(access) = &self.place.resources.access else { return Ok(()) };
        access.check_write(&self.name().database).map_err(|error| self.context(error))
    }

    /// Refuses the new options that its user may not set.
    pub fn check_may_set(&self, before: &Options, after: &Options) -> Result<()> {
        let is_restricted = self.place.resources.access.is_some();
        if is_restricted { Access::check_options(before, after) } else { Ok(()) }
    }

    pub fn check_is_not_read_only(&self) -> Result<()> {
        if self.storage().is_read_only() {
            let refusal = Error::invalid("cannot write: the warehouse is open read-only");
            return Err(self.context(refusal.with_sqlstate(sqlstate::READ_ONLY_SQL_TRANSACTION)));
        }
        self.check_access()
    }

    pub fn check_writable(&self) -> Result<()> {
        let refuse =
            |what| Err(self.context(Error::unsupported(format!("{what} cannot be written"))));
        self.check_is_not_read_only()?;
        self.options()
            .check_supported(options::Access::Write)
            .map_err(|error| self.context(error))?;
        match self.schema.bucket_mode()? {
            BucketMode::CrossPartition => refuse(
                "cross-partition upsert (a primary key that lacks a partition column) is read but",
            ),
            BucketMode::Postpone => refuse("postponed buckets ('bucket' = '-2') are read but"),
            _ => Ok(()),
        }
    }

    /// Refuses to read `earlier` in this version's schema, if the table was replaced in between.
    pub fn check_continues(&self, earlier: &Self) -> Result<()> {
        match earlier.snapshot() {
            Some(then) if then.schema_id < self.schema.first_schema_id() => {
                Err(self.context(Error::invalid(format!(
                    "CREATE OR REPLACE has changed its key, columns or options since snapshot {0}, \
                     which only VERSION AS OF {0} still reads",
                    then.id
                ))))
            }
            _ => Ok(()),
        }
    }

    /// Reports a failure that lost no row and failed no write.
    pub fn warn_of_maintenance(&self, what: &str, error: &Error) {
        self.metrics().record(|metrics| metrics.upkeep_failures += 1);
        tracing::warn!("table {}: {what}: {error}", self.name());
    }

    /// Names this table in an error.
    pub fn context(&self, error: Error) -> Error {
        error.in_table(self.name())
    }
}

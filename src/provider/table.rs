//! A Paimon table as a `TableProvider`.
//!
//! It has no write methods. DataFusion's own can lose a `WHERE` clause, so `sql::dml` turns every
//! write into a plan of ours before they would be called.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result as DataFusionResult, ScalarValue};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType, cast, lit};
use headwater_base::{Error, Result};
use headwater_core::read::row_id_fields;
use headwater_core::realtime::{NextLook, TableView};
use headwater_core::scan::{Level0, Predicate, ScanFilter, plan_scan};
use headwater_core::table::Table;
use headwater_spec::{DataField, output_schema};
use parking_lot::Mutex;

use super::WriteClauses;
use super::columns::used_columns;
use super::fallback::with_fallback;
use super::filters::{is_partition_filter, scan_filter};
use super::versions::{Loaded, ReadVersion, VersionPin, Versions};
use crate::exec::{OpenTransaction, RealtimeExec, ScanExec, UsedTable, WriteTarget};
use crate::plans::Plan;

/// The filters of the scans that a write has planned on its own table.
pub type Reads = Arc<Mutex<Vec<ScanFilter>>>;

#[derive(Debug, Clone)]
pub struct PaimonTable {
    table: TableView,
    version: Version,
    fields: Vec<DataField>,
    schema: SchemaRef,
    /// Worked out for the first write that asks.
    defaults: OnceLock<Vec<Option<Expr>>>,
    /// Of the write that has it as its target.
    pub clauses: Arc<WriteClauses>,
    /// Whether a write changes the rows that are scanned, which must then be the branch's own.
    is_target: bool,
}

#[derive(Debug, Clone)]
enum Version {
    /// Whatever is latest when a query runs.
    Latest { loaded: Loaded, versions: Arc<Versions> },
    /// The one that time travel asked for.
    Fixed,
    /// The version that a write builds on, less the rows that fail `within`.
    BaseOfWrite { reads: Reads, within: Predicate },
}

impl PaimonTable {
    /// `table` must have been loaded after `loaded`.
    pub(super) fn latest(table: Table, loaded: Loaded, versions: &Arc<Versions>) -> Self {
        let fields = table.schema().fields.clone();
        Self::new(table.into(), fields, Version::Latest { loaded, versions: Arc::clone(versions) })
    }

    pub fn fixed(table: Table) -> Self {
        let fields = table.schema().fields.clone();
        Self::new(table.into(), fields, Version::Fixed)
    }

    fn new(table: TableView, fields: Vec<DataField>, version: Version) -> Self {
        Self {
            schema: output_schema(&fields),
            defaults: OnceLock::new(),
            clauses: Arc::default(),
            table,
            version,
            fields,
            is_target: false,
        }
    }

    /// The same columns in the version that a write builds on. Scans are noted in `reads`.
    pub fn read_by_write(&self, base: &TableView, reads: &Reads) -> Self {
        let version = Version::BaseOfWrite { reads: Arc::clone(reads), within: Predicate::TRUE };
        Self { table: base.clone(), version, ..self.clone() }
    }

    /// The rows that a write changes: in an append table, with the columns that identify them.
    /// Rows that fail `within` may be left out.
    pub fn target_of_write(base: &TableView, reads: &Reads, within: Predicate) -> Self {
        let row_id = row_id_fields().into_iter().filter(|_| !base.schema().has_primary_key());
        let fields = base.schema().fields.iter().cloned().chain(row_id).collect();
        let version = Version::BaseOfWrite { reads: Arc::clone(reads), within };
        Self { is_target: true, ..Self::new(base.clone(), fields, version) }
    }

    /// The table as it was when the provider was made.
    pub fn table(&self) -> &Table {
        &self.table
    }

    pub fn fields(&self) -> &[DataField] {
        &self.fields
    }

    pub fn follows_latest(&self) -> bool {
        matches!(self.version, Version::Latest { .. })
    }

    /// The version that the session's query reads, and the table as its transaction has it.
    async fn version(&self, session: &dyn Session) -> Result<ReadVersion> {
        let Version::Latest { loaded, versions } = &self.version else {
            return Ok((Arc::new(self.table.clone()), None));
        };
        let pin = session.config().get_extension::<VersionPin>();
        if let Some(pinned) = pin.as_ref().and_then(|pin| pin.find(&self.table)) {
            return Ok(pinned);
        }
        let started = session.execution_props().query_execution_start_time;
        let version = match versions.in_transaction(&self.table, *loaded, started).await? {
            Some((_, used)) => (used.view().await?, Some(used)),
            None => (versions.for_query(&self.table, *loaded, started).await?, None),
        };
        Ok(match pin {
            Some(pin) => pin.keep(version),
            None => version,
        })
    }

    /// Where the rows of the session's write go. One that `reads` no table needs only its snapshot.
    pub async fn write_target(&self, session: &dyn Session, reads: bool) -> Result<WriteTarget> {
        let Version::Latest { loaded, versions } = &self.version else {
            return Err(self.table.context(Error::invalid("an earlier version cannot be written")));
        };
        let started = session.execution_props().query_execution_start_time;
        let table = match versions.in_transaction(&self.table, *loaded, started).await? {
            Some((open, used)) => {
                let view = if reads { Some(used.view().await?) } else { None };
                return Ok(WriteTarget::Held(open, used, view));
            }
            None if reads => {
                Arc::unwrap_or_clone(versions.for_query(&self.table, *loaded, started).await?)
            }
            None => loaded.refresh(&self.table, started).await?.into(),
        };
        Ok(WriteTarget::Table(table.into()))
    }

    /// The open transaction, and the table as that has it from now on.
    pub async fn in_transaction(&self) -> Result<Option<(Arc<OpenTransaction>, Arc<UsedTable>)>> {
        let Version::Latest { versions, .. } = &self.version else { return Ok(None) };
        versions.in_transaction(&self.table, Loaded::LONG_AGO, None).await
    }

    /// The latest row of the key that a filter names, which may fail its other terms. `None` if the
    /// table's schema has changed.
    pub async fn look_up(
        &self,
        fields: &[DataField],
        filter: &ScanFilter,
        look: &NextLook,
    ) -> Result<Option<Vec<RecordBatch>>> {
        let Version::Latest { versions, .. } = &self.version else { return Ok(None) };
        let table = match self.in_transaction().await? {
            Some((_, used)) => {
                let view = used.view().await?;
                used.reads.lock().push(filter.clone());
                view
            }
            None => look.latest(&versions.realtime, &self.table).await?,
        };
        if table.schema() != self.table.schema() {
            return Ok(None);
        }
        table.look_up(fields, filter).await.map(Some)
    }

    pub fn with_clauses(&self, clauses: WriteClauses) -> Self {
        Self { clauses: clauses.into(), ..self.clone() }
    }
}

/// A column's `DEFAULT`.
pub fn default_value(table: &Table, field: &DataField) -> Result<Option<Expr>> {
    if let Some(sql) = table.schema().default_expression(field) {
        let parsed = table.expressions()?.parse(sql);
        return parsed.map(Some).map_err(|error| table.context(error.in_column(&field.name)));
    }
    let Some(text) = field.default_text().map(ScalarValue::from) else { return Ok(None) };
    let data_type = field.kind().to_arrow();
    // A time is stored in UTC, and a cast would read it in the session's zone.
    Ok(Some(text.cast_to(&data_type).map_or_else(|_| cast(lit(text), data_type), lit)))
}

#[async_trait]
impl TableProvider for PaimonTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn get_column_default(&self, column: &str) -> Option<&Expr> {
        // A write reports a default that cannot be planned.
        let default = |field| default_value(&self.table, field).ok().flatten();
        let defaults = self.defaults.get_or_init(|| self.fields.iter().map(default).collect());
        defaults[self.fields.iter().position(|field| field.name == column)?].as_ref()
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> DataFusionResult<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match is_partition_filter(&self.table, filter) {
            true => TableProviderFilterPushDown::Exact,
            false => TableProviderFilterPushDown::Inexact,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> DataFusionResult<Plan> {
        let (table, used) = self.version(session).await?;
        let is_current = |field: &DataField| {
            let now = table.schema().field_by_id(field.id);
            field.id < 0
                || now.is_some_and(|now| now.name == field.name && now.data_type == field.data_type)
        };
        let (mut fields, returned) = used_columns(&self.fields, projection, filters, is_current)
            .map_err(|error| table.context(error))?;
        fields.truncate(returned);

        let mut filter = scan_filter(&table, session, filters)?;
        // Rows that queries saw in the store must not vanish between their flush and their compaction.
        // An earlier version reads as it does in the change functions and in other engines.
        let shows_all = table.is_realtime()? && !matches!(self.version, Version::Fixed);
        let mut level_0 = if shows_all { Level0::Always } else { Level0::AsQueries };
        if let Version::BaseOfWrite { reads, within } = &self.version {
            filter.predicate = Predicate::and([filter.predicate, within.clone()]);
            reads.lock().push(filter.clone());
            level_0 = Level0::Always;
        }
        used.inspect(|used| used.reads.lock().push(filter.clone()));
        let mut plan = plan_scan(&table, &filter, level_0).await?;
        let partitions = session.config().target_partitions();
        let scan_of = |fields, plan| {
            ScanExec::new(Arc::clone(&table), fields, &filter.predicate, plan, partitions)
                .map(Arc::new)
        };
        if let Some(unflushed) = table.unflushed.clone() {
            let scan = scan_of(RealtimeExec::committed_fields(&table, &unflushed, &fields)?, plan)?;
            return Ok(Arc::new(RealtimeExec::new(scan, table, unflushed, fields, filter)));
        }
        let is_unfiltered = || filters.iter().all(|filter| is_partition_filter(&table, filter));
        if let Some(limit) = limit.filter(|_| is_unfiltered()) {
            plan.limit(limit);
        }
        let scan = scan_of(fields.clone(), plan)?;
        if self.is_target {
            return Ok(scan);
        }
        let is_latest = !matches!(self.version, Version::Fixed);
        Ok(with_fallback(scan, &table, is_latest, &fields, filters, session).await?)
    }
}

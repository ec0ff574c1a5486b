//! A Paimon table as a `TableProvider`.
//!
//! It has no write methods. DataFusion's own can lose a `WHERE` clause, so `sql::dml` turns every
//! write into a plan of ours before they would be called.

use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use datafusion::arrow::datatypes::{Fields, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::DFSchema;
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType, cast, lit};
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;
use parking_lot::Mutex;

use super::fallback::with_fallback;
use super::versions::Versions;
use crate::error::{Error, Result};
use crate::exec::{RealtimeExec, ScanExec};
use crate::format::{DataField, arrow_schema};
use crate::read::row_id_fields;
use crate::realtime::Unflushed;
use crate::scan::{Level0, Predicate, ScanFilter, plan_scan};
use crate::table::Table;

/// The filters of the scans that a write has planned on its own table.
pub type Reads = Arc<Mutex<Vec<ScanFilter>>>;

#[derive(Debug, Clone)]
pub struct PaimonTable {
    table: Table,
    version: Version,
    fields: Vec<DataField>,
    schema: SchemaRef,
    defaults: Vec<Option<Expr>>,
    /// Whether a write changes the rows that are scanned, which must then be the branch's own.
    is_target: bool,
}

#[derive(Debug, Clone)]
enum Version {
    /// Whatever is latest when a query runs.
    Latest { loaded: DateTime<Utc>, versions: Arc<Versions> },
    /// The one that time travel asked for.
    Fixed,
    /// The version that a write builds on, less the rows that fail `within`.
    BaseOfWrite { reads: Reads, within: Predicate },
}

impl PaimonTable {
    /// `table` must have been loaded after `loaded`.
    pub(super) fn latest(table: Table, loaded: DateTime<Utc>, versions: &Arc<Versions>) -> Self {
        let fields = table.schema().fields.clone();
        Self::new(table, fields, Version::Latest { loaded, versions: Arc::clone(versions) })
    }

    pub(super) fn fixed(table: Table) -> Self {
        let fields = table.schema().fields.clone();
        Self::new(table, fields, Version::Fixed)
    }

    fn new(table: Table, fields: Vec<DataField>, version: Version) -> Self {
        Self {
            schema: Arc::new(Schema::new(
                fields.iter().map(DataField::to_arrow).collect::<Fields>(),
            )),
            defaults: fields.iter().map(default_value).collect(),
            table,
            version,
            fields,
            is_target: false,
        }
    }

    /// The same columns in the version that a write builds on. Scans are noted in `reads`.
    pub fn read_by_write(&self, base: &Table, reads: &Reads) -> Self {
        let version = Version::BaseOfWrite { reads: Arc::clone(reads), within: Predicate::TRUE };
        Self { table: base.clone(), version, ..self.clone() }
    }

    /// The rows that a write changes: in an append table, with the columns that identify them.
    /// Rows that fail `within` may be left out.
    pub fn target_of_write(base: &Table, reads: &Reads, within: Predicate) -> Self {
        let row_id = row_id_fields().into_iter().filter(|_| !base.schema().has_primary_key());
        let fields = base.schema().fields.iter().cloned().chain(row_id).collect();
        let version = Version::BaseOfWrite { reads: Arc::clone(reads), within };
        Self { is_target: true, ..Self::new(base.clone(), fields, version) }
    }

    /// The table as it was when the provider was made.
    pub fn table(&self) -> &Table {
        &self.table
    }

    pub fn follows_latest(&self) -> bool {
        matches!(self.version, Version::Latest { .. })
    }

    /// The version that the session's query reads.
    pub async fn version(&self, session: &dyn Session) -> Result<Arc<Table>> {
        let Version::Latest { loaded, versions } = &self.version else {
            return Ok(Arc::new(self.table.clone()));
        };
        versions
            .for_query(&self.table, *loaded, session.execution_props().query_execution_start_time)
            .await
    }

    /// Whether a filter is decided by the partition alone.
    pub fn is_partition_filter(table: &Table, filter: &Expr) -> bool {
        let keys = &table.schema().partition_keys;
        !filter.is_volatile()
            && !has_subquery(filter)
            && filter.column_refs().iter().all(|c| keys.contains(&c.name))
    }

    /// Translates filters over the table's columns.
    pub fn scan_filter(
        table: &Table,
        session: &dyn Session,
        filters: &[Expr],
    ) -> Result<ScanFilter> {
        let mut filter = ScanFilter::default();
        if filters.is_empty() {
            return Ok(filter);
        }
        let fields = table.schema().fields.iter().cloned().chain(row_id_fields()).collect_vec();
        let physical = |expr: &Expr, fields: &[DataField]| {
            session.create_physical_expr(
                unnormalize_col(expr.clone()),
                &DFSchema::try_from(arrow_schema(fields))?,
            )
        };
        let mut terms = Vec::new();
        for expr in filters {
            if Self::is_partition_filter(table, expr) {
                filter
                    .partition_conditions
                    .push(physical(expr, &table.schema().partition_fields()?)?);
            }
            // DataFusion applies the others itself, and will report one that cannot be planned.
            terms.extend(physical(expr, &fields).map(|expr| Predicate::from_expr(&expr, &fields)));
        }
        Ok(ScanFilter { predicate: Predicate::and(terms), ..filter })
    }
}

pub(super) fn has_subquery(expr: &Expr) -> bool {
    use datafusion::common::tree_node::TreeNode;
    let is_subquery = |e: &Expr| {
        matches!(
            e,
            Expr::ScalarSubquery(_)
                | Expr::InSubquery(_)
                | Expr::Exists(_)
                | Expr::SetComparison(_)
                | Expr::OuterReferenceColumn(..)
        )
    };
    expr.exists(|e| Ok(is_subquery(e))).unwrap_or(true)
}

/// A column's `DEFAULT`.
pub fn default_value(field: &DataField) -> Option<Expr> {
    Some(cast(lit(field.default_text()?), field.kind().to_arrow()))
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
        self.defaults[self.fields.iter().position(|field| field.name == column)?].as_ref()
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> DataFusionResult<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match Self::is_partition_filter(&self.table, filter) {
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
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let table = self.version(session).await?;
        let is_current = |field: &&DataField| {
            let now = table.schema().field_by_id(field.id);
            field.id < 0
                || now.is_some_and(|now| now.name == field.name && now.data_type == field.data_type)
        };
        let fields = match projection {
            Some(positions) => {
                positions.iter().map(|position| self.fields[*position].clone()).collect()
            }
            None => self.fields.clone(),
        };
        let filtered =
            filters.iter().flat_map(Expr::column_refs).map(|column| &column.name).collect_vec();
        let mut used =
            self.fields.iter().filter(|f| fields.contains(f) || filtered.contains(&&f.name));
        if let Some(field) = used.find(|field| !is_current(field)) {
            let changed =
                format!("column '{}' has changed: create the view or statement again", field.name);
            return Err(table.blame(Error::invalid(changed)).into());
        }

        let mut filter = Self::scan_filter(&table, session, filters)?;
        // Rows that queries saw in the store must not vanish between their flush and their lift.
        let mut level_0 = if table.is_realtime()? { Level0::Always } else { Level0::AsQueries };
        if let Version::BaseOfWrite { reads, within } = &self.version {
            filter.predicate = Predicate::and([filter.predicate, within.clone()]);
            reads.lock().push(filter.clone());
            level_0 = Level0::Always;
        }
        let mut plan = plan_scan(&table, &filter, level_0).await?;
        let partitions = session.config().target_partitions();
        if let Some(unflushed) = Unflushed::of(&table).cloned() {
            let read = RealtimeExec::committed_fields(&table, &fields)?;
            let scan =
                ScanExec::new(Arc::clone(&table), read, &filter.predicate, plan, partitions)?;
            return Ok(Arc::new(RealtimeExec::new(
                Arc::new(scan),
                table,
                unflushed,
                fields,
                filter,
            )));
        }
        if let Some(limit) =
            limit.filter(|_| filters.iter().all(|f| Self::is_partition_filter(&table, f)))
        {
            plan.limit(limit);
        }
        let scan =
            ScanExec::new(Arc::clone(&table), fields.clone(), &filter.predicate, plan, partitions)?;
        if self.is_target {
            return Ok(Arc::new(scan));
        }
        let is_latest =
            matches!(self.version, Version::BaseOfWrite { .. }) || self.follows_latest();
        Ok(with_fallback(Arc::new(scan), &table, is_latest, &fields, filters, session).await?)
    }
}

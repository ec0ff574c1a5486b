//! The warehouse as a catalog that datafusion-python can read.
//!
//! That is another build of DataFusion, with other threads and none of our corrections. So each scan
//! is planned and run as a query of ours, of which the host sees only a leaf.

use std::fmt;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{CatalogProvider, SchemaProvider, Session, TableProvider};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result, Statistics, TableReference};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
    StatisticsContext,
};
use datafusion_ffi::catalog_provider::FFI_CatalogProvider;
use datafusion_ffi::proto::logical_extension_codec::FFI_LogicalExtensionCodec;
use headwater::{Error, Headwater, VersionPin};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error::exception;
use crate::threads::{Owned, Threads};

type Plan = Arc<dyn ExecutionPlan>;

pub fn export<'py>(
    threads: &'static Threads,
    db: Headwater,
    codec: &Bound<'py, PyCapsule>,
) -> PyResult<Bound<'py, PyCapsule>> {
    let (py, pointer) =
        (codec.py(), codec.pointer_checked(Some(c"datafusion_logical_extension_codec"))?);
    // The layout of what follows changes with each release.
    let version: String = py.import("datafusion")?.getattr("__version__")?.extract()?;
    let wanted = datafusion_ffi::version();
    if version.split('.').next() != Some(&wanted.to_string()) {
        let message = format!("the catalog needs datafusion {wanted}, and {version} is installed");
        return Err(exception(py, "NotSupportedError", message));
    }
    // SAFETY: a capsule of this name holds a codec, which lives as long as `codec`.
    let codec = unsafe { pointer.cast::<FFI_LogicalExtensionCodec>().as_ref() }.clone();
    let catalog = Arc::new(Catalog(Arc::new(Owned::new(threads, db))));
    let catalog = FFI_CatalogProvider::new_with_ffi_codec(
        catalog,
        Some(threads.runtime.handle().clone()),
        codec,
    );
    PyCapsule::new_with_value(py, catalog, c"datafusion_catalog_provider")
}

#[derive(Debug, Clone)]
struct Catalog(Arc<Owned<Headwater>>);

impl Catalog {
    /// Asks our own catalog, which answers nothing in a forked child.
    fn ask<T>(&self, question: impl FnOnce(&dyn CatalogProvider) -> Option<T>) -> Option<T> {
        let (db, _inside) = (self.0.get().ok()?, self.0.threads.runtime.enter());
        question(db.context().catalog("paimon")?.as_ref())
    }

    async fn run<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        work: impl FnOnce(Headwater) -> F,
    ) -> Result<T> {
        let task = {
            let (db, _inside) = (self.0.get()?.clone(), self.0.threads.runtime.enter());
            SpawnedTask::spawn(work(db))
        };
        task.await.map_err(Error::internal)?
    }
}

impl CatalogProvider for Catalog {
    fn schema_names(&self) -> Vec<String> {
        self.ask(|ours| Some(ours.schema_names())).unwrap_or_default()
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        // In a forked child, looking for a table will tell what is wrong.
        let exists = self.ask(|ours| Some(ours.schema(name).is_some())).unwrap_or(true);
        exists.then(|| Arc::new(Database { catalog: self.clone(), name: name.to_owned() }) as _)
    }
}

#[derive(Debug)]
struct Database {
    catalog: Catalog,
    name: String,
}

#[async_trait]
impl SchemaProvider for Database {
    fn table_names(&self) -> Vec<String> {
        self.catalog.ask(|ours| Some(ours.schema(&self.name)?.table_names())).unwrap_or_default()
    }

    fn table_exist(&self, name: &str) -> bool {
        self.catalog
            .ask(|ours| Some(ours.schema(&self.name)?.table_exist(name)))
            .unwrap_or_default()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let name = TableReference::partial(self.name.as_str(), name);
        let found = self.catalog.run(|db| async move {
            let database = db.context().state().schema_for_ref(name.clone())?;
            database.table(name.table()).await
        });
        let table = |ours| Table { catalog: self.catalog.clone(), ours, planning: Arc::default() };
        Ok(found.await?.map(|ours| Arc::new(table(ours)) as _))
    }

    fn register_table(
        &self,
        _: String,
        _: Arc<dyn TableProvider>,
    ) -> Result<Option<Arc<dyn TableProvider>>> {
        refuse_to_write()
    }

    fn deregister_table(&self, _: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        refuse_to_write()
    }
}

/// The host would cast the values by other rules than ours.
fn refuse_to_write<T>() -> Result<T> {
    Err(Error::unsupported("this catalog only reads: write with the connection's write() or sql()")
        .into())
}

#[derive(Debug)]
struct Table {
    catalog: Catalog,
    ours: Arc<dyn TableProvider>,
    /// The scans that are planned before any of them runs are one query's, and read one version.
    planning: Arc<Mutex<Weak<VersionPin>>>,
}

/// Whether it means the same to us. A function of the host's may not, and could not be called.
fn is_plain(filter: &Expr) -> bool {
    use Expr::*;
    let is_other = |part: &Expr| {
        Ok(!matches!(
            part,
            Column(_)
                | Literal(..)
                | Not(_)
                | IsNull(_)
                | IsNotNull(_)
                | Between(_)
                | InList(_)
                | Like(_)
        ) && !matches!(part, BinaryExpr(it) if it.op.is_logic_operator() || it.op.negate().is_some()))
    };
    filter.exists(is_other).is_ok_and(|has_other| !has_other)
}

#[async_trait]
impl TableProvider for Table {
    fn schema(&self) -> SchemaRef {
        self.ours.schema()
    }

    fn table_type(&self) -> TableType {
        self.ours.table_type()
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match is_plain(filter) {
            true => TableProviderFilterPushDown::Exact,
            false => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn insert_into(&self, _: &dyn Session, _: Plan, _: InsertOp) -> Result<Plan> {
        refuse_to_write()
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Plan> {
        let pin = {
            let mut planning = self.planning.lock();
            let pin = planning.upgrade().unwrap_or_else(VersionPin::new);
            *planning = Arc::downgrade(&pin);
            pin
        };
        let schema = datafusion::common::project_schema(&self.schema(), projection)?;
        let columns: Vec<Expr> = schema
            .fields()
            .iter()
            .map(|field| Column::new_unqualified(field.name()).into())
            .collect();
        let condition = filters.iter().cloned().map(unnormalize_col).reduce(Expr::and);
        let ours = Arc::clone(&self.ours);
        let planned = self.catalog.run(|db| async move {
            let all = pin.apply(db.context().read_table(ours)?);
            let query =
                condition.into_iter().try_fold(all, |all, condition| all.filter(condition))?;
            let query = query.select(columns)?.limit(0, limit)?;
            Ok((Arc::new(query.task_ctx()), query.create_physical_plan().await?))
        });
        let (context, query) = planned.await?;
        let partitions =
            Partitioning::UnknownPartitioning(query.properties().partitioning.partition_count());
        let (emission, boundedness) =
            (query.properties().emission_type, query.properties().boundedness);
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            partitions,
            emission,
            boundedness,
        );
        Ok(Arc::new(Scan {
            query: Owned::new(self.catalog.0.threads, (query, context)),
            planning: Arc::clone(&self.planning),
            properties: properties.into(),
        }))
    }
}

#[derive(Debug)]
struct Scan {
    query: Owned<(Plan, Arc<TaskContext>)>,
    planning: Arc<Mutex<Weak<VersionPin>>>,
    properties: Arc<PlanProperties>,
}

impl DisplayAs for Scan {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Scan {
    fn name(&self) -> &str {
        "HeadwaterScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (query, context) = self.query.get()?;
        *self.planning.lock() = Weak::new();
        query.execute(partition, Arc::clone(context))
    }

    /// Only estimates, from which the host can draw no wrong conclusion.
    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let ours = StatisticsContext::new().compute(self.query.get()?.0.as_ref(), args)?;
        let unknown = Statistics::new_unknown(&self.schema());
        let (rows, bytes) = (ours.num_rows.to_inexact(), ours.total_byte_size.to_inexact());
        Ok(unknown.with_num_rows(rows).with_total_byte_size(bytes).into())
    }
}

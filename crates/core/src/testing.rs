//! Tables for unit tests, each in a folder of its own, with columns of integers.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int32Array};
use arrow::datatypes::Int32Type;
use futures::TryStreamExt;
use headwater_spec::{DataField, Options, TableSchema, TypeKind};
use tempfile::TempDir;

use crate::catalog::TableName;
use crate::commit::Replace;
use crate::operation::{Route, Write};
use crate::read::TableRead;
use crate::realtime::{DurableStoreFactory, SourceStep};
use crate::scan::{Level0, ScanFilter, plan_scan};
use crate::storage::{Cache, Connector, Storage, SystemClock};
use crate::table::{Compute, Resources, Table};
use crate::warehouse::Warehouse;

/// The table `t (id INT, n INT)`.
pub struct TestTable {
    pub warehouse: Warehouse,
    pub name: TableName,
    pub folder: TempDir,
}

impl TestTable {
    /// With `id` as its key.
    pub async fn keyed(options: &[(&str, &str)]) -> Self {
        Self::create(TempDir::new().unwrap(), &["id"], options).await
    }

    pub async fn create(folder: TempDir, key: &[&str], options: &[(&str, &str)]) -> Self {
        let (clock, cache) = (Arc::new(SystemClock), Cache::new(1 << 24));
        let storage = Arc::new(Storage::new(Connector::from_env(), clock, cache, false));
        let root = storage.locate(folder.path().to_str().unwrap()).unwrap();
        let compute = Arc::new(Compute::new(Arc::default(), || None, 3, None));
        let resources = Resources {
            storage,
            compute,
            metrics: Arc::default(),
            expressions: None,
            user: None,
            access: None,
        };
        let warehouse = Warehouse::open(root, resources, None, Arc::new(DurableStoreFactory));
        let name = TableName::new("default", "t").unwrap();
        warehouse.create_table(&name, schema(key, options)).await.unwrap();
        Self { warehouse, name, folder }
    }

    pub async fn latest(&self) -> Table {
        self.warehouse.find(&self.name).await.unwrap().unwrap()
    }

    /// A write of these rows to a snapshot, which is yet to be committed.
    pub async fn begin(
        &self,
        replace: Replace,
        rows: impl IntoIterator<Item = (i32, i32)>,
    ) -> Write {
        let (table, route) = (self.latest().await, Route::Snapshot(None));
        let mut write = Write::begin(&self.warehouse, &table, route, replace).await.unwrap();
        write.write(write.check(&columns(rows), None).unwrap()).await.unwrap();
        write
    }

    pub async fn write(&self, replace: Replace, rows: impl IntoIterator<Item = (i32, i32)>) {
        self.begin(replace, rows).await.commit_plain(SourceStep::default()).await.unwrap();
    }

    /// Those of the latest snapshot, sorted.
    pub async fn rows(&self) -> Vec<(i32, i32)> {
        let (table, mut rows) = (self.latest().await, Vec::new());
        let plan = plan_scan(&table, &ScanFilter::default(), Level0::Always).await.unwrap();
        let mut batches = TableRead::new(&table, &table.schema().fields).splits(plan.splits);
        while let Some(batch) = batches.try_next().await.unwrap() {
            rows.extend(pairs(batch.columns()));
        }
        rows.sort_unstable();
        rows
    }
}

pub fn schema(key: &[&str], options: &[(&str, &str)]) -> TableSchema {
    let fields = ["id", "n"].map(|name| DataField::new(0, name, TypeKind::Int.nullable()));
    let key = key.iter().map(|name| name.to_string()).collect();
    TableSchema::first(fields.into(), Vec::new(), key, Options::from_iter(options.to_vec()))
}

pub fn columns(rows: impl IntoIterator<Item = (i32, i32)>) -> [ArrayRef; 2] {
    let (ids, values): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
    [Arc::new(Int32Array::from(ids)), Arc::new(Int32Array::from(values))]
}

/// The reverse of [`columns`].
pub fn pairs(columns: &[ArrayRef]) -> Vec<(i32, i32)> {
    let column = |at: usize| columns[at].as_primitive::<Int32Type>().values().to_vec();
    column(0).into_iter().zip(column(1)).collect()
}

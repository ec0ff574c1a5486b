//! Tables for unit tests, each in a folder of its own, with columns of integers.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int32Array};
use arrow::datatypes::Int32Type;
use datafusion::prelude::SessionContext;
use futures::TryStreamExt;
use headwater_spec::{DataField, Options, TableSchema, TypeKind};
use tempfile::TempDir;

use crate::commit::{Outcome, Replace, Retry};
use crate::operation::{Transaction, create_table};
use crate::read::TableRead;
use crate::realtime::{DurableStoreFactory, RealtimeFolder};
use crate::scan::{Level0, ScanFilter, plan_scan};
use crate::storage::{Cache, Storage, SystemClock};
use crate::table::{Catalog, Environment, Memory, Table, TableName};

/// The table `t (id INT, n INT)`.
pub struct TestTable {
    pub catalog: Catalog,
    pub name: TableName,
    pub folder: TempDir,
}

impl TestTable {
    /// With `id` as its key.
    pub async fn keyed(options: &[(&str, &str)]) -> Self {
        Self::create(TempDir::new().unwrap(), &["id"], options).await
    }

    pub async fn create(folder: TempDir, key: &[&str], options: &[(&str, &str)]) -> Self {
        let storage = Arc::new(Storage::new(Arc::new(SystemClock), Cache::new(1 << 24), false));
        let root = storage.locate(folder.path().to_str().unwrap()).unwrap();
        let environment = Environment {
            storage,
            memory: Arc::new(Memory::of(&SessionContext::new(), None)),
            parallelism: 2,
            metrics: Default::default(),
            realtime: Arc::new(RealtimeFolder::new(None, Arc::new(DurableStoreFactory))),
        };
        let (catalog, name) =
            (Catalog::new(environment.into(), root), TableName::new("default", "t").unwrap());
        let fields = ["id", "n"].map(|name| DataField::new(0, name, TypeKind::Int.nullable()));
        let (key, options) =
            (key.iter().map(|name| name.to_string()), Options::from_iter(options.to_vec()));
        let schema = TableSchema::first(fields.into(), Vec::new(), key.collect(), options);
        create_table(&catalog, &name, schema).await.unwrap();
        Self { catalog, name, folder }
    }

    pub async fn latest(&self) -> Table {
        self.catalog.find(&self.name).await.unwrap().unwrap()
    }

    pub async fn write(&self, replace: Replace, rows: impl IntoIterator<Item = (i32, i32)>) {
        let table = self.latest().await;
        let mut transaction = Transaction::begin(&table, replace).await.unwrap();
        transaction.write(&columns(rows), None).await.unwrap();
        assert!(matches!(
            transaction.commit(&mut Retry::new(&table)).await,
            Ok(Outcome::Committed(_))
        ));
    }

    /// Sorted.
    pub async fn rows(&self) -> Vec<(i32, i32)> {
        let (table, mut rows) = (self.latest().await, Vec::new());
        for split in plan_scan(&table, &ScanFilter::default(), Level0::Always).await.unwrap().splits
        {
            let mut batches = TableRead::new(&table, &table.schema().fields).split(split);
            while let Some(batch) = batches.try_next().await.unwrap() {
                let column =
                    |at: usize| batch.column(at).as_primitive::<Int32Type>().values().to_vec();
                rows.extend(column(0).into_iter().zip(column(1)));
            }
        }
        rows.sort_unstable();
        rows
    }
}

pub fn columns(rows: impl IntoIterator<Item = (i32, i32)>) -> [ArrayRef; 2] {
    let (ids, values): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
    [Arc::new(Int32Array::from(ids)), Arc::new(Int32Array::from(values))]
}

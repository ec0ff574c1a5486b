//! Runs `sql_tests/*.slt`, each file in a warehouse of its own.
//!
//! `SLT=dml cargo test sql_files` runs only the files with that in their name. In a file,
//! `__WAREHOUSE__` stands for the warehouse's folder, and `connection <name>` opens another session.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, Fields};
use datafusion::physical_plan::{ExecutionPlan, collect};
use futures::{StreamExt, stream};
use headwater::Headwater;
use itertools::Itertools;
use sqllogictest::{
    AsyncDB, ColumnType, DBOutput, MakeConnection, Runner, strict_column_validator,
};

use crate::support::{TestWarehouse, cells, in_project};

pub struct Connection {
    pub db: Headwater,
    pub warehouse: String,
    /// Sees each statement with the plan that gives its rows.
    pub check_plan: fn(&str, &dyn ExecutionPlan),
}

impl Connection {
    pub async fn to(warehouse: &TestWarehouse) -> Self {
        let (db, warehouse) = (warehouse.connect().await, warehouse.path().to_owned());
        Self { db, warehouse, check_plan: |_, _| {} }
    }
}

/// The letter of a column's type, as in DataFusion's own suite.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Letter(char);

impl Letter {
    fn of(data_type: &DataType) -> Self {
        Self(match data_type {
            DataType::Boolean => 'B',
            DataType::Date32 | DataType::Time32(_) | DataType::Time64(_) => 'D',
            DataType::Timestamp(..) => 'P',
            _ if data_type.is_integer() => 'I',
            _ if data_type.is_numeric() => 'R',
            _ if data_type.is_string() => 'T',
            _ => '?',
        })
    }
}

impl ColumnType for Letter {
    fn from_char(letter: char) -> Option<Self> {
        "BDIPRT?".contains(letter).then_some(Self(letter))
    }

    fn to_char(&self) -> char {
        self.0
    }
}

#[async_trait]
impl AsyncDB for Connection {
    type Error = headwater::Error;
    type ColumnType = Letter;

    async fn run(&mut self, sql: &str) -> headwater::Result<DBOutput<Letter>> {
        let frame = self.db.sql(&sql.replace("__WAREHOUSE__", &self.warehouse)).await?;
        let letters =
            |fields: &Fields| fields.iter().map(|f| Letter::of(f.data_type())).collect_vec();
        let (types, context) = (letters(frame.schema().fields()), Arc::new(frame.task_ctx()));
        let plan = frame.create_physical_plan().await?;
        (self.check_plan)(sql, plan.as_ref());
        let batches = collect(plan, context).await?;
        self.db.wait_for_maintenance().await;
        assert!(batches.iter().all(|batch| letters(batch.schema().fields()) == types), "{sql}");
        let mut rows = cells(&batches);
        for cell in rows.iter_mut().flatten().filter(|cell| cell.is_empty()) {
            *cell = "(empty)".to_owned();
        }
        Ok(DBOutput::Rows { types, rows })
    }

    async fn shutdown(&mut self) {}
}

pub fn runner<M: MakeConnection<Conn = Connection>>(connect: M) -> Runner<Connection, M> {
    let mut runner = Runner::new(connect);
    runner.with_column_validator(strict_column_validator);
    runner
}

pub fn files() -> Vec<PathBuf> {
    let wanted = std::env::var("SLT").unwrap_or_default();
    let folder = std::fs::read_dir(in_project("sql_tests")).unwrap();
    let mut files: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.file_name().unwrap().to_str().unwrap().contains(&wanted));
    files.sort();
    assert!(!files.is_empty(), "no file has '{wanted}' in its name");
    files
}

#[tokio::test(flavor = "multi_thread")]
async fn sql_files_pass() {
    // On an object store a file mostly waits, so several run at once.
    let failures = stream::iter(files()).map(failures_of).buffer_unordered(4).concat().await;
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

async fn failures_of(file: PathBuf) -> Vec<String> {
    let warehouse = TestWarehouse::anywhere();
    let mut runner = runner(|| async { Ok(Connection::to(&warehouse).await) });
    let mut failures = Vec::new();
    for record in sqllogictest::parse_file(&file).unwrap() {
        failures.extend(runner.run_async(record).await.err().map(|error| error.to_string()));
    }
    failures
}

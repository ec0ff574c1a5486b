//! Runs `sql_tests/*.slt`, each file in a warehouse of its own.
//!
//! `SLT=dml cargo test sql_files` runs only the files with that in their name. In a file,
//! `__WAREHOUSE__` stands for the warehouse's folder, and `connection <name>` opens another session.

use async_trait::async_trait;
use headwater::Headwater;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};

use crate::support::{TestWarehouse, cells, in_project};

pub struct Connection {
    pub db: Headwater,
    pub warehouse: String,
}

#[async_trait]
impl AsyncDB for Connection {
    type Error = headwater::Error;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> headwater::Result<DBOutput<DefaultColumnType>> {
        let frame = self.db.sql(&sql.replace("__WAREHOUSE__", &self.warehouse)).await?;
        let types = vec![DefaultColumnType::Any; frame.schema().fields().len()];
        let mut rows = cells(&frame.collect().await?);
        for cell in rows.iter_mut().flatten().filter(|cell| cell.is_empty()) {
            *cell = "(empty)".to_owned();
        }
        Ok(DBOutput::Rows { types, rows })
    }

    async fn shutdown(&mut self) {}
}

pub fn files() -> Vec<std::path::PathBuf> {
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
    let mut failures = Vec::new();
    for file in files() {
        let warehouse = TestWarehouse::anywhere();
        let mut runner = Runner::new(|| async {
            Ok(Connection { db: warehouse.connect().await, warehouse: warehouse.path().to_owned() })
        });
        for record in sqllogictest::parse_file(&file).unwrap() {
            failures.extend(runner.run_async(record).await.err().map(|error| error.to_string()));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

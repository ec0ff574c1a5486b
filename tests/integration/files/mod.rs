//! Files as tables: `FROM 'file'`, external tables, and the Parquet files of other writers.

mod parquet;
mod text;

use std::fs;
use std::path::Path;

use headwater::Headwater;

use crate::support::{TestWarehouse, rows, run, try_rows};

/// A warehouse with files beside its tables. In a statement, `@` stands for their folder.
struct Files {
    warehouse: TestWarehouse,
    db: Headwater,
}

impl Files {
    async fn new(files: &[(&str, &str)]) -> Self {
        let warehouse = TestWarehouse::new();
        let this = Self { db: warehouse.connect().await, warehouse };
        files.iter().for_each(|(name, content)| this.write(name, content));
        this
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.warehouse.path())
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(Path::new(&path).parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    async fn run(&self, script: &str) {
        run(&self.db, &script.replace('@', &self.path(""))).await;
    }

    /// The rows, separated by bars.
    async fn rows(&self, sql: &str) -> String {
        rows(&self.db, &sql.replace('@', &self.path(""))).await.join(" | ")
    }

    async fn fails(&self, sql: &str, with: &str) {
        let error = try_rows(&self.db, &sql.replace('@', &self.path(""))).await.unwrap_err();
        assert!(error.to_string().contains(with), "{sql}\n{error}");
    }
}

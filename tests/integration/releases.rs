//! The warehouses that earlier releases wrote, in `tests/releases`, still open and can be written.

use std::fs;
use std::path::Path;

use crate::sql_files::{Connection, runner};
use crate::support::{TestWarehouse, in_project, walk};

fn copy_of(original: &Path) -> TestWarehouse {
    let warehouse = TestWarehouse::new();
    for file in walk(original) {
        let copy = Path::new(warehouse.path()).join(file.strip_prefix(original).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
    warehouse
}

#[tokio::test(flavor = "multi_thread")]
async fn the_warehouse_of_every_release_opens() {
    let mut scripts = walk(&in_project("tests/releases"));
    scripts.retain(|file| file.ends_with("check.slt"));
    assert!(!scripts.is_empty());
    for script in scripts {
        let warehouse = copy_of(&script.with_file_name("warehouse"));
        let mut runner = runner(|| async { Ok(Connection::to(&warehouse).await) });
        runner.run_file_async(&script).await.unwrap_or_else(|error| panic!("{error}"));
    }
}

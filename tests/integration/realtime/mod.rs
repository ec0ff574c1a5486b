//! Realtime tables: both stores, races with flushes, crashes and damage.

mod crashes;
mod deletes;
mod histories;
mod hooks;
mod kills;
mod maintenance;
mod races;
mod statements;

use std::path::{Path, PathBuf};

use headwater::Headwater;
use headwater::realtime::{DurableStoreFactory, MemoryStoreFactory, conformance};
use tempfile::TempDir;

use crate::support::{TestWarehouse, rows};

/// Creates `t (id BIGINT, n BIGINT)`. `options` is empty, or starts with a comma.
fn create_table(key: &str, options: &str) -> String {
    format!(
        "CREATE TABLE t (id BIGINT {key}, n BIGINT) WITH ('realtime.enabled' = 'true'{options})"
    )
}

async fn contents(db: &Headwater) -> Vec<String> {
    rows(db, "SELECT * FROM t ORDER BY id, n").await
}

/// The files of `t`'s store that have this extension, in order.
async fn store_files(db: &Headwater, extension: &str) -> Vec<PathBuf> {
    let folder = rows(db, "SELECT folder FROM t$realtime").await.remove(0);
    files_in(folder.as_ref(), extension)
}

fn files_in(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let wanted = paths.filter(|path| path.extension().is_some_and(|found| found == extension));
    itertools::sorted(wanted).collect()
}

fn table_file(warehouse: &TestWarehouse, name: &str) -> String {
    format!("{}/default.db/t/{name}", warehouse.path())
}

#[test]
fn the_memory_store_conforms() {
    conformance::check(&MemoryStoreFactory::default(), TempDir::new().unwrap().path()).unwrap();
}

#[test]
fn the_durable_store_conforms() {
    conformance::check(&DurableStoreFactory::default(), TempDir::new().unwrap().path()).unwrap();
}

//! Rollback, fast-forward, `RENAME`, `DROP`, `ALTER` and `CREATE [OR REPLACE] TABLE … AS` beside
//! writers, on a real disk. The simulation plays the same script on an object store that fails.
//!
//! `RACES=500 cargo test races` runs more rounds.

mod model;
pub mod script;

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use headwater::{Error, Headwater};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use self::script::{Client, PARTS, Script};
use crate::support::{TestWarehouse, run, try_rows, walk};

struct Connection(Headwater, StdRng);

impl Client for Connection {
    async fn execute(&mut self, sql: &str) -> Option<Result<Vec<String>, Error>> {
        Some(try_rows(&self.0, sql).await)
    }

    async fn pause(&mut self) {
        let millis = self.1.random_range(0..15);
        tokio::time::sleep(Duration::from_millis(millis)).await;
    }

    fn below(&mut self, bound: u32) -> u32 {
        self.1.random_range(0..bound)
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 5)]
async fn each_write_lands_wholly_before_or_after_or_fails() {
    for seed in 0..std::env::var("RACES").map_or(12, |rounds| rounds.parse().unwrap()) {
        let (warehouse, mut random) = (TestWarehouse::new(), StdRng::seed_from_u64(seed));
        let script = Arc::new(Script::new(seed, seed % 4 == 3));
        let mut connect =
            async || Connection(warehouse.connect().await, StdRng::from_rng(&mut random));
        let mut first = connect().await;
        script.begin(&mut first).await;
        let mut tasks = Vec::new();
        for part in PARTS {
            let (script, mut client) = (Arc::clone(&script), connect().await);
            tasks.push(tokio::spawn(async move { script.play(&mut client, part).await }));
        }
        futures::future::try_join_all(tasks).await.unwrap();
        script.end(&mut first).await;
        let left = walk(&Path::new(warehouse.path()).join("default.db"));
        assert!(left.is_empty(), "seed {seed} left {left:?}");
    }
}

#[tokio::test]
async fn a_writer_that_waits_for_a_renamed_table_does_not_block_its_new_name() {
    let warehouse = TestWarehouse::new();
    let (db, folder) = (warehouse.connect().await, Path::new(warehouse.path()).join("default.db"));
    run(&db, "CREATE TABLE t AS SELECT 1 AS n").await;
    let locked = |name: &str| {
        let file = File::create(folder.join(name)).unwrap();
        file.try_lock().is_ok().then_some(file)
    };
    let until = async |name, is_free| {
        while locked(name).is_some() != is_free {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    let first_rename = locked("t/.lock").unwrap();
    let renames = async {
        until("t/.lock-queue", false).await;
        fs::rename(folder.join("t"), folder.join("u")).unwrap();
        fs::create_dir(folder.join("t")).unwrap();
        let _second_rename = locked("t/.lock").unwrap();
        drop(first_rename);
        tokio::time::timeout(Duration::from_secs(60), until("u/.lock-queue", true)).await.unwrap();
    };
    tokio::join!(try_rows(&db, "INSERT INTO t VALUES (2)"), renames).0.unwrap_err();
}

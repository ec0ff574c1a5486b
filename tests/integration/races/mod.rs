//! Rollback, fast-forward, `RENAME`, `DROP`, `ALTER` and `CREATE TABLE … AS` beside writers, on a
//! real disk. The simulation plays the same script on an object store that fails.
//!
//! `RACES=500 cargo test races` runs more rounds.

mod model;
pub mod script;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use headwater::{Error, Headwater};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use self::script::{Client, PARTS, Script};
use crate::support::{TestWarehouse, try_rows, walk};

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

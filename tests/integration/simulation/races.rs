//! The script of [`crate::races`] in the simulated world.

use std::sync::Arc;
use std::time::Duration;

use headwater::{Clock, Error, Headwater};
use rand::Rng;
use tokio::sync::Notify;

use super::play;
use super::process::Process;
use super::world::World;
use crate::races::script::{Client, PARTS, Script};

struct Connection {
    world: Arc<World>,
    process: Process,
    db: Headwater,
}

impl Connection {
    async fn new(world: &Arc<World>, name: &str) -> Self {
        let process = Process::new(world, name);
        Self { world: Arc::clone(world), db: process.builder().open().await.unwrap(), process }
    }
}

impl Client for Connection {
    async fn execute(&mut self, sql: &str) -> Option<Result<Vec<String>, Error>> {
        let outcome = self.process.execute(&self.db, sql, None).await;
        if self.process.is_dead() {
            *self = Self::new(&self.world, &self.process.to_string()).await;
        }
        outcome
    }

    async fn pause(&mut self) {
        let millis = self.world.random().random_range(0..=4 * self.world.scenario.pause_millis);
        self.process.sleep(Duration::from_millis(millis)).await;
    }

    fn below(&mut self, bound: u32) -> u32 {
        self.world.random().random_range(0..bound)
    }
}

pub async fn run(world: &Arc<World>, idle: &Notify, seed: u64) {
    let script = Arc::new(Script::new(seed, world.scenario.is_realtime));
    let (founder, mut client) = (Arc::clone(&script), Connection::new(world, "Founder").await);
    play(world, idle, None, [async move { founder.begin(&mut client).await }]).await;

    let mut parts = Vec::new();
    for (number, part) in PARTS.into_iter().enumerate() {
        let mut client = Connection::new(world, &format!("{part:?}({number})")).await;
        let script = Arc::clone(&script);
        parts.push(async move { script.play(&mut client, part).await });
    }
    world.set_calm(false);
    play(world, idle, None, parts).await;
    world.set_calm(true);

    let mut client = Connection::new(world, "Heir").await;
    play(world, idle, None, [async move { script.end(&mut client).await }]).await;
    assert_eq!(world.files(), [""; 0], "no leak");
}

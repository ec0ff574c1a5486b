//! Who does what to the table, and which failures each may meet.

use std::sync::Arc;
use std::time::Duration;

use headwater::{Clock, ErrorKind, Headwater, TransactionStatus};
use itertools::Itertools;
use rand::Rng;
use rand::seq::IndexedRandom;

use super::history::{History, Statement, WriteId};
use super::process::{FAULT, Process};
use super::world::World;
use crate::model::Model;
use crate::support::is_in_doubt;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Creates the table.
    Founder,
    Writer(u8),
    Reader,
    Compactor,
    Cleaner,
    /// Keeps versions under tags and a checkpoint, and lets them go.
    Archivist,
    /// Comes once the faults have ended, and must find a table that works.
    Heir,
}

use Role::*;

pub const CAST: [Role; 7] =
    [Writer(1), Writer(2), Writer(3), Reader, Compactor, Cleaner, Archivist];

pub struct Actor {
    role: Role,
    world: Arc<World>,
    process: Process,
    db: Headwater,
    /// Of the open transaction.
    began: Option<Beginning>,
}

#[derive(Clone, Copy)]
struct Beginning {
    snapshots_deleted: usize,
    setbacks: usize,
    /// A file that one statement fails to write may fail a later one.
    faults: usize,
    /// Whether it does nothing but insert, which the rows of others cannot fail.
    is_blind: bool,
}

impl Actor {
    pub async fn new(world: &Arc<World>, role: Role) -> Self {
        let process = Process::new(world, &format!("{role:?}"));
        let db = process.builder().open().await.unwrap();
        Self { role, world: Arc::clone(world), process, db, began: None }
    }

    /// Runs one round's statements.
    pub async fn act(mut self) -> Self {
        let (statements, longest_pause) = match self.role {
            Founder | Heir => (1, 0),
            Writer(_) => (3, self.world.scenario.pause_millis),
            _ => (2, 600),
        };
        for _ in 0..statements {
            let pause = self.world.random().random_range(0..=longest_pause);
            self.process.sleep(Duration::from_millis(pause)).await;
            match self.role {
                Founder => self.found().await,
                Writer(2 | 3) if self.world.random().random() => self.transact().await,
                Writer(_) => self.write().await,
                Reader => self.read().await,
                Compactor => self.compact().await,
                Cleaner => self.clean().await,
                Archivist => self.archive().await,
                Heir => self.inherit().await,
            }
        }
        self
    }

    async fn found(&mut self) {
        let scenario = &self.world.scenario;
        let has_checkpoint = scenario.has_checkpoint;
        let create = scenario.mode.create_table_with(&format!(
            "snapshot.num-retained.min=1 snapshot.num-retained.max={} realtime.enabled={} \
             realtime.flush-interval=1s",
            scenario.snapshots_retained, scenario.is_realtime
        ));
        self.run(&create, None).await.unwrap();
        if has_checkpoint {
            self.run("CALL save_checkpoint('t', 'c', 0)", None).await.unwrap();
        }
    }

    async fn write(&mut self) {
        let seed = self.world.random().random();
        let (write, script) = self.world.history.lock().begin(vec![Statement::Write(seed)]);
        if let Some(result) = self.run(&script[0], Some(write)).await {
            self.world.history.lock().acknowledge(write, &vec![result]);
        }
    }

    async fn transact(&mut self) {
        let world = Arc::clone(&self.world);
        let statement = |_| {
            let (seed, is_query) = world.random().random::<(u64, u8)>();
            if is_query < 64 { Statement::Query(seed) } else { Statement::Write(seed) }
        };
        let length = world.random().random_range(1..5);
        let (write, script) = world.history.lock().begin((0..length).map(statement).collect());
        let is_blind = script.iter().all(|sql| sql.starts_with("INSERT INTO"));
        let History { snapshots_deleted, setbacks, .. } = *world.history.lock();
        let faults = self.process.faults();
        self.began = Some(Beginning { snapshots_deleted, setbacks, faults, is_blind });
        self.try_transaction(write, &script).await;
        while self.db.transaction_status() != TransactionStatus::Idle {
            self.run("ROLLBACK", None).await;
        }
        self.began = None;
    }

    /// Only `COMMIT` counts as the write, so the auditor finds whatever shows before it.
    async fn try_transaction(&mut self, write: WriteId, script: &[String]) -> Option<()> {
        self.run("BEGIN", None).await?;
        let mut results = Vec::new();
        for sql in script {
            results.push(self.run(sql, None).await?.into_iter().sorted().collect());
            self.world.history.lock().check_isolated(write, &results);
        }
        if self.world.random().random_ratio(5, 6) {
            self.run("COMMIT", Some(write)).await?;
            self.world.history.lock().acknowledge(write, &results);
        }
        Some(())
    }

    async fn read(&mut self) {
        let (mode, seed) = (self.world.scenario.mode, self.world.random().random());
        let filter = Model::new(mode, seed).random_filter().0;
        let oldest = self.world.history.lock().last();
        if let Some(found) = self.run(&format!("SELECT * FROM t WHERE {filter}"), None).await {
            let query =
                |of: Model| Model { rows: of.rows, ..Model::new(mode, seed) }.random_filter().1;
            let found = found.into_iter().sorted().collect_vec();
            self.world.history.lock().find("a read is a version", &found, oldest, query);
        }
    }

    async fn compact(&mut self) {
        let scenario = &self.world.scenario;
        let alter = "ALTER TABLE t SET TBLPROPERTIES ('snapshot.expire.limit' = '3')";
        let minor = "CALL compact('t', compact_strategy => 'minor')";
        let mut choices = vec!["CALL compact('t')", minor, "CALL maintain('t')", alter];
        if scenario.mode.partitioned {
            choices.push("CALL compact('t', partitions => 'p=0')");
        }
        if scenario.is_realtime {
            choices.extend(["CALL flush('t')"; 4]);
        }
        if scenario.mode.options.contains("index.columns") {
            choices.extend(["CALL rebuild_index('t')"; 3]);
        }
        self.run_any(&choices).await;
    }

    async fn clean(&mut self) {
        self.run_any(&[
            "CALL expire_snapshots('t', retain_max => 1)",
            "CALL expire_snapshots('t', retain_max => 3)",
            "CALL remove_orphan_files('t')",
            "CALL remove_orphan_files('t')",
            "CALL purge('t')",
        ])
        .await;
    }

    async fn archive(&mut self) {
        let id = |result: Vec<String>| result[0].rsplit(' ').next().unwrap().parse().unwrap();
        let world = Arc::clone(&self.world);
        let pins = world.history.lock().pins.clone();
        let (tags, checkpoint): (Vec<_>, Vec<_>) = pins.keys().partition(|pin| pin.contains('\''));
        if world.scenario.has_checkpoint && world.random().random() {
            world.history.lock().pins.retain(|pin, _| !checkpoint.contains(&pin));
            let saved = self.run("CALL save_checkpoint('t', 'c')", None).await.map(id);
            let pin = saved.filter(|id| *id > 0).map(|id: i64| (id.to_string(), id));
            world.history.lock().pins.extend(pin);
        } else if let Some(tag) = tags.first().filter(|_| world.random().random_ratio(1, 3)) {
            world.history.lock().pins.remove(*tag);
            self.run(&format!("CALL delete_tag('t', {tag})"), None).await;
        } else if world.history.lock().latest_snapshot > 0 {
            let tag = format!("'v{}'", world.random().random::<u32>());
            let tagged = self.run(&format!("CALL create_tag('t', {tag})"), None).await.map(id);
            world.history.lock().pins.extend(tagged.map(|id| (tag, id)));
        }
    }

    /// Writes, and then lets go of all but the latest version.
    async fn inherit(&mut self) {
        self.write().await;
        self.world.history.lock().pins.clear();
        let tags = self.run("SELECT tag_name FROM t$tags", None).await.unwrap();
        let mut script = tags.iter().map(|tag| format!("delete_tag('t', '{tag}')")).collect_vec();
        script
            .extend(self.world.scenario.has_checkpoint.then(|| "drop_checkpoint('t', 'c')".into()));
        script.push("flush('t')".into());
        for call in script {
            self.run(&format!("CALL {call}"), None).await.unwrap();
        }
        // The others may still compact or rescale, and a purge spares the files of such work.
        self.process.sleep(Duration::from_secs(10)).await;
        self.run("CALL purge('t')", None).await.unwrap();
    }

    async fn run_any(&mut self, choices: &[&str]) {
        let sql = *choices.choose(&mut *self.world.random()).unwrap();
        self.run(sql, None).await;
    }

    /// The statement's rows, unless it was interrupted or failed for a good reason.
    async fn run(&mut self, sql: &str, write: Option<WriteId>) -> Option<Vec<String>> {
        let (world, process) = (Arc::clone(&self.world), self.process.clone());
        let began = self.began;
        let faults = began.map_or(process.faults(), |b| b.faults);
        let expired = began.map_or(world.history.lock().snapshots_deleted, |b| b.snapshots_deleted);
        let outcome = process.execute(&self.db, sql, write).await;
        world.history.lock().statements_ended += 1;
        let Some(outcome) = outcome else {
            // A cancelled append carries on, and could not be told from the next statement's.
            if process.is_dead() || world.scenario.is_realtime {
                *self = Self::new(&world, self.role).await;
            }
            return None;
        };
        let Err(error) = outcome else { return outcome.ok() };

        let (message, mut history) = (error.to_string(), world.history.lock());
        let is_in_doubt = is_in_doubt(&error);
        let is_our_fault = process.faults() > faults && message.contains(FAULT);
        // A write whose snapshot expires is redone, unless it cannot tell whether it committed.
        let is_overtaken = history.snapshots_deleted > expired
            && message.contains("expired")
            && (write.is_none() || is_in_doubt || began.is_some());
        let is_conflict = error.kind() == ErrorKind::Conflict
            && began.is_some_and(|b| !b.is_blind || b.setbacks < history.setbacks);
        let is_cleanup = ["expire_snapshots", "remove_orphan_files", "purge", "maintain"]
            .iter()
            .any(|name| sql.contains(name));
        let meets_late_tag =
            is_cleanup && !history.late_tags.is_empty() && error.kind() == ErrorKind::Corrupt;
        assert!(
            is_our_fault && (is_in_doubt || error.kind() == ErrorKind::Storage)
                || is_overtaken
                || is_conflict
                || meets_late_tag,
            "no needless failure: {sql}\n{error:?}"
        );
        if let Some(write) = write.filter(|_| !is_in_doubt) {
            history.deny(write);
        }
        None
    }
}

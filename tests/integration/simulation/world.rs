//! Simulated time and chance: what happens next, and what goes wrong with it.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use futures::{FutureExt, TryStreamExt};
use object_store::ObjectStore;
use object_store::memory::InMemory;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::Value;
use tempfile::TempDir;

use super::history::{History, WriteId};
use super::process::Process;
use crate::model::{MODES, Mode};
use crate::support::walk;

const START_MILLIS: i64 = 1_800_000_000_000;

pub struct World {
    pub scenario: Scenario,
    pub bucket: Arc<InMemory>,
    /// The folder that has the files instead, in a run on a disk.
    pub disk: Option<TempDir>,
    /// When each file was last written, in simulated time.
    pub modified: Mutex<HashMap<String, i64>>,
    pub realtime_dir: TempDir,
    pub history: Mutex<History>,
    state: Mutex<State>,
}

/// What stays the same throughout a run. Many runs that each lack some fault find more than runs
/// that all have every one.
#[derive(Debug)]
pub struct Scenario {
    pub mode: &'static Mode,
    pub is_realtime: bool,
    pub has_checkpoint: bool,
    pub snapshots_retained: usize,
    pub partitions: usize,
    /// The longest pause before a writer's statement.
    pub pause_millis: u64,
    /// The chances that an ordinary request fails, stalls, or is its statement's last.
    failure: f64,
    stall: f64,
    interruption: f64,
}

struct State {
    random: StdRng,
    now: i64,
    is_calm: bool,
    /// By when they are due, and then in the order in which they came.
    events: BTreeMap<(i64, usize), Event>,
    scheduled: usize,
    trace: Vec<String>,
}

pub struct Event {
    pub process: Process,
    pub kind: Kind,
    pub label: String,
    pub happen: Box<dyn FnOnce(Fate) + Send>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Timer(i64),
    Read,
    /// A put that replaces, or a delete.
    Change,
    /// A conditional put, or a write to the realtime log. Faults are likelier where they matter.
    Commit,
    Disk,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Done,
    Failed,
    ReplyLost,
}

impl World {
    pub fn new(seed: u64, is_on_disk: bool) -> Arc<Self> {
        let mut random = StdRng::seed_from_u64(seed);
        let scenario = Scenario {
            mode: MODES.choose(&mut random).unwrap(),
            is_realtime: random.random_ratio(1, 3),
            has_checkpoint: random.random_ratio(1, 4),
            snapshots_retained: *[1, 2, 4, 100].choose(&mut random).unwrap(),
            partitions: random.random_range(1..3),
            pause_millis: *[1, 100, 500].choose(&mut random).unwrap(),
            failure: *[0.0, 0.001, 0.004, 0.015].choose(&mut random).unwrap(),
            stall: *[0.0, 0.003, 0.015].choose(&mut random).unwrap(),
            interruption: *[0.0, 0.001, 0.003].choose(&mut random).unwrap(),
        };
        let state = State {
            random,
            now: START_MILLIS,
            is_calm: true,
            events: BTreeMap::new(),
            scheduled: 0,
            trace: vec![format!("> {scenario:?}")],
        };
        // In memory if possible, where a sync takes no time.
        let folder = || TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
        Arc::new(Self {
            disk: is_on_disk.then(folder),
            history: Mutex::new(History::new(&scenario)),
            scenario,
            bucket: Arc::default(),
            modified: Mutex::default(),
            realtime_dir: folder(),
            state: Mutex::new(state),
        })
    }

    pub fn now(&self) -> i64 {
        self.state.lock().now
    }

    pub fn random(&self) -> MappedMutexGuard<'_, StdRng> {
        MutexGuard::map(self.state.lock(), |state| &mut state.random)
    }

    pub fn record(&self, process: &Process, what: impl Display) {
        let mut state = self.state.lock();
        let line = format!("{:>9} {process} {what}", state.now - START_MILLIS);
        state.trace.push(line);
    }

    /// The paths of all files.
    pub fn files(&self) -> Vec<String> {
        let Some(disk) = &self.disk else {
            let objects = self.bucket.list(None).map_ok(|object| object.location.to_string());
            return objects.try_collect().now_or_never().unwrap().unwrap();
        };
        let within = |path: PathBuf| path.strip_prefix(disk).unwrap().display().to_string();
        walk(disk.path()).into_iter().map(within).collect()
    }

    /// Tells the history of a file that has just appeared, in the course of `write`.
    pub fn note_put(&self, path: &str, content: &[u8], write: Option<WriteId>) {
        self.modified.lock().insert(path.to_owned(), self.now());
        let json = || serde_json::from_slice::<Value>(content).unwrap();
        if path.contains("/snapshot-") {
            self.history.lock().snapshot_created(&json(), write);
        } else if path.contains("/schema-") {
            self.history.lock().setbacks += 1;
        } else if let Some((table, _)) = path.split_once("/tag/tag-")
            && !self.files().contains(&format!("{table}/snapshot/snapshot-{}", json()["id"]))
        {
            self.history.lock().late_tags.insert(path.to_owned());
        }
    }

    /// Stops all faults, or lets them start.
    pub fn set_calm(&self, is_calm: bool) {
        self.state.lock().is_calm = is_calm;
    }

    /// Ages every file beyond what orphan removal spares. No write may be running.
    pub fn skip_a_day(&self) {
        self.state.lock().now += 25 * 60 * 60 * 1000;
    }

    /// Whether all that is left is flushers waiting for their next turn.
    pub fn is_at_rest(&self) -> bool {
        let is_long = |event: &Event| matches!(event.kind, Kind::Timer(millis) if millis > 300);
        self.state.lock().events.values().all(is_long)
    }

    pub fn schedule(&self, event: Event) {
        let stalls = self.befalls(event.kind, self.scenario.stall);
        let mut state = self.state.lock();
        let delay = match event.kind {
            Kind::Timer(millis) => millis,
            _ if stalls => state.random.random_range(50..2000),
            _ => state.random.random_range(0..4),
        };
        state.scheduled += 1;
        let key = (state.now + delay, state.scheduled);
        state.events.insert(key, event);
    }

    /// Lets the next event happen.
    pub fn step(&self) {
        let next = self.state.lock().events.pop_first();
        let ((due, _), event) = next.expect("progress: the statements wait for each other");
        self.state.lock().now = due.max(self.now());
        let (process, kind) = (event.process.clone(), event.kind);
        let fate = match kind {
            Kind::Timer(_) => return (event.happen)(Fate::Done),
            Kind::Disk => Fate::Done,
            _ => self.fate(&process, kind),
        };
        self.carry_out(event, fate);
        if self.befalls(kind, self.scenario.interruption) {
            self.interrupt(&process);
        }
    }

    pub fn fate(&self, process: &Process, kind: Kind) -> Fate {
        if !process.is_cut_off() && !self.befalls(kind, self.scenario.failure) {
            return Fate::Done;
        }
        let lasts = !process.is_cut_off() && self.random().random_ratio(1, 4);
        let millis = if lasts { self.random().random_range(1..600) } else { 0 };
        process.suffer_fault(millis);
        if self.random().random() { Fate::Failed } else { Fate::ReplyLost }
    }

    /// The trace. What is still waiting never happens.
    pub fn end(&self) -> Vec<String> {
        let events = std::mem::take(&mut self.state.lock().events);
        drop(events);
        std::mem::take(&mut self.state.lock().trace)
    }

    fn befalls(&self, kind: Kind, chance: f64) -> bool {
        let chance = if kind == Kind::Commit { 12.0 * chance } else { chance };
        let mut state = self.state.lock();
        !state.is_calm && state.random.random_bool(chance)
    }

    fn carry_out(&self, event: Event, fate: Fate) {
        self.record(&event.process, format_args!("{} {fate:?}", event.label));
        (event.happen)(fate);
    }

    /// Cancels the process's statement or kills it. A commit that is on its way may yet arrive.
    fn interrupt(&self, process: &Process) {
        let kills = self.random().random_ratio(2, 3);
        if !process.interrupt(kills) {
            return;
        }
        let is_due = |_: &_, event: &mut Event| {
            event.process == *process && matches!(event.kind, Kind::Change | Kind::Disk)
        };
        let due: Vec<_> = self.state.lock().events.extract_if(.., is_due).collect();
        for (_, event) in due {
            if !kills || self.random().random() {
                self.carry_out(event, Fate::Done);
            }
        }
    }
}

//! Writes, transactions, a reader and all kinds of maintenance on one table, over a store or a disk that fails,
//! delays and reorders requests and loses replies, in processes that are killed. One seed decides it all.
//!
//! Everything runs on one thread. Whenever no task can go on, the [`World`] lets one waiting
//! request, timer or disk write happen. The [`History`] notes what each commit should have done, and
//! the [`Auditor`] compares the table with that while the world stands still. A second cast plays
//! [`races`]: statements that change a table as a whole, beside its writers.
//!
//! `SIMULATION_SEEDS=0..10000 cargo test the_promises` runs other seeds than the usual few, and
//! `SIMULATION_TRACE=1` prints every request of one that fails.

mod actors;
mod audit;
mod disk;
mod history;
mod process;
mod races;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use itertools::Itertools;
use tokio::runtime::Builder;
use tokio::sync::Notify;

use self::actors::{Actor, CAST, Role};
use self::audit::Auditor;
use self::world::World;
use crate::support::commit_seed;

/// Those beyond the first few have found faults.
const USUAL_SEEDS: &str = "0..7,24,127,279,666,1943,2348";
const USUAL_SEEDS_ON_DISK: &str = "0..4,14,113,386,510,732,858,3850";
const ROUNDS: usize = 2;
/// A run that takes more steps than this is going in circles.
const MAX_STEPS: usize = 200_000;

#[derive(Debug, Clone, Copy)]
enum Cast {
    Maintenance,
    Races,
}

async fn run_maintenance(world: &Arc<World>, idle: &Notify) {
    let auditor = &mut Auditor::new(world).await;
    play(world, idle, Some(auditor), [Actor::new(world, Role::Founder).await.act()]).await;
    let mut actors = Vec::new();
    for role in CAST {
        actors.push(Actor::new(world, role).await);
    }
    world.set_calm(false);
    for _ in 0..ROUNDS {
        actors = play(world, idle, Some(auditor), actors.into_iter().map(Actor::act)).await;
        world.skip_a_day();
    }
    world.set_calm(true);
    play(world, idle, Some(auditor), [Actor::new(world, Role::Heir).await.act()]).await;
    auditor.check_nothing_is_left().await;
}

/// Lets the parts run, and whatever they leave in the background come to rest. `idle` is told
/// whenever the runtime has no task left to run.
async fn play<T: Send + 'static>(
    world: &World,
    idle: &Notify,
    mut auditor: Option<&mut Auditor>,
    parts: impl IntoIterator<Item = impl Future<Output = T> + Send + 'static>,
) -> Vec<T> {
    let tasks = parts.into_iter().map(tokio::spawn).collect_vec();
    for _ in 0..MAX_STEPS {
        idle.notified().await;
        if let Some(auditor) = &mut auditor {
            auditor.check().await;
        }
        if tasks.iter().all(|task| task.is_finished()) && world.is_at_rest() {
            let outputs = futures::future::try_join_all(tasks).await;
            return outputs.unwrap_or_else(|failure| resume_unwind(failure.into_panic()));
        }
        world.step();
    }
    panic!("progress: the statements never end");
}

/// Every statement and request of the seed's run, and whether all checks held.
fn simulate(cast: Cast, is_on_disk: bool, seed: u64) -> (Vec<String>, bool) {
    let (world, idle) = (World::new(seed, is_on_disk), Arc::new(Notify::new()));
    let parked = Arc::clone(&idle);
    // It has no timer, so a sleep that bypasses the clock panics.
    let runtime =
        Builder::new_current_thread().on_thread_park(move || parked.notify_waiters()).build();
    let run = async {
        match cast {
            Cast::Maintenance => run_maintenance(&world, &idle).await,
            Cast::Races => races::run(&world, &idle, seed).await,
        }
    };
    let passed = catch_unwind(AssertUnwindSafe(|| runtime.unwrap().block_on(run))).is_ok();
    (world.end(), passed)
}

fn seeds(is_on_disk: bool) -> impl Iterator<Item = u64> {
    let usual = if is_on_disk { USUAL_SEEDS_ON_DISK } else { USUAL_SEEDS };
    let text = std::env::var("SIMULATION_SEEDS").unwrap_or_else(|_| usual.into());
    let number = |text: &str| text.parse::<u64>().expect("SIMULATION_SEEDS is like 7,20..100");
    let range = |text: &str| match text.split_once("..") {
        Some((start, end)) => number(start)..number(end),
        None => number(text)..number(text) + 1,
    };
    text.split(',').flat_map(range).chain(commit_seed()).collect_vec().into_iter()
}

#[test]
fn the_promises_hold_whatever_fails() {
    check_all(Cast::Maintenance, false);
}

#[test]
fn the_promises_hold_beside_statements_on_whole_tables() {
    check_all(Cast::Races, false);
}

#[test]
fn the_promises_hold_on_a_disk_whatever_fails() {
    check_all(Cast::Maintenance, true);
}

#[test]
fn the_promises_hold_on_a_disk_beside_statements_on_whole_tables() {
    check_all(Cast::Races, true);
}

fn check_all(cast: Cast, is_on_disk: bool) {
    let shows_requests = std::env::var_os("SIMULATION_TRACE").is_some();
    let fails = |seed: &u64| {
        let (trace, passed) = simulate(cast, is_on_disk, *seed);
        if !passed {
            let mut shown = trace.iter().filter(|line| shows_requests || line.contains('>'));
            println!("seed {seed} failed after\n{}", shown.join("\n"));
        }
        !passed
    };
    assert_eq!(seeds(is_on_disk).filter(fails).collect_vec(), [0; 0], "these seeds failed");
}

#[test]
fn a_seed_repeats_exactly() {
    let runs = [Cast::Maintenance, Cast::Races].into_iter().cartesian_product([false, true]);
    for (seed, (cast, is_on_disk)) in seeds(false).step_by(3).zip(runs.cycle()) {
        let [first, second] = [(); 2].map(|()| simulate(cast, is_on_disk, seed).0);
        assert!(first.len() > 300, "seed {seed} did next to nothing");
        let mut pairs = first.iter().zip_longest(&second).map(|pair| pair.left_and_right());
        assert_eq!(pairs.find(|(first, second)| first != second), None, "seed {seed}");
    }
}

use std::collections::HashSet;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use headwater_base::ErrorKind;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;
use crate::file::Id;
use crate::state::Level;
use crate::testing::{self, Model, files, fold, key, open, root_of, run, temporary};

/// A scheduler that takes turns with others on one timeline.
struct Writer {
    catalog: Catalog,
    scheduler: Scheduler,
    generation: Option<u64>,
}

impl Writer {
    fn open(folder: impl AsRef<Path>) -> Self {
        let catalog = open(folder);
        let scheduler = Scheduler::new(&catalog, Compose::concatenate());
        let mut writer = Self { catalog, scheduler, generation: None };
        writer.catch_up();
        writer
    }

    fn catch_up(&mut self) {
        if let Some(latest) = self.catalog.acquire_timeline("t").unwrap() {
            self.scheduler.resume(&latest.state).unwrap();
            self.generation = Some(latest.number);
        }
    }

    fn push(&mut self, records: &Model) {
        self.scheduler.push(&Run::write(&self.catalog, records).unwrap()).unwrap();
    }

    fn publish(&mut self) {
        let (operation, state) = (Id::fresh().to_string(), self.scheduler.state());
        assert!(self.catalog.publish(&operation, "t", self.generation, &state).unwrap().is_won());
        self.generation = self.catalog.find_timeline("t").unwrap();
    }

    fn contents(&self) -> Model {
        self.scheduler.root().verify().unwrap();
        fold(self.scheduler.root().scan().unwrap())
    }

    fn slots(&self) -> Vec<[Option<Id>; 3]> {
        self.scheduler.levels.0.iter().map(Level::ids).collect()
    }
}

/// The records of the arrival with this number. One key is in all of them.
fn arrival(number: u64) -> Model {
    let mut records = testing::random_records(&mut StdRng::seed_from_u64(number), 20);
    records.insert(b"shared".to_vec(), number.to_le_bytes().to_vec());
    records
}

fn first_arrivals(count: u64) -> Model {
    let mut model = Model::new();
    (0..count).for_each(|number| testing::append(&mut model, &arrival(number)));
    model
}

#[test]
fn two_writers_that_restart_and_reclaim_agree_with_a_btree_map() {
    for seed in 0..4 {
        let mut rng = StdRng::seed_from_u64(seed);
        let folder = tempfile::tempdir().unwrap();
        let mut writers = [Writer::open(&folder), Writer::open(&folder)];
        let mut model = Model::new();
        let mut past = Vec::new();
        for _ in 0..80 {
            let writer = &mut writers[rng.random_range(0..2)];
            writer.catch_up();
            match rng.random_range(0..10) {
                0 => *writer = Writer::open(&folder),
                1 => drop(writer.catalog.reclaim().unwrap()),
                2 => drop(writer.scheduler.step(rng.random_range(0..200)).unwrap()),
                3 => past.push((writer.scheduler.root().clone(), model.clone())),
                _ => {
                    let at_most = [1, 1, 10, 150][rng.random_range(0..4)];
                    let records = testing::random_records(&mut rng, at_most);
                    writer.push(&records);
                    testing::append(&mut model, &records);
                }
            }
            writer.publish();
            testing::assert_matches(writer.scheduler.root(), &model, &mut rng, 10);
        }
        for (root, model) in past {
            root.verify().unwrap();
            testing::assert_matches(&root, &model, &mut rng, 100);
        }
    }
}

#[test]
fn no_arrival_meets_a_debt_and_levels_hold_three_runs_at_most() {
    let (_folder, catalog) = temporary();
    let mut scheduler = Scheduler::new(&catalog, Compose::newest());
    let mut longest_job = 0;
    let mut job_age = 0;
    for number in 0..600 {
        assert!(!scheduler.levels.is_unsafe(0), "arrival {number} would wait");
        scheduler.push(&run(&catalog, (0..4).map(|at| at * 1000 + number), "")).unwrap();

        let levels = &scheduler.levels.0;
        assert!(levels.len() <= (number + 1).ilog2() as usize + 1);
        assert!(scheduler.root().runs().count() <= 2 * levels.len());
        let mut runs: HashSet<_> = scheduler.root().runs().map(Run::id).collect();
        for level in levels {
            runs.extend(level.main_run().into_iter().chain(&level.secondary).map(Run::id));
            runs.extend(level.ids()[2]);
        }
        assert!(runs.len() + scheduler.jobs.len() <= 3 * levels.len());
        job_age = if scheduler.is_idle() { 0 } else { job_age + 1 };
        longest_job = longest_job.max(job_age);
    }
    assert!(longest_job > 10, "large merges should span many arrivals");
    assert_eq!(scheduler.root().scan().unwrap().count(), 2400);
}

/// A writer that has not paid for the last of its arrivals, which leaves its merges due.
fn piled_up(arrivals: u64) -> (tempfile::TempDir, Writer) {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = Writer::open(&folder);
    let Writer { catalog, scheduler, .. } = &mut writer;
    for number in 0..arrivals {
        scheduler.step(usize::MAX).unwrap();
        scheduler.place(&Run::write(catalog, arrival(number)).unwrap()).unwrap();
    }
    scheduler.root = Root::build(catalog, scheduler.levels.routes(0)).unwrap();
    (folder, writer)
}

/// What a kill would leave behind: the files as they are now, and no lock held.
fn crash_image(folder: &Path) -> tempfile::TempDir {
    let image = tempfile::tempdir().unwrap();
    for part in ["", "files", "owners"] {
        fs::create_dir_all(image.path().join(part)).unwrap();
        for entry in fs::read_dir(folder.join(part)).unwrap().map(Result::unwrap) {
            if entry.path().is_file() {
                fs::copy(entry.path(), image.path().join(part).join(entry.file_name())).unwrap();
            }
        }
    }
    image
}

#[test]
fn a_crash_keeps_the_finished_stages_and_redoes_the_unfinished_one() {
    let (folder, mut writer) = piled_up(4);
    let mut stages = Vec::new();
    while let Some((_, stage)) = writer.scheduler.levels.next_stage() {
        writer.publish();
        writer.catalog.reclaim().unwrap();
        let (published, slots) = (files(&folder).len(), writer.slots());
        while writer.slots() == slots {
            writer.scheduler.step(1).unwrap();
            if writer.slots() == slots && stages.last() == Some(&stage) {
                continue;
            }
            // Once as the stage has begun, and once as it is sealed but not published.
            let image = crash_image(folder.path());
            let mut survivor = Writer::open(&image);
            assert!(survivor.catalog.reclaim().unwrap().pins > 0);
            assert_eq!(files(&image).len(), published);
            assert_eq!(survivor.slots(), slots);
            assert_eq!(survivor.scheduler.levels.next_stage().unwrap().1, stage);
            survivor.push(&arrival(4));
            assert_eq!(survivor.contents(), first_arrivals(5));
            stages.push(stage.clone());
        }
    }
    stages.dedup();
    use Stage::{Carrier, Index, Merge};
    assert!(matches!(stages[..], [Merge { .. }, Carrier(_), Merge { .. }, Index(_), Carrier(_)]));
}

#[test]
fn an_arrival_pays_a_debt_that_blocks_it_deepest_level_first() {
    let (_folder, mut writer) = piled_up(4);
    while writer.scheduler.levels.is_unsafe(0) {
        writer.scheduler.step(1).unwrap();
    }
    for number in 4..6 {
        writer.scheduler.place(&Run::write(&writer.catalog, arrival(number)).unwrap()).unwrap();
    }
    assert!(writer.scheduler.levels.is_unsafe(0));
    assert_eq!(writer.scheduler.levels.next_stage().unwrap().0, 1);
    writer.push(&arrival(6));
    assert_eq!(writer.contents(), first_arrivals(7));
}

#[test]
fn a_scheduler_can_be_shared_between_threads() {
    fn assert_shareable<T: Send + Sync + 'static>() {}
    assert_shareable::<Scheduler>();
}

#[test]
fn resuming_keeps_unfinished_work_that_is_still_needed() {
    let (folder, mut writer) = piled_up(2);
    writer.publish();
    let whole = Writer::open(&folder).scheduler.step(usize::MAX).unwrap();
    assert_eq!(writer.scheduler.step(3).unwrap(), 3);
    writer.catch_up();
    assert_eq!(writer.scheduler.step(usize::MAX).unwrap(), whole - 3);
}

#[test]
fn a_failed_push_adds_nothing_and_can_be_repeated() {
    let (_folder, catalog) = temporary();
    let broken = Arc::new(AtomicBool::new(true));
    let is_broken = broken.clone();
    let compose = Compose::new(move |_, older, newer, out| {
        out.extend([older, newer].concat());
        if is_broken.load(Ordering::Relaxed) { Err(Error::invalid("broken")) } else { Ok(()) }
    });
    let mut scheduler = Scheduler::new(&catalog, compose);
    scheduler.push(&run(&catalog, [1], "a")).unwrap();
    let second = run(&catalog, [1], "b");
    scheduler.push(&second).unwrap_err();
    assert_eq!(fold(scheduler.root().lookup(&key(1)))[&key(1)[..]], b"a");
    broken.store(false, Ordering::Relaxed);
    scheduler.push(&second).unwrap();
    assert_eq!(fold(scheduler.root().lookup(&key(1)))[&key(1)[..]], b"ab");
}

#[test]
fn a_root_that_no_scheduler_made_cannot_be_resumed() {
    let (_folder, catalog) = temporary();
    let mut scheduler = Scheduler::new(&catalog, Compose::newest());
    let state = State::new(root_of(&catalog, &run(&catalog, [1], "")));
    assert_eq!(scheduler.resume(&state).unwrap_err().kind(), ErrorKind::Invalid);
    scheduler.resume(&State::default()).unwrap();
}

/// Ends its process even if the test fails.
struct Victim(Child);

impl Drop for Victim {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The test starts itself again as the writer, and reads beside it until it kills it.
#[test]
fn a_killed_process_loses_nothing_that_it_published() {
    const FOLDER: &str = "HEADWATER_COLA_VICTIM";
    if let Some(folder) = std::env::var_os(FOLDER) {
        let mut writer = Writer::open(folder);
        // Generation `n` holds the first `n` arrivals.
        for number in writer.generation.unwrap_or(0).. {
            writer.push(&arrival(number));
            writer.publish();
            eprintln!("{}", number + 1);
            writer.catalog.reclaim().unwrap();
        }
    }

    let folder = tempfile::tempdir().unwrap();
    let catalog = open(&folder);
    let assert_holds = |acknowledged: u64| {
        let latest = catalog.acquire_timeline("t").unwrap().unwrap();
        assert!(latest.number >= acknowledged);
        latest.state.root().verify().unwrap();
        assert_eq!(fold(latest.state.root().scan().unwrap()), first_arrivals(latest.number));
    };
    for round in 0..8 {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["a_killed_process_loses_nothing_that_it_published", "--nocapture"]);
        command.env(FOLDER, folder.path()).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut victim = Victim(command.spawn().unwrap());
        let mut acknowledgements = BufReader::new(victim.0.stderr.take().unwrap())
            .lines()
            .map(|line| line.map(|line| line.parse().expect(&line)).unwrap());
        acknowledgements.by_ref().take(1 + round % 4).for_each(assert_holds);
        drop(victim);
        assert_holds(acknowledgements.last().unwrap_or(0));
        assert!(catalog.reclaim().unwrap().pins > 0);
    }
    catalog.drop_timeline("drop", "t").unwrap();
    catalog.reclaim().unwrap();
    assert_eq!(files(&folder).len(), 0);
    assert_eq!(fs::read_dir(folder.path().join("owners")).unwrap().count(), 1);
}

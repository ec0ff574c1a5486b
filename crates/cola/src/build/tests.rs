use std::fs;

use headwater_base::{Error, ErrorKind};
use rand::SeedableRng;
use rand::rngs::StdRng;

use super::*;
use crate::read::MAX_DEPTH;
use crate::testing::{self, fold, key, root_of, run, temporary};
use crate::{Root, Run, Sources};

#[test]
fn a_refused_record_leaves_the_writer_usable() {
    let (_folder, catalog) = temporary();
    let mut writer = RunWriter::new(&catalog).unwrap();
    for number in 1..40 {
        writer.push(&key(number), b"").unwrap();
        for refused in [number, number - 1] {
            assert_eq!(writer.push(&key(refused), b"").unwrap_err().kind(), ErrorKind::Invalid);
        }
    }
    let too_large = writer.push(&key(40), &vec![0; 128 << 20]).unwrap_err();
    assert_eq!(too_large.kind(), ErrorKind::Invalid);
    let run = writer.finish().unwrap();
    assert_eq!(run.len(), 39);
    root_of(&catalog, &run).verify().unwrap();
}

#[test]
fn a_merge_gives_the_same_run_however_its_budget_is_split() {
    let (_folder, catalog) = temporary();
    let mut rng = StdRng::seed_from_u64(3);
    let records = [(); 2].map(|()| testing::random_records(&mut rng, 400));
    let [older, newer] = records.each_ref().map(|records| Run::write(&catalog, records).unwrap());
    let mut model = records[0].clone();
    testing::append(&mut model, &records[1]);
    let inputs = Root::build(&catalog, Sources::new().native(&newer).secondary(&older)).unwrap();

    for budget in [1, 7, 16, 1000] {
        let mut job = MergeJob::new(&catalog, &older, &newer, Compose::concatenate()).unwrap();
        assert_eq!(job.step(0).unwrap(), 0);
        let mut spent = 0;
        while !job.is_done() {
            let done = job.step(budget).unwrap();
            assert_eq!(done, budget.min(model.len() - spent));
            spent += done;
            let key = testing::random_key(&mut rng);
            assert_eq!(fold(inputs.lookup(&key)).get(&key), model.get(&key));
        }
        let merged = job.finish().unwrap();
        assert_eq!(merged.len(), model.len());
        assert_eq!(fold(root_of(&catalog, &merged).scan().unwrap()), model);
    }
}

#[test]
fn an_index_is_the_same_however_its_budget_is_split() {
    let (_folder, catalog) = temporary();
    let main = IndexJob::new(&catalog, Sources::new().native(&run(&catalog, 0..320, "")));
    let sources = Sources::new()
        .native(&run(&catalog, 100..150, ""))
        .main(&main.unwrap().finish().unwrap())
        .secondary(&run(&catalog, 50..210, ""));
    for budget in [1, 5, 16, 1000] {
        let mut job = IndexJob::new(&catalog, sources.clone()).unwrap();
        assert_eq!(job.step(0).unwrap(), 0);
        let steps = std::iter::from_fn(|| (!job.is_done()).then(|| job.step(budget).unwrap()));
        assert_eq!(steps.inspect(|&done| assert!(done <= budget)).sum::<usize>(), 50 + 20 + 10);
        // Verifying derives the index again in one go, and compares the bytes.
        let pair = job.finish().unwrap();
        Root::build(&catalog, Sources::new().main(&pair)).unwrap().verify().unwrap();
    }
}

#[test]
fn newest_keeps_the_newer_value_and_leaves_the_inputs_alone() {
    let (_folder, catalog) = temporary();
    let (older, newer) = (run(&catalog, [1, 2], "old"), run(&catalog, [2, 3], "new"));
    let contents = || [&older, &newer].map(|run| fs::read(run.path()).unwrap());
    let before = contents();
    let job = MergeJob::new(&catalog, &older, &newer, Compose::newest()).unwrap();
    let merged = job.finish().unwrap();
    let values = [1, 2, 3].map(|number| merged.get(&key(number)).unwrap().unwrap().value);
    assert_eq!(values, ["old", "new", "new"]);
    assert_eq!(contents(), before);
}

#[test]
fn a_failed_step_fails_the_job_but_keeps_its_inputs() {
    let (folder, catalog) = temporary();
    let compose = Compose::new(|_, _, _, _| Err(Error::invalid("no way")));
    let inputs = [run(&catalog, 0..50, ""), run(&catalog, 40..60, "")];
    let mut job = MergeJob::new(&catalog, &inputs[0], &inputs[1], compose).unwrap();
    drop(inputs);
    assert_eq!(job.step(40).unwrap(), 40);
    for budget in [1, 0] {
        assert_eq!(job.step(budget).unwrap_err().to_string(), "no way");
    }
    assert!(!job.is_done());
    assert_eq!(catalog.reclaim().unwrap().files, 1);
    assert_eq!(testing::files(&folder).len(), 2);
    assert_eq!(job.finish().unwrap_err().to_string(), "no way");
}

#[test]
fn the_longest_chain_can_be_saved_and_a_longer_one_is_refused() {
    let (folder, catalog) = temporary();
    let mut root = root_of(&catalog, &run(&catalog, [1], "deep"));
    let stack = |root: &Root| Root::build(&catalog, Sources::new().main(root.head().unwrap()));
    for _ in 1..MAX_DEPTH {
        root = stack(&root).unwrap();
    }
    assert_eq!(stack(&root).unwrap_err().kind(), ErrorKind::Invalid);
    catalog.save("save", "name", &root).unwrap();
    let root = testing::open(&folder).acquire_save("name").unwrap().unwrap();
    assert_eq!(root.lookup(&key(1)).next().unwrap().unwrap().value, "deep");
}

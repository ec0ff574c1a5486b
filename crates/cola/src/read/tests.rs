use std::fs;

use headwater_base::ErrorKind;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;
use crate::IndexJob;
use crate::testing::{self, Model, assert_names, key, root_of, run, temporary};

#[test]
fn graphs_of_any_shape_agree_with_a_btree_map() {
    let (_folder, catalog) = temporary();
    for seed in 0..30 {
        let mut rng = StdRng::seed_from_u64(seed);
        let mut model = Model::new();
        let mut sources = Sources::new();
        for _ in 0..rng.random_range(1..5) {
            let main = IndexJob::new(&catalog, sources).unwrap().finish().unwrap();
            let [secondary, native] = [(); 2].map(|()| {
                let at_most = [0, 3, 40, 700][rng.random_range(0..4)];
                rng.random_bool(0.8).then(|| {
                    let records = testing::random_records(&mut rng, at_most);
                    testing::append(&mut model, &records);
                    Run::write(&catalog, &records).unwrap()
                })
            });
            sources = Sources { native, main: Some(main), secondary };
        }
        let root = Root::build(&catalog, sources).unwrap();
        root.verify().unwrap();
        testing::assert_matches(&root, &model, &mut rng, 100);
        for key in model.keys() {
            let cascaded: Vec<_> = root.lookup(key).map(Result::unwrap).collect();
            let searched: Vec<_> = root.runs().filter_map(|run| run.get(key).unwrap()).collect();
            assert_eq!(cascaded, searched, "seed {seed}");
        }
    }
}

#[test]
fn a_key_is_reported_once_per_run_wherever_a_cut_falls_among_its_twins() {
    let (_folder, catalog) = temporary();
    let main = root_of(&catalog, &run(&catalog, [100], "main"));
    let secondary = run(&catalog, [100], "secondary");
    for smaller in 12..18 {
        let native = run(&catalog, (0..smaller).chain([100, 101]), "native");
        let sources = Sources::new().native(&native).main(main.head().unwrap());
        let root = Root::build(&catalog, sources.secondary(&secondary)).unwrap();
        let found: Vec<_> = root.lookup(&key(100)).map(Result::unwrap).collect();
        let values: Vec<_> = found.iter().map(|found| found.value.clone()).collect();
        assert_eq!(values, ["native", "secondary", "main"]);
        assert_eq!((&found[0].run, found[0].ordinal), (&native, smaller as usize));
    }
}

#[test]
fn a_cursor_visits_no_more_levels_than_its_budget() {
    let (_folder, catalog) = temporary();
    let root = root_of(&catalog, &run(&catalog, 0..5000, "value"));
    let groups: Vec<_> = root.head().unwrap().chain().map(Pair::groups).collect();
    assert_eq!(groups, [1, 2, 20, 313]);

    let key = key(4321);
    let mut cursor = root.lookup(&key);
    assert_eq!(cursor.step(0).unwrap(), Step::Paused);
    assert_eq!(cursor.step(2).unwrap(), Step::Paused);
    assert_eq!(cursor.step(1).unwrap(), Step::Paused);
    assert!(matches!(cursor.step(1).unwrap(), Step::Match(found) if found.ordinal == 4321));
    assert_eq!(cursor.step(0).unwrap(), Step::Done);
}

#[test]
fn empty_roots_hold_nothing() {
    let (_folder, catalog) = temporary();
    for root in [Root::default(), root_of(&catalog, &run(&catalog, [], ""))] {
        root.verify().unwrap();
        assert_eq!(root.lookup(b"").count() + root.scan().unwrap().count(), 0);
    }
}

#[test]
fn a_scan_outlives_its_root_and_its_catalog() {
    let (folder, catalog) = temporary();
    let scan = root_of(&catalog, &run(&catalog, 0..100, "value")).scan().unwrap();
    catalog.reclaim().unwrap();
    drop(catalog);
    testing::open(&folder).reclaim().unwrap();
    assert_eq!(testing::files(&folder).len(), 1);
    assert_eq!(std::thread::spawn(|| testing::fold(scan)).join().unwrap().len(), 100);
}

#[test]
fn a_damaged_block_ends_the_queries_that_read_it_and_no_others() {
    let (folder, catalog) = temporary();
    let run = run(&catalog, 0..160, "value");
    catalog.save("save", "name", &root_of(&catalog, &run)).unwrap();
    let mut bytes = fs::read(run.path()).unwrap();
    bytes[1500] ^= 1;
    testing::replace(run.path(), &bytes);

    let root = testing::open(&folder).acquire_save("name").unwrap().unwrap();
    assert_eq!(root.lookup(&key(3)).next().unwrap().unwrap().value, "value");
    let failures = [root.lookup(&key(85)).last().unwrap(), root.scan().unwrap().last().unwrap()];
    for failure in failures {
        assert_names(&failure.unwrap_err(), ErrorKind::Corrupt, run.path());
    }
    assert_names(&root.verify().unwrap_err(), ErrorKind::Corrupt, run.path());
}

#[test]
fn lookups_give_the_same_once_the_runs_have_shortcuts() {
    let (_folder, catalog) = temporary();
    let older = root_of(&catalog, &run(&catalog, (0..3000).step_by(2), "old"));
    let newer = run(&catalog, (0..3000).step_by(3), "new");
    let root =
        Root::build(&catalog, Sources::new().native(&newer).main(older.head().unwrap())).unwrap();
    for _ in 0..2 {
        for number in 0..3010 {
            let found: Vec<_> =
                root.lookup(&key(number)).map(|found| found.unwrap().value).collect();
            let stored = [(3, "new"), (2, "old")].into_iter();
            let expected = stored.filter(|(step, _)| number % step == 0 && number < 3000);
            assert_eq!(found, expected.map(|(_, value)| value).collect::<Vec<_>>(), "{number}");
        }
        assert!(root.runs().all(Run::has_shortcut));
    }
}

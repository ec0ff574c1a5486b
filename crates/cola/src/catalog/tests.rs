use std::{fs, thread};

use headwater_base::ErrorKind;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;
use crate::testing::{self, assert_names, files, key, open, root_of, run, temporary};
use crate::{Root, RunWriter, Sources, State};

/// A state of two files, whose only value is its note.
fn state(catalog: &Catalog, value: &'static str) -> State {
    State::new(root_of(catalog, &run(catalog, [1], value))).with_note(value)
}

fn value(root: &Root) -> bytes::Bytes {
    root.lookup(&key(1)).next().unwrap().unwrap().value
}

#[track_caller]
fn won(publication: Result<Publication>) -> u64 {
    match publication.unwrap() {
        Publication::Won(number) => number,
        lost => panic!("{lost:?}"),
    }
}

#[test]
fn a_save_answers_as_before_after_reopening() {
    let folder = tempfile::tempdir().unwrap();
    let catalog = Catalog::open(folder.path().join("new/folder")).unwrap();
    catalog.save("1", "full", state(&catalog, "kept").root()).unwrap();
    catalog.save("2", "empty", &Root::default()).unwrap();
    let taken = catalog.save("3", "full", &Root::default()).unwrap_err();
    assert_eq!(taken.kind(), ErrorKind::Invalid);
    drop(catalog);

    let catalog = Catalog::open(folder.path().join("new/folder")).unwrap();
    assert_eq!(catalog.reclaim().unwrap().files, 0);
    assert_eq!(catalog.saves().unwrap(), ["empty", "full"]);
    assert_eq!(value(&catalog.acquire_save("full").unwrap().unwrap()), "kept");
    assert_eq!(catalog.acquire_save("empty").unwrap(), Some(Root::default()));
    assert_eq!(catalog.acquire_save("other").unwrap(), None);
}

#[test]
fn publishing_needs_the_latest_generation() {
    let (_folder, catalog) = temporary();
    let state = state(&catalog, "same");
    assert_eq!(catalog.publish("0", "t", Some(1), &state).unwrap(), Publication::Lost(None));
    let first = won(catalog.publish("1", "t", None, &state));
    let second = won(catalog.publish("2", "t", Some(first), &state));
    for (operation, stale) in [("3", None), ("4", Some(first))] {
        let outcome = catalog.publish(operation, "t", stale, &state).unwrap();
        assert_eq!(outcome, Publication::Lost(Some(second)));
    }

    assert!(catalog.drop_timeline("5", "t").unwrap());
    assert_eq!(catalog.find_timeline("t").unwrap(), None);
    assert!(won(catalog.publish("6", "t", None, &state)) > second);
}

#[test]
fn a_replay_returns_the_first_outcome_and_changes_nothing() {
    let (folder, catalog) = temporary();
    let state = state(&catalog, "value");
    let play = |catalog: &Catalog| {
        let early = catalog.publish("early", "t", Some(1), &state).unwrap();
        let first = won(catalog.publish("create", "t", None, &state));
        let lost = catalog.publish("lose", "t", None, &state).unwrap();
        let second = won(catalog.publish("advance", "t", Some(first), &state));
        let fork = won(catalog.fork("fork", "f", first));
        catalog.save("save", "s", state.root()).unwrap();
        let refused = catalog.save("save again", "s", state.root()).is_err();
        let dropped = [catalog.drop_save("drop s", "s"), catalog.drop_timeline("drop f", "f")];
        (early, first, lost, second, fork, refused, dropped.map(Result::unwrap))
    };
    let outcomes = (Publication::Lost(None), 1, Publication::Lost(Some(1)), 2, 3, true, [true; 2]);
    assert_eq!(play(&catalog), outcomes);

    let catalog = open(&folder);
    catalog.reclaim().unwrap();
    assert_eq!(play(&catalog), outcomes);
    assert_eq!(catalog.timelines().unwrap(), ["t"]);
    assert_eq!(catalog.find_timeline("t").unwrap(), Some(2));
    assert!(catalog.saves().unwrap().is_empty());

    let other = catalog.publish("create", "t", None, &state.clone().with_note("other"));
    assert_names(&other.unwrap_err(), ErrorKind::Invalid, folder.path());
}

#[test]
fn a_fork_starts_from_a_past_generation_and_goes_its_own_way() {
    let (_folder, catalog) = temporary();
    let first = won(catalog.publish("1", "t", None, &state(&catalog, "first")));
    let second = won(catalog.publish("2", "t", Some(first), &state(&catalog, "second")));
    let fork = won(catalog.fork("3", "f", first));
    assert_eq!(catalog.fork("4", "t", first).unwrap(), Publication::Lost(Some(second)));

    let reclaimed = catalog.reclaim().unwrap();
    assert_eq!((reclaimed.generations, reclaimed.files), (1, 0));
    assert_eq!(catalog.fork("5", "g", first).unwrap_err().kind(), ErrorKind::Invalid);
    let forked = catalog.acquire_timeline("f").unwrap().unwrap();
    assert_eq!((forked.number, forked.state.note()), (fork, &b"first"[..]));
    assert_eq!(value(forked.state.root()), "first");
    assert_eq!(value(catalog.acquire_timeline("t").unwrap().unwrap().state.root()), "second");
}

#[test]
fn racing_handles_lose_no_update() {
    let folder = tempfile::tempdir().unwrap();
    let count_once = |catalog: &Catalog| loop {
        let latest = catalog.acquire_timeline("t").unwrap();
        let count = latest.as_ref().map_or(0, |latest| latest.state.root().scan().unwrap().count());
        let state = State::new(root_of(catalog, &run(catalog, 0..=count as u32, "")));
        let (operation, expected) = (Id::fresh().to_string(), latest.map(|latest| latest.number));
        catalog.reclaim().unwrap();
        if catalog.publish(&operation, "t", expected, &state).unwrap().is_won() {
            break;
        }
    };
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let catalog = open(&folder);
                (0..10).for_each(|_| count_once(&catalog));
            });
        }
    });
    let latest = open(&folder).acquire_timeline("t").unwrap().unwrap();
    assert_eq!(latest.state.root().scan().unwrap().count(), 40);
}

#[test]
fn readers_and_writers_keep_their_files_until_they_let_go() {
    let (folder, catalog) = temporary();
    catalog.save("save", "s", state(&catalog, "read").root()).unwrap();
    let other = open(&folder);
    let root = other.acquire_save("s").unwrap().unwrap();
    let writer = RunWriter::new(&other).unwrap();
    assert!(catalog.drop_save("drop", "s").unwrap());
    assert_eq!(catalog.reclaim().unwrap(), Reclaimed::default());

    let run = root.runs().next().unwrap().clone();
    drop((root, writer));
    assert_eq!(other.reclaim().unwrap().files, 2);
    assert_eq!(files(&folder), [run.path()]);

    drop(other);
    assert_eq!(catalog.reclaim().unwrap(), Reclaimed::default());
    let bytes = fs::metadata(run.path()).unwrap().len();
    drop(run);
    assert_eq!(catalog.reclaim().unwrap(), Reclaimed { pins: 1, generations: 0, files: 1, bytes });
}

#[test]
fn reclaiming_keeps_as_much_history_as_asked() {
    let folder = tempfile::tempdir().unwrap();
    let builder = Catalog::builder(&folder).sync(false).keep_generations(1).keep_operations(2);
    let catalog = builder.open().unwrap();
    let mut latest = None;
    for name in ["a", "b", "c"] {
        latest = Some(won(catalog.publish(name, "t", latest, &state(&catalog, name))));
    }
    assert_eq!(catalog.reclaim().unwrap().files, 2);
    assert!(catalog.acquire_generation(1).unwrap().is_none());
    assert_eq!(value(catalog.acquire_generation(2).unwrap().unwrap().state.root()), "b");
    assert!(catalog.drop_save("b", "s").is_err());
    assert!(catalog.drop_save("a", "s").is_ok());
}

#[test]
fn reclaiming_takes_files_whose_reservation_was_lost_but_not_those_of_strangers() {
    let (folder, catalog) = temporary();
    let [lost, stranger] = [Id::fresh().to_string() + ".run", "notes.txt".into()]
        .map(|name| folder.path().join(FILES).join(name));
    [&lost, &stranger].into_iter().for_each(|path| fs::write(path, "bytes").unwrap());
    catalog.reclaim().unwrap();
    assert_eq!(files(&folder), [stranger]);
}

#[test]
fn files_of_another_catalog_are_refused() {
    let ((_there, foreign), (here, catalog)) = (temporary(), temporary());
    let state = state(&foreign, "foreign");
    let errors = [
        catalog.save("1", "s", state.root()).unwrap_err(),
        catalog.publish("2", "t", None, &state).unwrap_err(),
        Root::build(&catalog, Sources::new().main(state.root().head().unwrap())).unwrap_err(),
    ];
    errors.iter().for_each(|error| assert_names(error, ErrorKind::Invalid, here.path()));
}

#[test]
fn a_missing_empty_or_substituted_file_is_named() {
    let (folder, catalog) = temporary();
    let [original, twin] = [(); 2].map(|()| run(&catalog, 0..10, "equal"));
    catalog.save("save", "s", &root_of(&catalog, &original)).unwrap();
    let assert_refused = || {
        let error = open(&folder).acquire_save("s").unwrap_err();
        assert_names(&error, ErrorKind::Corrupt, original.path());
    };
    for bytes in [fs::read(twin.path()).unwrap(), Vec::new()] {
        testing::replace(original.path(), &bytes);
        assert_refused();
    }
    fs::remove_file(original.path()).unwrap();
    assert_refused();
}

#[test]
fn a_lost_foreign_or_later_database_is_refused() {
    let (folder, catalog) = temporary();
    drop((run(&catalog, [1], ""), catalog));
    let path = folder.path().join(DATABASE);
    let assert_refused = |kind| assert_names(&Catalog::open(&folder).unwrap_err(), kind, &path);
    let alter = |sql| rusqlite::Connection::open(&path).unwrap().execute_batch(sql).unwrap();

    alter("PRAGMA user_version = 2");
    assert_refused(ErrorKind::Unsupported);
    alter("PRAGMA application_id = 7");
    assert_refused(ErrorKind::Corrupt);
    fs::write(&path, [7; 5000]).unwrap();
    assert_refused(ErrorKind::Corrupt);
    fs::remove_file(&path).unwrap();
    assert_refused(ErrorKind::Corrupt);
    assert_eq!(files(&folder).len(), 1);
}

#[test]
fn reclaiming_deletes_nothing_if_the_catalog_contradicts_itself() {
    for damage in ["UPDATE saves SET head = 'f' || head", "UPDATE files SET native = hex(native)"] {
        let (folder, catalog) = temporary();
        catalog.save("save", "s", state(&catalog, "kept").root()).unwrap();
        catalog.write(Commit::Lazy, |sql| sql.execute(damage, ())).unwrap();
        let error = catalog.reclaim().unwrap_err();
        assert_names(&error, ErrorKind::Corrupt, &folder.path().join(DATABASE));
        assert_eq!(files(&folder).len(), 2);
    }
}

#[test]
fn a_database_with_arbitrary_damage_never_panics() {
    let (folder, catalog) = temporary();
    won(catalog.publish("1", "t", None, &state(&catalog, "value")));
    drop(catalog);
    let path = folder.path().join(DATABASE);
    let intact = fs::read(&path).unwrap();
    let used: Vec<_> = (0..intact.len()).filter(|&at| intact[at] != 0).collect();
    let mut rng = StdRng::seed_from_u64(4);
    for _ in 0..100 {
        let mut bytes = intact.clone();
        bytes[used[rng.random_range(0..used.len())]] = rng.random();
        fs::write(&path, bytes).unwrap();
        let catalog = Catalog::builder(&folder).sync(false).open();
        if let Ok(Some(latest)) = catalog.and_then(|catalog| catalog.acquire_timeline("t")) {
            latest.state.root().verify().unwrap();
        }
    }
}

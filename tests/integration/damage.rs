//! Every file of a table is deleted, emptied, cut short and flipped, on a disk and on a store.
//!
//! `FLIPS=200 cargo test damage` flips more bits of each file.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use headwater::{ErrorKind, Headwater, Result};
use object_store::ObjectStoreExt;
use object_store::memory::InMemory;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::support::{TestWarehouse, rows, run, try_rows, walk};

/// It leaves two schemas, a changelog, a vector, a tag and a consumer.
const SETUP: &str = "
    CREATE TABLE t (id INT PRIMARY KEY, n INT, tags ARRAY<STRING>) WITH (
        'deletion-vectors.enabled' = 'true', 'changelog-producer' = 'lookup', LAYOUT);
    INSERT INTO t SELECT value, value * 7, [CAST(value % 3 AS STRING)] FROM range(3000);
    CALL create_tag('t', 'a'); CALL save_checkpoint('t', 'c');
    ALTER TABLE t ADD COLUMN note STRING;
    INSERT INTO t VALUES (1, 14, NULL, 'new')";

/// One adds a payload, and the other a hash index.
const INDEXED: &str = "'bucket' = '1', 'pk-btree.index.columns' = 'n'";
const DYNAMIC: &str = "'bucket' = '-1'";

const READS: [&str; 4] = [
    "SELECT count(*), sum(id), sum(n), max(tags[1]), max(note) FROM t",
    "SELECT id FROM t WHERE n = 14 ORDER BY id",
    "SELECT sum(n) FROM t VERSION AS OF 'a'",
    "SELECT id, n, _change FROM changes_since_checkpoint('t', 'c') ORDER BY n",
];
const WRITE: &str = "INSERT INTO t VALUES (2, 0, NULL, 'newer'), (5000, 1, NULL, NULL)";

/// The content of each file of `t`.
type Files = BTreeMap<String, Vec<u8>>;

async fn intact(layout: &str) -> Files {
    let warehouse = TestWarehouse::new();
    run(&warehouse.connect().await, &SETUP.replace("LAYOUT", layout)).await;
    let root = Path::new(warehouse.path()).join("default.db/t");
    let read = |name: String| (name.clone(), std::fs::read(root.join(name)).unwrap());
    warehouse.files("t").into_iter().map(read).filter(|file| !file.1.is_empty()).collect()
}

#[derive(Debug, Clone, Copy)]
enum Place {
    Disk,
    Store,
}

/// What each statement gives on a table of these files. On a store that includes a write.
async fn outcomes(files: &Files, place: Place) -> Vec<Result<Vec<String>>> {
    let (disk, store) = (TestWarehouse::new(), Arc::new(InMemory::new()));
    let (db, more): (_, &[&str]) = match place {
        Place::Disk => {
            for (name, content) in files {
                let path = Path::new(disk.path()).join("default.db/t").join(name);
                std::fs::create_dir_all(path.parent().unwrap()).unwrap();
                std::fs::write(path, content).unwrap();
            }
            (disk.connect().await, &[])
        }
        Place::Store => {
            for (name, content) in files {
                let path = format!("w/default.db/t/{name}").into();
                store.put(&path, content.clone().into()).await.unwrap();
            }
            let builder = Headwater::builder("memory://test/w").object_store(store);
            (builder.open().await.unwrap(), &[WRITE])
        }
    };
    let mut outcomes = Vec::new();
    for sql in READS.iter().chain(more) {
        outcomes.push(try_rows(&db, sql).await);
    }
    outcomes
}

/// Runs the statements with one file changed, and describes each outcome that is not the right
/// rows or an error that names the file.
async fn faults(
    files: &Files,
    expected: &[Result<Vec<String>>],
    place: Place,
    (name, content): (&str, Option<Vec<u8>>),
) -> Vec<(Option<ErrorKind>, String)> {
    let mut files = files.clone();
    files.remove(name);
    files.extend(content.map(|content| (name.to_owned(), content)));
    let outcomes = outcomes(&files, place).await.into_iter().zip(expected);
    let fault = |(found, expected): (Result<_>, &Result<_>)| match found {
        Ok(rows) if rows == *expected.as_ref().unwrap() => None,
        Ok(rows) => Some((None, format!("{name} on {place:?}: {rows:?}"))),
        Err(error) if error.to_string().contains(name) && error.kind() != ErrorKind::Internal => {
            None
        }
        Err(error) => Some((Some(error.kind()), format!("{name} on {place:?}: {error}"))),
    };
    outcomes.filter_map(fault).collect()
}

/// Without one of these files the table is a valid one with less history.
fn may_vanish(name: &str) -> bool {
    ["snapshot/snapshot-", "tag/", "consumer/"].iter().any(|kind| name.starts_with(kind))
}

/// Java's JSON has no room for one.
fn has_checksums(name: &str) -> bool {
    !["schema/", "snapshot/snapshot-", "tag/", "consumer/"]
        .iter()
        .any(|kind| name.starts_with(kind))
}

#[tokio::test]
async fn a_file_that_is_gone_or_cut_short_is_named() {
    let mut found = Vec::new();
    for (layout, folder, place) in
        [(INDEXED, "", Place::Disk), (INDEXED, "", Place::Store), (DYNAMIC, "index/", Place::Store)]
    {
        let files = intact(layout).await;
        let expected = outcomes(&files, place).await;
        for (name, content) in files.iter().filter(|(name, _)| name.starts_with(folder)) {
            let cuts = match place {
                Place::Disk => [None, Some(content.len() - 1)],
                Place::Store => [Some(0), Some(content.len() / 2)],
            };
            for cut in cuts.into_iter().filter(|cut| cut.is_some() || !may_vanish(name)) {
                let content = cut.map(|length| content[..length].to_vec());
                found.extend(faults(&files, &expected, place, (name, content)).await);
            }
        }
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[tokio::test]
async fn a_flipped_bit_is_named_where_there_is_a_checksum_and_never_panics() {
    let flips = std::env::var("FLIPS").map_or(2, |flips| flips.parse().unwrap());
    let (mut found, mut rng) = (Vec::new(), StdRng::seed_from_u64(1));
    for (layout, folder) in [(INDEXED, ""), (DYNAMIC, "index/")] {
        let files = intact(layout).await;
        let expected = outcomes(&files, Place::Store).await;
        for (name, content) in files.iter().filter(|(name, _)| name.starts_with(folder)) {
            let is_checked = has_checksums(name);
            for _ in 0..flips {
                let (mut content, at) = (content.clone(), rng.random_range(0..content.len()));
                content[at] ^= 1 << rng.random_range(0..8);
                let faults = faults(&files, &expected, Place::Store, (name, Some(content))).await;
                let counts = |kind| is_checked || kind == Some(ErrorKind::Internal);
                found.extend(
                    faults.into_iter().filter(|(kind, _)| counts(*kind)).map(|f| (at, f.1)),
                );
            }
        }
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[tokio::test]
async fn a_table_that_has_lost_its_only_schema_says_so_and_is_not_written_over() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    run(&db, "CREATE TABLE t AS SELECT 1 AS n").await;
    std::fs::remove_file(format!("{}/default.db/t/schema/schema-0", warehouse.path())).unwrap();
    let error = try_rows(&db, "SELECT * FROM t").await.unwrap_err();
    assert!(error.to_string().contains("schema/schema-0 is missing"), "{error}");
    let error = try_rows(&db, "CREATE TABLE t (n INT)").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Corrupt);
}

#[tokio::test]
async fn verify_finds_a_flipped_bit_anywhere_in_a_live_file() {
    let flips = std::env::var("FLIPS").map_or(8, |flips| flips.parse().unwrap());
    let (mut missed, mut rng) = (Vec::new(), StdRng::seed_from_u64(2));
    for layout in [INDEXED, DYNAMIC] {
        let warehouse = TestWarehouse::new();
        let db = warehouse.connect().await;
        run(&db, &SETUP.replace("LAYOUT", layout)).await;
        let live = "SELECT file_path FROM t$files UNION SELECT file_name FROM t$table_indexes";
        let live = rows(&db, live).await;
        let mut files = walk(Path::new(warehouse.path()));
        files.retain(|file| live.iter().any(|name| file.ends_with(name)));
        assert_eq!(files.len(), live.len());
        for file in files {
            let (intact, name) = (std::fs::read(&file).unwrap(), file.file_name().unwrap());
            for flip in 0..flips {
                // Headers and footers are where a checksum is most easily forgotten.
                let from_edge =
                    if flip < 3 { 0 } else { rng.random_range(0..intact.len().min(64)) };
                let at =
                    [rng.random_range(0..intact.len()), from_edge, intact.len() - 1 - from_edge];
                let (mut content, at) = (intact.clone(), at[flip % 3]);
                content[at] ^= 1 << rng.random_range(0..8);
                std::fs::write(&file, content).unwrap();
                match try_rows(&db, "CALL verify('t')").await {
                    Err(error) if error.to_string().contains(name.to_str().unwrap()) => {}
                    other => missed.push(format!("{name:?}, {at} of {}: {other:?}", intact.len())),
                }
            }
            std::fs::write(&file, intact).unwrap();
        }
    }
    assert!(missed.is_empty(), "{missed:#?}");
}

#[tokio::test]
async fn a_flipped_bit_in_a_realtime_file_gives_the_right_rows_or_is_named() {
    let warehouse = TestWarehouse::new();
    let setup = "CREATE TABLE t (id INT PRIMARY KEY, s STRING) WITH ('realtime.enabled' = 'true');
        INSERT INTO t VALUES (1, 'a'); CALL flush('t'); INSERT INTO t VALUES (2, 'b');
        INSERT INTO t VALUES (3, 'c')";
    run(&warehouse.connect().await, setup).await;
    let mut files = walk(Path::new(warehouse.path()));
    files.retain(|file| {
        let name = file.file_name().unwrap().to_str().unwrap();
        ["realtime-owner", "table"].contains(&name) || name.ends_with(".log")
    });
    assert_eq!(files.len(), 3, "{files:?}");
    for file in files {
        let intact = std::fs::read(&file).unwrap();
        for at in (0..intact.len()).rev().step_by(intact.len() / 40) {
            let mut content = intact.clone();
            content[at] ^= 1 << (at % 8);
            std::fs::write(&file, content).unwrap();
            let db = warehouse.connect().await;
            match try_rows(&db, "SELECT * FROM t ORDER BY id").await {
                Ok(rows) => assert_eq!(rows, ["1 a", "2 b", "3 c"], "{file:?} at {at}"),
                Err(error) => {
                    assert!(error.to_string().contains(file.to_str().unwrap()), "{at}: {error}");
                    try_rows(&db, "CALL verify('t')").await.unwrap_err();
                }
            }
        }
        std::fs::write(&file, intact).unwrap();
    }
}

#[tokio::test]
async fn a_table_that_has_lost_its_newest_snapshot_says_so() {
    let warehouse = TestWarehouse::new();
    run(&warehouse.connect().await, "CREATE TABLE t AS SELECT 1 AS n; INSERT INTO t VALUES (2)")
        .await;
    let folder = format!("{}/default.db/t/snapshot", warehouse.path());
    std::fs::remove_file(format!("{folder}/snapshot-2")).unwrap();
    let db = warehouse.connect().await;
    for sql in ["SELECT * FROM t", "CALL verify('t')", "INSERT INTO t VALUES (3)"] {
        let error = try_rows(&db, sql).await.unwrap_err().to_string();
        assert!(error.contains("snapshot-2 is missing, though LATEST names it"), "{error}");
    }
    std::fs::remove_file(format!("{folder}/LATEST")).unwrap();
    assert_eq!(rows(&db, "SELECT * FROM t").await, ["1"]);
}

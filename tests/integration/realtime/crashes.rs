//! Other processes, kills, torn logs and damaged files.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use datafusion::physical_plan::collect;
use headwater::{ErrorKind, Headwater};

use super::races::Host;
use super::{contents, create_table, files_in, store_files, table_file};
use crate::shell::{csv, shell};
use crate::stores::Request;
use crate::support::{TestWarehouse, cells, rows, run, try_rows};

/// The number of rows, which must be those from 0 on, each once.
async fn prefix(db: &Headwater) -> usize {
    let found = rows(db, "SELECT id FROM t ORDER BY id").await;
    assert!(found.iter().zip(0..).all(|(id, n)| *id == n.to_string()), "{found:?}");
    found.len()
}

#[tokio::test]
async fn a_process_that_is_killed_while_it_writes_and_flushes_loses_no_acknowledged_row() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    run(&db, &create_table("", "")).await;
    for round in 0..12 {
        let start = prefix(&db).await;
        let mut process = shell(&warehouse, &["-q", "--format", "nd-json"]).spawn().unwrap();
        let statement = |id| match id % 3 {
            0 => format!("INSERT INTO t VALUES ({id}, 1); CALL flush('t');\n"),
            _ => format!("INSERT INTO t VALUES ({id}, 1);\n"),
        };
        let script: String = (start..start + 200).map(statement).collect();
        process.stdin.as_mut().unwrap().write_all(script.as_bytes()).unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap()).lines().map(Result::unwrap);
        let mut inserts = replies.filter(|line| line.contains("count"));
        for acknowledged in 1..=3 {
            inserts.next().unwrap();
            assert!(prefix(&db).await >= start + acknowledged);
        }
        std::thread::sleep(Duration::from_millis(round));
        process.kill().unwrap();
        process.wait().unwrap();
        assert!(prefix(&db).await >= start + 3 + inserts.count());
    }
    let total = prefix(&db).await;
    run(&db, "CALL flush('t')").await;
    assert_eq!(rows(&db, "SELECT sum(record_count) FROM t$files").await, [total.to_string()]);
}

#[tokio::test]
async fn a_flush_that_is_cancelled_at_any_step_is_finished_by_the_next() {
    for next_step in ["bucket-0/data", ".offsets", "manifest", "snapshot/snapshot-", "LATEST"] {
        let Host { store, a, b, .. } = &Host::new("", "").await;
        let (flusher, pause) = (a.clone(), store.pause(Request::Put, next_step));
        let flushing = tokio::spawn(async move { run(&flusher, "CALL flush('t')").await });
        let finished = pause.meanwhile(async {
            flushing.abort();
            flushing.await.unwrap_err();
            run(b, "INSERT INTO t VALUES (2, 2)").await;
            assert_eq!(contents(b).await, ["1 1", "2 2"], "{next_step}");
            run(b, "CALL flush('t')").await;
            assert_eq!(rows(b, "SELECT sum(record_count) FROM t$files").await, ["2"]);
        });
        finished.await;
    }
}

#[test]
fn processes_that_increment_one_row_lose_no_increment_and_flush_only_as_they_end() {
    let warehouse = TestWarehouse::new();
    csv(&warehouse, &format!("{}; INSERT INTO t VALUES (1, 0)", create_table("PRIMARY KEY", "")));
    let script = "UPDATE t SET n = n + 1 WHERE id = 1;".repeat(15);
    let start = |_| shell(&warehouse, &["-c", &script]).stdout(Stdio::null()).spawn().unwrap();
    for mut process in (0..3).map(start).collect::<Vec<_>>() {
        assert!(process.wait().unwrap().success());
    }
    let state = "SELECT n, (SELECT count(*) BETWEEN 2 AND 4 FROM t$snapshots) s FROM t";
    assert_eq!(csv(&warehouse, state), "n,s\n45,true\n");
}

/// What follows the last record once it is synced.
const END_MARK_BYTES: usize = 20;

/// A log of two records, its bytes, and the length of the first.
async fn two_records() -> (TestWarehouse, PathBuf, Vec<u8>, usize) {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    run(&db, &format!("{}; INSERT INTO t VALUES (1, 1)", create_table("", ""))).await;
    let log = store_files(&db, "log").await.remove(0);
    let first = fs::read(&log).unwrap().len() - END_MARK_BYTES;
    run(&db, "INSERT INTO t VALUES (2, 2), (3, 3)").await;
    let bytes = fs::read(&log).unwrap();
    (warehouse, log, bytes, first)
}

#[tokio::test]
async fn a_torn_end_is_dropped_and_written_over() {
    let (warehouse, log, whole, first) = two_records().await;
    for (cut, zeros) in itertools::iproduct!([0, 7, 20, 100, 400], [false, true]) {
        let mut torn = whole[..first + cut].to_vec();
        torn.resize(if zeros { whole.len() - END_MARK_BYTES } else { torn.len() }, 0);
        fs::write(&log, torn).unwrap();
        let db = warehouse.connect().await;
        assert_eq!(contents(&db).await, ["1 1"]);
        run(&db, "INSERT INTO t VALUES (4, 4)").await;
        assert_eq!(contents(&warehouse.connect().await).await, ["1 1", "4 4"]);
    }
}

#[tokio::test]
async fn damage_is_an_error_that_names_the_log() {
    let (warehouse, log, whole, first) = two_records().await;
    for position in [0, 3, 5, 13, 17, 25, first - 1, first + 5, whole.len() - END_MARK_BYTES - 1] {
        let mut damaged = whole.clone();
        damaged[position] ^= 0x40;
        fs::write(&log, &damaged).unwrap();
        let db = warehouse.connect().await;
        for sql in ["SELECT * FROM t", "INSERT INTO t VALUES (4, 4)", "CALL flush('t')"] {
            let error = try_rows(&db, sql).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Corrupt);
            assert!(error.to_string().contains("take_over => true"), "{error}");
            assert!(error.to_string().contains(log.to_str().unwrap()), "{error}");
        }
        assert_eq!(fs::read(&log).unwrap(), damaged);
    }
}

#[tokio::test]
async fn an_owner_file_that_is_cut_short_is_named_and_not_written_over() {
    let (warehouse, ..) = two_records().await;
    let owner = table_file(&warehouse, "metadata/realtime-owner");
    let whole = fs::read(&owner).unwrap();
    for length in [0, whole.len() / 2, whole.len() - 2] {
        fs::write(&owner, &whole[..length]).unwrap();
        let db = warehouse.connect().await;
        for sql in ["SELECT * FROM t", "INSERT INTO t VALUES (4, 4)", "CALL flush('t')"] {
            let error = try_rows(&db, sql).await.unwrap_err();
            assert!(error.to_string().contains(&owner), "{sql}: {error}");
        }
        assert_eq!(fs::read(&owner).unwrap(), whole[..length]);
    }
    fs::write(&owner, whole).unwrap();
    assert_eq!(contents(&warehouse.connect().await).await, ["1 1", "2 2", "3 3"]);
}

#[tokio::test]
async fn a_log_that_is_cut_short_under_its_writer_takes_no_more_rows() {
    let (warehouse, log, whole, first) = two_records().await;
    let db = warehouse.connect().await;
    assert_eq!(contents(&db).await.len(), 3);
    fs::write(&log, &whole[..first]).unwrap();
    let error = try_rows(&db, "INSERT INTO t VALUES (4, 4)").await.unwrap_err();
    assert!(error.to_string().contains(log.to_str().unwrap()), "{error}");
}

#[tokio::test]
async fn the_index_bounds_memory_and_is_rebuilt_when_it_is_damaged() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    run(&db, &create_table("PRIMARY KEY", "")).await;
    for n in 1..=4 {
        run(&db, &format!("INSERT INTO t SELECT value * 7 % 20000, {n} FROM range(20000)")).await;
    }
    assert_eq!(rows(&db, "SELECT memory_bytes FROM t$realtime").await, ["0"]);
    let index = store_files(&db, "index").await.remove(0);
    drop(db);
    let damage_runs = || {
        for run in files_in(&index.join("files"), "run") {
            let mut bytes = fs::read(&run).unwrap();
            let middle = bytes.len() / 2;
            bytes[middle] ^= 1;
            fs::remove_file(&run).unwrap();
            fs::write(&run, bytes).unwrap();
        }
    };
    let damage_catalog = || fs::write(index.join("catalog.sqlite"), [7; 4096]).unwrap();
    for damage in [&damage_runs as &dyn Fn(), &damage_catalog] {
        damage();
        let db = warehouse.connect().await;
        let frame = db.sql("SELECT count(*), sum(n) FROM t").await.unwrap();
        let plan = frame.create_physical_plan().await.unwrap();
        // The new index has this row, and the query's view has not.
        run(&db, "INSERT INTO t VALUES (30000, 1)").await;
        let totals = collect(plan, db.context().task_ctx()).await.unwrap();
        assert_eq!(cells(&totals), [["20000", "80000"]]);
        assert!(index.exists());
        run(&db, "DELETE FROM t WHERE id = 30000").await;
        assert_eq!(rows(&db, "SELECT n FROM t WHERE id = 77").await, ["4"]);
    }
}

#[tokio::test]
async fn a_row_that_replaces_a_damaged_last_record_is_not_lost_to_a_process_that_had_read_that() {
    for values in ["(4, 4), (5, 5)", "(4, 4), (5, 5), (6, 6), (7, 7), (8, 8)"] {
        let (warehouse, log, mut bytes, _) = two_records().await;
        let early = warehouse.connect().await;
        assert_eq!(contents(&early).await.len(), 3);
        // Without its end mark, it passes for torn.
        bytes.truncate(bytes.len() - END_MARK_BYTES);
        *bytes.last_mut().unwrap() ^= 1;
        fs::write(&log, bytes).unwrap();
        let late = warehouse.connect().await;
        run(&late, &format!("INSERT INTO t VALUES {values}")).await;
        let expected = contents(&late).await;
        for sql in ["SELECT * FROM t", "INSERT INTO t VALUES (9, 9)", "CALL flush('t')"] {
            let error = try_rows(&early, sql).await.unwrap_err();
            assert!(error.to_string().contains(log.to_str().unwrap()), "{error}");
        }
        run(&late, "CALL flush('t')").await;
        assert_eq!(contents(&early).await, expected);
    }
}

#[tokio::test]
async fn a_deleted_log_is_an_error_until_the_table_is_taken_over() {
    let (warehouse, log, ..) = two_records().await;
    fs::remove_file(&log).unwrap();
    let (db, store) = (warehouse.connect().await, log.parent().unwrap());
    for sql in ["SELECT * FROM t", "INSERT INTO t VALUES (4, 4)", "CALL flush('t')"] {
        let error = try_rows(&db, sql).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Corrupt);
        assert!(error.to_string().contains(store.to_str().unwrap()), "{error}");
    }
    fs::remove_dir_all(store.parent().unwrap()).unwrap();
    run(&db, "CALL flush('t', take_over => true); INSERT INTO t VALUES (4, 4)").await;
    assert_eq!(contents(&db).await, ["4 4"]);
}
